import logging
import random
from datetime import timedelta

import pytest
from django.apps import apps
from django.db.models import F
from django.utils import timezone

from scheduling.intake import Source, load
from scheduling.models import (
    Backlog,
    NodeSet,
    OverlayChange,
    PodEvent,
    PodShape,
    PodVersion,
    Revision,
    Run,
    StateFile,
    StoredAttempt,
    StoredMatrix,
)
from scheduling.models.cluster import ClusterRecord
from scheduling.services import attempts, backlog, clusters, history, pod_events
from scheduling.services.replaying.options import Variation
from scheduling.services.retention.footprint import stored_bytes
from scheduling.services.run_kinds import explain, planning, retention, simulate
from scheduling.services.run_kinds.replay import submit_replay
from scheduling.services.run_kinds.state import submit_state
from scheduling.services.run_kinds.window import submit_window
from scheduling.services.runs import queue
from scheduling.services.runs.kinds import Nothing
from scheduling.whatif.changes import Change
from tests.storage.builders import assert_replays, export, imported, keys_at, minute, node, objects, pod, record
from tests.support.runs import drain, run_slice
from tests.views.pages import created, read


def backdate(days):
    """Makes all that is stored so far that much older."""
    age = timedelta(days=days)
    for model in (Revision, StoredAttempt, PodEvent):
        model.objects.update(recorded_at=F("recorded_at") - age)
    Run.objects.update(created_at=F("created_at") - age, finished_at=F("finished_at") - age)


def prune(cluster, **settings):
    for name, value in settings.items():
        setattr(cluster, name, value)
    cluster.save(update_fields=settings)
    queue.submit(retention.HOUSEKEEPING, None, Nothing())
    drain()
    cluster.refresh_from_db()


def revisions():
    return sorted(Revision.objects.values_list("number", flat=True))


@pytest.fixture
def aged(cluster):
    """Four old revisions, each with a node and a pending pod of its own, and then a recent one."""
    for n in range(1, 6):
        if n == 5:
            backdate(30)
        gone = [pod(f"p{n - 1}"), node(f"n{n - 1}")]
        record(cluster, node(f"n{n}"), pod(f"p{n}", f"{n}00m"), remove=gone, at=minute(n))
        explain.explain_now(cluster, n)
    return cluster


def test_an_imported_cluster_keeps_everything(aged):
    prune(aged, watched=False)

    assert revisions() == [1, 2, 3, 4, 5]


def test_a_watched_cluster_loses_what_is_older_than_the_default(aged):
    prune(aged, watched=True)

    assert revisions() == [4, 5]  # the fourth was still in force two weeks ago
    assert aged.history_from == minute(4)
    assert [row.name for row in attempts.stored()] == ["p5"]
    assert [model.objects.count() for model in (PodVersion, PodShape, StoredMatrix, NodeSet)] == [2, 2, 1, 1]
    assert [count.revision for count in backlog.over_time(aged)] == [4, 5]
    with pytest.raises(history.RevisionGone, match="removed by retention"):
        history.snapshot_at(aged, 2)


def test_a_limit_of_zero_turns_the_default_off(aged):
    prune(aged, watched=True, retention_days=0)

    assert revisions() == [1, 2, 3, 4, 5]


def test_a_pinned_attempt_still_replays_and_goes_once_it_is_unpinned(aged):
    pinned = attempts.stored().get(name="p2")
    attempts.pin(pinned, True)

    prune(aged, retention_days=7)

    assert revisions() == [2, 4, 5]
    assert keys_at(aged, 2) == ["n2", "shop/p2"]
    assert history.revision_at(aged, minute(3)) is None
    assert_replays(pinned)
    attempts.pin(pinned, False)
    prune(aged, retention_days=7)
    assert revisions() == [4, 5]


def test_a_recent_attempt_on_an_old_revision_keeps_that_revision(aged):
    (recent,) = explain.explain_now(aged, 1)

    prune(aged, retention_days=7)

    assert_replays(attempts.stored().get(id=recent))


