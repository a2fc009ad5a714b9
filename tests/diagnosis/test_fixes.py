"""What fixes must never propose, and what they tell."""

import shlex

from scheduling.kube.pod import node_pin
from scheduling.text.references import as_json
from tests.diagnosis.clusters import Explained, explained, incident
from tests.diagnosis.scenarios import SCENARIOS
from tests.diagnosis.scenarios.parts import avoiding, owned, priority_class, spreading
from tests.engine.manifests import REQUIRED, ZONE, container, node, obj, pod, term

SSD = {"disk": "ssd"}


def summaries(document):
    return [fix["summary"] for fix in document["fixes"]]


def test_one_millicore_more_than_the_fix_allows_does_not_fit():
    cluster = Explained(incident("idle-but-fully-requested"))
    fix = cluster.document()["fixes"][0]
    requests = fix["changes"][0]["patch"]["spec"]["containers"][0]["resources"]["requests"]
    assert (requests["cpu"], fix["recreates_pod"]) == ("1170m", False)
    requests["cpu"] = "1171m"
    assert cluster.after(fix).attempt().outcome == "unschedulable"


def test_a_request_is_not_lowered_below_the_namespaces_minimum():
    floor = obj("v1", "LimitRange", "floor", "default", spec={"limits": [{"type": "Container", "min": {"cpu": "1"}}]})
    document = explained(floor, node("a"), pod("x", "3100m", nodeName="a"), pod("new", "1"))
    assert [summary.split()[0] for summary in summaries(document)] == ["Add"]


def test_a_daemon_pod_is_neither_evicted_nor_sent_to_another_node():
    pinned = pod("new", "1", affinity={"nodeAffinity": {REQUIRED: node_pin("a")}})
    resident = owned(pod("x", "3100m", nodeName="a"), "DaemonSet", "other")
    document = explained(node("a"), node("b"), resident, owned(pinned, "DaemonSet", "agent"))
    assert summaries(document) == ["Lower the CPU request of container main from 1 to 900m (100m less)."]


def test_a_new_node_must_also_hold_its_daemon_pods():
    document = explained(node("a"), owned(pod("x", "500m", nodeName="a"), "DaemonSet", "agent"), pod("new", "4"))
    assert "Add a node like a, but with at least 4500m CPU allocatable." in summaries(document)


def test_the_pod_that_is_evicted_has_a_controller_and_no_budget_in_its_way():
    guarded = owned(pod("guarded", "1", labels={"app": "db"}, nodeName="a"), "ReplicaSet", "db")
    budget = obj(
        "policy/v1",
        "PodDisruptionBudget",
        "db",
        "default",
        spec={"selector": {"matchLabels": {"app": "db"}}, "minAvailable": 1},
    )
    others = [pod("bare", "1", nodeName="a"), owned(pod("web", "2", nodeName="a"), "ReplicaSet", "web")]
    fix = explained(node("a", labels=SSD), node("b"), guarded, budget, *others, pod("new", "1", nodeSelector=SSD))[
        "fixes"
    ][0]
    assert fix["changes"] == [{"action": "delete", "kind": "Pod", "namespace": "default", "name": "web"}]
    assert "ReplicaSet default/web" in fix["disruption"]


def test_several_pods_are_evicted_only_when_no_fewer_will_do():
    residents = [owned(pod(name, cpu, nodeName="a")) for name, cpu in (("p", "1500m"), ("q", "1500m"), ("r", "1"))]
    fixes = explained(node("a"), node("b", "2"), node("c", "2"), *residents, pod("new", "3"))["fixes"]
    deleting = next(fix for fix in fixes if fix["summary"].startswith("Evict"))
    assert [change["name"] for change in deleting["changes"]] == ["p", "q"]


def test_a_stuck_rollout_is_fixed_in_its_deployment():
    def replica(name, revision, **spec):
        labels = {"app": "web", "pod-template-hash": revision}
        return owned(avoiding(name, term(app="web"), labels=labels, **spec), "ReplicaSet", f"web-{revision}")

    document = explained(node("a"), replica("old", "1a", nodeName="a"), replica("new", "2b"))
    assert document["workload"] == {"kind": "Deployment", "namespace": "default", "name": "web"}
    patch = '{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}'
    assert document["fixes"][0]["commands"] == [f"kubectl -n default patch deployment.apps web -p '{patch}'"]
    assert not any("preferred" in summary for summary in summaries(document))  # the old pod's rule would still hold


def test_a_pod_that_waits_for_its_victims_needs_no_fix():
    evicted = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}
    victim = pod("x", "4", nodeName="a", status=evicted)
    victim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    waiting = pod("new", priorityClassName="high", status={"nominatedNodeName": "a"})
    document = explained(priority_class("high", 9), node("a"), victim, waiting)
    assert (document["category"], document["fixes"]) == ("waiting", [])
    assert document["cause"] == "Nominated to a, and waiting for default/x to terminate."


def test_a_pod_that_another_scheduler_has_nominated_is_not_shown_as_a_holder():
    foreign = pod("foreign", "4", schedulerName="other", status={"nominatedNodeName": "a"})
    cluster = Explained([node("a"), pod("placed", "3", nodeName="a"), foreign, pod("new", "2")])
    document = cluster.document("default/new")
    told = document["cause"] + document["nodes"][0]["failures"][0]["detail"]
    assert ("default/placed" in told, "default/foreign" in told) == (True, False), told


def test_space_that_is_promised_to_a_nominated_pod_is_shown_as_held():
    ahead = pod("ahead", "4", status={"nominatedNodeName": "a"})
    document = Explained([node("a"), ahead, pod("new")]).document("default/new")
    assert "default/ahead holds 4 CPU on a, nominated" in document["cause"]


def test_a_cluster_without_nodes_has_a_cause_and_no_fix():
    document = explained(pod("new"))
    assert (document["category"], document["fixes"], document["nodes"]) == ("no-nodes", [], [])


def test_text_from_the_cluster_stays_one_word_in_a_command():
    name = "it's; $(touch x)"
    (command,) = explained(node("a"), pod("new", containers=[container(name, cpu="4100m")]))["fixes"][0]["commands"]
    words = shlex.split(command)
    assert name in words[words.index("-p") + 1]


def test_alike_pods_share_the_search_but_each_fix_names_its_own_pod():
    cluster = Explained([node("a"), pod("one", "4100m"), pod("two", "4100m")])
    attempts = cluster.scheduler.explain(list(cluster.snapshot.pending.values()), cluster.snapshot)
    fixes = [as_json(cluster.diagnoser.diagnose(attempt).advice.fixes[0]) for attempt in attempts]
    assert [fix["changes"][0]["name"] for fix in fixes] == ["one", "two"]
    assert "patch pod two " in fixes[1]["commands"][0]


def test_a_new_node_comes_with_the_devices_of_the_one_that_it_copies():
    fixes = explained(*SCENARIOS["the device is taken"].objects)["fixes"]
    adding = next(fix for fix in fixes if fix["summary"] == "Add a node like a.")
    assert [change["object"]["kind"] for change in adding["changes"]] == ["Node", "ResourceSlice"]


def test_a_new_node_is_put_in_the_zone_that_the_spread_allows():
    zones = [node("a", labels={ZONE: "east"}), node("b", labels={ZONE: "west"})]
    crowd = [spreading(f"x{number}", nodeName="a") for number in range(12)]
    document = explained(*zones, *crowd, pod("y", "4", nodeName="b"), spreading("new", cpu="1"))
    assert "Add a node like b." in summaries(document)
