"""A stored simulation: the pending pods in queue order, where each attempt's effects count for the next.

Its queue lives in a worker's memory. A worker that lacks it, or is behind, catches up by feeding the stored attempts
through the same queue, so nothing is evaluated twice.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from msgspec import structs

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.attempt import Attempt, BreakTie, Matrix, Preemption
from scheduling.engine.memo import Memo
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Run, Setup, StoredAttempt
from scheduling.profiles import ReplyRecorder
from scheduling.services import attempts, bulk, history
from scheduling.services.attempts.reading import rebuilt
from scheduling.services.profiles import connect_allowed
from scheduling.services.run_basis import AttemptCounts, RunBasis, RunOptions, RunStats, basis_for
from scheduling.services.runs import queue
from scheduling.services.runs.context import RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.steps import Progress, Steps

# Each change from outside wakes the pods that failed, so a busy cluster could keep a run going for ever.
_MOST_UPDATES = 20
_MOST_UNSAVED = 5000
_NO_MATRIX = Matrix((), (), np.zeros(0, np.bool_), None, np.zeros(0, np.intp), ())


class SimulationParameters(RunBasis):
    follows: bool  # whether it takes in changes that arrive meanwhile


class SimulationCheckpoint(RunStats, kw_only=True):
    made: int = 0
    place: list[Any] = []  # of the overlay
    updates: list[tuple[int, int]] = []  # after how many attempts each later revision was taken in


class SimulationResult(AttemptCounts, kw_only=True):
    pending: int


def submit_simulation(cluster: Cluster, *, user: str = "", **options: Any) -> Run:
    """Queues a simulation. The options are `RunOptions`, and without a revision it follows the cluster."""
    chosen = RunOptions(**options)
    asked = SimulationParameters(**structs.asdict(basis_for(cluster, chosen)), follows=chosen.revision is None)
    return queue.submit(SIMULATE, cluster, asked, user=user)


def _steps(run: RunContext[SimulationCheckpoint], asked: SimulationParameters) -> Steps[SimulationResult]:
    while True:
        with run.checkpoint.timing("loading"):
            session = _Session(run, asked)
        yield from session.steps()
        run.save()
        if not session.is_behind():  # the cluster may have changed while the last attempts ran
            break
    if session.made >= _MOST_UNSAVED // 10:
        bulk.refresh_statistics(StoredAttempt)
    counts = run.checkpoint.counts(asked.revision)
    return SimulationResult(**structs.asdict(counts), pending=len(session.snapshot.pending))


class _StoredAnswers:
    """Stands in for the scheduler, and answers from stored attempts while it has any."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.stored: Iterator[StoredAttempt] = iter(())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scheduler, name)

    def schedule(
        self,
        pod: Pod,
        snapshot: Snapshot,
        cursor: int = 0,
        shared: Memo | None = None,
        break_tie: BreakTie | None = None,
    ) -> Attempt:
        row = next(self.stored, None)
        if row is None:
            return self._scheduler.schedule(pod, snapshot, cursor, shared, break_tie)
        if row.pod != pod.key:
            raise InputError("This simulation cannot go on, since its stored attempts no longer match. Start it again.")
        victims, node = attempts.details_of(row).victims, row.nominated_node
        return rebuilt(
            row,
            pod,
            _NO_MATRIX,
            Preemption(node, "", [node], np.array([len(victims)]), np.array([0]), victims) if node else None,
        )


