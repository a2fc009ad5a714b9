"""Triage on a watched cluster, while the cluster changes and the scheduler says nothing new."""

from datetime import timedelta

import pytest
from django.utils import timezone

from scheduling.models import Run, StoredAttempt
from scheduling.services.run_kinds.explain import request_diagnosis
from scheduling.services.run_kinds.refresh import REFRESH
from scheduling.services.upkeep import request_upkeep
from tests.observation.story import no_cpu, node, pod
from tests.storage.builders import assert_replays
from tests.support.runs import drain
from tests.watching.stored_story import StoredStory


@pytest.fixture
def story(db):
    """`web` is 500m short on a, and 1 CPU short on b."""
    story = StoredStory(node("a"), node("b"), pod("on-a", "2500m", nodeName="a"), pod("on-b", "3", nodeName="b"))
    story.create(pod("web", "2"))
    story.fail("web", no_cpu(2))
    story.wait()
    request_diagnosis(story.cluster)
    drain()
    return story


def refresh(story):
    story.wait()
    Run.objects.filter(kind=REFRESH.name).delete()
    assert request_upkeep(REFRESH, story.cluster)
    drain()


def cause(client):
    (only,) = client.get("/api/v1/clusters/live/triage/").json()["causes"]
    return only


def test_what_names_a_node_that_is_gone_is_withheld_and_then_worked_out_again(story, client):
    assert "a, is 500m short" in cause(client)["cause"]
    story.delete("on-a")
    story.delete("a")
    story.wait()
    assert (cause(client)["cause"], cause(client)["fix"]) == (None, None)
    assert "being worked out again" in client.get("/clusters/live/").text
    refresh(story)
    assert "b is 1 CPU short" in cause(client)["cause"]
    assert cause(client)["fix"]["nodes"] == ["b"]
    assert_replays(StoredAttempt.objects.latest("id"))


def test_another_cause_takes_the_place_of_the_old_one(story, client):
    for name in "ab":
        story.patch(name, {"spec": {"taints": [{"key": "sick", "effect": "NoSchedule"}]}})
    refresh(story)
    assert (cause(client)["category"], StoredAttempt.objects.latest("id").purpose) == ("taint", "explanation")


def test_a_cause_that_still_holds_is_dated_anew_and_not_stored_again(story, client):
    before = cause(client)["as_of"]
    story.patch("a", {"metadata": {"labels": {"harmless": "yes"}}})
    refresh(story)
    assert (StoredAttempt.objects.count(), cause(client)["as_of"] > before) == (1, True)


def test_superseded_words_are_dropped_and_the_latest_stay(story, client):
    for number in range(3):
        story.create(pod(f"small-{number}", "100m", nodeName="a"))
        refresh(story)
    StoredAttempt.objects.update(recorded_at=timezone.now() - timedelta(hours=1))
    refresh(story)
    assert [row.purpose for row in StoredAttempt.objects.order_by("id")] == ["observation", "refresh"]
    assert "800m short" in cause(client)["cause"]


def test_an_old_attempt_says_what_became_of_its_pod(story, client):
    first = StoredAttempt.objects.get().id

    def old():
        story.wait()
        return client.get(f"/api/v1/attempts/{first}/").json()["old"]

    assert old()["pod_state"] == "pending"  # the story's clock is in 1970
    story.delete("on-a")
    story.bind("web", "a")
    assert (old()["pod_state"], old()["node"], old()["later_attempt"]) == ("placed", "a", first + 1)
    story.delete("web")
    story.create(pod("web") | {"metadata": {"name": "web", "uid": "another"}})
    assert old()["summary"] == "The pod is gone, after running on a."
    for view in ("", "?format=md"):
        assert "This attempt is old" in client.get(f"/attempts/{first}/{view}").text
