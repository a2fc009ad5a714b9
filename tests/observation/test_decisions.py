import pytest

from tests.observation.story import Story, no_cpu, node, parse, pod


@pytest.mark.parametrize(
    ("bound_to", "agreements", "rank"),
    [("big", {"agrees"}, 1), ("small", {"outranked"}, 2), ("tiny", {"disagrees"}, None), ("gone", {"disagrees"}, None)],
)
def test_a_binding_is_compared_with_our_answer(bound_to, agreements, rank):
    story = Story(node("big", "8"), node("small", "4"), node("tiny", "500m"))
    story.create(pod("web"))
    story.bind("web", bound_to)
    story.wait()
    assert story["web"].verdict.agreement in agreements
    assert (story["web"].verdict.rank, story["web"].attempt.node) == (rank, "big")


def test_of_two_equal_nodes_one_agrees_and_the_other_is_tied():
    found = set()
    for name in ("a", "b"):
        story = Story(node("a"), node("b"))
        story.create(pod("web"))
        story.bind("web", name)
        found.update(story.wait())
    assert found == {("web", "agrees"), ("web", "tied")}


@pytest.mark.parametrize(
    ("cpu", "message", "agreement"),
    [
        ("3", no_cpu(1), "agrees"),
        ("3", "0/1 nodes are available: 1 no quota.", "disagrees"),
        ("1", no_cpu(1), "disagrees"),
    ],
)
def test_a_failure_agrees_only_with_the_same_message(cpu, message, agreement):
    story = Story(node("a"), pod("old", "2", nodeName="a"))
    story.create(pod("web", cpu))
    story.fail("web", message)
    assert story.wait() == [("web", agreement)]


def test_a_pod_created_on_a_node_was_never_scheduled():
    story = Story(node("a"))
    story.create(pod("static", nodeName="a"))
    assert story.wait() == []
    assert "default/static" in story.observer.snapshot.pods


def test_a_new_pod_under_an_old_name_is_not_the_old_one_being_bound():
    story = Story(node("a"), pod("web"))
    story.patch("web", {"metadata": {"uid": "another"}, "spec": {"nodeName": "a"}})
    assert story.wait() == []


def test_a_list_closes_what_is_gone_and_infers_no_decision():
    story = Story(node("a"), pod("waiting"), pod("gone", nodeName="a"))
    story.window.relist([parse(pod("waiting", nodeName="a"))], lambda obj: obj.kind == "Pod", story.now)
    assert story.wait() == []
    assert {key: found.node_name for key, found in story.observer.snapshot.pods.items()} == {"default/waiting": "a"}
    assert story.observer.snapshot.nodes.names == ("a",)


def test_heartbeats_are_no_steps():
    status = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cluster-autoscaler-status"}}
    story = Story(node("a"), pod("web", nodeName="a"), status | {"data": {"status": "time: 2025-01-01 10:00:00 ok"}})
    story.patch("a", {"metadata": {"resourceVersion": "9"}})
    story.patch("web", {"status": {"conditions": None, "podIP": "10.0.0.1"}})
    story.patch("cluster-autoscaler-status", {"data": {"status": "time: 2025-01-01 10:00:10 ok"}})
    assert [step.identity for step in story.window.steps] == []


def test_the_last_space_went_to_the_binding_before_which_the_pod_fitted():
    story = Story(node("a"))
    story.create(pod("first", "1"), pod("taker", "2"), pod("crumb", "500m"), pod("late", "2"))
    for name in ("first", "taker", "crumb"):
        story.bind(name, "a")
    story.fail("late", no_cpu(1))
    story.wait()
    taker = story["late"].last_space
    assert (taker.pod.name, taker.node, taker.resources) == ("taker", "a", ["cpu"])


def test_no_one_took_the_space_of_a_node_that_the_pod_could_never_use():
    story = Story(node("a"))
    story.create(pod("taker", "3"), pod("late", "2", nodeSelector={"disk": "ssd"}))
    story.bind("taker", "a")
    story.fail("late", "no")
    story.wait()
    assert story["late"].last_space is None


def test_a_repeated_failure_is_known_from_its_event_alone():
    story = Story(node("a"), pod("old", "2", nodeName="a"))
    story.create(pod("web", "3"))
    story.fail("web", no_cpu(1))
    story.add_event("web", "FailedScheduling", no_cpu(1))
    assert story.wait(300) == [("web", "agrees")]
    story.add_event("web", "FailedScheduling", no_cpu(1))
    assert story.wait() == [("web", "agrees")] * 2


def test_a_failures_late_event_is_not_a_second_failure():
    story = Story(node("a"), pod("old", "2", nodeName="a"))
    story.create(pod("web", "3"))
    story.fail("web", no_cpu(1))
    story.wait()
    story.add_event("web", "FailedScheduling", no_cpu(1))
    assert story.wait() == [("web", "agrees")]


def preempting(victim_first):
    story = Story(node("a"), node("b"), pod("low", "3", 1, nodeName="a"), pod("middle", "3", 5, nodeName="b"))
    story.create(pod("high", "3", 10))
    if victim_first:
        story.evict("low")
    story.fail("high", no_cpu(2, preempts=True), nominated="a")
    if not victim_first:
        story.evict("low")
    return story


@pytest.mark.parametrize("victim_first", [True, False])
def test_a_preemption_is_judged_before_its_victims_leave(victim_first):
    story = preempting(victim_first)
    story.bind("high", "a")
    assert story.wait() == [("high", "agrees")] * 2
    preemption, binding = story.observations
    assert list(preemption.decision.victims) == preemption.attempt.preemption.victims == ["default/low"]
    assert binding.attempt.decided_by == "nomination"


def test_preempting_a_more_important_pod_than_needed_is_outranked():
    story = Story(node("a"), node("b"), pod("low", "3", 1, nodeName="a"), pod("middle", "3", 5, nodeName="b"))
    story.create(pod("high", "3", 10))
    story.fail("high", no_cpu(2, preempts=True), nominated="b")
    story.evict("middle")
    assert story.wait() == [("high", "outranked")]


def test_events_tell_which_of_two_preemptors_on_one_node_evicted_whom():
    story = Story(node("a"), pod("x", "2", 1, nodeName="a"), pod("y", "2", 2, nodeName="a"))
    story.create(pod("first", "2", 10), pod("second", "2", 10))
    story.fail("first", no_cpu(1, preempts=True), nominated="a")
    story.fail("second", no_cpu(1, preempts=True), nominated="a")
    for victim, preemptor in (("x", "first"), ("y", "second")):
        story.evict(victim)
        story.add_event(victim, "Preempted", related=f"uid-{preemptor}")
    assert story.wait() == [("first", "agrees"), ("second", "agrees")]
    assert [list(seen.decision.victims) for seen in story.observations] == [["default/x"], ["default/y"]]


def test_losing_a_nomination_is_not_an_attempt():
    story = preempting(victim_first=False)
    story.patch("high", {"status": {"nominatedNodeName": None}})
    assert story.wait() == [("high", "agrees")]