def test_a_pod_that_is_still_pending_keeps_its_latest_attempt(cluster):
    explain.explain_now(cluster, record(cluster, node("a"), pod("stuck", "9")))
    latest = explain.explain_now(cluster, record(cluster, node("b")))
    backdate(30)

    prune(cluster, retention_days=7)

    assert [row.id for row in attempts.stored()] == latest


def test_an_overlay_lasts_as_long_as_one_of_its_attempts(cluster):
    record(cluster, node("a", "2"), *map(pod, "xyz"))
    drain(simulate.submit_simulation(cluster))
    last = attempts.stored().get(name="z")
    attempts.pin(last, True)
    backdate(30)

    prune(cluster, retention_days=7)
    assert_replays(last)
    attempts.pin(last, False)
    prune(cluster, retention_days=7)

    assert not OverlayChange.objects.exists()


def test_a_warm_snapshot_of_a_removed_revision_is_not_built_on(aged):
    cache = {}
    history.warm_snapshot(cache, aged, 1)

    prune(aged, retention_days=7)

    assert [found.key for found in history.warm_snapshot(cache, aged, 5).objects()] == ["n5", "shop/p5"]


def prune_while_waiting(cluster, *waiting):
    """Does a whole pass while those runs are unfinished, and then lets them go on."""
    unfinished = Run.objects.filter(id__in=[run.id for run in waiting])
    unfinished.update(turn_at=None)
    prune(cluster, retention_days=7)
    unfinished.update(turn_at=timezone.now())


def test_a_run_on_the_present_does_not_hold_retention_up(aged):
    waiting = explain.submit_explanation(aged)

    prune_while_waiting(aged, waiting)

    assert (revisions(), attempts.stored().count()) == ([4, 5], 1)
    assert drain(waiting).status == "succeeded"


def test_retention_ends_though_a_new_run_arrives_before_every_slice(aged):
    aged.retention_days = 7
    aged.save(update_fields=["retention_days"])
    queue.submit(retention.HOUSEKEEPING, None, Nothing())
    run_slice()

    while not Run.objects.get(kind="retention").finished:
        if not aged.runs.filter(finished_at=None).exists():
            explain.submit_explanation(aged)
        run_slice(brief=True)

    assert revisions() == [4, 5]


@pytest.mark.parametrize(
    ("submit", "kept"),
    [
        (lambda cluster: explain.submit_explanation(cluster, revision=2), [2, 4, 5]),
        (lambda cluster: planning.submit_scale_up(cluster, revision=1), [1, 4, 5]),
        (lambda cluster: submit_replay(attempts.stored().get(name="p2")), [2, 4, 5]),
        (lambda cluster: submit_state(attempts.stored().get(name="p3")), [3, 4, 5]),
        (lambda cluster: submit_window(cluster, 1, 2, Variation()), [1, 2, 4, 5]),
    ],
    ids=["explanation", "scale-up", "replay", "state", "window"],
)
def test_only_what_an_unfinished_run_names_waits_for_it(aged, submit, kept):
    waiting = submit(aged)

    prune_while_waiting(aged, waiting)

    assert revisions() == kept
    assert (drain(waiting).status, waiting.error) == ("succeeded", "")


def test_a_run_that_takes_longer_than_the_limit_keeps_what_it_has_stored(cluster):
    record(cluster, node("a"), *map(pod, "xyz"))
    waiting = simulate.submit_simulation(cluster)
    run_slice(brief=True)
    for name in "bc":
        record(cluster, node(name))
    backdate(30)

    prune_while_waiting(cluster, waiting)

    assert drain(waiting).result["outcomes"] == {"scheduled": 3}
    assert attempts.stored().count() == 3


def test_it_says_what_it_removed(aged, caplog):
    with caplog.at_level(logging.INFO, "scheduling.services.run_kinds.retention"):
        prune(aged, watched=True)
        result = Run.objects.get(kind="retention").result
        prune(aged, watched=True)

    assert result["removed"] == {"attempt": 4, "revision": 3}
    assert [line for line in caplog.messages if "Retention" in line] == [
        f"Retention removed from prod: 4 attempts, 3 revisions, recorded before {result['removed_before']}"
    ]


