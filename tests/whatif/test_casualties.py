"""What-ifs and scale-up plans tell of every pod that they cost. Every number was worked out by hand."""

import json

import pytest

from tests.diagnosis.clusters import DATA
from tests.diagnosis.scenarios.parts import priority_class
from tests.engine.manifests import ZONE, node, obj, pod, term
from tests.whatif.workloads import exported, owned, running_daemon_set, running_deployment, template, workload

POOL = "eks.amazonaws.com/nodegroup"
HIGH = priority_class("high", 100)


def case(name):
    return str(DATA / "cases" / name / "cluster.json.gz")


def member(name, cpu="4", zone="east", **spec):
    return node(name, cpu, labels={POOL: "main", ZONE: zone}, **spec)


def test_the_replacements_of_preempted_pods_need_nodes_too(schedviz):
    answer = schedviz("simulate", case("drain-preempts"), "--drain", "n1")
    assert (answer.status, answer.what_if["after"]["pending"]) == (1, 2)
    assert {(each["workload"], each["origin"]) for each in answer.what_if["unplaced"]} == {
        ("Deployment shop/web", "displaced")
    }


def test_a_preempted_pod_whose_replacement_finds_a_node_is_no_failure(schedviz):
    cluster = exported(HIGH, node("a"), node("b", "2"), *running_deployment("web", "a", template("web", "2")))
    answer = schedviz(
        "simulate", cluster, workload("Deployment", "api", template("api", "4", priorityClassName="high"))
    )
    assert (answer.status, answer.nodes["web-old-0"]) == (0, "b")


@pytest.mark.parametrize(
    "change", [("--remove-nodes", "a"), ("--taint", "a", "gone:NoExecute"), ("--lose-zone", "east")]
)
def test_a_pod_that_is_lost_for_good_fails_the_what_if(schedviz, change):
    answer = schedviz(
        "simulate", exported(member("a"), node("b"), pod("bare", nodeName="a")), *change, "--ignore-backlog"
    )
    assert (answer.status, answer.what_if["fits"]) == (1, False)


def test_a_victim_without_a_controller_fails_the_what_if(schedviz):
    api = workload("Deployment", "api", template("api", "4", priorityClassName="high"))
    answer = schedviz("simulate", exported(HIGH, node("a"), pod("bare", nodeName="a")), api)
    assert (answer.status, answer.what_if["lost"]) == (1, [{"pod": "default/bare", "node": "a"}])


def test_an_empty_dir_stops_a_drain_unless_its_data_may_be_deleted(schedviz):
    (blocker,) = schedviz("simulate", case("drain-with-emptydir"), "--drain", "n1").what_if["blockers"]
    assert blocker["reason"] == "has emptyDir tmp, so the drain needs --delete-emptydir-data, and that data is lost"
    assert schedviz("simulate", case("drain-with-emptydir"), "--drain-emptydir", "n1").what_if["fits"]


def test_a_daemon_sets_empty_dir_does_not_stop_a_drain(schedviz):
    agent = running_daemon_set("agent", "a", template("agent", volumes=[{"name": "tmp", "emptyDir": {}}]))
    answer = schedviz("simulate", exported(node("a"), *agent), "--drain", "a")
    assert (answer.status, "needs --ignore-daemonsets" in answer.err) == (0, True)


