"""What inference says where the decisions do not settle it. The real scheduler's are in tests/watching."""

import random

import yaml

from scheduling.replay.inference.scoring import Scoring, Strategy
from scheduling.services.run_kinds.profile_inference import submit_inference
from tests.observation.story import node, pod
from tests.support.runs import drain
from tests.views.pages import read
from tests.watching.stored_story import StoredStory


def decided(hosts):
    story = StoredStory(*(node(name, "16") for name in "abcdefgh"))
    for number, host in enumerate(hosts):
        story.create(pod(f"p{number}"))
        story.bind(f"p{number}", host)
    story.wait()
    return story.cluster


def test_a_few_decisions_are_refused_with_the_number_that_it_takes(db, client):
    decided("aaa")
    answer = client.post("/api/v1/clusters/live/profile-inferences/")
    assert (answer.status_code, "has 3 recorded bindings" in answer.json()["detail"]) == (400, True)


def test_nothing_fits_a_scheduler_that_throws_dice(db):
    hosts = [*"abcdefgh" * 8]
    random.Random(1).shuffle(hosts)
    result = drain(submit_inference(decided(hosts))).result
    assert (result["fits"], result["text"], result["summary"].startswith("No configuration fits")) == (
        False,
        None,
        True,
    )


def test_the_current_profile_is_kept_where_it_explains_everything(db):
    result = drain(submit_inference(decided("abcdefgh" * 6))).result
    assert (result["is_better"], result["scoring"], result["explained_now"]) == (False, "the default scoring", 12)


def test_equal_pods_cannot_tell_two_ways_of_packing_apart_and_the_simpler_can_be_used(db, client):
    run = drain(submit_inference(decided("".join(name * 16 for name in "abc"))))
    result = run.result
    # The first pod on each node is the only one that spreading would put there too, and none of those is held back.
    assert result["summary"].startswith("MostAllocated explains 12 of 12, where the current profile explains 0.")
    assert any(other.startswith("RequestedToCapacityRatio") for other in result["alternatives"])
    assert "ImageLocality" in result["untested"]
    assert "Use it" in read(client, f"/inferences/{run.id}/", "answer")
    assert client.post(f"/inferences/{run.id}/use/").url == "/profiles/live-learnt/"
    agreement = client.get("/api/v1/clusters/live/agreement/").json()
    assert (agreement["profile"], agreement["attempts"], agreement["low"]) == ("live-learnt, version 1", 0, False)


def test_only_the_scoring_of_one_profile_is_replaced():
    base = yaml.safe_load("""
        kind: KubeSchedulerConfiguration
        percentageOfNodesToScore: 30
        profiles:
        - {schedulerName: other}
        - plugins: {filter: {disabled: [{name: NodePorts}]}, score: {disabled: [{name: ImageLocality}]}}
          pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [example.com/x]}}]
    """)
    learnt = Scoring(Strategy("MostAllocated"), (("cpu", 1),), (("TaintToleration", 0),))
    assert learnt.applied_to(base, "default-scheduler") == yaml.safe_load("""
        kind: KubeSchedulerConfiguration
        percentageOfNodesToScore: 30
        profiles:
        - schedulerName: default-scheduler
          plugins: {filter: {disabled: [{name: NodePorts}]}, score: {disabled: [{name: TaintToleration}]}}
          pluginConfig:
          - name: NodeResourcesFit
            args:
              ignoredResources: [example.com/x]
              scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 1}]}
        - {schedulerName: other}
    """)
