"""Runs one slice of a claimed run, and records how it ended."""

import logging

from django.db import transaction
from django.db.models import Avg, F, QuerySet
from django.utils import timezone
from django.utils.module_loading import import_string

from scheduling.kube.errors import InputError, printable
from scheduling.models.run import UNFINISHED, Run
from scheduling.services.runs import kinds, queue, uploads
from scheduling.services.runs.faults import Fault, storage_fault
from scheduling.services.runs.work import Again, Interrupted, Outcome, RunRefused, Split, Work

MAX_INTERRUPTIONS = 3
MAX_WAKES = 16

log = logging.getLogger(__name__)


def perform(work: Work) -> None:
    """Calls the handler and stores its outcome. Whatever it raises is for `record_failure`."""
    kind = kinds.KINDS.get(work.run.kind)
    if kind is None:
        raise InputError(f"This worker does not know runs of kind {work.run.kind!r}. Upgrade it.")
    work.checkpoint.pop("_progress_at_split", None)
    outcome: Outcome = import_string(kind.handler)(work)
    with transaction.atomic():
        queue.lock_family(work.run)
        if isinstance(outcome, Again):
            work.update(claim=None, checkpoint=work.checkpoint, interruptions=0, turn_at=timezone.now())
        elif isinstance(outcome, Split):
            _split(work, outcome)
        else:
            work.update()
            queue.end(work.claimed(), Run.Status.SUCCEEDED, result=dict(outcome), progress=1, stage="")
            if work.run.parent_id is None and work.run.cluster_id is not None:
                log.info("Finished %s", work.run, extra={"run": work.run.id})
        if work.run.parent_id is not None:
            _report_to_parent(work.run.parent_id, work.run.stage)


def record_failure(work: Work, error: BaseException) -> None:
    fault = storage_fault(error)
    if isinstance(error, Interrupted):
        work.claimed().update(claim=None)
    elif fault is Fault.UNAVAILABLE:
        requeue(work.claimed(), "the database was not available")
    else:
        if isinstance(error, InputError):
            reason = str(error)
        elif fault:
            reason = fault.value
        elif isinstance(error, MemoryError):
            reason = "The worker ran out of memory. Give it more, then try again."
        else:
            reason = f"An internal error ({type(error).__name__}) ended this run. The worker's log has the details."
            log.error("Error in %s", work.run, exc_info=error, extra={"run": work.run.id})
        if fault is Fault.DISK_FULL:
            uploads.discard(work.run.uploads)  # makes room to record the failure
        result = {"result": error.result} if isinstance(error, RunRefused) else {}
        queue.end(work.claimed(), Run.Status.FAILED, error=printable(reason), **result)
        log.warning("Failed %s: %s", work.run, printable(reason).partition("\n")[0], extra={"run": work.run.id})


def requeue(runs: QuerySet[Run], why: str) -> None:
    """Frees runs whose slice was cut off. One that keeps killing its worker must not do so for ever."""
    error = f"Gave up after {MAX_INTERRUPTIONS + 1} tries: {why}."
    queue.end(runs.filter(interruptions__gte=MAX_INTERRUPTIONS), Run.Status.FAILED, error=error)
    # Look first: on SQLite even an UPDATE of nothing waits for the write lock.
    if runs.exists() and (count := runs.update(claim=None, interruptions=F("interruptions") + 1)):
        log.warning("Requeued %d run(s): %s", count, why)


def _split(work: Work, split: Split) -> None:
    run, now = work.run, timezone.now()
    if run.parent_id is not None:
        raise ValueError("a part cannot split")
    checkpoint = {**work.checkpoint, "_progress_at_split": run.progress}
    work.update(claim=None, checkpoint=checkpoint, interruptions=0, turn_at=None if split.parts else now)
    shared = {"kind": split.kind, "cluster": run.cluster, "parent": run, "requested_by": run.requested_by}
    Run.objects.bulk_create(Run(parameters=dict(part), turn_at=now, **shared) for part in split.parts)
    transaction.on_commit(lambda: queue.wake(min(len(split.parts), MAX_WAKES)))


def _report_to_parent(parent_id: int, stage: str) -> None:
    parent = Run.objects.only("checkpoint", "stage").get(id=parent_id)
    parts, now = Run.objects.filter(parent=parent_id), timezone.now()
    # The family goes to the back of the queue as one, so that many parts get no more turns than one run.
    unfinished = parts.filter(status__in=UNFINISHED).update(turn_at=now)
    base = parent.checkpoint.get("_progress_at_split", 0)
    progress = base + (1 - base) * parts.aggregate(mean=Avg("progress"))["mean"]
    Run.objects.filter(id=parent_id, status__in=UNFINISHED).update(
        progress=min(progress, 0.99), stage=parent.stage or stage, turn_at=None if unfinished else now
    )