def test_an_unreachable_node_stops_its_drain(schedviz):
    gone = node("a", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    answer = schedviz("simulate", exported(gone, node("b"), *running_deployment("web", "a")), "--drain", "a")
    assert [(each["kind"], each["name"]) for each in answer.what_if["blockers"]] == [("Node", "a")]


@pytest.mark.parametrize("budgets", [0, 1])
def test_a_drain_says_when_budgets_were_not_in_the_input(schedviz, budgets):
    other = obj("policy/v1", "PodDisruptionBudget", "db", "default", spec={"selector": {"matchLabels": {"app": "db"}}})
    cluster = exported(node("a"), node("b"), *running_deployment("web", "a"), *[other] * budgets)
    assert ("not in the input" in schedviz("simulate", cluster, "--drain", "a").what_if["summary"]) == (not budgets)


def test_nodes_that_replace_a_pool_are_spread_over_its_zones_and_not_drained_with_it(schedviz):
    cluster = exported(member("a"), member("b", zone="west"), *running_deployment("web", "ab", template("web", "3")))
    answer = schedviz("simulate", cluster, "--add-nodes", "main", "5", "--drain", "main")
    added = [each["name"] for each in answer.what_if["nodes"] if each["change"] == "added"]
    assert (answer.status, added) == (0, ["a-new-1", "a-new-2", "a-new-3", "b-new-1", "b-new-2"])


def test_scale_up_adds_a_node_where_preemption_would_only_move_the_shortage(schedviz):
    cluster = exported(HIGH, member("a"), *running_deployment("web", "a", template("web", "4")))
    plan = schedviz("scale-up", [*cluster, *exported(pod("api", "4", priorityClassName="high"))]).json
    assert [(step["nodes"], step["pods"]) for step in plan["steps"]] == [(1, ["default/api"])]


def test_scale_up_says_when_no_node_is_needed_only_through_preemption(schedviz):
    plan = schedviz(
        "scale-up", [HIGH, member("a"), pod("bare", "4", nodeName="a"), pod("api", "4", priorityClassName="high")]
    ).json
    assert plan["steps"] == []
    assert "That rests on preemption: the scheduler evicts default/bare." in plan["summary"]


def test_a_group_at_its_size_limit_is_not_one_whose_nodes_do_not_help(schedviz, tmp_path):
    (file := tmp_path / "groups.yaml").write_text("groups: [{name: main, maxSize: 1}]")
    pods = pod("x", "4", nodeName="a"), pod("small", "1"), pod("huge", "9")
    summary = schedviz("scale-up", [member("a"), *pods], "--node-groups", str(file)).json["summary"]
    assert (
        summary
        == "A new node would help 1 pod, but its group is at a limit or cannot grow now. No new node helps 1 pod."
    )


def test_each_option_has_its_cost_and_a_dearer_winner_is_explained(schedviz, tmp_path):
    def group(name, cpu, price):
        node = {"status": {"capacity": {"cpu": cpu, "memory": "8Gi"}}}
        return f"- {json.dumps({'name': name, 'pricePerHour': price, 'template': node})}"

    (file := tmp_path / "groups.yaml").write_text(
        "\n".join(("groups:", group("small", 2, 0.4), group("large", 32, 0.5)))
    )
    cluster = [node("a", unschedulable=True), pod("one", "2"), pod("two", "2")]
    (step,) = schedviz("scale-up", cluster, "--node-groups", str(file), "--expander", "price").json["steps"]
    assert {option["group"]: option["cost_per_hour"] for option in step["options"]} == {"small": 0.8, "large": 0.5}
    assert step["why"].startswith("small wins at 0.80 an hour against 0.50 for large, because the price expander penal")


@pytest.mark.parametrize("names", ["abc", "cba"])
def test_a_mixed_pool_grows_by_its_most_common_node_whatever_the_names(schedviz, names):
    nodes = [member(name, cpu, unschedulable=True) for name, cpu in zip(names, "822", strict=True)]
    plan = schedviz("scale-up", [*nodes, pod("one", "2"), pod("two", "2")]).json
    assert plan["totals"]["nodes"] == 2


def test_scale_up_after_a_lost_zone_grows_in_the_others(schedviz):
    cluster = exported(member("a"), member("b", zone="west"), *running_deployment("web", "ab", template("web", "3")))
    answer = schedviz("scale-up", cluster, "--lose-zone", "east")
    assert (answer.status, [(step["zone"], step["nodes"]) for step in answer.json["steps"]]) == (0, [("west", 1)])


@pytest.mark.parametrize("change", ["--drain", "--remove-nodes"])
def test_scale_up_replaces_a_whole_pool(schedviz, change):
    cluster = exported(member("a"), member("b"), *running_deployment("web", "ab", template("web", "3")))
    answer = schedviz("scale-up", cluster, change, "main")
    assert (answer.status, answer.json["totals"]["nodes"]) == (0, 2)


@pytest.mark.parametrize(("replicas", "rest"), [(3, "1 would fit after that"), (6, "2 of those would not fit")])
def test_room_for_more_says_that_the_pasted_replicas_are_among_them(schedviz, replicas, rest):
    summary = schedviz("capacity", exported(node("a")), workload("Deployment", "web", replicas=replicas)).json[
        "summary"
    ]
    assert summary.endswith(f"That includes the {replicas} replicas of the manifest, which is not applied: {rest}.")


def test_a_preemptor_whose_victim_keeps_coming_back_in_its_zone_is_placed_in_the_end(schedviz):
    """`urgent` may enter the east only while no web pod is there, and its victim's successor takes the other node."""
    spread = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(ZONE, app="web")}
    answer = schedviz(
        "simulate",
        [
            *(member(name, "1", zone) for name, zone in (("e1", "east"), ("e2", "east"), ("w1", "west"))),
            pod("fixed", "1", priority=1000, nodeName="w1"),
            owned(pod("web", "1", labels={"app": "web"}, nodeName="e1"), "Job", "web"),
            pod("urgent", "1", labels={"app": "web"}, priority=100, topologySpreadConstraints=[spread]),
        ],
        *("--label", "w1", "some=change"),
    )
    assert sorted(each["node"] for each in answer.what_if["placed"]) == ["e1", "e2"]
    assert answer.what_if["counts"]["preempted"] == 50
