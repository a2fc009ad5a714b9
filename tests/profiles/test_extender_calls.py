"""An extender may write when it is asked, so it is asked only when allowed, and never about a fix."""

import json

import pytest

from scheduling.profiles.extenders.config import without_credentials
from schedviz.plugins import explain
from tests.engine.manifests import container, node, pod
from tests.profiles.loopback import serving
from tests.profiles.running import configuration, plugin_set, write_cluster
from tests.support.server import run_schedviz

CORDONED = node("cordoned") | {"spec": {"unschedulable": True}}
URGENT = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 100}


def keep_all(request):
    return {"NodeNames": request["NodeNames"]}


def refusing(name):
    return lambda request: {"NodeNames": [n for n in request["NodeNames"] if n != name], "FailedNodes": {name: "no"}}


def extended(server, **fields):
    verbs = {f"{verb}Verb": verb for verb in server.replies}
    return configuration(extenders=[{"urlPrefix": server.url, "nodeCacheCapable": True, **verbs, **fields}])


@pytest.fixture
def run(tmp_path):
    def run(command, config, manifests, *flags, allowed=""):
        (tmp_path / "config.json").write_text(json.dumps(config))
        arguments = (command, write_cluster(tmp_path, *manifests), "--config", tmp_path / "config.json", *flags)
        return run_schedviz(*arguments, env={"SCHEDVIZ_EXTENDER_URLS": allowed, "COLUMNS": "300"})

    return run


@pytest.fixture
def explained(tmp_path, monkeypatch):
    def explained(server, *manifests, **fields):
        monkeypatch.setenv("SCHEDVIZ_EXTENDER_URLS", server.url)
        (attempt,) = explain(write_cluster(tmp_path, *manifests), config=extended(server, **fields))
        return attempt

    return explained


@pytest.mark.parametrize("command", ["explain", "simulate", "capacity", "scale-up"])
def test_no_command_calls_an_extender_unless_it_is_allowed(run, command):
    with serving(filter=keep_all) as server:
        result = run(command, extended(server), [node("a"), pod("p", "1")], "-o", "json", allowed=f"{server.url}-2")

    assert (result.returncode, server.requests) == (0, [])
    assert f"extender {server.url} is not called" in result.stderr
    assert f"Extender {server.url} was not asked to filter" in result.stdout + result.stderr


def test_the_python_api_calls_no_extender_unless_it_is_allowed(tmp_path):
    with serving(filter=keep_all) as server:
        (attempt,) = explain(write_cluster(tmp_path, node("a"), pod("p")), config=extended(server))

    assert (attempt["nodes"][0]["not_evaluated"], server.requests) == ([server.url], [])


@pytest.mark.parametrize("by_flag", [True, False])
def test_an_allowed_extender_is_asked_once_and_a_fix_says_that_it_may_refuse(run, by_flag):
    with serving(filter=refusing("a")) as server:
        config = extended(server, urlPrefix=server.url.replace("//", "//me:hunter2@"))
        flags, allowed = (["--allow-extender", server.url], "") if by_flag else ([], f"http://gpu.test, {server.url}")
        result = run("explain", config, [node("a"), CORDONED, pod("p")], *flags, allowed=allowed)

    assert (result.returncode, [sent["NodeNames"] for _, sent in server.requests]) == (1, [["a"]])
    text = " ".join(result.stdout.split())
    assert "Then it may fit on cordoned." in text
    assert f"Extender {server.url} was not asked about this change, and may still refuse the pod." in text
    assert "hunter2" not in result.stdout + result.stderr


def test_no_fix_promises_a_node_that_the_extender_refused(explained):
    with serving(filter=refusing("a")) as server:
        attempt = explained(server, node("a"), node("b", "1"), CORDONED, pod("p", "1100m"))

    assert len(server.requests) == 1
    assert {name for fix in attempt["fixes"] for name in fix["nodes"]} == {"b", "cordoned", "cordoned-new-1"}
    assert all(server.url in fix["not_evaluated"][0] for fix in attempt["fixes"])


@pytest.mark.parametrize(("priority", "preempted"), [(0, [["a"]]), (5, [])])
def test_no_fix_preempts_where_the_extender_refused_to(explained, priority, preempted):
    holder = pod("holder", "1", nodeName="a")
    holder["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web", "controller": True}]
    nodes, memory = (node("a", "1"), node("b", "1", memory="1Gi")), "2Gi"
    with serving(preempt={}) as server:
        attempt = explained(server, *nodes, holder, URGENT, pod("p", "1", memory, priority=priority))

    assert len(server.requests) == bool(priority)
    assert [fix["nodes"] for fix in attempt["fixes"] if fix["preempts"]] == preempted
    assert all(bool(fix["not_evaluated"]) == bool(fix["preempts"]) for fix in attempt["fixes"])


def test_a_fix_is_certain_if_the_extender_does_not_handle_the_pod(explained):
    with serving(filter=keep_all) as server:
        attempt = explained(server, CORDONED, pod("p"), managedResources=[{"name": "example.com/gpu"}])

    assert attempt["fixes"][0]["not_evaluated"] == []


def test_a_corrected_unit_is_tried_without_the_extender(explained):
    with serving(filter=keep_all) as server:
        attempt = explained(server, node("a"), pod("p", containers=[container(memory="400m")]))

    assert len(server.requests) == 1
    assert f"it would still fit on a. Extender {server.url} was not asked" in attempt["warnings"][0]


def test_a_fix_names_a_missing_plugin(run):
    config = configuration({"plugins": {"filter": plugin_set("Gang")}})

    result = run("explain", config, [CORDONED, pod("p")], "--ignore-unknown-plugins", "-o", "json")

    fix = json.loads(result.stdout)["attempts"][0]["fixes"][0]
    assert fix["not_evaluated"] == ["Plugin Gang is not available, and may still refuse the pod."]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://me:a/b+c@host/x", "http://host/x"),
        ("http://me:a@b@host:80/x", "http://host:80/x"),
        ("http://token@host/x", "http://host/x"),
        ("http://host:80/v@1", "http://host:80/v@1"),
    ],
)
def test_no_form_of_password_is_shown(url, shown):
    assert without_credentials(url) == shown


def test_another_programs_policy_is_no_scheduler_configuration(run):
    kyverno = {"apiVersion": "kyverno.io/v1", "kind": "Policy", "metadata": {"name": "labels"}}
    result = run("explain", {"kind": "List", "items": [kyverno, configuration()]}, [node("a"), pod("p")])
    assert result.returncode == 0, result.stderr
