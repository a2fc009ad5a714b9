from pathlib import Path

import pytest

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.simulation import Simulation
from scheduling.kube.errors import InputError
from scheduling.models import NodeSet, OverlayChange, StoredMatrix
from scheduling.services import attempts, backlog, history
from scheduling.services.run_kinds import explain
from tests.storage.builders import assert_replays, document, imported, keys_at, minute, node, objects, pod, record
from tests.support.runs import drain

CASES = Path(__file__).parents[1] / "data" / "conformance" / "1.34"


def start_log(cluster, purpose, revision):
    setup, snapshot = attempts.setup_for(cluster), history.snapshot_at(cluster, revision)
    scheduler = attempts.scheduler_of(setup)
    log = attempts.AttemptLog(cluster, setup, purpose=purpose, revision=revision)
    return log, snapshot, scheduler, Diagnoser(scheduler, snapshot)


def residents(row, *names):
    return {name: [found.name for found in seen.pods] for name, seen in attempts.nodes_seen(row, names).items()}


def test_attempts_replay_after_the_cluster_is_emptied(db):
    cluster = imported(data=(CASES / "mixed-1" / "cluster.json.gz").read_bytes()).cluster
    history.record(cluster, source="import", covers=lambda *_: True)

    cache = {}
    assert keys_at(cluster, cluster.revision) == []
    assert attempts.stored().count() == 25
    for row in attempts.stored():
        assert_replays(row, cache)


def test_alike_pods_share_a_matrix_and_all_share_the_node_names(db):
    imported(node("a"), node("b"), *(pod(f"web-{n}", "9") for n in range(10)), pod("other"))

    assert (attempts.stored().count(), StoredMatrix.objects.count(), NodeSet.objects.count()) == (11, 2, 1)


def test_unlike_pods_share_a_matrix_only_if_they_are_rejected_alike(db):
    def labelled(name, cpu, **spec):
        return pod(name, cpu, **spec) | {"metadata": {"name": name, "labels": {"app": name}}}

    elsewhere = {"nodeSelector": {"disk": "ssd"}}
    imported(node("a"), labelled("w", "9"), labelled("x", "9"), labelled("y", "8"), labelled("z", "9", **elsewhere))

    matrices = dict(attempts.stored().values_list("name", "matrix"))
    assert matrices["w"] == matrices["x"]
    assert len(set(matrices.values())) == 3
    for row in attempts.stored():
        assert_replays(row)


def test_a_placed_pod_is_explained_without_counting_against_itself(cluster):
    record(cluster, node("a", "2"), node("b", "1"), pod("web", "2", on="a"))

    run = drain(explain.submit_explanation(cluster, pod="shop/web"))

    row = attempts.stored().get(id=run.result["attempt"])
    assert (row.outcome, row.node, row.placed_on) == ("scheduled", "a", "a")
    assert residents(row, "a") == {"a": []}
    assert_replays(row)


def test_explaining_an_unknown_pod_or_an_empty_cluster_is_refused_at_once(cluster):
    with pytest.raises(InputError, match="no data yet"):
        explain.submit_explanation(cluster)
    record(cluster, node("a"))
    with pytest.raises(InputError, match="no pod shop/ghost"):
        explain.submit_explanation(cluster, pod="shop/ghost")


def test_an_explanation_keeps_its_release_and_seed_and_stays_out_of_triage(cluster):
    record(cluster, node("a", taints=[{"key": "k", "value": "v", "effect": "NoSchedule"}]), pod("web"))

    drain(explain.submit_explanation(cluster, kube_version="1.30", seed=9))

    row = attempts.stored().get()
    assert "untolerated taint {k: v}" in row.message
    assert (row.setup.release, row.setup.release_source, row.setup.seed) == ("1.30.3", "requested", 9)
    assert not backlog.latest_attempts(cluster).exists()


