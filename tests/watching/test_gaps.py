"""A real API server that hangs, and a watcher that is away, while the cluster goes on."""

import json
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from scheduling.models import Gap
from scheduling.services import clusters
from scheduling.services.watching.health import close_gap, open_gap
from tests.lab.api import path_of
from tests.remote.proxies import proxying
from tests.support import wait_for
from tests.watching.watched import Watched
from tests.watching.workload import node, pod, wait_until_tried

pytestmark = pytest.mark.one_backend


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def cordon(plane, name):
    plane.request("PATCH", path_of(node(name)), {"spec": {"unschedulable": True}})
    return time.time()


def marked(watched, detail):
    return next((seconds(mark["at"]) for mark in watched.get("timeline/")["marks"] if mark["detail"] == detail), None)


def test_a_hang_is_a_gap_from_the_last_contact_and_its_changes_keep_their_times(
    control_plane, read_only_kubeconfig, server, tmp_path
):
    plane, watched = control_plane, Watched(server, "hung")
    plane.create_all([node("a"), node("b")])
    plane.start_scheduler()
    with proxying("http", SimpleNamespace(server_port=plane.port)) as proxy:
        config = json.loads(read_only_kubeconfig.read_text())
        config["clusters"][0]["cluster"]["proxy-url"] = f"http://{proxy.address}"
        (tmp_path / "config").write_text(json.dumps(config))
        with watched.watcher(tmp_path / "config"):
            watched.wait_for_state("following")
            watched.catch_up(plane)
            proxy.flowing.clear()
            hung = time.time()
            plane.create(pod("web"))
            time.sleep(2)
            cordoned = cordon(plane, "b")
            watched.wait_for_state("interrupted")
            noticed = time.time()
            proxy.flowing.set()
            web = watched.wait_for_attempt("web", origin="observed")
            wait_for(lambda: marked(watched, "b"), "the cordon's mark")
    (gap,) = watched.results("gaps/")
    assert seconds(gap["started"]) <= hung < noticed <= seconds(gap["ended"])
    assert hung - 1 <= seconds(web["at"]) <= cordoned
    assert seconds(web["at"]) < marked(watched, "b") <= cordoned


def test_events_that_no_watcher_saw_are_fetched_and_changes_keep_their_times(
    control_plane, read_only_kubeconfig, server
):
    plane, watched = control_plane, Watched(server, "away")
    plane.create_all([node("a"), node("b")])
    plane.start_scheduler()
    with watched.watcher(read_only_kubeconfig) as first:
        watched.wait_for_state("following")
        assert first.terminate() == 0
    plane.create(pod("huge", "64"))
    wait_until_tried(plane)
    cordoned = cordon(plane, "b")
    with watched.watcher(read_only_kubeconfig):
        wait_for(lambda: b"FailedScheduling" in server.get("/clusters/away/pods/default/huge/").data, "the event")
        assert marked(watched, "b") <= cordoned


def test_a_gap_that_reaches_back_into_the_last_one_keeps_its_own_reason(db):
    cluster = clusters.ensure("crashed")
    open_gap(cluster, 100, "the connection broke")
    close_gap(cluster, 110)
    assert open_gap(cluster, 99, "no watcher was recording") == 99
    close_gap(cluster, 130)
    assert [(gap.started.timestamp(), gap.ended.timestamp(), gap.reason) for gap in Gap.objects.order_by("id")] == [
        (100, 110, "the connection broke"),
        (110, 130, "no watcher was recording"),
    ]
