"""A scheduler whose bindings land 20 ms apart, long after it decided. Every choice was worked out by hand."""

import pytest

from tests.observation.story import Story, no_cpu, node, pod

COUNT = 150


def burst(*others):
    """Equal pods take turns on two equal nodes. `spare` is full, until `old` leaves."""
    story = Story(
        node("a", "200"), node("b", "200"), node("spare", "200"), pod("old", "200", nodeName="spare"), *others
    )
    story.create(*(pod(f"p{number:03}") for number in range(COUNT)))
    return story


def land(story, hosts, start=0):
    for number, host in enumerate(hosts, start):
        story.bind(f"p{number:03}", host)
        story.pause(0.02)


def test_a_deletion_counts_only_from_the_first_decision_that_shows_it():
    story = burst(node("tiny", "100m"))
    land(story, "ab" * 5)
    story.delete("old")
    story.patch("tiny", {"spec": {"unschedulable": True}})
    land(story, "ab" * 55, start=10)
    land(story, ["spare"] * 30, start=120)
    assert {agreement for _, agreement in story.wait()} == {"agrees", "tied"}
    assert [step.identity[1] for step in story.steps[COUNT:]].index("default/old") == 120
    assert (story["p119"].verdict.rank, "The state is uncertain" in story["p119"].note) == (None, True)
    story.create(pod("later"))
    story.bind("later", "spare")
    story.wait()
    assert (story["later"].verdict.rank, story["later"].note) == (1, "")


def test_a_node_that_joins_is_left_out_until_it_is_used():
    story = burst()
    land(story, "ab" * 5)
    story.create(node("new", "200"))
    land(story, [*"ab" * 60, *["new"] * 20], start=10)
    assert {agreement for _, agreement in story.wait()} == {"agrees", "tied"}
    assert story["p129"].verdict.rank == 1  # it cannot have seen the empty node, so its state is known


def test_the_view_never_moves_back():
    story = burst()
    land(story, "ab" * 5)
    story.delete("old")
    land(story, [*"ab" * 25, "spare", *"ab" * 40], start=10)
    assert sum(agreement == "outranked" for _, agreement in story.wait()) == 80


def test_a_failure_ends_the_delay_since_the_scheduler_waits_for_its_write():
    story = burst(pod("huge", "999"))
    land(story, "ab" * 5)
    story.delete("old")
    land(story, "ab" * 45, start=10)
    story.fail("huge", no_cpu(3))
    land(story, "ab" * 25, start=100)
    assert [agreement for name, agreement in story.wait() if name >= "p100"] == ["outranked"] * 50


def test_a_pause_in_the_writes_ends_it_too_and_the_held_change_is_stored():
    story = burst()
    land(story, "ab" * 5)
    story.delete("old")
    land(story, "ab" * 45, start=10)
    assert "default/old" in story.observer.snapshot.pods
    story.wait(3)
    assert "default/old" not in story.observer.snapshot.pods
    land(story, "a", start=100)
    assert story.wait()[-1] == ("p100", "outranked")


def test_another_schedulers_binding_is_a_change_that_ours_may_not_have_seen():
    story = burst()
    land(story, "ab" * 5)
    story.create(pod("theirs", "100", schedulerName="other"))
    story.bind("theirs", "a")
    land(story, "ab" * 70, start=10)
    assert {agreement for name, agreement in story.wait() if name != "theirs"} == {"agrees", "tied"}


def test_a_scheduler_that_has_just_started_takes_pods_by_name():
    sizes = {f"p{number:02}": str(number + 1) for number in range(12)}
    story = Story(node("a", "200"), node("b", "200"))
    story.create(*(pod(name, cpu) for name, cpu in reversed(sizes.items())))
    for name, host in zip(sizes, "ab" * 6, strict=True):  # each pod outweighs the lead that its node lacks
        story.bind(name, host)
    assert [name for name, agreement in story.wait() if agreement in ("agrees", "tied")] == list(sizes)


def test_a_pod_that_was_deleted_before_its_binding_landed_makes_the_next_ones_uncertain():
    story = burst()
    land(story, "ab" * 20)
    story.delete("p100")
    land(story, "ab" * 30, start=40)
    land(story, ["b", *"ba" * 20], start=101)  # the scheduler had put p100 on a
    story.wait()
    missed = [seen for seen in story.observations if not seen.verdict.matches]
    assert missed
    assert {(seen.verdict.rank, bool(seen.doubt)) for seen in missed} == {(None, True)}


def test_no_rank_is_given_while_a_pod_ahead_may_hold_a_node():
    story = Story(node("big", "5"), node("small", "4"))
    story.create(pod("held-at-permit", "2"), pod("second", "2"))
    story.bind("second", "small")
    assert story.wait() == [("second", "outranked")]
    assert (story["second"].verdict.rank, "a pod ahead of it" in story["second"].note) == (None, True)


@pytest.mark.parametrize(("rank", "is_excused"), [(11, True), (12, False), (110, False)])
def test_sampling_100_of_110_nodes_can_miss_only_ten(rank, is_excused):
    story = Story(*(node(f"n{number}", "100" if number < rank else "2") for number in range(1, 111)))
    story.create(pod("web"))
    story.bind("web", "n110")
    story.wait()
    assert (story["web"].verdict.rank, story["web"].verdict.by_sampling) == (rank, is_excused)
