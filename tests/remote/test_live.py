import json
import os
import sys

import pytest

from scheduling.kube.errors import InputError
from scheduling.remote.apiserver import ApiServer
from scheduling.remote.live import read_live_cluster
from tests.remote.stand_in import StandIn, empty_cluster, write_kubeconfig
from tests.support import free_port
from tests.support.server import run_schedviz
from tests.watching.workload import node, pod

COUNTING_PLUGIN = """
import json, pathlib, sys
counter = pathlib.Path(sys.argv[1])
counter.write_text(counter.read_text() + "x" if counter.exists() else "x")
status = {"token": counter.read_text(), **json.loads(sys.argv[2])}
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


def plugin(*arguments):
    command = {"command": sys.executable, "args": ["-c", *map(str, arguments)]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command}}


def test_explain_reads_the_live_cluster_when_given_no_path(control_plane, read_only_kubeconfig):
    secret = {"env": [{"name": "PASSWORD", "value": "hunter2"}]}
    control_plane.create_all([node("a"), pod("too-large", "64", container=secret)])
    result = run_schedviz("explain", "--output", "json", env={"KUBECONFIG": str(read_only_kubeconfig)})
    assert (result.returncode, result.stderr) == (1, "")
    (attempt,) = json.loads(result.stdout)["attempts"]
    assert (attempt["pod"], attempt["outcome"]) == ("default/too-large", "unschedulable")
    live = read_live_cluster(str(read_only_kubeconfig))
    assert live.server_version.startswith("v1.34.3")
    assert "hunter2" not in json.dumps([obj.manifest for obj in live.export.objects])


def test_no_secret_is_asked_for_and_config_maps_only_by_name(tmp_path):
    with StandIn(empty_cluster) as server:
        read_live_cluster(write_kubeconfig(tmp_path / "config", first=server.url))
    assert not [asked for asked in server.asked if "secret" in asked.path]
    assert {asked.query.get("fieldSelector") for asked in server.asked if "configmaps" in asked.path} == {
        "metadata.name=cluster-autoscaler-status",
        "metadata.name=cluster-autoscaler-priority-expander",
    }


def test_a_forbidden_kind_is_a_warning_and_a_missing_device_api_is_not(tmp_path):
    def answer(asked):
        return 403 if "csinodes" in asked.path else 404 if "resource.k8s.io" in asked.path else empty_cluster(asked)

    with StandIn(answer) as server:
        export, _ = read_live_cluster(write_kubeconfig(tmp_path / "config", first=server.url))
    assert export.warnings == ["this account may not list csinodes, so the answer may be wrong."]
    assert export.coverage.covers("Pod", "any")
    assert not export.coverage.covers("CSINode")


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (lambda asked: 403 if asked.path.endswith("/pods") else empty_cluster(asked), "cannot list pods: .* 403"),
        (lambda _: 401, "answered 401"),
        (lambda _: 302, "answered 302"),
        (lambda _: b"<html>Sign in</html>", "does not answer as a Kubernetes API server does"),
    ],
)
def test_a_server_that_will_not_do_is_an_error(tmp_path, answer, complaint):
    with StandIn(answer) as server, pytest.raises(InputError, match=complaint):
        read_live_cluster(write_kubeconfig(tmp_path / "config", first=server.url))


def test_mistakes_in_connecting_are_named_in_one_line(tmp_path):
    closed = f"http://127.0.0.1:{free_port()}"
    config = write_kubeconfig(tmp_path / "config", first=closed, second=closed)
    (tmp_path / "broken").write_text("users:\n  - token: [secret-token")
    (tmp_path / "list").write_text("[1, 2]")
    for arguments, complaint in [
        ([str(tmp_path / "absent")], "no kubeconfig at .*absent; name one with --kubeconfig"),
        ([config, "third"], '.* has no context "third"; choose one with --context: first, second'),
        ([config], f"cannot reach the API server at {closed}: Connection refused"),
        ([str(tmp_path / "broken")], "cannot use .*broken: line 2 is not valid YAML"),
        ([str(tmp_path / "list")], "cannot use .*list: Expected `object`, got `array`"),
    ]:
        with pytest.raises(InputError, match=rf"\A{complaint}\Z"):
            read_live_cluster(*arguments)


def test_of_several_files_the_first_names_the_context_unless_one_is_asked_for(tmp_path, monkeypatch):
    one = write_kubeconfig(tmp_path / "one", first="http://127.0.0.1:1")
    two = write_kubeconfig(tmp_path / "two", current="second", second="http://127.0.0.1:2")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "absent"), one, two]))
    assert (ApiServer().url, ApiServer(context="second").url) == ("http://127.0.0.1:1", "http://127.0.0.1:2")


def test_a_refused_credential_is_fetched_again_for_the_same_context(tmp_path):
    user = plugin(COUNTING_PLUGIN, tmp_path / "counter", "{}")
    with StandIn(lambda asked: empty_cluster(asked) if asked.token == "xx" else 401) as server:
        servers = {"first": server.url, "second": f"{server.url}/other"}
        client = ApiServer(write_kubeconfig(tmp_path / "config", user, **servers))
        write_kubeconfig(tmp_path / "config", user, current="second", **servers)
        assert client.version() == "v1.33.4"
    assert [(asked.path, asked.token) for asked in server.asked] == [("/version", "x"), ("/version", "xx")]


def test_a_credential_that_has_expired_is_renewed_before_it_is_used(tmp_path):
    user = plugin(COUNTING_PLUGIN, tmp_path / "counter", json.dumps({"expirationTimestamp": "2001-01-01T00:00:00Z"}))
    with StandIn(empty_cluster) as server:
        ApiServer(write_kubeconfig(tmp_path / "config", user, first=server.url)).version()
    assert len(server.asked[0].token) > 1


def test_inside_a_cluster_the_pods_own_account_is_used(control_plane, read_only_kubeconfig, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(control_plane.token_for("schedviz"))
    (tmp_path / "ca.crt").write_text(control_plane.authority.read_text())
    monkeypatch.setattr("scheduling.remote.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    control_plane.create(node("a"))
    assert read_live_cluster().export.has_nodes
