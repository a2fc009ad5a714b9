"""Seeded properties, over the same random clusters that are recorded against the real scheduler."""

import json
import random

import pytest

from scheduling.engine.demand import demand_of
from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Source, load
from scheduling.kube.manifest import merge_patch
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.objects import parse_object
from scheduling.kube.pod import Pod
from tests.lab.scenarios import build

RELEASE = release_for("1.34")
FAMILIES = ("mixed", "preemption", "nominated", "spread", "volumes", "devices")


@pytest.fixture(params=[(family, seed) for family in FAMILIES for seed in (71, 72)], ids=str)
def objects(request):
    scenario = build(*request.param)
    document = {"kind": "List", "items": scenario.objects + scenario.pending}
    return load([Source.of_bytes("cluster.json", json.dumps(document).encode())]).objects


def record_of(attempt):
    matrix, preemption = attempt.matrix, attempt.preemption
    return (
        (attempt.pod.key, attempt.outcome, attempt.node, attempt.message),
        preemption and (preemption.node, preemption.candidates),
        {name: list(matrix.failures(row)) for row, name in enumerate(matrix.names)},
        [(column.plugin, column.raw.tolist(), column.normalized.tolist()) for column in matrix.scores],
    )


def explained(snapshot):
    pods = [pod for _, pod in sorted(snapshot.pending.items())]
    return [record_of(attempt) for attempt in Scheduler(RELEASE).explain(pods, snapshot)]


def simulated(snapshot):
    return [record_of(attempt) for attempt in Simulation(Scheduler(RELEASE), snapshot)]


def shake(snapshot, objects, rng):
    """One random change: an object goes or comes back, a pod moves, or a node takes another's labels and taints."""
    chosen = rng.choice([rng.choice(objects), rng.choice([obj for obj in objects if isinstance(obj, Node)])])
    other = rng.choice([obj for obj in objects if isinstance(obj, Node)])
    if rng.random() < 0.3:
        snapshot.update(remove=[chosen])
    elif isinstance(chosen, Pod):
        snapshot.update([chosen.bound_to(other.name)])
    elif isinstance(chosen, Node):
        snapshot.update([parse_object(other.manifest | {"metadata": {"name": chosen.name, "labels": other.labels}})])
    else:
        snapshot.update([chosen])


def test_the_order_of_the_objects_changes_nothing(objects):
    shuffled = random.Random(1).sample(objects, len(objects))

    assert explained(Snapshot(shuffled)) == explained(Snapshot(objects))
    assert simulated(Snapshot(shuffled)) == simulated(Snapshot(objects))


def test_adding_then_removing_a_pod_restores_the_snapshot(objects):
    snapshot, rng = Snapshot(objects), random.Random(2)
    before = explained(snapshot)

    for pod in list(snapshot.pending.values()):
        manifest = pod.manifest
        twin = parse_object(manifest | {"metadata": manifest["metadata"] | {"name": "twin"}})
        snapshot.update([twin.bound_to(rng.choice(snapshot.nodes.names))])
        snapshot.update(remove=[twin])

    assert explained(snapshot) == before


def test_a_snapshot_kept_incrementally_equals_a_fresh_one(objects):
    snapshot, rng = Snapshot(objects), random.Random(3)
    for _ in range(4):
        explained(snapshot)  # fills the caches that the changes must keep right
        for _ in range(rng.choice((1, 2, 12))):
            shake(snapshot, objects, rng)

        assert explained(snapshot) == explained(Snapshot(snapshot.objects()))


def test_no_pod_inherits_work_that_was_done_for_one_nearly_like_it(objects):
    scheduler, used = Scheduler(RELEASE), Snapshot(objects)
    differences = (
        {"metadata": {"labels": None}},
        {"metadata": {"namespace": "elsewhere"}},
        {"spec": {"tolerations": [{"operator": "Exists"}]}},
        {"spec": {"nodeSelector": {HOSTNAME: used.nodes.names[0]}}},
        {"spec": {"affinity": None}},
        {"spec": {"overhead": {"cpu": "3"}}},
    )

    for pod in list(used.pending.values())[:8]:
        for difference in differences:
            twin = parse_object(merge_patch(pod.manifest, difference))
            scheduler.schedule(pod, used)

            assert record_of(scheduler.schedule(twin, used)) == record_of(scheduler.schedule(twin, Snapshot(objects)))


def test_a_trial_leaves_no_trace(objects):
    snapshot, rng = Snapshot(objects), random.Random(4)
    before = explained(snapshot)

    with snapshot.trial():
        for _ in range(10):
            shake(snapshot, objects, rng)
        with snapshot.trial():
            simulated(snapshot)
        explained(snapshot)

    assert explained(snapshot) == before


def test_a_simulation_never_overfills_a_node(objects):
    snapshot, placements = Snapshot(objects), 0

    for attempt in Simulation(Scheduler(RELEASE), snapshot):
        if attempt.node:
            placements += 1
            together = [
                demand_of(p.shape, RELEASE.accounting).requests for p in (attempt.pod, *snapshot.pods_on(attempt.node))
            ]
            allocatable = snapshot.nodes.get(attempt.node).allocatable
            assert len(together) <= allocatable["pods"]
            assert all(sum(other.get(name, 0) for other in together) <= allocatable[name] for name in together[0])

    assert placements
