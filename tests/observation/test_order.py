import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduling.kube.manifest import merge_patch
from scheduling.observation import BufferTiming
from tests.observation.story import Story, no_cpu, node, pod


def two_nodes(*more):
    """Of two 2-CPU pods, the first leaves `big` 60% free against 50%, and the second would leave it 20%."""
    return Story(node("big", "5"), node("small", "4"), *more)


def test_bindings_that_land_out_of_order_are_put_in_queue_order_and_say_so():
    story = two_nodes()
    story.create(pod("first", "2"), pod("second", "2"))
    story.bind("second", "small")
    story.bind("first", "big")
    assert story.wait() == [("first", "agrees"), ("second", "agrees")]
    assert story["second"].as_recorded.agreement == "outranked"
    assert "neighbouring order" in story["second"].note
    assert story["first"].note == ""


def test_no_order_is_taken_that_the_queue_rules_out():
    story = two_nodes()
    story.create(pod("first", "2"), pod("second", "2"))
    story.bind("first", "small")
    story.bind("second", "big")
    assert story.wait() == [("first", "outranked"), ("second", "agrees")]


def test_a_later_pod_of_higher_priority_may_have_gone_first():
    story = two_nodes()
    story.create(pod("low", "2"), pod("high", "2", 10))
    story.bind("low", "small")
    story.bind("high", "big")
    assert story.wait() == [("high", "agrees"), ("low", "agrees")]


def test_a_pod_cannot_have_gone_before_a_binding_that_predates_it():
    story = two_nodes()
    story.create(pod("low", "2"))
    story.bind("low", "small")
    story.create(pod("high", "2", 10))
    story.bind("high", "big")
    assert story.wait() == [("low", "outranked"), ("high", "agrees")]


def test_event_times_order_pods_whose_place_in_the_queue_is_unknown():
    story = two_nodes(pod("first", "2"), pod("second", "2"))
    story.bind("second", "small")
    story.bind("first", "big")
    story.add_event("second", "Scheduled", happened=999.000002)
    story.add_event("first", "Scheduled", happened=999.000001)
    assert story.wait() == [("first", "agrees"), ("second", "agrees")]
    assert (story["second"].as_recorded, story["second"].time) == (None, 999.000002)


def test_a_failure_may_show_before_the_bindings_that_caused_it():
    story = two_nodes(pod("a", "4"), pod("b", "4"), pod("late", "4"))
    story.fail("late", no_cpu(2))
    story.bind("b", "small")
    story.bind("a", "big")
    assert story.wait() == [("a", "agrees"), ("b", "agrees"), ("late", "agrees")]


def test_the_scheduler_may_not_have_heard_of_a_deletion():
    story = two_nodes(pod("old", "3", nodeName="big"))
    story.create(pod("web"))
    story.delete("old")
    story.bind("web", "small")
    assert story.wait() == [("web", "agrees")]
    assert story["web"].as_recorded.agreement == "outranked"
    assert list(story.observer.snapshot.pods) == ["default/web"]


def test_it_has_heard_of_a_deletion_that_came_before_the_pod():
    story = two_nodes(pod("old", "3", nodeName="big"))
    story.delete("old")
    story.create(pod("web"))
    story.bind("web", "small")
    assert story.wait() == [("web", "outranked")]


def test_it_cannot_have_heard_of_a_deletion_that_came_after_the_binding():
    story = two_nodes(pod("old", "3", nodeName="big"))
    story.create(pod("web"))
    story.bind("web", "big")
    story.delete("old")
    assert story.wait() == [("web", "outranked")]


def test_our_watch_of_nodes_may_lag_behind_that_of_pods():
    story = two_nodes()
    story.create(pod("web"))
    story.bind("web", "new")
    story.create(node("new", "64"))
    assert story.wait() == [("web", "agrees")]


