"""Evaluates pending pods against one snapshot, and logs their attempts and their advice."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, islice

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.held_nodes import HeldNodes
from scheduling.diagnosis.real_scheduler import RealScheduler
from scheduling.engine.attempt import Attempt
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Run, Setup, StoredAttempt
from scheduling.profiles import ReplyRecorder
from scheduling.services import attempts, bulk
from scheduling.services.attempts.log import add_diagnoses, diagnosed
from scheduling.services.attempts.packing import Packer
from scheduling.services.profiles import connect_allowed
from scheduling.services.run_basis import RunStats

_MOST_ALIKE = 1000


class Explainer:
    def __init__(
        self,
        setup: Setup,
        snapshot: Snapshot,
        log: attempts.AttemptLog,
        stats: RunStats,
        at: datetime | None = None,
        real: RealScheduler | None = None,
        for_few: bool = False,
    ) -> None:
        self.snapshot, self._log, self._stats, self._at = snapshot, log, stats, at
        self._recorder = ReplyRecorder(connect_allowed)
        self._scheduler = attempts.scheduler_of(setup, self._recorder)
        self._diagnoser = Diagnoser(self._scheduler, snapshot, real, for_few)
        self._packer, self._advice = Packer(), dict[int, bytes]()  # by the id of a stored attempt
        self._cluster: Cluster | None = None

    def explain(self, pods: Sequence[Pod], placed_on: str = "", fixes: bool = True) -> Iterator[int]:
        """Logs an attempt for each pod, and says now and then how many it has done."""
        done, fixes = 0, fixes or self._calls_extenders
        with self.snapshot.trial():
            turns = HeldNodes(self._scheduler, self.snapshot, self._log.overlays.change).in_turns(pods)
            for _, alike in (group for turn in turns for group in groupby(turn, key=lambda pod: pod.shape)):
                attempts_made = self._scheduler.explain(alike, self.snapshot)
                while made := self._next_alike(attempts_made, placed_on):
                    self._add(made, placed_on, fixes)
                    done += len(made)
                    yield done

    def advise(self, pods: Sequence[Pod], run: Run) -> Iterator[int]:
        """Adds the advice to the attempts that a run has stored without, and says how many pods it has done."""
        if self._calls_extenders:
            return
        rows = StoredAttempt.objects.filter(run=run.parent_id or run.id, diagnosis=None)
        ids = {f"{namespace}/{name}": id_ for id_, namespace, name in bulk.fetch(rows, "id", "namespace", "name")}
        with self.snapshot.trial():
            self._cluster, attempts_made = run.cluster, HeldNodes(self._scheduler, self.snapshot).explain(pods)
            for done, pod in enumerate(pods, 1):
                with self._stats.timing("diagnosing"):
                    advice = diagnosed(next(attempts_made), self._diagnoser, True)[1]
                if advice and pod.key in ids:
                    self._advice[ids[pod.key]] = self._packer.finish(advice)
                yield done

    @property
    def _calls_extenders(self) -> bool:
        """Each pod is then attempted only once, with its advice, since an extender may act when it is asked."""
        return bool(self._scheduler.configuration.extenders)

    def flush(self) -> list[int]:
        with self._stats.timing("storing"):
            if self._cluster and self._advice:
                add_diagnoses(self._cluster, self._advice)
                self._advice = {}
            return self._log.flush()

    def _add(self, made: list[tuple[Attempt, list[Manifest]]], placed_on: str, fixes: bool) -> None:
        with self._stats.timing("diagnosing"):
            findings = [diagnosed(attempt, self._diagnoser, fixes, placed_on) for attempt, _ in made]
        with self._stats.timing("storing"):
            for (attempt, replies), found in zip(made, findings, strict=True):
                self._log.add(attempt, *found, replies=replies, placed_on=placed_on, at=self._at)
                self._stats.count(attempt.outcome)

    def _next_alike(self, attempts_made: Iterator[Attempt], placed_on: str) -> list[tuple[Attempt, list[Manifest]]]:
        """Returns the next attempts, for as long as they share a matrix and so cost next to nothing."""
        made: list[tuple[Attempt, list[Manifest]]] = []
        with self._stats.timing("judging"):
            for attempt in islice(attempts_made, _MOST_ALIKE):
                made.append(
                    (attempt.with_tie_for(placed_on) if placed_on else attempt, self._recorder.take(attempt.pod))
                )
                if attempt.matrix is not made[0][0].matrix:
                    break
        return made
