"""Changes to nodes and workloads."""

import pytest

from tests.engine.manifests import HOST, ZONE, device_claim, device_class, device_slice, node, obj, pod
from tests.whatif.workloads import exported, owned, pod_from, running_daemon_set, running_deployment, template, workload

MIRROR = pod("etcd-a", nodeName="a") | {
    "metadata": {"name": "etcd-a", "annotations": {"kubernetes.io/config.mirror": "x"}}
}


def budget(allowed, name="web", **spec):
    status = {} if allowed is None else {"status": {"disruptionsAllowed": allowed, "expectedPods": 2}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, **spec}
    return obj("policy/v1", "PodDisruptionBudget", name, "default", spec=spec, **status)


def blockers(answer):
    return [(blocker["kind"], blocker["name"]) for blocker in answer.what_if["blockers"]]


def test_a_drain_moves_replicas_and_leaves_daemon_and_mirror_pods(schedviz):
    cluster = exported(
        node("a"), node("b"), MIRROR, *running_deployment("web", "a"), *running_daemon_set("agent", "ab")
    )
    answer = schedviz("simulate", cluster, "--drain", "a")
    drained = answer.what_if["nodes"][0]
    assert (answer.status, answer.nodes) == (0, {"web-old-0": "b"})
    assert (drained["change"], drained["before"]["requested"]["pods"], drained["after"]["requested"]["pods"]) == (
        "cordoned",
        3,
        2,
    )


def test_a_bare_pod_blocks_a_drain(schedviz):
    answer = schedviz("simulate", exported(node("a"), node("b"), pod("debug", nodeName="a")), "--drain", "a")
    assert (answer.status, blockers(answer)) == (1, [("Pod", "default/debug")])


@pytest.mark.parametrize(
    ("budgets", "room", "blocked"),
    [
        ([budget(0)], "4", True),
        ([budget(1)], "4", False),  # one at a time
        ([budget(1)], "500m", True),  # the first never comes back
        ([budget(2)], "500m", False),
        ([budget(None, minAvailable="100%")], "4", True),
        ([budget(None, maxUnavailable=1)], "4", False),
        ([budget(2), budget(2, "second")], "4", True),
    ],
)
def test_a_budget_blocks_a_drain_once_its_disruptions_are_spent(schedviz, budgets, room, blocked):
    cluster = exported(node("a"), node("b", cpu=room), *running_deployment("web", "aa"), *budgets)
    assert (
        ("PodDisruptionBudget", "default/web") in blockers(schedviz("simulate", cluster, "--drain", "a"))
    ) == blocked


UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]}


@pytest.mark.parametrize(
    ("spec", "room", "held", "reason"),
    [
        ({"maxUnavailable": 3}, "500m", [], None),  # only web-old-0 spends the one disruption
        ({"maxUnavailable": 2}, "4", [0], "allows no disruption"),
        ({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "4", [0], "allows no disruption"),
        (
            {"maxUnavailable": 1},
            "4",
            [0, 1],
            "allows no disruption, and has 2 ready pods and needs 3 before an unready one may go"
            " (unhealthyPodEvictionPolicy: AlwaysAllow lifts that)",
        ),
    ],
)
def test_a_budget_names_only_the_pods_that_it_holds_back(schedviz, spec, room, held, reason):
    """Of four pods two are ready. The drained node has a ready one, an unready one and one that is still starting."""
    *owners, ready, unready, starting, elsewhere = running_deployment("web", "aaab")
    starting["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    pods = [ready, unready | {"status": UNREADY}, starting | {"status": {"phase": "Pending"}}, elsewhere]
    cluster = exported(node("a"), node("b", cpu=room), *owners, *pods, budget(None, **spec))
    found = schedviz("simulate", cluster, "--drain", "a").what_if["blockers"]
    expected = [([f"default/web-old-{number}" for number in held], reason)] if held else []
    assert [(blocker["pods"], blocker["reason"]) for blocker in found] == expected


def test_a_drained_pod_gives_its_device_back_and_takes_another(schedviz):
    held = {"devices": {"results": [{"request": "r", "driver": "gpu.example.com", "pool": "a", "device": "d0"}]}}
    on_a = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]}
    status = {
        "allocation": held | {"nodeSelector": on_a},
        "reservedFor": [{"resource": "pods", "name": "train", "uid": "Pod-train"}],
    }
    train = owned(
        pod("train", nodeName="a", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]), "Job", "train"
    )
    devices = [device_class(), device_slice("a", {}), device_slice("b", {}), device_claim("gpu") | {"status": status}]
    assert schedviz("simulate", exported(node("a"), node("b"), train, *devices), "--drain", "a").nodes == {"train": "b"}


def test_changes_combine_and_new_nodes_start_with_their_daemons(schedviz):
    """A new node has 3 of its 4 CPU for web."""
    cluster = exported(node("a"), *running_deployment("web", "aaa"), *running_daemon_set("agent", "a"))
    answer = schedviz("simulate", cluster, "--remove-nodes", "a", "--add-nodes", "a", "2", "--scale", "web", "7")
    assert sorted(map(str, answer.nodes.values())) == ["None", *["a-new-1"] * 3, *["a-new-2"] * 3]