DB = pod("db", "4", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
SELECTED = {"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "big"}}}


def with_a_claim():
    storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}}
    storage |= {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    return two_nodes(storage, claim | {"spec": {"storageClassName": "disk"}})


def test_a_decision_precedes_the_volume_that_was_reserved_for_it():
    story = with_a_claim()
    story.create(DB)
    story.patch("data", SELECTED)
    story.wait(1)
    story.bind("db", "big")
    assert story.wait() == [("db", "agrees")]
    assert story["db"].attempt.decided_by == "score"


@pytest.mark.parametrize("lag", [0, 0.3, 10])
def test_a_node_is_held_although_the_claim_is_heard_of_before_its_pod(lag):
    story = with_a_claim()
    story.patch("data", SELECTED)
    story.wait(lag)
    story.create(DB, pod("web", "2"))
    story.bind("web", "small")
    assert story.wait() == [("db", "agrees"), ("web", "agrees")]
    assert story["db"].attempt.decided_by == "score" or lag == 10


@pytest.mark.parametrize("then", [{"metadata": {"annotations": None}}, {"spec": {"volumeName": "disk-1"}}, None])
def test_a_claim_that_no_longer_waits_decides_nothing_for_a_new_pod(then):
    story = with_a_claim()
    story.patch("data", SELECTED)
    story.patch("data", then) if then else story.delete("data")
    story.create(DB)
    assert story.wait() == []


def test_a_slow_binding_is_waited_for():
    story = two_nodes()
    story.create(pod("first", "2"), pod("second", "2"))
    story.bind("second", "small")
    assert story.wait(1) == []
    story.bind("first", "big")
    assert story.wait() == [("first", "agrees"), ("second", "agrees")]


def test_nothing_is_held_for_longer_than_a_second_and_a_half():
    story = two_nodes()
    story.create(pod("never-bound", "2"), pod("second", "2"))
    story.bind("second", "small")
    assert story.wait(1.5) == [("second", "outranked")]


def test_a_pod_that_has_been_passed_is_not_waited_for_again():
    story = two_nodes()
    story.create(pod("never-bound"), pod("second"))
    story.bind("second", "big")
    story.wait()
    story.create(pod("third"))
    story.bind("third", "small")
    assert len(story.wait(BufferTiming().hold + 0.1)) == 2


def test_no_search_makes_a_scheduler_that_packs_look_like_one_that_spreads():
    story = Story(*(node(f"n{number}", "8") for number in range(6)))
    story.create(*(pod(f"p{number}", priority=number % 3) for number in range(32)))
    for number in range(32):
        story.bind(f"p{number}", f"n{number // 8}")
    # Two nodes stay empty, so only the first pod on each of the other four can be right.
    assert sum(agreement != "outranked" for _, agreement in story.wait()) == 4


ACTIONS = ["create", "bind", "fail", "preempt", "evict", "delete", "label", "cordon", "wait"]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 3), st.sampled_from(["big", "small"])), max_size=40))
def test_whatever_happens_each_step_is_released_once_and_each_objects_steps_stay_in_order(actions):
    story = two_nodes(*(pod(f"p{number}", "2", number) for number in range(2)))
    for serial, (action, number, host) in enumerate(actions):
        name = f"p{number}"
        if action == "wait":
            story.wait(0.3 * number)
        elif action == "cordon":
            story.patch(host, {"spec": {"unschedulable": bool(number % 2)}})
        elif name not in story.manifests:
            story.create(merge_patch(pod(name, "2", number // 2), {"metadata": {"uid": f"uid-{serial}"}}))
        elif action in ("evict", "delete"):
            getattr(story, action)(name)
        elif action in ("label", "create") or story.manifests[name]["spec"].get("nodeName"):
            story.patch(name, {"metadata": {"labels": {"serial": str(serial)}}})
        elif action == "bind":
            story.bind(name, host)
        else:
            story.fail(name, no_cpu(2, action == "preempt"), host if action == "preempt" else None)
    story.wait()
    assert story.window.steps == []
    latest = {}
    for step in story.steps:
        assert latest.get(step.identity, step.before) is step.before
        latest[step.identity] = step.after
    hosts = {name: found["spec"].get("nodeName", "") for name, found in story.manifests.items() if name[0] == "p"}
    assert {found.name: found.node_name for found in story.observer.snapshot.pods.values()} == hosts
