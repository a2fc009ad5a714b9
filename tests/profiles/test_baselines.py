from scheduling.engine.simulation import Simulation
from tests.engine.manifests import container, node, pod, snapshot_of
from tests.profiles.running import judge, reasons, scheduler_of

NODES = [node("a", "1"), node("b", "1", unschedulable=True), node("c", "1")]
LISTENING = [container(cpu="9") | {"ports": [{"containerPort": 80, "hostPort": 80}]}]


def simulated(algorithm, count, seed=0, **spec):
    pods = [pod(f"p{number:02}", "1", **spec) for number in range(count)]
    return list(Simulation(scheduler_of(algorithm=algorithm, seed=seed), snapshot_of(*NODES, *pods)))


def test_round_robin_wraps_and_shows_what_each_placement_breaks():
    attempts = simulated("round-robin", 4)

    assert [(attempt.node, reasons(attempt).get(attempt.node)) for attempt in attempts] == [
        ("a", None),
        ("b", ["node(s) were unschedulable"]),
        ("c", None),
        ("a", ["Insufficient cpu"]),
    ]


def test_round_robin_wraps_at_the_current_number_of_nodes():
    snapshot = snapshot_of(*NODES[:2], pod("p"))

    assert scheduler_of(algorithm="round-robin").schedule(snapshot.pods["default/p"], snapshot, cursor=3).node == "b"


def test_round_robin_starts_anew_for_each_pod_that_is_judged_alone():
    snapshot = snapshot_of(*NODES, pod("p"), pod("q"))

    attempts = scheduler_of(algorithm="round-robin").explain(snapshot.pending.values(), snapshot)

    assert [attempt.node for attempt in attempts] == ["a", "a"]


def test_random_uses_every_node_and_follows_the_seed():
    first, again, other = ([attempt.node for attempt in simulated("random", 30, seed)] for seed in (1, 1, 2))

    assert set(first) == {"a", "b", "c"}
    assert first == again != other


def test_first_fit_checks_only_host_ports():
    *placed, last = simulated("first-fit", 4, containers=LISTENING)

    assert sorted(attempt.node for attempt in placed) == ["a", "b", "c"]
    assert (last.outcome, last.message) == ("unschedulable", "failed to find fit for default/p03")


def test_first_fit_picks_at_random_among_the_nodes_that_pass():
    assert {simulated("first-fit", 1, seed)[0].node for seed in range(30)} == {"a", "b", "c"}


def test_without_nodes_nothing_is_placed():
    outcomes = {
        judge(scheduler_of(algorithm=name), pod("p")).outcome for name in ("random", "round-robin", "first-fit")
    }

    assert outcomes == {"unschedulable"}
