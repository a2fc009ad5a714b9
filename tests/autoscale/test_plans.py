"""Whole plans, through the command."""

from pathlib import Path

import pytest

from tests.autoscale.clusters import CLOSED, POOL, config_map, group, groups, reasons, replicas, steps
from tests.engine.manifests import HOST, REQUIRED, ZONE, node, pod, term
from tests.whatif.workloads import exported, rolling, running_daemon_set, running_deployment, template, workload

INCIDENTS = Path(__file__).parents[1] / "data" / "incidents"


def test_a_volume_in_a_full_zone_gets_a_node_in_that_zone(schedviz):
    answer = schedviz("scale-up", str(INCIDENTS / "volume-in-full-zone" / "cluster.yaml"))
    assert [(step["zone"], step["nodes"], step["pods"]) for step in answer.json["steps"]] == [
        ("east-b", 1, ["queue/broker-0"])
    ]
    assert answer.status == 0


def test_no_node_helps_a_daemon_pod_on_a_full_node(schedviz):
    answer = schedviz("scale-up", str(INCIDENTS / "daemon-pod-on-full-node" / "cluster.yaml"))
    (why,) = reasons(answer)["monitoring/log-agent-x7k2p"].values()
    assert (answer.status, steps(answer)) == (1, [])
    assert "pool-3" in why


def test_pods_that_fit_or_can_preempt_need_no_node(schedviz):
    cluster = exported(node("a"), pod("low", "3", nodeName="a"), pod("high", "3", priority=10), pod("small", "1"))
    answer = schedviz("scale-up", cluster)
    assert (answer.status, steps(answer), answer.json["fit_already"]) == (0, [], ["default/high", "default/small"])


def test_the_largest_pods_are_packed_first(schedviz):
    """In name order, 1+1+1 | 3 | 3 | 3 would take four nodes."""
    answer = schedviz("scale-up", [CLOSED, *replicas("a", 3, "1"), *replicas("b", 3, "3")], *groups(group("g")))
    assert steps(answer) == [("g", 3, 6)]


def test_daemon_sets_take_their_share_of_each_new_node(schedviz):
    full = [node("a", labels={POOL: "web"}), *running_daemon_set("agent", "a"), pod("x", "3", nodeName="a")]
    assert steps(schedviz("scale-up", exported(*full, *replicas("job", 8)))) == [("web", 3, 8)]


def test_anti_affinity_needs_a_node_for_each_pod(schedviz):
    apart = replicas("web", 11, "100m", affinity={"podAntiAffinity": {REQUIRED: [term(app="web")]}})
    assert steps(schedviz("scale-up", [CLOSED, *apart], *groups(group("g")))) == [("g", 11, 11)]


def test_a_spread_over_hosts_tries_the_other_nodes_before_adding_one(schedviz):
    spread = [
        {
            "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
            "minDomains": 2,
            "nodeTaintsPolicy": "Honor",
            **term(HOST, app="web"),
        }
    ]
    backlog = replicas("web", 6, topologySpreadConstraints=spread)
    assert steps(schedviz("scale-up", [CLOSED, *backlog], *groups(group("g")))) == [("g", 2, 6)]


def test_a_group_in_several_zones_grows_in_each_that_a_spread_needs(schedviz):
    nodes = [node(zone, "1", labels={POOL: "web", ZONE: zone}) for zone in "ab"]
    spread = [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(ZONE, app="web")}]
    answer = schedviz("scale-up", [*nodes, *replicas("web", 4, "1", topologySpreadConstraints=spread)])
    assert sorted((step["group"], step["zone"], step["nodes"]) for step in answer.json["steps"]) == [
        ("web", "a", 1),
        ("web", "b", 1),
    ]


def test_it_repeats_with_the_next_group_once_one_is_full_and_adds_up_the_cost(schedviz):
    file = groups(group("cheap", maxSize=3, size=1, pricePerHour=0.1), group("dear", pricePerHour=0.25))
    answer = schedviz("scale-up", [CLOSED, *replicas("job", 5, "4")], *file, "--expander", "price")
    first, second = answer.json["steps"]
    assert (steps(answer), answer.json["totals"]["cost_per_hour"]) == ([("cheap", 2, 2), ("dear", 3, 3)], 0.95)
    assert [(each["group"], each["nodes"], each["dropped_by"]) for each in first["options"]] == [
        ("cheap", 2, None),
        ("dear", 5, "price"),
    ]
    assert second["skipped"] == {"cheap": "max node group size reached"}


@pytest.mark.parametrize(
    ("flags", "nodes", "why"),
    [
        (["--max-nodes-total", "3"], 2, "max total nodes in cluster reached"),
        (["--cores-total", "0:19"], 3, "max cluster cpu limit reached"),
        (["--cores-total", "8", "--memory-total", "40"], 1, "max cluster cpu, memory limit reached"),
    ],
)
def test_the_clusters_limits_hold(schedviz, flags, nodes, why):
    answer = schedviz("scale-up", [CLOSED, *replicas("job", 5, "4")], *groups(group("g")), *flags)
    assert (answer.status, steps(answer)) == (1, [("g", nodes, nodes)])
    assert list(reasons(answer).values()) == [{"g": why}] * (5 - nodes)


