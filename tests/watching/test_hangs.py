"""What the pages say while an API server accepts connections and then does not answer."""

import re
import socket
import threading
import time
from contextlib import contextmanager

import pytest
import trustme

from scheduling.models import Gap
from scheduling.remote import apiserver, feed
from scheduling.remote.apiserver import ApiError, ApiServer
from scheduling.services.watching import watcher
from tests.remote.proxies import proxying
from tests.remote.stand_in import StandIn, empty_cluster, encoded, server_tls, write_kubeconfig
from tests.views.pages import read, text_of

pytestmark = pytest.mark.one_backend


class Script:
    """Stands in for the watcher's stop event. Each time that the watcher waits, a generator takes a step."""

    def __init__(self, steps):
        self._steps, self._has_ended = steps, False

    def is_set(self):
        return self._has_ended

    def wait(self, seconds):
        self._has_ended = next(self._steps, "end") == "end"
        time.sleep(0.05)
        return self._has_ended


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        yield


@contextmanager
def hanging(tmp_path):
    """Gives a client, and the event that lets bytes flow. Watches stay open and silent, as a quiet cluster's do."""
    authority, ended = trustme.CA(), threading.Event()

    class NoChanges(list):
        def __iter__(self):
            ended.wait()
            return iter(())

    def answer(asked):
        return NoChanges() if "watch" in asked.query else empty_cluster(asked)

    with StandIn(answer, server_tls(authority.issue_cert("127.0.0.1"))) as api, proxying("http", api) as proxy:
        fields = {"certificate-authority-data": encoded(authority.cert_pem), "proxy-url": f"http://{proxy.address}"}
        api.socket.listen(100)  # every kind connects at once
        proxy.socket.listen(100)
        try:
            yield ApiServer(write_kubeconfig(tmp_path / "config", cluster=fields, first=api.url)), proxy
        finally:
            ended.set()


def banners(client):
    found = re.findall(r'<div class="banner .*?</div>', client.get("/clusters/live/pulse/").text, re.S)
    return [text_of(each) for each in found]


def test_a_hang_at_the_start_or_later_gets_one_banner_that_names_the_api_server(db, client, tmp_path, monkeypatch):
    for module, name, seconds in (
        *((feed, name, 0.3) for name in ("_PROBE_SECONDS", "_SILENCE_SECONDS")),
        (apiserver, "_CONNECT_SECONDS", 1),
        (watcher, "_BEAT", 0),
    ):
        monkeypatch.setattr(module, name, seconds)

    def status():
        return client.get("/api/v1/clusters/live/watch/").json()

    def steps():
        cause = (
            f"Cannot reach the API server at {server.url} through the proxy {proxy.address}: "
            "it accepts connections, but does not answer."
        )
        yield from until(lambda: status()["state"] == "interrupted")
        assert banners(client) == [f"This data is stale. {cause}"]

        proxy.flowing.set()
        yield from until(lambda: status()["state"] == "following")
        assert status()["outage"] == ""

        proxy.flowing.clear()
        yield from until(lambda: status()["state"] == "interrupted")
        (banner,) = banners(client)
        assert banner.startswith(f"This data is stale. {cause} It was last confirmed ")
        assert (status()["outage"], cause in read(client, "/clusters/")) == (cause, True)
        assert Gap.objects.get(ended=None).reason.endswith("it accepts connections, but does not answer")

        proxy.flowing.set()
        yield from until(lambda: status()["state"] == "following")
        assert not Gap.objects.filter(ended=None).exists()

    with hanging(tmp_path) as (server, proxy):
        proxy.flowing.clear()
        watcher.watch_cluster("live", server, Script(steps()))


def test_a_failure_of_tls_is_said_in_plain_words(tmp_path):
    def reason(url):
        with pytest.raises(ApiError) as raised:
            ApiServer(write_kubeconfig(tmp_path / "config", first=url)).version()
        return str(raised.value).removeprefix(f"cannot reach the API server at {url}: ")

    def hang_up(listener):
        with listener.accept()[0] as connection:
            connection.recv(1 << 16)

    with StandIn(empty_cluster, server_tls(trustme.CA().issue_cert("127.0.0.1"))) as stranger:
        assert reason(stranger.url) == "its certificate is not trusted: unable to get local issuer certificate"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up, args=(listener,), daemon=True).start()
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        assert reason(url) == "it closed the connection without an answer"
