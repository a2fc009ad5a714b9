import pytest

from scheduling.engine.queue import SchedulingQueue
from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.kube.objects import parse_object
from tests.engine.manifests import (
    REQUIRED,
    ZONE,
    claim,
    claiming,
    device_claim,
    device_class,
    device_slice,
    local_volume,
    mounting,
    node,
    obj,
    pod,
    snapshot_of,
    term,
    waiting_class,
)


def simulation_of(*manifests):
    return Simulation(Scheduler(release_for("1.34")), snapshot_of(*manifests))


def story(attempts):
    return [(attempt.pod.name, attempt.node or attempt.outcome) for attempt in attempts]


def test_a_higher_priority_goes_first_and_takes_the_space():
    run = simulation_of(node("n"), pod("a", "3"), pod("b", "3", priority=5))

    assert story(run) == [("b", "n"), ("a", "unschedulable")]


def test_a_placement_takes_its_volume_from_the_next_pod():
    storage = [waiting_class("local"), local_volume("disk", "n"), claim("x", "local"), claim("y", "local")]
    pods = [pod("a", volumes=mounting("x")), pod("b", volumes=mounting("y")), pod("c", volumes=mounting("x"))]

    assert story(simulation_of(node("n"), *storage, *pods)) == [("a", "n"), ("b", "unschedulable"), ("c", "n")]


def test_pods_that_share_a_new_volume_follow_the_first_to_its_node():
    shared = [waiting_class("late", "csi.example.com"), claim("x", "late")]

    first, second = simulation_of(node("n1"), node("n2"), *shared, *(pod(name, volumes=mounting("x")) for name in "ab"))

    assert first.node == second.node


def test_a_placement_takes_its_devices_from_the_next_pod():
    devices = [device_class(), device_slice("n", {}), device_claim("x"), device_claim("y")]
    pods = [pod(name, resourceClaims=claiming(wanted)) for name, wanted in ("ax", "by", "cx")]

    assert story(simulation_of(node("n"), *devices, *pods)) == [("a", "n"), ("b", "unschedulable"), ("c", "n")]


def test_each_unapplied_pod_gets_its_own_claim_from_a_template():
    template = obj(
        "resource.k8s.io/v1", "ResourceClaimTemplate", "t", "default", spec={"spec": device_claim("_")["spec"]}
    )
    pods = [pod(name, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}]) for name in "abc"]

    run = simulation_of(node("n"), device_class(), device_slice("n", {}, {}), template, *pods)

    assert story(run) == [("a", "n"), ("b", "n"), ("c", "unschedulable")]


def test_the_space_that_a_preemptor_frees_is_held_for_it():
    run = simulation_of(node("n"), pod("victim", "3", nodeName="n"), pod("urgent", "3", priority=9), pod("other", "3"))

    assert story(run) == [("urgent", "unschedulable"), ("other", "unschedulable"), ("urgent", "n")]


def test_an_eviction_spends_the_budget_for_the_next_preemptor():
    spec = {"selector": {"matchLabels": {"app": "db"}}}
    budget = obj("policy/v1", "PodDisruptionBudget", "db", "default", spec=spec, status={"disruptionsAllowed": 1})
    running = [pod(f"db{n}", "3", labels={"app": "db"}, nodeName=f"n{n}") for n in (1, 2)]
    running.append(pod("web", "3", nodeName="n3", priority=5))

    first, second, *_ = simulation_of(
        *map(node, ("n1", "n2", "n3")), budget, *running, *(pod(n, "3", priority=9) for n in "ab")
    )

    assert first.preemption.node in ("n1", "n2")
    assert (second.preemption.victims, second.preemption.rule) == (
        ["default/web"],
        "the fewest disruption budget violations",
    )


def test_a_pod_held_by_skew_is_retried_when_the_other_zone_fills():
    spread = [{**term(ZONE, app="w"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    nodes = [node("n1", labels={ZONE: "a"}), node("n2", "1", labels={ZONE: "b"})]
    pods = [
        pod("old", labels={"app": "w"}, nodeName="n1"),
        pod("big", "2", labels={"app": "w"}, topologySpreadConstraints=spread),
        pod("small", labels={"app": "w"}, topologySpreadConstraints=spread),
    ]

    assert story(simulation_of(*nodes, *pods)) == [("big", "unschedulable"), ("small", "n2"), ("big", "n1")]


def test_pods_that_wait_for_each_other_end_the_run():
    pods = [pod(a, labels={"app": a}, affinity={"podAffinity": {REQUIRED: [term(app=b)]}}) for a, b in ("ab", "ba")]

    assert story(simulation_of(node("n"), *pods)) == [("a", "unschedulable"), ("b", "unschedulable")]


@pytest.mark.parametrize(
    ("change", "rest"),
    [
        ({"put": [pod("p", "1")]}, [("p", "n")]),
        ({"put": [pod("p", "9", nodeName="n")]}, []),
        ({"remove": [pod("p")]}, []),
        ({"put": [node("large", "16")]}, [("p", "large")]),
    ],
    ids=["updated", "bound", "deleted", "new node"],
)
def test_a_change_during_a_failed_attempt_decides_whether_the_pod_returns(change, rest):
    run = simulation_of(node("n"), pod("p", "9"))
    attempts = iter(run)
    assert next(attempts).outcome == "unschedulable"

    run.update(**{verb: [parse_object(manifest) for manifest in manifests] for verb, manifests in change.items()})

    assert story(attempts) == rest


@pytest.mark.parametrize(("early_exit", "times"), [(False, [1, 3, 7, 15, 25, 35]), (True, [0] * 6)])
def test_backoff_doubles_up_to_its_maximum_unless_the_queue_is_idle(early_exit, times):
    queue = SchedulingQueue([parse_object(pod("p"))], 1, 10, early_exit)
    waiting, retried_at = queue.pop(), []

    for _ in times:
        queue.park(waiting, ("NodeResourcesFit",))
        queue.retry(waiting.key)
        assert queue.pop() is waiting
        retried_at.append(int(queue.now))

    assert retried_at == times
