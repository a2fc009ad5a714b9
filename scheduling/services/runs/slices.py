"""Runs one slice of a claimed run, and records how it ended."""

import logging
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from msgspec import convert

from scheduling.kube.errors import InputError, printable
from scheduling.models.run import UNFINISHED, Run
from scheduling.services.runs import kinds, queue, uploads
from scheduling.services.runs.context import Interrupted, RunContext, RunRefused, Split
from scheduling.services.runs.storage_faults import StorageFault, storage_fault
from scheduling.steps import Paused, Steps, drive
from scheduling.text.references import as_json

MAX_INTERRUPTIONS = 3
MAX_WAKES = 16
_KEPT, _MOST_KEPT = "unfinished runs", 4  # each may hold a snapshot

log = logging.getLogger(__name__)


def context_for(run: Run, cache: dict[str, Any]) -> RunContext[Any]:
    """Starts a slice, with the run's steps if this worker has kept them. Those of runs that have ended are dropped."""
    kept: dict[int, RunContext[Any]] = cache.setdefault(_KEPT, {})
    context = kept.pop(run.id, None) or RunContext(cache)
    for run_id in kept.keys() - set(Run.objects.filter(id__in=kept, finished_at=None).values_list("id", flat=True)):
        del kept[run_id]
    return context.begin(run)


def perform(context: RunContext[Any]) -> None:
    """Drives the run's steps for one slice, and stores how that ended. What it raises is for `record_failure`."""
    run, kind = context.run, kinds.run_kinds().get(context.run.kind)
    if kind is None:
        raise InputError(f"This worker does not know runs of kind {run.kind!r}. Upgrade it.")
    context.checkpoint = convert(run.checkpoint, kind.checkpoint)
    steps = context.steps or kind.steps(context, kind.parameters_of(run))
    try:
        outcome = drive(steps, context.after_step)
    except Paused as pause:
        outcome = pause
        if kind.in_memory:
            context.checkpoint.steps = context.taken
            _keep(context, steps)
    finally:
        if not kind.in_memory:
            steps.close()  # which ends any trial on a shared snapshot
    context.save()
    with transaction.atomic():
        queue.lock_family(run)
        if isinstance(outcome, Paused):
            _release(context, outcome)
        else:
            context.update()
            queue.end(context.claimed(), Run.Status.SUCCEEDED, result=as_json(outcome), progress=1, stage="")
            if run.parent_id is None and run.cluster_id is not None:
                log.info("Finished %s", run, extra={"run": run.id})
        if run.parent_id is not None:
            _report_to_parent(run.parent_id, run.stage)


def record_failure(context: RunContext[Any], error: BaseException) -> None:
    fault = storage_fault(error)
    if isinstance(error, Interrupted):
        context.claimed().update(claim=None)
    elif fault is StorageFault.UNAVAILABLE:
        requeue(context.claimed(), "the database was not available")
    else:
        if isinstance(error, InputError):
            reason = str(error)
        elif fault:
            reason = fault.value
        elif isinstance(error, MemoryError):
            reason = "The worker ran out of memory. Give it more, then try again."
        else:
            reason = f"An internal error ({type(error).__name__}) ended this run. The worker's log has the details."
            log.error("Error in %s", context.run, exc_info=error, extra={"run": context.run.id})
        if fault is StorageFault.DISK_FULL:
            uploads.discard(context.run.uploads)  # makes room to record the failure
        result = {"result": error.result} if isinstance(error, RunRefused) else {}
        queue.end(context.claimed(), Run.Status.FAILED, error=printable(reason), **result)
        log.warning("Failed %s: %s", context.run, printable(reason).partition("\n")[0], extra={"run": context.run.id})


def requeue(runs: QuerySet[Run], why: str) -> None:
    """Frees runs whose slice was cut off. One that keeps killing its worker must not do so for ever."""
    error = f"Gave up after {MAX_INTERRUPTIONS + 1} tries: {why}."
    queue.end(runs.filter(interruptions__gte=MAX_INTERRUPTIONS), Run.Status.FAILED, error=error)
    # Look first: on SQLite even an UPDATE of nothing waits for the write lock.
    if runs.exists() and (count := runs.update(claim=None, interruptions=F("interruptions") + 1)):
        log.warning("Requeued %d run(s): %s", count, why)


def _keep(context: RunContext[Any], steps: Steps[Any]) -> None:
    """Keeps the steps for the run's next slice, dropping those that have waited longest if too many are kept."""
    kept = context.cache.setdefault(_KEPT, {})
    if len(kept) >= _MOST_KEPT:
        del kept[next(iter(kept))]
    context.steps, kept[context.run.id] = steps, context


def _release(context: RunContext[Any], pause: Paused) -> None:
    run, now, parts = context.run, timezone.now(), []
    if isinstance(pause, Split):
        if run.parent_id is not None:
            raise ValueError("a part cannot split")
        context.checkpoint.progress_at_split = run.progress
        context.checkpoint.progress_after_split, context.checkpoint.earlier_parts = pause.until, run.parts.count()
        shared = {"kind": pause.kind, "cluster": run.cluster, "parent": run, "requested_by": run.requested_by}
        parts = [Run(parameters=as_json(part), turn_at=now, **shared) for part in pause.parts]
        transaction.on_commit(lambda: queue.wake(min(len(parts), MAX_WAKES)))
    context.update(claim=None, checkpoint=as_json(context.checkpoint), interruptions=0, turn_at=None if parts else now)
    Run.objects.bulk_create(parts)


def _report_to_parent(parent_id: int, stage: str) -> None:
    parent = Run.objects.only("checkpoint", "stage").get(id=parent_id)
    parts, now = Run.objects.filter(parent=parent_id), timezone.now()
    # The family goes to the back of the queue as one, so that many parts get no more turns than one run.
    unfinished = parts.filter(status__in=UNFINISHED).update(turn_at=now)
    base, until = parent.checkpoint.get("_progress_at_split", 0), parent.checkpoint.get("_progress_after_split", 1)
    done = list(parts.order_by("id").values_list("progress", flat=True))[parent.checkpoint.get("_earlier_parts", 0) :]
    progress = base + max(until - base, 0) * sum(done) / len(done)
    Run.objects.filter(id=parent_id, status__in=UNFINISHED).update(
        progress=min(progress, 0.99), stage=parent.stage or stage, turn_at=None if unfinished else now
    )
