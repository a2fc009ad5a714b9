"""Periodic chores. They go through the queue as a run, so that one worker does them, in slices."""

import logging
from datetime import timedelta

from django.utils import timezone
from django.utils.module_loading import import_string

from scheduling.models.run import UNFINISHED, Run
from scheduling.services.runs import kinds, queue
from scheduling.services.runs.faults import storage_fault
from scheduling.services.runs.work import Again, Outcome, Work

KIND = "housekeeping"
INTERVAL = timedelta(hours=1)

log = logging.getLogger(__name__)


def submit_if_due() -> None:
    last = Run.objects.filter(kind=KIND, cluster=None).only("status", "created_at").order_by("id").last()
    if last is None or (last.finished and last.created_at < timezone.now() - INTERVAL):
        queue.submit(KIND, None, limited=False)


def keep_house(work: Work) -> Outcome:
    done: list[str] = work.checkpoint.setdefault("done", [])
    for chore in kinds.CHORES:
        if chore in done:
            continue
        try:
            if import_string(chore)() is True:
                return Again()
        except Exception as error:
            if storage_fault(error):
                raise
            log.exception("The chore %s failed", chore)
        done.append(chore)
    return {}


def forget_old_housekeeping() -> None:
    Run.objects.filter(kind=KIND, cluster=None).exclude(status__in=UNFINISHED).delete()