def event_of(name):
    about = {"kind": "Pod", "namespace": "shop", "name": name, "uid": f"uid-{name}"}
    metadata = {"name": f"{name}.1", "namespace": "shop", "uid": f"event-{name}"}
    said = {"reason": "FailedScheduling", "message": "0/1 nodes are available", "involvedObject": about}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, **said}


def watcher_sees(cluster, *manifests):
    pod_events.store(cluster, load([Source.of_bytes("events", export(*manifests))]).events)


@pytest.fixture
def imported_then_watched(db):
    """Two old imports, at minutes 0 and 10, then three old revisions of a watcher from minute 20, and a recent one."""
    first = created(pod("first", "9"), minute(0))
    imported(node("a"), first, event_of("first"), event_of("deleted"))
    cluster = imported(node("a"), first, created(pod("second", "9"), minute(10))).cluster
    cluster.refresh_from_db()
    drain(planning.submit_scale_up(cluster))
    drain(planning.submit_what_if(cluster, changes=[Change("cordon", "a")]))
    drain(submit_replay(attempts.stored().get(name="first", revision=1)))
    drain(submit_window(cluster, 1, 2, Variation()))
    gone = [pod("first"), pod("second")]
    for n in range(2, 6):
        if n == 5:
            watcher_sees(cluster, event_of("first"), event_of("w2"))
            drain(planning.submit_scale_up(cluster))
            backdate(30)
        explain.explain_now(cluster, record(cluster, pod(f"w{n}", "9"), remove=gone, at=minute(10 * n)))
        gone = [pod(f"w{n}")]
    return cluster


def from_imports():
    rows = (StoredAttempt.objects.filter(revision__lte=2), Backlog.objects.filter(revision__lte=2))
    return [sorted(some.values_list("id", flat=True)) for some in rows]


def test_the_default_age_limit_leaves_what_was_imported(imported_then_watched):
    cluster, before = imported_then_watched, from_imports()

    prune(cluster, watched=True)

    assert revisions() == [1, 2, 5, 6]
    assert (from_imports(), cluster.imports.count()) == (before, 2)
    assert sorted(PodEvent.objects.values_list("name", flat=True)) == ["deleted", "first"]
    kinds = list(cluster.runs.order_by("id").values_list("kind", flat=True))
    assert kinds == ["import", "import", "scale-up", "what-if", "replay", "replay-window"]
    assert keys_at(cluster, 2) == ["a", "shop/first", "shop/second"]
    for row in attempts.stored():
        assert_replays(row)


def test_imported_moments_stay_in_reach_and_removed_ones_are_not_made_up(imported_then_watched, client):
    cluster = imported_then_watched

    prune(cluster, watched=True)

    in_force = [history.revision_at(cluster, minute(n)) for n in range(-5, 55, 5)]
    assert [found and found.number for found in in_force] == [None, 1, 1, 2, 2, None, None, None, None, 5, 5, 6]
    assert cluster.history_from == minute(0)
    assert "second" in read(client, "/clusters/prod/pods/?at=2025-06-01T12:15:00")
    removed = client.get("/api/v1/clusters/prod/pods/?at=2025-06-01T12:25:00Z")
    assert (removed.status_code, "Retention has removed that part" in removed.text) == (404, True)


def test_a_span_never_crosses_what_was_removed(imported_then_watched, client):
    cluster = imported_then_watched

    prune(cluster, watched=True)

    windows = [drain(submit_window(cluster, None, until, Variation())) for until in (minute(15), None)]
    assert [(run.error, run.parameters["first"], run.parameters["last"]) for run in windows] == [("", 1, 2), ("", 5, 6)]
    chart = client.get("/clusters/prod/").context["chart"]
    assert chart.buckets[0].time == minute(40)


