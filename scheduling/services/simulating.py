"""A stored simulation: the pending pods in queue order, where each attempt's effects count for the next.

Its queue lives in a worker's memory. A worker that lacks it, or is behind, catches up by feeding the stored attempts
through the same queue, so nothing is judged twice.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.attempt import Attempt, Matrix, Preemption
from scheduling.engine.memo import Memo
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Run, StoredAttempt
from scheduling.profiles import Recorder
from scheduling.services import attempts, bulk, history, runs
from scheduling.services.attempts.reading import rebuilt
from scheduling.services.judging import Account, Options, freeze, setup_in
from scheduling.services.profiles import connect_allowed

# Each change from outside wakes the pods that failed, so a busy cluster could keep a run going for ever.
_MOST_UPDATES = 20
_MOST_PER_SLICE = 5000
_NO_MATRIX = Matrix((), (), np.zeros(0, np.bool_), None, np.zeros(0, np.intp), ())


def submit_simulation(cluster: Cluster, *, user: str = "", **options: Any) -> Run:
    """The options are `Options`. Unless it is given a revision, the run takes in changes that arrive meanwhile."""
    chosen = Options(**options)
    return runs.submit("simulate", cluster, freeze(cluster, chosen) | {"follows": chosen.revision is None}, user=user)


def run_simulation(work: runs.Work) -> runs.Outcome:
    state, account = work.checkpoint, Account(work.checkpoint)
    if "pending" not in state:
        shelf = runs.Shelf(work)
        with work.catching_up(), account.timing("loading"):
            session: _Session = shelf.take() or _Session(work)
            session.catch_up(work)
            session.take_in_changes(work)
        ended = session.advance(work)
        with work.transaction():
            with account.timing("storing"):
                ids = session.log.flush()
            session.last_id = ids[-1] if ids else session.last_id
            state.update(made=session.made, place=session.log.vantage.place)
            # The cluster may have changed while the last attempts ran.
            if ended and not session.is_behind(work):
                state["pending"] = session.conclude()
        if "pending" not in state:
            if not ended:
                shelf.put(session)
            return runs.Again()
    return {"revision": work.parameters["revision"], "pending": state["pending"], **account.result()}


class _Recalling:
    """Stands in for the scheduler, and answers from stored attempts while it has any."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.stored: Iterator[StoredAttempt] = iter(())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._scheduler, name)

    def schedule(self, pod: Pod, snapshot: Snapshot, cursor: int = 0, shared: Memo | None = None) -> Attempt:
        row = next(self.stored, None)
        if row is None:
            return self._scheduler.schedule(pod, snapshot, cursor, shared)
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
    def __init__(self, work: runs.Work) -> None:
        setup, self._revision = setup_in(work.parameters), work.parameters["revision"]
        self._snapshot = history.take_snapshot(work.cache, work.cluster, self._revision)
        self._recorder = Recorder(connect_allowed)
        scheduler = attempts.scheduler_of(setup, self._recorder)
        self._diagnoser, self._recalling = Diagnoser(scheduler, self._snapshot), _Recalling(scheduler)
        self._simulation = Simulation(cast(Scheduler, self._recalling), self._snapshot)
        self.log = attempts.AttemptLog(work.cluster, setup, purpose="simulation", revision=self._revision, run=work.run)
        self._attempts = self.log.vantage.follow(self._simulation, self._snapshot)
        self._updates = self.made = self.last_id = 0

    def catch_up(self, work: runs.Work) -> None:
        """Goes through what earlier slices did elsewhere."""
        state = work.checkpoint
        if self.made == state.get("made", 0) and self._updates == len(state.get("updates", ())):
            return
        rows = list(StoredAttempt.objects.filter(run=work.run, id__gt=self.last_id).order_by("id"))
        self._recalling.stored, self.last_id = iter(rows), rows[-1].id if rows else self.last_id
        unlogged: list[KubeObject] = []
        for made, revision in state.get("updates", [])[self._updates :]:
            if self._recall_until(made):
                unlogged = []
            unlogged += self._update(work, revision)
        if self._recall_until(state["made"]):
            unlogged = []
        self.log.vantage.return_to(state["place"])
        self.log.vantage.sync(self._snapshot, unlogged)

    def is_behind(self, work: runs.Work) -> bool:
        if not work.parameters["follows"] or self._updates >= _MOST_UPDATES:
            return False
        work.cluster.refresh_from_db(fields=["revision"])
        return bool(work.cluster.revision > self._revision)

    def take_in_changes(self, work: runs.Work) -> None:
        if self.is_behind(work):
            self._update(work, work.cluster.revision)
            work.checkpoint.setdefault("updates", []).append([self.made, self._revision])

    def advance(self, work: runs.Work) -> bool:
        """Makes attempts for one slice. Says whether the queue has run out."""
        account, clock = Account(work.checkpoint), time.perf_counter
        while True:
            began = clock()
            attempt = next(self._attempts, None)
            if attempt is None:
                return True
            replies, judged = self._recorder.take(attempt.pod), clock()
            cause = self._diagnoser.cause(attempt)
            diagnosed = clock()
            self.log.add(attempt, cause, replies=replies)
            account.spend("judging", judged - began)
            account.spend("diagnosing", diagnosed - judged)
            account.spend("storing", clock() - diagnosed)
            account.count(attempt.outcome)
            self.made += 1
            work.report(self.made / (self.made + self._simulation.queue.waiting + 1), "Simulating")
            if work.out_of_time or len(self.log) >= _MOST_PER_SLICE:
                return False

    def conclude(self) -> int:
        """How many pods are left pending."""
        if self.made >= _MOST_PER_SLICE // 10:
            bulk.refresh_statistics(StoredAttempt)
        return len(self._snapshot.pending)

    def _recall_until(self, made: int) -> bool:
        behind = made > self.made
        while self.made < made:
            next(self._attempts)
            self.made += 1
        return behind

    def _update(self, work: runs.Work, revision: int) -> Sequence[KubeObject]:
        changes = history.changes_between(work.cluster, self._revision, revision, history.parser_of(work.cache))
        put = [obj for obj in changes.put if self._matters(obj, changes.before.get((obj.kind, obj.key)))]
        if put or changes.remove:
            self._simulation.update(put, changes.remove)
        self._revision, self._updates = revision, self._updates + 1
        self.log.vantage.sync(self._snapshot, touched := [*put, *changes.remove])
        return touched

    def _matters(self, obj: KubeObject, before: KubeObject | None) -> bool:
        if not isinstance(obj, Pod) or not isinstance(before, Pod) or before.uid != obj.uid:
            return True
        if obj.key not in self._snapshot.pods:
            return False  # this simulation has evicted it
        # The real scheduler's notes on a pod do not make it a new form.
        return (obj.shape.digest, obj.node_name, _own(obj)) != (before.shape.digest, before.node_name, _own(before))


def _own(pod: Pod) -> dict[str, Any]:
    return {name: value for name, value in (pod.extras or {}).items() if name != "conditions"}
