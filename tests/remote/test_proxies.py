import json
import re

import pytest
from urllib3.util import parse_url

from tests.remote.proxies import proxying
from tests.remote.stand_in import StandIn, empty_cluster
from tests.support import free_port
from tests.support.server import run_schedviz

LOGIN, ESCAPED_LOGIN = "me@work:hunter2 /é", "me%40work:hunter2%20%2F%C3%A9"


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxy_url_is_always_used_and_gets_its_credentials(connects, api, configure, tls, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{free_port()}")
    with proxying(scheme, api, tls) as proxy:
        configure(
            server=f"https://localhost:{api.server_port}", proxy_url=f"{scheme}://{ESCAPED_LOGIN}@{proxy.address}"
        )
        assert connects()
    assert proxy.seen == [("localhost", LOGIN)]
    assert (api.asked[0].token, api.asked[0].headers["Proxy-Authorization"]) == ("secret-token", None)


@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        ("127.0.0.1", {"HTTPS_PROXY": "http://PROXY"}, False),
        ("localhost", {"HTTPS_PROXY": "http://PROXY"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "http://PROXY"}, True),
        ("0.0.0.0", {"https_proxy": "PROXY"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "PROXY", "https_proxy": "CLOSED"}, True),
        ("0.0.0.0", {"HTTP_PROXY": "PROXY", "ALL_PROXY": "PROXY"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "PROXY", "NO_PROXY": "*"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "PROXY", "no_proxy": "corp.test, 0.0.0.0"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "PROXY", "NO_PROXY": "0.0.0.9/24"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "PROXY", "NO_PROXY": "0.0.0.0:PORT"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "PROXY", "NO_PROXY": "0.0.0.0:1,0.0.1.0/24,,::/64", "no_proxy": "*"}, True),
    ],
)
def test_the_environment_chooses_the_proxy(connects, api, configure, monkeypatch, host, variables, proxied):
    configure(server=f"https://{host}:{api.server_port}")
    with proxying("http", api) as proxy:
        for name, value in variables.items():
            value = value.replace("PROXY", f"{ESCAPED_LOGIN}@{proxy.address}").replace("PORT", str(api.server_port))
            monkeypatch.setenv(name, value.replace("CLOSED", f"127.0.0.1:{free_port()}"))
        assert connects()
    assert proxy.seen == ([(host, LOGIN)] if proxied else [])


@pytest.mark.parametrize(
    ("entry", "direct"),
    [
        ("corp.test", ["corp.test", "api.corp.test", "api.corp.test:6443"]),
        ("API.corp.test:443", ["api.corp.test"]),
        (".corp.test", ["api.corp.test", "api.corp.test:6443"]),
        ("*.corp.test:6443", ["api.corp.test:6443"]),
        ("2001:db8::/32", ["[2001:db8::1]:6443"]),
        ("2001:db8::1", ["[2001:db8::1]:6443"]),
        ("[2001:db8::1]:6443", ["[2001:db8::1]:6443"]),
        ("[2001:db8::1]:443", []),
    ],
)
def test_no_proxy_takes_domains_and_ipv6(monkeypatch, entry, direct):
    """Nothing connects here. The expected values follow the documentation of Go's httpproxy package."""
    from scheduling.remote.transport import proxy_for

    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", entry)
    hosts = ["corp.test", "api.corp.test", "api.corp.test:6443", "megacorp.test", "[2001:db8::1]:6443", "[::1]"]
    assert [host for host in hosts if proxy_for(parse_url(f"https://{host}")) is None] == [*direct, "[::1]"]


def test_plain_http_through_a_proxy_keeps_each_group_and_carries_no_credential(connects, configure, monkeypatch):
    with StandIn(empty_cluster) as server, proxying("http", server) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"{ESCAPED_LOGIN}@{proxy.address}")
        user = {"token": "secret-token", "as": "ann", "as-groups": ["dev", "ops"]}
        configure(user, server=f"http://0.0.0.0:{server.server_port}", certificate_authority_data=None)
        assert connects()
    (asked,) = server.asked
    assert (proxy.seen, asked.token) == ([("0.0.0.0", LOGIN)], "")
    assert asked.headers.get_all("Impersonate-Group") == ["dev", "ops"]
    assert asked.headers["Host"] == f"0.0.0.0:{server.server_port}"


def test_a_command_reads_a_cluster_through_socks(api, configure):
    serve_rest = api.answer
    api.answer = lambda asked: {"items": [{"metadata": {"name": "a"}}]} if "/nodes" in asked.path else serve_rest(asked)
    with proxying("socks5", api) as proxy:
        configure(proxy_url=f"socks5://{proxy.address}")
        result = run_schedviz("explain", "-o", "json")
    assert (result.returncode, json.loads(result.stdout)["attempts"]) == (0, [])
    assert len(proxy.seen) == len(api.asked)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("socks5://me:hunter2@CLOSED", "through the proxy CLOSED: .*Connection refused"),
        ("http://me:hunter2@CLOSED", "through the proxy CLOSED: Connection refused"),
        ("socks4://me:hunter2@CLOSED", "proxy-url must be a URL that starts with"),
        ("http://me:hunter2/@CLOSED", "proxy-url must be a URL that starts with"),
    ],
)
def test_a_proxy_that_will_not_do_is_one_line_without_its_password(configure, url, said):
    closed = f"127.0.0.1:{free_port()}"
    configure(proxy_url=url.replace("CLOSED", closed))
    result = run_schedviz("explain")
    assert result.returncode == 2
    assert re.fullmatch(f"schedviz: .*{said.replace('CLOSED', closed)}.*\n", result.stderr)
    assert "hunter2" not in result.stderr