def test_a_lost_zone_still_counts_for_spread_and_a_removed_one_does_not(schedviz):
    spread = [
        {
            "maxSkew": 1,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }
    ]
    nodes = [node(name, labels={ZONE: f"zone-{name}"}) for name in "ab"]
    cluster = exported(*nodes, *running_deployment("web", "ab", template("web", topologySpreadConstraints=spread)))
    assert schedviz("simulate", cluster, "--lose-zone", "zone-a").nodes == {"web-old-0": None}
    assert schedviz("simulate", cluster, "--remove-nodes", f"{ZONE}=zone-a").nodes == {"web-old-0": "b"}


def test_a_removed_node_takes_its_bare_pods_with_it(schedviz):
    answer = schedviz("simulate", exported(node("a"), node("b"), pod("debug", nodeName="a")), "--remove-nodes", "a")
    assert answer.what_if["lost"] == [{"pod": "default/debug", "node": "a"}]


@pytest.mark.parametrize(
    ("taint", "toleration", "moved"),
    [
        ("repair:NoSchedule", None, False),
        ("repair=soon:NoExecute", None, True),
        ("repair:NoExecute", {"key": "repair", "operator": "Exists"}, False),
        (
            "repair:NoExecute",
            {"key": "repair", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60},
            True,
        ),
    ],
)
def test_only_a_no_execute_taint_that_is_not_tolerated_for_good_evicts(schedviz, taint, toleration, moved):
    web = running_deployment("web", "a", template("web", tolerations=[toleration] if toleration else []))
    assert bool(schedviz("simulate", exported(node("a"), node("b"), *web), "--taint", "a", taint).nodes) == moved


def test_labels_taints_and_cordons_can_be_set_and_taken_off(schedviz):
    closed = node("a", labels={"pool": "old"}, unschedulable=True, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    cluster = exported(closed, pod("app", nodeSelector={"disk": "ssd"}))
    opened = ("--uncordon", "old", "--taint", "a", "gpu-", "--label", "pool=old", "disk=ssd,pool-")
    assert schedviz("simulate", cluster, *opened).nodes == {"app": "a"}
    assert schedviz("simulate", cluster, *opened, "--cordon", "disk=ssd").nodes == {"app": None}


def test_a_relabelled_node_gains_and_loses_daemon_pods(schedviz):
    agent = running_daemon_set("agent", "a", template("agent", nodeSelector={"gpu": "yes"}))
    cluster = exported(node("a", labels={"gpu": "yes"}), node("b"), *agent)
    answer = schedviz("simulate", cluster, "--label", "a", "gpu-", "--label", "b", "gpu=yes")
    assert (answer.nodes, answer.what_if["after"]["placed"]) == ({"agent-b": "b"}, 1)


def test_scaling_down_makes_room_for_a_pending_pod(schedviz):
    cluster = exported(node("a"), *running_deployment("web", "aaaa"), pod("app", "2"))
    assert schedviz("simulate", cluster, "--scale", "deploy/default/web", "3").nodes == {"app": None}
    assert schedviz("simulate", cluster, "--scale", "default/web", "2").nodes == {"app": "a"}


def test_new_requests_and_a_restart_both_roll(schedviz):
    cluster = exported(node("a"), *running_deployment("web", "a"))
    assert (
        schedviz("simulate", cluster, "--set-requests", "web", "main:cpu=3").what_if["after"]["resources"]["cpu"][
            "requested"
        ]
        == 3000
    )
    assert schedviz("simulate", cluster, "--set-requests", "web", "cpu=3001m").status == 1
    assert schedviz("simulate", cluster, "--restart", "web").what_if["rollouts"][0]["complete"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (["--drain", "worker1"], "no node or node group is named worker1; did you mean worker-1?"),
        (["--cordon", "disk=ssd"], "no node has the labels disk=ssd"),
        (["--lose-zone", "east"], "no node has a zone label"),
        (["--scale", "wbe", "2"], "no workload is named wbe"),
        (["--scale", "web", "150001"], "limited to 150,000 replicas"),
        (["--scale", "web", "two"], "must be a whole number"),
        (["--scale", "web-old", "2"], "Deployment default/web would undo this"),
        (["--add-nodes", "worker-1", "5001"], "limited to 5,000 nodes"),
        (["--taint", "worker-1", "gpu=yes"], "write KEY=VALUE:EFFECT"),
        (["--label", "worker-1", "no spaces=here"], "write KEY=VALUE"),
        (["--set-requests", "web", "memory=1GB"], "write 1Gi for powers of 1024"),
        (["--set-requests", "web", "proxy:cpu=1"], "no container named proxy, only main"),
    ],
)
def test_a_mistaken_change_is_refused_with_its_cause(schedviz, change, complaint):
    answer = schedviz("simulate", exported(node("worker-1"), *running_deployment("web", ["worker-1"])), *change)
    assert (answer.status, answer.out) == (2, "")
    assert complaint in answer.err


