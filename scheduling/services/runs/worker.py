"""One worker process: its slices, its heartbeat, and its sweep for work that others have dropped."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import close_old_connections, connection
from django.db.models.functions import Now

from scheduling.models.run import UNFINISHED, Run
from scheduling.services.runs import queue, slices, uploads
from scheduling.services.runs.context import Interrupted, RunContext
from scheduling.services.runs.storage_faults import storage_fault

HEARTBEAT_SECONDS = 0.5
SWEEP_SECONDS = 2
TIDY_SECONDS = 60
WORKER_LOST = "the worker stopped in the middle of it, perhaps for lack of memory"

log = logging.getLogger(__name__)


class Worker:
    """No two live workers share a name. One that restarts under its old name resumes its work at once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.cache: dict[str, Any] = {}
        self._busy = threading.Lock()
        self._current: RunContext[Any] | None = None
        self._stopping = False

    def start(self) -> None:
        duties = ((self.beat, HEARTBEAT_SECONDS), (self.sweep, SWEEP_SECONDS), (self.tidy, TIDY_SECONDS))
        for duty, seconds in duties:
            threading.Thread(target=self._repeat, args=(duty, seconds), name=duty.__name__, daemon=True).start()
        log.info("Worker ready")

    def stop(self) -> None:
        """Asks the slice in progress to give its run back.

        A signal calls it, and a second signal can interrupt the first, so it must take no lock, not even an Event's.
        """
        self._stopping = True
        if context := self._current:
            context.interrupted = True

    def take_turn(self) -> None:
        """Runs one slice, if a run wants one."""
        with self._busy:
            try:
                close_old_connections()
                if not self._stopping and (run := queue.claim(self.name)):
                    self._run_slice(slices.context_for(run, self.cache))
                    if queue.claimable().exists():
                        queue.wake()
            except Exception as error:
                _log_trouble(error)

    def beat(self) -> None:
        if context := self._current:
            try:
                context.update()
            except Interrupted:
                context.interrupted = True

    def sweep(self) -> None:
        claimed = Run.objects.filter(status__in=UNFINISHED, claim__isnull=False)
        silent = claimed.filter(heartbeat_at__lt=Now() - timedelta(seconds=settings.WORKER_TIMEOUT_SECONDS))
        slices.requeue(silent.exclude(worker=self.name), WORKER_LOST)
        if self._busy.acquire(blocking=False):
            try:
                slices.requeue(claimed.filter(worker=self.name), WORKER_LOST)
            finally:
                self._busy.release()
            if queue.claimable().exists():
                queue.wake()

    def tidy(self) -> None:
        uploads.discard_orphans()
        queue.submit_due()

    def _run_slice(self, context: RunContext[Any]) -> None:
        self._current = context
        if self._stopping:  # since the run was claimed
            context.interrupted = True
        try:
            slices.perform(context)
        except (Exception, Interrupted) as error:
            self.cache.clear()  # it may describe writes that were rolled back
            self._record(context, error)
        finally:
            self._current = None

    def _record(self, context: RunContext[Any], error: BaseException) -> None:
        """Records a failure, and waits if the storage is at fault. No other run could go on meanwhile."""
        while True:
            try:
                close_old_connections()
                return slices.record_failure(context, error)
            except Exception as trouble:
                if not storage_fault(trouble) or self._stopping:
                    raise
                _log_trouble(trouble)
                time.sleep(SWEEP_SECONDS)

    def _repeat(self, duty: Callable[[], None], seconds: float) -> None:
        while not self._stopping:
            try:
                duty()
            except Exception as error:
                _log_trouble(error)
                connection.close()
            time.sleep(seconds)


def _log_trouble(error: Exception) -> None:
    if fault := storage_fault(error):
        log.warning("%s (%s)", fault.value, " ".join(str(error).split()))
    else:
        log.error("Error in the worker", exc_info=error)
