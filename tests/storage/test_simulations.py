import itertools
from pathlib import Path

import pytest

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import load
from scheduling.services import attempts, backlog, history
from scheduling.services.run_kinds import simulate
from schedviz.cli.paths import sources_at
from tests.storage.builders import assert_replays, node, pod, record
from tests.support.runs import drain, run_slice

CASES = Path(__file__).parents[1] / "data" / "conformance" / "1.34"


@pytest.fixture(params=["one worker", "a new worker for each slice"])
def step(request):
    cache = {} if request.param == "one worker" else None
    return lambda: run_slice(cache, brief=True)


def finish(step, run):
    """The run's attempts, each of which must replay."""
    while step():
        pass
    run.refresh_from_db()
    assert run.status == "succeeded", run.error
    rows, cache = list(attempts.stored().filter(run=run).order_by("id")), {}
    for row in rows:
        assert_replays(row, cache)
    return [(row.name, row.node) for row in rows]


def test_each_placement_counts_for_the_next_and_the_history_stays(cluster):
    record(cluster, node("a", "2"), pod("low"), pod("high", priority=9), pod("middle", priority=5))

    run = drain(simulate.submit_simulation(cluster))

    assert finish(run_slice, run) == [("high", "a"), ("middle", "a"), ("low", "")]
    assert (run.result["pending"], run.cluster.revision) == (1, 1)
    assert not backlog.latest_attempts(cluster).exists()


@pytest.mark.parametrize("case", ["mixed-1", "devices-1", "preemption-1"])
def test_a_run_that_moves_between_workers_equals_one_in_memory(cluster, case):
    given = load(sources_at(str(CASES / case / "cluster.json.gz"))).objects
    history.record(cluster, given, source="import")
    workers = itertools.cycle([{}, {}, None])

    stored = finish(lambda: run_slice(next(workers), steps=7), simulate.submit_simulation(cluster, kube_version="1.34"))

    direct = Simulation(Scheduler(release_for("1.34")), Snapshot(given))
    assert stored == [(attempt.pod.name, attempt.node or "") for attempt in direct]


def test_a_pod_updated_during_its_attempt_is_requeued_in_its_new_form(cluster, step):
    record(cluster, node("a"), pod("web", "9"))
    run = simulate.submit_simulation(cluster)
    step()

    record(cluster, pod("web", "1"))

    assert finish(step, run) == [("web", ""), ("web", "a")]


def test_a_pod_that_is_deleted_or_bound_meanwhile_is_not_requeued(cluster, step):
    record(cluster, node("a", "2"), pod("first"), pod("second"), pod("third", "2"))
    run = simulate.submit_simulation(cluster)
    step()

    record(cluster, pod("second", on="a"), remove=[pod("first")])

    assert finish(step, run) == [("first", "a"), ("third", "")]


def test_a_new_condition_on_a_pod_is_no_new_form(cluster, step):
    record(cluster, node("a"), pod("web", "9"))
    run = simulate.submit_simulation(cluster)
    step()

    noted = pod("web", "9")
    noted["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": "no room"}]
    assert record(cluster, noted) == 2

    assert finish(step, run) == [("web", "")]


def test_a_node_is_dropped_only_when_it_is_really_gone(cluster, step):
    record(cluster, node("big", "64"), node("small"), pod("one"), pod("two", "2"))
    run = simulate.submit_simulation(cluster)
    step()
    record(cluster, node("big", "64", {"new": "label"}))
    step()

    record(cluster, remove=[node("big")])

    assert finish(step, run) == [("one", "big"), ("two", "big"), ("two", "small")]


def test_a_run_on_a_named_revision_takes_no_later_change_in(cluster, step):
    run = simulate.submit_simulation(cluster, revision=record(cluster, node("a"), pod("web", "9")))
    step()

    record(cluster, pod("web", "1"))

    assert finish(step, run) == [("web", "")]


def test_a_run_ends_though_the_cluster_never_stops_changing(cluster):
    record(cluster, node("a"), pod("web", "9"))
    run, cache = simulate.submit_simulation(cluster), {}

    for number in range(50):
        run_slice(cache, brief=True)
        record(cluster, node("a", labels={"beat": str(number)}))

    run.refresh_from_db()
    assert run.status == "succeeded"