def test_nodes_that_make_up_for_a_lost_zone_are_added_in_another(schedviz):
    cluster = exported(node("a", labels={ZONE: "east", "pool": "g"}), node("b", labels={ZONE: "west", "pool": "g"}))
    result = schedviz("simulate", cluster, "--lose-zone", "east", "--add-nodes", "pool=g", "1").what_if
    assert [each["name"] for each in result["nodes"] if each["change"] == "added"] == ["b-new-1"]
    result = schedviz("simulate", cluster, "--lose-zone", "east", "--add-nodes", "a", "1").what_if
    assert result["notes"] == ["The nodes like a are added in east, though that zone is lost."]


@pytest.mark.parametrize("kind", ["Job", "ReplicaSet"])
def test_new_requests_that_no_pod_tries_are_not_passed_in_silence(schedviz, kind):
    cluster = exported(
        node("a"), workload(kind, "work"), owned(pod_from(template("work"), "work-1", "a"), kind, "work")
    )
    (note,) = schedviz("simulate", cluster, "--set-requests", "work", "cpu=100").what_if["notes"]
    assert note.startswith(f"{kind} default/work does not roll")


def test_a_deployment_does_not_count_the_pods_of_a_replica_set_with_a_similar_name(schedviz):
    canary = owned(pod_from(template("canary"), "web-canary-x", "a"), "ReplicaSet", "web-canary")
    cluster = exported(node("a"), workload("Deployment", "web", replicas=0), canary)
    assert schedviz("simulate", cluster, "--scale", "web", "1").what_if["after"]["placed"] == 2


def test_a_deleted_pod_is_replaced_under_the_rules_of_today(schedviz):
    cluster = exported(node("a"), *running_deployment("web", "a", template("web", nodeSelector={"disk": "ssd"})))
    answer = schedviz("simulate", cluster, "--delete-pod", "web-old-0")
    assert (answer.status, answer.nodes) == (1, {"web-old-0": None})
    assert "there is no pod default/web-old-9" in schedviz("simulate", cluster, "--delete-pod", "default/web-old-9").err


def test_a_deleted_daemon_pod_can_go_only_to_its_own_node(schedviz):
    cluster = exported(node("a", cpu="500m"), node("b", cpu="8"), *running_daemon_set("agent", "ab"))
    assert schedviz("simulate", cluster, "--delete-pod", "agent-on-a").nodes == {"agent-on-a": None}


def test_a_daemon_pod_on_a_node_that_was_tainted_since_is_not_replaced(schedviz):
    tainted = node("a", taints=[{"key": "batch", "effect": "NoSchedule"}])
    cluster = exported(tainted, node("b"), *running_daemon_set("agent", "ab"))
    rolled = schedviz("simulate", cluster, "--restart", "agent")
    assert (rolled.status, rolled.nodes, rolled.what_if["rollouts"][0]["replicas"]) == (0, {"agent-b": "b"}, 1)
    assert "none replaces default/agent-on-a" in rolled.err
    urgent = pod("urgent", "4", priority=9, tolerations=[{"operator": "Exists"}], nodeSelector={HOST: "a"})
    assert schedviz("simulate", [*cluster, *exported(urgent)]).nodes == {"urgent": "a"}
    assert schedviz("audit", cluster).json["risks"] == []
    tolerant = workload("DaemonSet", "agent", template("agent", tolerations=[{"key": "batch", "operator": "Exists"}]))
    assert schedviz("simulate", cluster, [tolerant]).nodes == {"agent-a": "a", "agent-b": "b"}


def test_under_on_delete_a_deleted_pod_comes_back_from_the_new_template(schedviz):
    db = workload("StatefulSet", "db", template("db", cpu="5"), replicas=1, updateStrategy={"type": "OnDelete"})
    cluster = exported(node("a"), db, owned(pod_from(template("db"), "db-0", "a"), "StatefulSet", "db"))
    assert schedviz("simulate", cluster, "--delete-pod", "db-0").nodes == {"db-0": None}


def test_a_template_that_names_a_removed_node_makes_no_pod_elsewhere(schedviz):
    deployment, replica_set, running = running_deployment("web", "a")
    for each in (deployment, replica_set):
        each["spec"]["template"]["spec"]["nodeName"] = "a"
    answer = schedviz(
        "simulate", exported(node("a"), node("b"), deployment, replica_set, running), "--remove-nodes", "a"
    )
    assert (answer.status, [each["rule"] for each in answer.what_if["refused"]]) == (1, ["Kubelet"])


def test_a_pod_that_tolerates_everything_is_down_with_its_zone(schedviz):
    nodes = [node(name, labels={ZONE: name}) for name in "ab"]
    cluster = exported(*nodes, *running_deployment("web", "ab", template("web", tolerations=[{"operator": "Exists"}])))
    answer = schedviz("simulate", cluster, "--lose-zone", "a")
    assert (answer.status, answer.what_if["stranded"]) == (1, 1)
