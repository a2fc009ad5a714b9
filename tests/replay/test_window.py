"""Windows that are small enough to work out by hand. A node has 4 CPUs."""

import pytest

from scheduling.kube.errors import InputError
from scheduling.services import clusters
from scheduling.services.replaying.options import Variation
from scheduling.services.run_kinds import window
from scheduling.services.run_kinds.importing import submit_import
from scheduling.services.runs import queue
from tests.replay.stories import preempted, replica, store_packing, store_without_preemption
from tests.storage.builders import minute, node, pod, record
from tests.support.runs import drain, run_slice
from tests.watching.test_streams import sources


def submit(cluster, since=None, until=None, **changes):
    cluster.refresh_from_db()
    return window.submit_window(cluster, since, until, Variation(**changes))


def played(cluster, *ends, **changes):
    run = drain(submit(cluster, *ends, **changes))
    assert run.status == "succeeded", run.error
    return run.result


def figures(side):
    return side["placed"], side["pending"], side["preempted"], side["seconds_pending"]["total"]


@pytest.fixture
def fragmented(cluster):
    """Two small pods were spread, so a whole-node pod waited six minutes for one of them to leave."""
    record(cluster, node("a"), node("b"), at=minute(0))
    record(cluster, pod("one", on="a"), at=minute(1))
    record(cluster, pod("two", on="b"), at=minute(2))
    record(cluster, pod("whole", "4"), at=minute(3))
    record(cluster, pod("whole", "4", on="b"), remove=[pod("two")], at=minute(9))
    record(cluster, pod("whole", "4", on="b", phase="Succeeded"), at=minute(10))
    return cluster


def test_packing_spares_the_wait_and_uses_fewer_nodes_before_it(fragmented):
    store_packing()

    result = played(fragmented, profile="packing")

    assert (result["arrivals"], result["departures"]) == (3, 2)
    assert (figures(result["recorded"]), figures(result["replayed"])) == ((3, 0, 0, 360), (3, 0, 0, 0))
    # Recorded: 1 node for a minute and 2 for eight. Packed: 1 for two minutes and 2 for seven.
    assert result["recorded"]["nodes_used"] == {"end": 1, "peak": 2, "mean": 1.7}
    assert result["replayed"]["nodes_used"] == {"end": 1, "peak": 2, "mean": 1.6}
    assert result["pods"][0]["pod"] == "shop/whole"
    assert [max(sample[side]["pending"] for sample in result["series"]) for side in ("recorded", "replayed")] == [1, 0]


def test_the_clusters_own_profile_repeats_the_record(fragmented):
    result = played(fragmented)

    assert result["replayed"] == result["recorded"]


def test_a_window_counts_only_the_time_within_it(fragmented):
    result = played(fragmented, minute(2.5), minute(5))

    assert figures(result["recorded"]) == figures(result["replayed"]) == (0, 1, 0, 120)


def test_a_window_in_which_nothing_changed_is_refused(fragmented):
    with pytest.raises(InputError, match="Nothing changed"):
        submit(fragmented, minute(4), minute(8))
    with pytest.raises(InputError, match="Nothing changed"):
        submit(fragmented, minute(11))
    with pytest.raises(InputError, match="comes after its end"):
        submit(fragmented, minute(8), minute(4))


@pytest.fixture
def with_preemption(cluster):
    record(cluster, node("a"), replica("low", "3", on="a"), at=minute(0))
    record(cluster, pod("high", "3", priority=9), at=minute(1))
    record(cluster, preempted(replica("low", "3", on="a")), replica("low-again", "3"), at=minute(1))
    record(cluster, pod("high", "3", on="a", priority=9), remove=[pod("low")], at=minute(2))
    clusters.confirm(cluster, minute(11))
    return cluster


def test_a_real_victim_keeps_its_place_under_a_profile_that_does_not_preempt(with_preemption):
    store_without_preemption()

    result = played(with_preemption, profile="gentle")

    assert figures(result["recorded"]) == (1, 1, 1, 60 + 600)
    assert figures(result["replayed"]) == (1, 1, 0, 600)
    nodes = {each["pod"]: each["replayed"]["node"] for each in result["pods"]}
    assert (nodes["shop/high"], nodes["shop/low-again"]) == (None, "a")


def test_a_victim_of_both_is_not_made_twice(with_preemption):
    assert figures(played(with_preemption)["replayed"]) == (1, 1, 1, 600)


def test_a_pod_that_only_the_replay_preempts_is_made_again_by_its_controller(cluster):
    record(cluster, node("a"), replica("low", "3", on="a"), at=minute(0))
    record(cluster, pod("high", "3", priority=9), at=minute(1))
    record(cluster, node("b"), pod("high", "3", on="b", priority=9), at=minute(3))

    result = played(cluster)

    assert (figures(result["recorded"]), figures(result["replayed"])) == ((1, 0, 0, 120), (2, 0, 1, 120))


def test_a_pod_that_the_replay_put_on_a_lost_node_starts_again(cluster):
    record(cluster, node("large", "64"), node("small"), at=minute(0))
    record(cluster, pod("web", on="small"), at=minute(1))
    record(cluster, remove=[node("large")], at=minute(2))

    result = played(cluster)

    assert (result["attempts"], result["differing_pods"], result["replayed"]["pending"]) == (2, 0, 0)


def test_a_lifted_gate_is_followed_and_another_schedulers_pod_goes_where_it_went(cluster):
    record(cluster, node("a"), node("b"), replica("daemon", on="b", kind="DaemonSet"), at=minute(0))
    record(cluster, pod("held", schedulingGates=[{"name": "quota"}]), pod("own", schedulerName="other"), at=minute(1))
    record(cluster, pod("held", on="a"), at=minute(2))
    record(cluster, pod("own", on="a", schedulerName="other"), at=minute(4))

    result = played(cluster)

    assert figures(result["replayed"]) == (2, 0, 0, 60 + 180)
    assert result["replayed"]["nodes_used"]["end"] == 1


def test_workers_that_take_turns_and_lose_their_memory_reach_the_same_result(fragmented):
    whole = played(fragmented)
    run, slices = submit(fragmented), 0

    while run_slice(brief=True):
        slices += 1

    run.refresh_from_db()
    # A slice for the start, each of the four attempts and five revisions, and the result.
    assert (slices, run.result) == (1 + 4 + 5 + 1, whole)


def test_it_can_be_cancelled_between_slices(fragmented):
    run = submit(fragmented)
    run_slice(brief=True)

    queue.cancel(run)

    assert (drain(run).status, run.result) == ("cancelled", None)


def test_the_api_replays_a_real_watch_stream_with_its_preemption(db, client):
    drain(submit_import(clusters.ensure("saved"), sources("everything.json", "watch-pods.json")))

    answer = client.post("/api/v1/clusters/saved/replays/", {}, content_type="application/json")
    drain()

    recorded = client.get(answer["Location"]).json()["result"]["recorded"]
    assert (answer.status_code, recorded["preempted"]) == (202, 1)
    assert recorded["placed"] >= 11  # its bindings, and the pods that were created on their node
