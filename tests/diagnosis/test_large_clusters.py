"""Above `LARGE_CLUSTER` nodes the search takes short cuts, which must not change what it promises."""

import pytest

from scheduling.diagnosis.fixes.trial import LARGE_CLUSTER
from tests.diagnosis.clusters import explained
from tests.diagnosis.scenarios.parts import avoiding, owned, priority_class, spreading, zonal_volume
from tests.engine.manifests import ZONE, bound_claim, mounting, node, obj, pod, term

EAST = {ZONE: "east"}
SMALL_NODES = [node(f"n{number}", "1", labels=EAST) for number in range(LARGE_CLUSTER)]
CORDONED = node("spare", labels=EAST, unschedulable=True)


def summaries(*objects):
    return [fix["summary"] for fix in explained(*SMALL_NODES, *objects)["fixes"]]


@pytest.mark.parametrize("pending", [pod("new", "4"), spreading("new", cpu="4")], ids=["plain", "spread"])
def test_a_change_to_a_node_is_verified(pending):
    fix = explained(*SMALL_NODES, CORDONED, pending)["fixes"][0]
    assert (fix["summary"], fix["nodes"]) == ("Uncordon spare.", ["spare"])


@pytest.mark.parametrize(
    "objects",
    [
        [spreading("new", cpu="4")],
        [avoiding("new", term(app="web"), cpu="4")],
        [zonal_volume("east"), bound_claim("data", "disk"), pod("new", "4", volumes=mounting("data"))],
    ],
    ids=["spread", "anti-affinity", "volume"],
)
def test_a_pod_that_depends_on_the_rest_of_the_cluster_is_offered_a_new_node(objects):
    assert "Add a node like big." in summaries(node("big", labels=EAST), pod("x", "1", nodeName="big"), *objects)


def test_a_new_node_does_not_end_the_search_for_a_fix_that_works_at_once():
    residents = [owned(pod(f"x{number}", "1", nodeName="big")) for number in range(4)]
    found = summaries(priority_class("high", 9), node("big", labels=EAST), *residents, spreading("new", cpu="4"))
    assert [summary.split()[0] for summary in found[:2]] == ["Add", "Give"]


def test_the_namespaces_minimum_holds_on_a_node_that_must_change_first():
    objects = [CORDONED, pod("x", "100m", nodeName="spare"), pod("new", "4")]
    floor = obj("v1", "LimitRange", "floor", "default", spec={"limits": [{"type": "Container", "min": {"cpu": "4"}}]})
    lowering = "Uncordon spare; and lower the CPU request of container main from 4 to 3900m (100m less)."
    assert lowering in summaries(*objects)
    assert lowering not in summaries(floor, *objects)


@pytest.mark.parametrize(("least", "is_evicted"), [(0, True), (1, False)])
def test_a_pod_is_evicted_from_a_node_that_must_change_first_unless_its_budget_is_spent(least, is_evicted):
    guarding = {"selector": {"matchLabels": {"app": "db"}}, "minAvailable": least}
    budget = obj("policy/v1", "PodDisruptionBudget", "db", "default", spec=guarding)
    resident = owned(pod("x", "1", labels={"app": "db"}, nodeName="spare"))
    found = summaries(CORDONED, budget, resident, pod("new", "4"))
    assert ("Uncordon spare; and evict default/x to free the missing 1 CPU on spare." in found) == is_evicted