class _Session:
    def __init__(self, run: RunContext[SimulationCheckpoint], asked: SimulationParameters) -> None:
        setup = Setup.objects.get(id=asked.setup)
        self._run, self._follows, self._revision = run, asked.follows, asked.revision
        self.snapshot = history.take_snapshot(run.cache, run.cluster, self._revision)
        self._recorder = ReplyRecorder(connect_allowed)
        scheduler = attempts.scheduler_of(setup, self._recorder)
        self._diagnoser, self._recalling = Diagnoser(scheduler, self.snapshot), _StoredAnswers(scheduler)
        self._simulation = Simulation(cast(Scheduler, self._recalling), self.snapshot)
        self.log = attempts.AttemptLog(run.cluster, setup, purpose="simulation", revision=self._revision, run=run.run)
        self._attempts = self.log.overlays.follow(self._simulation, self.snapshot)
        self._updates = self.made = self._last_id = 0
        run.on_save = self._save

    def steps(self) -> Steps[None]:
        """Makes attempts until the queue runs out."""
        run, clock, slices = self._run, time.perf_counter, 0
        while True:
            stats = run.checkpoint
            if slices != run.slices:
                with stats.timing("loading"):
                    slices = run.slices
                    self._catch_up()
            began = clock()
            if (attempt := next(self._attempts, None)) is None:
                return
            replies, evaluated = self._recorder.take(attempt.pod), clock()
            cause, diagnosed = self._diagnoser.cause(attempt), clock()
            self.log.add(attempt, cause, replies=replies)
            stats.spend("judging", evaluated - began)
            stats.spend("diagnosing", diagnosed - evaluated)
            stats.spend("storing", clock() - diagnosed)
            stats.count(attempt.outcome)
            self.made += 1
            if len(self.log) >= _MOST_UNSAVED:
                run.save()
            yield Progress(self.made / (self.made + self._simulation.queue.waiting + 1), "Simulating")

    def is_behind(self) -> bool:
        if not self._follows or self._updates >= _MOST_UPDATES:
            return False
        self._run.cluster.refresh_from_db(fields=["revision"])
        return bool(self._run.cluster.revision > self._revision)

    def _save(self) -> None:
        state = self._run.checkpoint
        with state.timing("storing"):
            self._last_id = max(self.log.flush(), default=self._last_id)
        state.made, state.place = self.made, self.log.overlays.place

    def _catch_up(self) -> None:
        """Goes through what earlier slices did elsewhere, and then takes in the cluster's latest changes."""
        run, state = self._run, self._run.checkpoint
        if (self.made, self._updates) != (state.made, len(state.updates)):
            rows = list(StoredAttempt.objects.filter(run=run.run, id__gt=self._last_id).order_by("id"))
            self._recalling.stored, self._last_id = iter(rows), rows[-1].id if rows else self._last_id
            unlogged: list[KubeObject] = []
            for made, revision in state.updates[self._updates :]:
                unlogged = [] if self._recall_until(made) else unlogged
                unlogged += self._update(revision)
            unlogged = [] if self._recall_until(state.made) else unlogged
            self.log.overlays.return_to(state.place)
            self.log.overlays.sync(self.snapshot, unlogged)
        if self.is_behind():
            self._update(run.cluster.revision)
            state.updates.append((self.made, self._revision))
        run.taken = state.steps
        run.caught_up()

    def _recall_until(self, made: int) -> bool:
        behind = made > self.made
        while self.made < made:
            next(self._attempts)
            self.made += 1
        return behind

    def _update(self, revision: int) -> Sequence[KubeObject]:
        changes = history.changes_between(
            self._run.cluster, self._revision, revision, history.parser_of(self._run.cache)
        )
        put = [obj for obj in changes.put if self._matters(obj, changes.before.get((obj.kind, obj.key)))]
        if put or changes.remove:
            self._simulation.update(put, changes.remove)
        self._revision, self._updates = revision, self._updates + 1
        self.log.overlays.sync(self.snapshot, touched := [*put, *changes.remove])
        return touched

    def _matters(self, obj: KubeObject, before: KubeObject | None) -> bool:
        if not isinstance(obj, Pod) or not isinstance(before, Pod) or before.uid != obj.uid:
            return True
        if obj.key not in self.snapshot.pods:
            return False  # this simulation has evicted it
        # The real scheduler's notes on a pod do not make it a new form.
        return (obj.shape.digest, obj.node_name, _own(obj)) != (before.shape.digest, before.node_name, _own(before))


def _own(pod: Pod) -> dict[str, Any]:
    return {name: value for name, value in (pod.extras or {}).items() if name != "conditions"}


SIMULATE = RunKind(
    "simulate",
    SimulationParameters,
    SimulationResult,
    _steps,
    checkpoint=SimulationCheckpoint,
    routes=("what-if", "api:cluster-simulations"),
)
