import pytest

from tests.engine.manifests import REQUIRED, claim, local_volume, node, pod, term, waiting_class
from tests.whatif.workloads import exported, running_deployment, template, workload


def room(answer):
    return {each["name"]: each["fit"] for each in answer.json["nodes"]}


def test_it_counts_each_node_and_names_what_stops_the_next(schedviz):
    answer = schedviz(
        "capacity", exported(node("a"), node("b", cpu="8"), pod("app", "1500m", nodeName="a")), "--pod", "default/app"
    )
    assert (answer.status, answer.json["fit"], room(answer)) == (0, 6, {"b": 5, "a": 1})
    assert "2 Insufficient cpu" in answer.json["next"]["message"]


def test_the_only_unapplied_workload_is_counted_and_not_applied(schedviz):
    answer = schedviz("capacity", exported(node("a")), [workload("Deployment", "web", replicas=3)], output="text")
    assert "Room for 4 more of deployment/default/web, on 1 node." in answer.out


def test_copies_keep_away_from_running_replicas_and_from_each_other(schedviz):
    apart = template("web", affinity={"podAntiAffinity": {REQUIRED: [term(app="web")]}})
    cluster = exported(*map(node, "abc"), *running_deployment("web", "a", apart))
    assert room(schedviz("capacity", cluster, "--workload", "web")) == {"b": 1, "c": 1}
    assert room(schedviz("capacity", cluster, "--workload", "web", "--cordon", "b")) == {"c": 1}


def test_members_of_a_stateful_set_run_out_of_volumes(schedviz):
    data = {"metadata": {"name": "data"}, "spec": claim("", "local")["spec"]}
    cluster = exported(node("a"), waiting_class("local"), local_volume("one", "a"), local_volume("two", "a"))
    assert schedviz("capacity", cluster, [workload("StatefulSet", "db", volumeClaimTemplates=[data])]).json["fit"] == 2


def test_no_copy_preempts(schedviz):
    answer = schedviz("capacity", exported(node("a"), pod("low", "4", nodeName="a"), pod("high", priority=10)))
    assert (answer.status, answer.json["fit"], answer.json["next"]["could_preempt"]) == (1, 0, True)


def test_counting_stops_at_the_limit_and_says_so(schedviz):
    answer = schedviz("capacity", [node("a"), pod("app", "1m")], "--max", "5")
    assert (answer.json["summary"], answer.json["next"]) == (
        "Room for at least 5 more of pod default/app, on 1 node. "
        "That includes its 1 pending pod: 4 would fit after that.",
        None,
    )


def test_it_asks_which_pod_when_there_are_several(schedviz):
    answer = schedviz("capacity", [node("a"), pod("one"), pod("two")])
    assert answer.status == 2
    assert "say which pod or workload to count, such as default/one" in answer.err


WEB = exported(node("a"), node("b"), *running_deployment("web", "ab"))


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        (["--drain", "a"], {"b": 2}),
        (["--scale", "web", "6"], {"a": 1, "b": 1}),
        (["--set-requests", "web", "cpu=2"], {"a": 1, "b": 1}),
        ([[workload("DaemonSet", "agent")]], {"a": 2, "b": 2}),
    ],
    ids=["drained", "scaled", "resized", "applied"],
)
def test_the_pods_that_a_change_makes_or_displaces_take_their_room_first(schedviz, asked, expected):
    """Two nodes of 4 CPUs, each with one replica of 1 CPU."""
    assert room(schedviz("capacity", WEB, *asked, "--workload", "web")) == expected


def test_a_pod_that_was_pending_takes_no_room(schedviz):
    assert (
        schedviz("capacity", WEB, exported(pod("waiting", "3")), "--workload", "web", "--cordon", "a").json["fit"] == 3
    )


def test_displaced_pods_that_find_no_node_are_named(schedviz):
    result = schedviz("capacity", WEB, "--workload", "web", "--drain", "a,b").json
    assert "Even before any copy, there is no node for default/web-old-0 and default/web-old-1." in result["notes"]


def test_pods_that_name_their_node_are_not_counted_as_if_scheduled(schedviz):
    answer = schedviz("capacity", exported(node("a")), [workload("Deployment", "web", template("web", nodeName="a"))])
    assert answer.status == 2
    assert "names the node a, so no scheduler places its pods" in answer.err