def test_one_scale_up_is_capped_and_the_next_goes_on(schedviz):
    answer = schedviz(
        "scale-up", [CLOSED, *replicas("job", 3, "4")], *groups(group("g")), "--max-nodes-per-scaleup", "2"
    )
    assert steps(answer) == [("g", 2, 2), ("g", 1, 1)]


def test_a_pod_that_no_node_helps_has_a_reason_for_each_group(schedviz):
    backlog = [
        pod("big", "8", nodeSelector={"disk": "ssd"}),
        pod("gated", schedulingGates=[{"name": "quota"}]),
        pod("spare", priority=-11),
    ]
    why = reasons(
        schedviz("scale-up", [CLOSED, *backlog], *groups(group("small", labels={"disk": "ssd"}), group("large", "16")))
    )
    assert why["big"]["small"].startswith("Insufficient cpu")
    assert why["big"]["large"].startswith("node(s) didn't match Pod's node affinity/selector")
    assert "scheduling gates" in why["gated"]["small"]
    assert "expendable" in why["spare"]["large"]


def test_a_step_is_topped_up_when_the_scheduler_spreads_what_the_estimator_packs(schedviz):
    """The two small pods come first, and each takes an empty node."""
    answer = schedviz("scale-up", [CLOSED, *replicas("a", 2, "1"), *replicas("b", 1, "4")], *groups(group("g")))
    assert (steps(answer), answer.json["steps"][0]["estimated"]) == ([("g", 3, 3)], 2)


def test_a_promise_is_withdrawn_when_the_group_cannot_be_topped_up(schedviz):
    answer = schedviz(
        "scale-up", [CLOSED, *replicas("a", 2, "1"), *replicas("b", 1, "4")], *groups(group("g", maxSize=2))
    )
    assert (answer.json["steps"][0]["pods"], reasons(answer)) == (
        ["default/a-0", "default/a-1"],
        {"b-0": {"g": "max node group size reached"}},
    )


def test_the_priority_expander_reads_its_config_map_from_the_export(schedviz):
    ranking = config_map("cluster-autoscaler-priority-expander", priorities="10: ['.*']\n50: [spot]")
    file = groups(group("general"), group("large-spot", "64"))
    assert steps(schedviz("scale-up", [CLOSED, ranking, pod("app")], *file, "--expander", "priority")) == [
        ("large-spot", 1, 1)
    ]


def test_the_seed_settles_ties_and_the_release_picks_the_default_expander(schedviz):
    def plan(*flags):
        return schedviz("scale-up", [CLOSED, pod("app")], *groups(group("a"), group("b")), *flags).json

    winners = [plan("--seed", str(seed))["steps"][0]["group"] for seed in (*range(8), *range(8))]
    assert (set(winners), winners[:8]) == ({"a", "b"}, winners[8:])
    assert [plan("--kube-version", version)["expanders"] for version in ("1.32", "1.33")] == [
        ["random"],
        ["least-waste"],
    ]


def test_a_plan_makes_room_for_a_rollout_to_reach_its_end(schedviz):
    """Each new pod fills a node, and the first node is free only once both old pods have left it."""
    cluster = exported(node("a", labels={POOL: "web"}), *running_deployment("web", "aa"))
    release = workload("Deployment", "web", template("web", "4"), replicas=2, strategy=rolling(1, 0))
    answer = schedviz("scale-up", cluster, [release])
    assert (answer.status, steps(answer)) == (0, [("web", 2, 2)])


def test_the_text_shows_the_plan_the_pods_left_and_the_working(schedviz):
    file = groups(group("small", pricePerHour=0.2, maxSize=5), group("large", "8", "32Gi"))
    text = schedviz("scale-up", [CLOSED, pod("app", "2", "8Gi"), pod("huge", "99")], *file, output="text").out
    rows = [line.split() for line in text.splitlines()]
    assert "Add 1 node to place 1 pod, at 0.20 an hour. No new node helps 1 pod." in text
    assert ["small", "+1", "0->1", "(max:", "5)", "0.20", "default/app"] in rows
    assert ["large", "1", "1", "-", "1.5000", "dropped", "by", "least-waste"] in rows
    assert "small: Insufficient cpu" in text


def test_steps_of_one_group_are_added_up_for_whoever_carries_them_out(schedviz):
    file = groups(group("g", size=1, pricePerHour=0.5))
    answer = schedviz("scale-up", [CLOSED, *replicas("job", 3, "4")], *file, "--max-nodes-per-scaleup", "1")
    (added,) = answer.json["additions"]
    assert (added["nodes"], added["size_after"], added["cost_per_hour"], len(added["pods"])) == (3, 4, 1.5, 3)


def test_a_plan_can_build_on_the_nodes_saved_from_an_earlier_one(schedviz, tmp_path):
    cluster, saved = exported(CLOSED, *replicas("job", 3, "4")), str(tmp_path / "nodes.json")
    assert steps(schedviz("scale-up", cluster, *groups(group("g", maxSize=1)), "--save-nodes", saved)) == [("g", 1, 1)]
    assert steps(schedviz("scale-up", cluster, saved, *groups(group("g")))) == [("g", 2, 2)]