def test_an_import_that_changed_nothing_keeps_its_answers(cluster):
    record(cluster, node("a"), pod("x", "9"))
    run = imported(node("a"), pod("x", "9"))
    record(cluster, remove=[pod("x")])
    backdate(30)

    prune(cluster, watched=True)

    assert_replays(attempts.stored().get(run=run))


def test_a_limit_that_is_set_on_the_cluster_covers_its_imports(imported_then_watched):
    cluster = imported_then_watched

    prune(cluster, watched=True, retention_days=14)

    assert (revisions(), from_imports(), cluster.history_from) == ([5, 6], [[], []], minute(40))
    assert (PodEvent.objects.count(), cluster.runs.count(), cluster.imports.count()) == (0, 0, 0)


def record_bulky(cluster, sources):
    """A revision of 64 KB from each source, an hour apart."""
    chance = random.Random(0)
    for n, source in enumerate(sources):
        changed = node("a", labels={f"key-{k}": chance.randbytes(25).hex() for k in range(900)})
        history.record(cluster, objects(changed), source=source)
        Revision.objects.filter(number=n + 1).update(recorded_at=timezone.now() - timedelta(hours=len(sources) - n))


def test_imports_neither_go_nor_count_under_the_default_size_limit(cluster, settings):
    settings.RETENTION_MEGABYTES = 1
    record_bulky(cluster, ["import"] * 30 + ["watch"] * 30)

    prune(cluster, watched=True, retention_days=7)

    first_watched = revisions()[30]
    assert revisions() == [*range(1, 31), *range(first_watched, 61)]
    assert 3 << 18 < stored_bytes(cluster, without_imports=True) <= 1 << 20


def test_a_size_limit_that_is_set_takes_no_more_imports_than_it_must(cluster):
    record_bulky(cluster, ["import"] * 30 + ["watch"])
    backdate(30)

    prune(cluster, watched=True, retention_megabytes=1)

    assert 3 << 18 < stored_bytes(cluster) <= 1 << 20


def test_the_oldest_records_go_until_the_size_fits(cluster):
    record_bulky(cluster, ["watch"] * 40)
    assert stored_bytes(cluster) > 2 << 20

    prune(cluster, retention_megabytes=1)

    assert 3 << 18 < stored_bytes(cluster) <= 1 << 20
    assert revisions() == list(range(revisions()[0], 41))


def test_deleting_a_cluster_leaves_none_of_its_records_and_all_of_anothers(db):
    doomed, other = (imported(node("a"), pod("x"), pod("y", "9"), name=name).cluster for name in ("doomed", "other"))
    drain(simulate.submit_simulation(doomed))

    clusters.delete(doomed)

    for model in (model for model in apps.get_models() if issubclass(model, ClusterRecord)):
        assert not model.objects.exclude(cluster=other).exists()
    assert_replays(attempts.stored().get(name="y"))


def test_old_runs_of_every_kind_go(aged):
    row = attempts.listed().first()
    submit_replay(row)
    submit_state(row)
    submit_window(aged, None, None, Variation())
    planning.submit_what_if(aged, changes=[Change("cordon", "n5")])
    planning.submit_capacity(aged, pod="shop/p5", limit=2)
    planning.submit_scale_up(aged)
    drain()
    Run.objects.create(kind="not-invented-yet", cluster=aged, status="succeeded", finished_at=timezone.now())
    assert {run.status for run in aged.runs.all()} == {"succeeded"}
    backdate(30)
    recent = drain(planning.submit_scale_up(aged))

    prune(aged, watched=True)

    assert (list(aged.runs.all()), StateFile.objects.count()) == ([recent], 0)


def test_large_results_count_towards_the_size(cluster):
    record(cluster, node("a"))
    for hours in range(8, 0, -1):
        result, ended = {"notes": ["x" * 300_000]}, timezone.now() - timedelta(hours=hours)
        Run.objects.create(kind="scale-up", cluster=cluster, status="succeeded", result=result, finished_at=ended)
    newest = list(cluster.runs.order_by("id"))[-3:]

    prune(cluster, retention_megabytes=1)

    assert list(cluster.runs.order_by("id")) == newest
