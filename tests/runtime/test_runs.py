import sys
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from scheduling.models import Cluster, Run
from scheduling.services.runs import queue, slices
from scheduling.services.runs.context import Interrupted, RunContext
from scheduling.services.runs.worker import Worker
from tests.runtime.small_kinds import steps_done, submit
from tests.support.runs import drain, run_slice


def fall_silent(run):
    Run.objects.filter(id=run.id).update(heartbeat_at=timezone.now() - timedelta(seconds=21))


def test_a_run_shows_progress_between_slices_and_ends_with_its_result(cluster, client):
    run = submit("count", cluster, {"steps": 4})

    def seen():
        body = client.get(f"/api/v1/runs/{run.id}/").json()
        return body["status"], body["progress"], body["error"], body["result"]

    assert seen() == ("queued", 0, None, None)
    run_slice()
    assert seen() == ("running", 0.25, None, None)
    drain()
    assert seen() == ("succeeded", 1, None, {"steps": 4})


@pytest.mark.parametrize(("cost", "left"), [(0.25, 1), (8, 8)])
def test_a_slice_has_a_second_after_catching_up_or_as_long_again_as_that_took(cost, left, monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    monkeypatch.setattr("scheduling.services.runs.context.time", clock)
    work = RunContext({}).begin(Run())
    clock.now += cost
    work.caught_up()

    clock.now += left
    assert not work.out_of_time
    clock.now += 0.01
    assert work.out_of_time


def test_a_worker_is_woken_only_once_the_run_is_committed(cluster, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks() as callbacks:
        submit("count", cluster, {"steps": 1})
    assert callbacks == [queue.wake]


def test_a_short_run_does_not_wait_behind_a_long_one(cluster):
    submit("count", cluster, {"steps": 3, "label": "long"})
    submit("count", cluster, {"steps": 1, "label": "short"})
    drain()
    assert steps_done() == ["long0", "short0", "long1", "long2"]


def test_a_short_run_does_not_wait_behind_every_part_of_a_long_one(cluster):
    submit("fan_out", cluster, {"parts": [{"steps": 1, "label": name} for name in "abc"]})
    run_slice()
    submit("count", cluster, {"steps": 1, "label": "short"})
    drain()
    assert steps_done() == ["a0", "short0", "b0", "c0"]


def test_serial_runs_of_one_cluster_go_one_at_a_time(cluster):
    submit("serial", cluster, {"steps": 2, "label": "first"})
    submit("serial", cluster, {"steps": 1, "label": "second"})
    submit("serial", Cluster.objects.create(name="other"), {"steps": 1, "label": "other"})
    drain()
    assert steps_done() == ["first0", "other0", "first1", "second0"]


def test_parts_go_to_several_workers_and_their_results_come_back_in_order(cluster):
    run = submit("fan_out", cluster, {"parts": [{"steps": 2}, {"steps": 1}]})
    run_slice()
    one, two = queue.claim("one"), queue.claim("two")
    assert queue.claim("three") is None
    slices.perform(slices.context_for(two, {}))
    run.refresh_from_db()
    assert (run.status, run.progress) == ("running", 0.5)
    slices.perform(slices.context_for(one, {}))
    assert drain(run).result == {"parts": [{"steps": 2}, {"steps": 1}]}


def test_a_split_into_no_parts_still_ends(cluster):
    assert drain(submit("fan_out", cluster, {"parts": []})).result == {"parts": []}


def test_a_failed_part_fails_the_run_and_stops_the_others(cluster):
    run = drain(submit("fan_out", cluster, {"parts": [{"steps": 1, "fail_at": 0}, {"steps": 1}]}))
    assert (run.status, run.error) == ("failed", "step 0 is bad")
    assert steps_done() == []


def test_a_bug_fails_the_run_without_showing_its_text(cluster, caplog):
    run = submit("read", cluster)
    slices.record_failure(slices.context_for(queue.claim("one"), {}), ZeroDivisionError("hunter2"))
    run.refresh_from_db()
    assert run.status == "failed"
    assert "ZeroDivisionError" in run.error
    assert "hunter2" not in run.error
    assert "hunter2" in caplog.text


def test_a_cancelled_run_can_commit_nothing_more(cluster, client):
    run = submit("count", cluster, {"steps": 3})
    run_slice()
    in_progress = slices.context_for(queue.claim("one"), {})
    assert client.post(f"/api/v1/runs/{run.id}/cancel/").json()["status"] == "cancelled"
    with pytest.raises(Interrupted):
        slices.perform(in_progress)
    assert (drain(run).status, steps_done()) == ("cancelled", ["0"])


def test_cancelling_stops_the_parts_too(cluster):
    run = submit("fan_out", cluster, {"parts": [{"steps": 1}] * 2})
    run_slice()
    queue.cancel(run)
    assert (drain(run).status, steps_done()) == ("cancelled", [])


def test_cancelling_a_finished_run_changes_nothing(cluster):
    run = queue.cancel(drain(submit("count", cluster, {"steps": 1})))
    assert (run.status, run.result) == ("succeeded", {"steps": 1})


def test_a_worker_that_was_given_up_for_dead_cannot_do_the_work_again(cluster):
    run = submit("count", cluster, {"steps": 2})
    slow = slices.context_for(queue.claim("slow"), {})
    Worker("other").sweep()
    assert run_slice() is None
    fall_silent(run)
    Worker("other").sweep()
    run_slice()
    with pytest.raises(Interrupted):
        slices.perform(slow)
    assert (drain(run).status, steps_done()) == ("succeeded", ["0", "1"])


def test_a_restarted_worker_takes_its_run_back_without_waiting(cluster):
    run = submit("count", cluster, {"steps": 1})
    queue.claim("serve")
    Worker("serve").sweep()
    assert drain(run).status == "succeeded"


def test_a_second_signal_may_come_at_any_line_of_stopping():
    """Ctrl-C reaches the worker twice: from the terminal, and from `serve`."""
    worker = Worker("signalled")

    def signal_again(*_):
        worker.stop()
        return signal_again

    def stop():
        sys.settrace(signal_again)
        worker.stop()

    stopping = threading.Thread(target=stop, daemon=True)
    stopping.start()
    stopping.join(30)
    assert not stopping.is_alive()


def test_a_worker_that_is_stopped_as_it_claims_a_run_gives_it_back(cluster, monkeypatch):
    run, worker, claim = submit("count", cluster, {"steps": 1}), Worker("signalled"), queue.claim
    monkeypatch.setattr(queue, "claim", lambda name: worker.stop() or claim(name))
    monkeypatch.setattr("scheduling.services.runs.worker.close_old_connections", lambda: None)
    worker.take_turn()
    run.refresh_from_db()
    assert (run.status, run.claim, run.interruptions, steps_done()) == ("running", None, 0, [])


def test_a_run_that_keeps_killing_its_worker_is_given_up(cluster):
    run = submit("count", cluster, {"steps": 1})
    for _ in range(4):
        assert queue.claim("doomed") == run
        fall_silent(run)
        Worker("other").sweep()
    assert drain(run).status == "failed"
    assert run.error.startswith("Gave up after 4 tries: the worker stopped")


def test_each_user_has_a_limit_on_unfinished_runs(cluster, settings):
    settings.MAX_QUEUED_RUNS = 2
    for _ in range(2):
        submit("count", cluster, {"steps": 1}, user="one")
    with pytest.raises(queue.TooManyRuns, match="2 unfinished runs"):
        submit("count", cluster, {"steps": 1}, user="one")
    submit("count", cluster, {"steps": 1}, user="two")
    drain()
    assert submit("count", cluster, {"steps": 1}, user="one").status == "queued"


def test_a_periodic_kind_starts_once_in_its_period(cluster):
    ids = []
    for minutes in (0, 59, 61):
        Run.objects.update(created_at=timezone.now() - timedelta(minutes=minutes))
        queue.submit_due()
        ids.append(drain(Run.objects.get(kind="housekeeping", finished_at__isnull=minutes != 59)).id)
    assert ids[0] == ids[1] != ids[2]


def test_the_list_hides_parts_and_housekeeping_and_takes_fixed_queries(cluster, client, django_assert_num_queries):
    queue.submit_due()
    first = submit("fan_out", cluster, {"parts": [{"steps": 1}]})
    second = drain(submit("count", cluster, {"steps": 1, "fail_at": 0}))
    with django_assert_num_queries(2):  # the runs, and what they were about
        page = client.get("/api/v1/runs/").json()
    assert ([run["id"] for run in page["results"]], page["next"]) == ([second.id, first.id], None)
    assert [run["id"] for run in client.get("/api/v1/runs/?status=failed&cluster=lab").json()["results"]] == [second.id]
