import sys
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from scheduling.models import Cluster, Run
from scheduling.services import runs
from scheduling.services.runs import housekeeping, kinds, queue, slices
from scheduling.services.runs.work import Interrupted, Work
from scheduling.services.runs.worker import Worker
from tests.runtime import handlers
from tests.runtime.handlers import steps_done
from tests.support.runs import drain, run_slice


def fall_silent(run):
    Run.objects.filter(id=run.id).update(heartbeat_at=timezone.now() - timedelta(seconds=21))


def test_a_run_shows_progress_between_slices_and_ends_with_its_result(cluster, client):
    run = runs.submit("count", cluster, {"steps": 4})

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
    monkeypatch.setattr("scheduling.services.runs.work.time", clock)
    work = Work(Run(), {})
    with work.catching_up():
        clock.now += cost

    clock.now += left
    assert not work.out_of_time
    clock.now += 0.01
    assert work.out_of_time


def test_a_worker_is_woken_only_once_the_run_is_committed(cluster, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks() as callbacks:
        runs.submit("count", cluster, {"steps": 1})
    assert callbacks == [queue.wake]


def test_a_short_run_does_not_wait_behind_a_long_one(cluster):
    runs.submit("count", cluster, {"steps": 3, "label": "long"})
    runs.submit("count", cluster, {"steps": 1, "label": "short"})
    drain()
    assert steps_done() == ["long0", "short0", "long1", "long2"]


def test_a_short_run_does_not_wait_behind_every_part_of_a_long_one(cluster):
    runs.submit("fan_out", cluster, {"parts": [{"steps": 1, "label": name} for name in "abc"]})
    run_slice()
    runs.submit("count", cluster, {"steps": 1, "label": "short"})
    drain()
    assert steps_done() == ["a0", "short0", "b0", "c0"]


def test_serial_runs_of_one_cluster_go_one_at_a_time(cluster):
    runs.submit("serial", cluster, {"steps": 2, "label": "first"})
    runs.submit("serial", cluster, {"steps": 1, "label": "second"})
    runs.submit("serial", Cluster.objects.create(name="other"), {"steps": 1, "label": "other"})
    drain()
    assert steps_done() == ["first0", "other0", "first1", "second0"]


def test_parts_go_to_several_workers_and_their_results_come_back_in_order(cluster):
    run = runs.submit("fan_out", cluster, {"parts": [{"steps": 2}, {"steps": 1}]})
    run_slice()
    one, two = queue.claim("one"), queue.claim("two")
    assert queue.claim("three") is None
    slices.perform(runs.Work(two, {}))
    run.refresh_from_db()
    assert (run.status, run.progress) == ("running", 0.5)
    slices.perform(runs.Work(one, {}))
    assert drain(run).result == {"parts": [{"steps": 2}, {"steps": 1}]}


def test_a_split_into_no_parts_still_ends(cluster):
    assert drain(runs.submit("fan_out", cluster, {"parts": []})).result == {"parts": []}


def test_a_failed_part_fails_the_run_and_stops_the_others(cluster):
    run = drain(runs.submit("fan_out", cluster, {"parts": [{"steps": 1, "fail_at": 0}, {"steps": 1}]}))
    assert (run.status, run.error) == ("failed", "step 0 is bad")
    assert steps_done() == []


def test_a_bug_fails_the_run_without_showing_its_text(cluster, caplog):
    run = runs.submit("crash", cluster)
    slices.record_failure(runs.Work(queue.claim("one"), {}), ZeroDivisionError("hunter2"))
    run.refresh_from_db()
    assert run.status == "failed"
    assert "ZeroDivisionError" in run.error
    assert "hunter2" not in run.error
    assert "hunter2" in caplog.text


def test_a_cancelled_run_can_commit_nothing_more(cluster, client):
    run = runs.submit("count", cluster, {"steps": 3})
    run_slice()
    in_progress = runs.Work(queue.claim("one"), {})
    assert client.post(f"/api/v1/runs/{run.id}/cancel/").json()["status"] == "cancelled"
    with pytest.raises(Interrupted):
        slices.perform(in_progress)
    assert (drain(run).status, steps_done()) == ("cancelled", ["0"])


def test_cancelling_stops_the_parts_too(cluster):
    run = runs.submit("fan_out", cluster, {"parts": [{"steps": 1}] * 2})
    run_slice()
    runs.cancel(run)
    assert (drain(run).status, steps_done()) == ("cancelled", [])


def test_cancelling_a_finished_run_changes_nothing(cluster):
    run = runs.cancel(drain(runs.submit("count", cluster, {"steps": 1})))
    assert (run.status, run.result) == ("succeeded", {"steps": 1})


def test_a_worker_that_was_given_up_for_dead_cannot_do_the_work_again(cluster):
    run = runs.submit("count", cluster, {"steps": 2})
    slow = runs.Work(queue.claim("slow"), {})
    Worker("other").sweep()
    assert run_slice() is None
    fall_silent(run)
    Worker("other").sweep()
    run_slice()
    with pytest.raises(Interrupted):
        slices.perform(slow)
    assert (drain(run).status, steps_done()) == ("succeeded", ["0", "1"])


def test_a_restarted_worker_takes_its_run_back_without_waiting(cluster):
    run = runs.submit("count", cluster, {"steps": 1})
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
    run, worker, claim = runs.submit("count", cluster, {"steps": 1}), Worker("signalled"), queue.claim
    monkeypatch.setattr(queue, "claim", lambda name: worker.stop() or claim(name))
    monkeypatch.setattr("scheduling.services.runs.worker.close_old_connections", lambda: None)
    worker.take_turn()
    run.refresh_from_db()
    assert (run.status, run.claim, run.interruptions, steps_done()) == ("running", None, 0, [])


def test_a_run_that_keeps_killing_its_worker_is_given_up(cluster):
    run = runs.submit("count", cluster, {"steps": 1})
    for _ in range(4):
        assert queue.claim("doomed") == run
        fall_silent(run)
        Worker("other").sweep()
    assert drain(run).status == "failed"
    assert run.error.startswith("Gave up after 4 tries: the worker stopped")


def test_each_user_has_a_limit_on_unfinished_runs(cluster, settings):
    settings.MAX_QUEUED_RUNS = 2
    for _ in range(2):
        runs.submit("count", cluster, {"steps": 1}, user="one")
    with pytest.raises(runs.TooManyRuns, match="2 unfinished runs"):
        runs.submit("count", cluster, {"steps": 1}, user="one")
    runs.submit("count", cluster, {"steps": 1}, user="two")
    drain()
    assert runs.submit("count", cluster, {"steps": 1}, user="one").status == "queued"


def test_housekeeping_runs_once_an_hour_and_outlives_a_broken_chore(cluster, monkeypatch):
    calls = []
    monkeypatch.setattr(handlers, "chore", lambda: calls.append("called") or len(calls) < 2, raising=False)
    monkeypatch.setattr(kinds, "CHORES", (f"{handlers.__name__}.missing", f"{handlers.__name__}.chore"))
    for _ in range(2):
        housekeeping.submit_if_due()
        drain()
    assert len(calls) == 2  # it asked for a second slice
    Run.objects.update(created_at=timezone.now() - timedelta(minutes=61))
    housekeeping.submit_if_due()
    drain()
    assert len(calls) == 3


def test_the_list_hides_parts_and_housekeeping_and_takes_one_query(cluster, client, django_assert_num_queries):
    housekeeping.submit_if_due()
    first = runs.submit("fan_out", cluster, {"parts": [{"steps": 1}]})
    second = drain(runs.submit("count", cluster, {"steps": 1, "fail_at": 0}))
    with django_assert_num_queries(1):
        page = client.get("/api/v1/runs/").json()
    assert ([run["id"] for run in page["results"]], page["next"]) == ([second.id, first.id], None)
    assert [run["id"] for run in client.get("/api/v1/runs/?status=failed&cluster=lab").json()["results"]] == [second.id]
