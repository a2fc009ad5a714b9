"""What a watched cluster gives up first, and what it says of its reach."""

from datetime import timedelta

import pytest
from django.utils import timezone
from msgspec import to_builtins

from scheduling.models import ArchiveBlock, Cluster, PodVersion, StoredAttempt
from scheduling.services import attempts, history
from scheduling.services.archive import select
from scheduling.services.retention import sweeps
from scheduling.services.retention.footprint import Footprint, measure, stored_bytes
from tests.observation.story import no_cpu, node, pod
from tests.storage.builders import assert_replays
from tests.storage.test_archive import archive_all
from tests.storage.test_retention import backdate, prune
from tests.views.pages import read
from tests.watching.churn import Churn
from tests.watching.stored_story import StoredStory

NOTABLE = {"refused", "misplaced", "outranked", "preemptor"}


def bind(story, name, cpu="1", host="large"):
    story.create(pod(name, cpu))
    story.bind(name, host)
    story.wait()
    story.delete(name)
    story.wait()


@pytest.fixture
def story(db):
    """Four notable decisions, the oldest of all, and then routine ones. `large` always has the most room."""
    story = StoredStory(node("large", "8"), node("small", "2"), pod("low", "1", nodeName="large"))
    story.create(pod("refused", "9"))
    story.fail("refused", no_cpu(2))
    story.wait()
    story.delete("refused")
    bind(story, "misplaced", "3", "small")
    bind(story, "outranked", "1", "small")
    story.create(pod("preemptor", "8", 10))
    story.fail("preemptor", no_cpu(2, preempts=True), nominated="large")
    story.evict("low")
    story.wait()
    story.delete("preemptor")
    for number in range(6):
        bind(story, f"routine-{number}")
    archive_all(story.cluster)
    return story


def kept(cluster):
    return {name for (name,) in select(StoredAttempt, cluster).rows("name")}


def revisions_of(cluster):
    return history.newest_revisions(cluster, 1000)


def squeeze(story, monkeypatch, fits):
    """Runs retention as if the cluster were too large until `fits` says otherwise."""
    monkeypatch.setattr(sweeps, "stored_bytes", lambda cluster, _: 0 if fits(cluster) else 2 << 20)
    prune(story.cluster, retention_days=0, retention_megabytes=1)


@pytest.mark.parametrize("age", [timedelta(hours=1), timedelta(days=3)])
def test_every_routine_binding_goes_before_any_failure_preemption_or_disagreement(story, monkeypatch, age):
    ids = dict(select(StoredAttempt, story.cluster).rows("name", "id"))
    backdate(age / timedelta(days=1))

    squeeze(story, monkeypatch, lambda cluster: not any(name.startswith("routine") for name in kept(cluster)))

    assert kept(story.cluster) == NOTABLE
    for name in NOTABLE:
        row = attempts.numbered(ids[name])
        assert_replays(row)
        assert attempts.is_as_recorded(row, attempts.load(row).attempt)


def test_the_last_days_states_outlast_its_routine_bindings(story, monkeypatch):
    backdate(1 / 24)
    revisions = len(revisions_of(story.cluster))

    squeeze(story, monkeypatch, lambda cluster: kept(cluster) == NOTABLE)

    assert len(revisions_of(story.cluster)) == revisions


def test_of_thinned_history_only_what_the_kept_attempts_saw_is_left(story, monkeypatch, client):
    backdate(3)

    squeeze(story, monkeypatch, lambda cluster: len(revisions_of(story.cluster)) == 5)

    assert kept(story.cluster) == NOTABLE
    names = {name for (name,) in select(PodVersion, story.cluster).rows("name")}
    assert names == {*NOTABLE, "low"}
    reach = client.get("/api/v1/clusters/live/").json()["history"]
    assert reach["failures_since"] < reach["since"]


def test_when_that_is_not_enough_the_failures_go_too(story, monkeypatch):
    backdate(3)

    squeeze(story, monkeypatch, lambda cluster: False)

    assert not kept(story.cluster)
    assert not ArchiveBlock.objects.exists()
    assert sorted(obj.name for obj in history.objects_at(story.cluster, story.cluster.revision)) == ["large", "small"]


def test_the_age_limit_covers_the_archive_but_spares_what_a_pinned_binding_saw(story):
    (number,) = next(select(StoredAttempt, story.cluster).with_value(name="routine-2").rows("id"))
    attempts.pin(attempts.numbered(number), True)
    backdate(30)

    prune(story.cluster, retention_days=7)

    assert kept(story.cluster) == {"routine-2"}
    assert {name for (name,) in select(PodVersion, story.cluster).rows("name")} == {"routine-2"}
    assert_replays(attempts.numbered(number))


@pytest.mark.parametrize(
    ("per_day", "days", "limit", "needed", "words"),
    [
        (100, 14, "age", 1448, "It will reach 14 days back, which is its age limit."),
        (500, 4, "size", 7048, "reach about 4d back. The size limit comes before the age limit of 14 days"),
    ],
)
def test_the_reach_says_which_limit_comes_first(story, client, per_day, days, limit, needed, words):
    """The present takes 48 of the default 2,048 MB, which leaves 2,000."""
    Cluster.objects.update(footprint=to_builtins(Footprint(timezone.now(), 60 << 20, 48 << 20, per_day << 20, None)))

    reach = client.get("/api/v1/clusters/live/").json()["history"]

    assert (reach["expected_days"], reach["limited_by"], reach["megabytes_needed"]) == (days, limit, needed)
    assert words in read(client, "/clusters/live/timeline/", "reach")
    assert f"{days}d back" in read(client, "/clusters/")


def test_the_growth_is_that_of_the_records_since_watching_began(db):
    churn = Churn("live", nodes=3, workloads=2, began=timezone.now().timestamp() - 864, life=3, standing=30)
    churn.wait(5)
    before = stored_bytes(churn.cluster)
    churn.run(60)
    churn.finish()
    archive_all(churn.cluster, 1)

    measure(Cluster.objects.get())

    added, per_day = stored_bytes(churn.cluster) - before, Cluster.objects.get().footprint["per_day"]
    assert per_day == pytest.approx(100 * added, rel=0.2)  # 864 s are a hundredth of a day
    assert added / 60 < 1500
