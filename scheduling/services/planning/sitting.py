"""A planning run, across slices. Its state is a generator in the worker's memory.

The work is deterministic, so a worker that lacks the generator starts it again, and passes over the attempts that
are stored already.
"""

from collections.abc import Callable, Generator
from typing import Any

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.attempt import Attempt
from scheduling.kube.objects import parse_object
from scheduling.profiles import Recorder
from scheduling.services import attempts, history, runs
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.judging import setup_in
from scheduling.services.profiles import connect_allowed
from scheduling.whatif.changes import Change

Working = Generator[None, None, dict[str, Any]]  # yields wherever it may be put aside, and returns the result
_MOST_WITH_FIXES = 20


class Sitting:
    def __init__(self, work: runs.Work, start: Callable[["Sitting"], Working]) -> None:
        self.work, self.parameters = work, work.parameters
        setup, revision = setup_in(work.parameters), work.parameters["revision"]
        self.snapshot = history.take_snapshot(work.cache, work.cluster, revision)
        self.manifests = [parse_object(each, history.parser_of(work.cache)) for each in work.parameters["manifests"]]
        self.changes = [Change(*each) for each in work.parameters["changes"]]
        self._recorder = Recorder(connect_allowed)
        self.scheduler = attempts.scheduler_of(setup, self._recorder)
        self.log = attempts.AttemptLog(work.cluster, setup, purpose="what-if", revision=revision, run=work.run)
        self._diagnoser = Diagnoser(self.scheduler, self.snapshot)
        self._diagnosed: set[str] = set()
        self._kept = 0
        self._working = start(self)

    def keep(self, attempt: Attempt) -> str:
        """Logs the attempt, and returns its cause. The first failure of each workload gets its fixes too."""
        replies, cause = self._recorder.take(attempt.pod), self._diagnoser.cause(attempt)
        digest = attempt.pod.shape.digest
        in_full = not attempt.node and digest not in self._diagnosed and len(self._diagnosed) < _MOST_WITH_FIXES
        if in_full:
            self._diagnosed.add(digest)
        self._kept += 1
        if self._kept > self.work.checkpoint.get("stored", 0):
            self.log.add(attempt, cause, self._diagnoser.diagnose(attempt).advice if in_full else None, replies=replies)
            self.pass_over(attempt)
        return str(cause.text)

    def pass_over(self, attempt: Attempt) -> None:
        """Forgets what extenders have said of an attempt that is not kept."""
        self._recorder.take(attempt.pod)

    def stored_ids(self) -> list[int]:
        """Of the attempts that were kept, in order."""
        self._flush()
        return list(attempts.stored().filter(run=self.work.run).order_by("id").values_list("id", flat=True))

    def advance(self, work: runs.Work) -> dict[str, Any] | None:
        """Works for one slice."""
        self.work = work
        try:
            with work.catching_up():
                while self._kept < work.checkpoint.get("stored", 0):
                    next(self._working)
            next(self._working)
            while not work.out_of_time:
                next(self._working)
        except StopIteration as end:
            return {"revision": self.parameters["revision"], **end.value}
        self._flush()
        return None

    def _flush(self) -> None:
        if len(self.log):
            with self.work.transaction():
                self.log.flush()
                self.work.checkpoint["stored"] = self._kept


def in_slices(work: runs.Work, start: Callable[[Sitting], Working]) -> runs.Outcome:
    shelf = runs.Shelf(work)
    sitting: Sitting = shelf.take() or Sitting(work, start)
    result = sitting.advance(work)
    # A plan stores nothing to catch up from, so plans that pushed each other off the shelf would never end.
    while result is None and shelf.is_full:
        result = sitting.advance(work)
    if result is not None:
        caveats = caveats_at(work.cluster, work.parameters["revision"]).notices
        return result | {"caveats": caveats, "notes": [*work.parameters["warnings"], *result["notes"]]}
    shelf.put(sitting)
    return runs.Again()