def test_a_large_explanation_is_split_where_there_can_be_many_workers(cluster, settings, monkeypatch):
    settings.BROKER_URL = "redis://unused"
    monkeypatch.setattr(explain, "PART_SIZE", 3)
    record(cluster, node("a"), *(pod(f"p{n}", f"{n % 3 + 1}00m") for n in range(8)))

    run = drain(explain.submit_explanation(cluster))

    assert (run.parts.count(), run.result["outcomes"]) == (3 + 3, {"scheduled": 8})  # causes, then fixes
    assert sorted(attempts.stored().filter(run=run).values_list("name", flat=True)) == [f"p{n}" for n in range(8)]


def test_a_what_if_is_seen_by_its_attempts_and_by_nothing_else(cluster):
    record(cluster, node("a", "1"), node("lost"), pod("old", on="a"), pod("waiting", "8"))
    log, snapshot, scheduler, diagnoser = start_log(cluster, "what-if", 1)
    put, remove = objects(node("new", "2", {"pool": "extra"}), *map(pod, "xyz")), objects(node("lost"))
    snapshot.update(put, remove)
    log.overlays.change(put, remove)
    for attempt in log.overlays.follow(Simulation(scheduler, snapshot, put[1:]), snapshot):
        log.add_diagnosed(attempt, diagnoser)

    rows = [attempts.stored().get(id=number) for number in log.flush()]

    assert [(row.name, row.node) for row in rows] == [("x", "new"), ("y", "new"), ("z", "")]
    assert residents(rows[1], "a", "new", "lost") == {"a": ["old"], "new": ["x"]}
    assert residents(rows[2], "new") == {"new": ["x", "y"]}
    assert attempts.node_summaries_seen(rows[0]) == {"a": ("", ""), "new": ("extra", "")}
    for row in rows:
        assert_replays(row)
    assert keys_at(cluster, cluster.revision) == ["a", "lost", "shop/old", "shop/waiting"]
    assert not attempts.listed().exists()
    assert not backlog.latest_attempts(cluster).exists()


def test_changes_that_no_attempt_saw_are_not_stored(cluster):
    log, *_ = start_log(cluster, "what-if", record(cluster, node("a")))
    log.overlays.change(objects(node("b")))

    assert log.flush() == []
    assert not OverlayChange.objects.exists()


def test_an_observation_shows_both_answers_and_gets_its_fixes_later(cluster):
    log, snapshot, scheduler, diagnoser = start_log(cluster, "observation", record(cluster, node("a"), pod("big", "5")))
    seen = attempts.Observed("agrees", message="no room\0", details={"victims": []})
    log.add_diagnosed(
        scheduler.schedule(snapshot.pods["shop/big"], snapshot), diagnoser, fixes=False, observed=seen, at=minute(1)
    )
    log.flush()

    before = document(backlog.latest_attempts(cluster).get())
    explain.request_diagnosis(cluster)
    drain()

    assert (before["origin"], before["agreement"], before["at"], before["fixes"]) == (
        "observed",
        "agrees",
        "2025-06-01T12:01:00Z",
        [],
    )
    assert before["observed"] == {"node": None, "message": "no room\ufffd", "rank": None, "note": None, "victims": []}
    assert document(attempts.stored().get())["fixes"]


def test_triage_has_the_latest_attempt_of_each_pod_that_was_pending_then(cluster):
    def triage(revision):
        rows = backlog.pending_with_attempts(cluster, revision).values_list("name", "attempt_id")
        return dict(rows)

    first = explain.explain_now(
        cluster, record(cluster, node("a"), pod("bound"), pod("reborn", "2"), pod("stuck", "9"))
    )
    second = explain.explain_now(cluster, record(cluster, pod("bound", on="a")))
    record(cluster, pod("reborn", "2", uid="again"))
    backlog.note(cluster, 3)

    assert triage(1) == dict(zip(("bound", "reborn", "stuck"), first, strict=True))
    assert triage(2) == dict(zip(("reborn", "stuck"), second, strict=True))
    assert triage(3) == {"reborn": None, "stuck": second[1]}
    assert [count.counts for count in backlog.over_time(cluster)] == [
        {"scheduled": {"shop": 2}, "resources": {"shop": 1}},
        {"scheduled": {"shop": 1}, "resources": {"shop": 1}},
        {"unattempted": {"shop": 1}, "resources": {"shop": 1}},
    ]
