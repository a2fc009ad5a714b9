"""Replays of what a watcher recorded."""

import json

import pytest

from scheduling.services import profile_edits
from scheduling.services.run_kinds.replay import submit_replay
from tests.observation.story import no_cpu, node, pod
from tests.profiles.running import configuration
from tests.replay.test_window import played
from tests.support.runs import drain
from tests.watching.stored_story import StoredStory

HOSTS = "dcba" * 2


@pytest.fixture
def tied(db):
    """Pods of falling size arrive against the order of their names, and ties always go to the last node."""
    story = StoredStory(*map(node, "abcd"))
    story.create(*(pod(f"p{number}", "1" if number > 3 else "500m") for number in reversed(range(8))))
    for number, host in zip(reversed(range(8)), HOSTS, strict=True):
        story.bind(f"p{number}", host)
    assert {row.agreement for row in story.wait()} <= {"agrees", "tied"}
    return story


def test_under_the_right_profile_every_pod_goes_where_it_went(tied):
    result = played(tied.cluster)
    assert (result["attempts"], result["differing_pods"]) == (8, 0)


def test_as_recorded_is_the_node_that_a_tied_pod_had(tied):
    for row, host in zip(tied.wait(), HOSTS, strict=True):
        result = drain(submit_replay(row)).result
        assert (result["identical"], result["recorded"]["node"], result["notes"]) == (True, host, [])


def test_a_profile_of_another_name_is_given_the_clusters_pods(tied):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    document = configuration({"schedulerName": "packer", "pluginConfig": [fit]})
    profile_edits.save("packer", profile_edits.ProfileDraft(json.dumps(document)))
    result = played(tied.cluster, profile="packer")
    assert (result["recorded"]["nodes_used"]["end"], result["replayed"]["nodes_used"]["end"]) == (4, 2)
    assert "The profile is named packer, so here it was given the pods of default-scheduler." in result["notes"]


def test_a_pod_that_was_created_on_its_node_stays_there_and_that_is_no_all_clear(db, client):
    story = StoredStory(node("large", "64"), node("small"))
    story.create(pod("pinned", nodeName="small"))
    story.wait()
    result = played(story.cluster)
    assert (result["attempts"], result["differing_pods"]) == (0, 0)
    assert "had no pod to place" in result["notes"][0]


def test_a_new_pod_with_a_victims_name_was_not_preempted(db, client):
    story = StoredStory(node("a"), pod("db-0", "4", nodeName="a"))
    story.create(pod("high", "4", 10))
    story.fail("high", no_cpu(1, preempts=True), nominated="a")
    story.evict("db-0")
    story.wait()
    assert "to make room for" in client.get("/clusters/live/pods/default/db-0/").text
    story.create(pod("db-0", "4") | {"metadata": {"name": "db-0", "uid": "second"}})
    story.wait()
    assert "to make room for" not in client.get("/clusters/live/pods/default/db-0/").text
