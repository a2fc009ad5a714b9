import random
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from scheduling.models import (
    NodeSet,
    OverlayChange,
    PodShape,
    PodVersion,
    Revision,
    Run,
    StateFile,
    StoredAttempt,
    StoredMatrix,
)
from scheduling.models.cluster import ClusterRecord
from scheduling.services import attempts, backlog, clusters, explaining, history, retention, simulating
from scheduling.services.replaying.attempt import submit_replay
from scheduling.services.replaying.state import submit_state
from tests.storage.builders import assert_replays, imported, keys_at, minute, node, pod, record
from tests.support.runs import drain, run_slice


def backdate(days):
    """Makes all that is stored so far that much older."""
    for model in (Revision, StoredAttempt):
        model.objects.update(recorded_at=timezone.now() - timedelta(days=days))


def prune(cluster, **settings):
    for name, value in settings.items():
        setattr(cluster, name, value)
    cluster.save(update_fields=settings)
    retention.start_due()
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
        explaining.explain_now(cluster, n)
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
    (recent,) = explaining.explain_now(aged, 1)

    prune(aged, retention_days=7)

    assert_replays(attempts.stored().get(id=recent))


def test_a_pod_that_is_still_pending_keeps_its_latest_attempt(cluster):
    explaining.explain_now(cluster, record(cluster, node("a"), pod("stuck", "9")))
    latest = explaining.explain_now(cluster, record(cluster, node("b")))
    backdate(30)

    prune(cluster, retention_days=7)

    assert [row.id for row in attempts.stored()] == latest


def test_an_overlay_lasts_as_long_as_one_of_its_attempts(cluster):
    record(cluster, node("a", "2"), *map(pod, "xyz"))
    drain(simulating.submit_simulation(cluster))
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


def test_retention_waits_while_a_run_may_be_reading(aged):
    aged.retention_days = 7
    aged.save(update_fields=["retention_days"])
    retention.start_due()
    waiting = explaining.submit_explanation(aged, revision=1)

    assert run_slice().kind == "retention"
    assert drain(waiting).status == "succeeded"


def test_the_oldest_records_go_until_the_size_fits(cluster):
    chance = random.Random(0)
    for n in range(40):
        record(cluster, node("a", labels={f"key-{k}": chance.randbytes(25).hex() for k in range(900)}))
        Revision.objects.filter(number=n + 1).update(recorded_at=timezone.now() - timedelta(hours=40 - n))
    assert retention.stored_bytes(cluster) > 2 << 20

    prune(cluster, retention_megabytes=1)

    assert 3 << 18 < retention.stored_bytes(cluster) <= 1 << 20
    assert revisions() == list(range(revisions()[0], 41))


def test_deleting_a_cluster_leaves_none_of_its_records_and_all_of_anothers(db):
    doomed, other = (imported(node("a"), pod("x"), pod("y", "9"), name=name).cluster for name in ("doomed", "other"))
    drain(simulating.submit_simulation(doomed))

    clusters.delete(doomed)

    for model in (model for model in apps.get_models() if issubclass(model, ClusterRecord)):
        assert not model.objects.exclude(cluster=other).exists()
    assert_replays(attempts.stored().get(name="y"))


def test_old_replays_and_state_files_go_too(aged):
    row = attempts.listed().first()
    submit_replay(row)
    drain(submit_state(row))
    Run.objects.update(finished_at=timezone.now() - timedelta(days=30))

    prune(aged, watched=True)

    assert (aged.runs.count(), StateFile.objects.count()) == (0, 0)
