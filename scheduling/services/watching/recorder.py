"""Stores what a window releases: a revision before each decision, and the decision's attempt at that revision."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from django.db import transaction

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.comparison import placement_cause
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.memo import Memo
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Eviction, Setup
from scheduling.observation import BufferTiming, Observation, Observer, ReorderBuffer, WatchStep
from scheduling.observation.steps import net_effect
from scheduling.observation.unattempted import UnattemptedPods
from scheduling.profiles import SchedulerSpec
from scheduling.profiles.extenders.recording import ReplyRecorder
from scheduling.services import attempts, clusters, history
from scheduling.services.attempts.details import LastSpace, ObservedDetails
from scheduling.services.attempts.name_sets import NameSetBuilder
from scheduling.services.profiles import connect_allowed, spec_for
from scheduling.text.references import Text, quoted

_SAMPLING = "percentageOfNodesToScore"
_EXPLAINED_AT_ONCE = 200


class ObservationRecorder:
    """Feed changes to `window`, and call `settle`. After an exception it may not match the store: make a new one."""

    def __init__(
        self,
        cluster: Cluster,
        objects: Sequence[KubeObject],
        pace: BufferTiming,
        source: str,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        """`objects` are those of the cluster's newest revision. `guard` is called in each write, and may refuse it."""
        self.window = ReorderBuffer(objects, pace)
        self.unattempted = UnattemptedPods()
        self.profile_problem = ""
        self.explains = True  # false while the nodes are unknown
        self.caveat = ""  # said of each decision that is not explained
        self.failures = 0  # attempts stored that found no node, and have no fixes yet
        self._cluster, self._source, self._guard = cluster, source, guard
        self._revision = cluster.revision
        self._replies = ReplyRecorder(connect_allowed)
        self._schedulers = Memo(4)
        self._name_sets = NameSetBuilder()
        self._setup, scheduler = self._choose_scheduler()
        self._observer = Observer(scheduler, Snapshot(objects))

    def settle(self, now: float) -> int:
        """Stores one batch of the steps that are due, and counts them."""
        if not self.window.is_due(now):
            return 0
        self._setup, self._observer.scheduler = self._choose_scheduler()
        order = self.window.release(now, self._observer.order)
        if order is None:
            return 0
        log, diagnoser = self._new_log("observation")
        batches, victims, stored = [], [], 0
        for observation in self._observer.observe(order):
            if not self.explains:
                continue
            batches.append(_batch(order.steps[stored : observation.place]))
            stored = observation.place
            log.overlays.move_to(len(batches) + 1)
            index = self._add(log, diagnoser, observation)
            victims += [(index, victim) for victim in observation.decision.victims.values()]
        batches.append(_batch(order.steps[stored:]))
        with transaction.atomic():
            ids = log.flush(revisions=self._record(batches))
            Eviction.objects.bulk_create(self._eviction(victim, ids[index]) for index, victim in victims)
        self.unattempted.follow(order.steps, self._observer.scheduler.handles)
        return len(order.steps)

    def explain_unattempted(self, now: float) -> int:
        """Explains some of the pending pods of which the scheduler says nothing, and counts them."""
        snapshot = self._observer.snapshot
        keys = list(islice(self.unattempted.due(now), _EXPLAINED_AT_ONCE)) if self.explains else []
        self.unattempted.discard(keys)
        if not (pods := [snapshot.pending[key] for key in keys if key in snapshot.pending]):
            return len(keys)
        self._setup, self._observer.scheduler = self._choose_scheduler()
        log, diagnoser = self._new_log("explanation")
        log.overlays.move_to(1)
        for attempt in self._observer.scheduler.explain(pods, snapshot):
            replies = self._replies.take(attempt.pod)
            log.add(attempt, diagnoser.cause(attempt), replies=replies, at=_moment(now))
        with transaction.atomic():
            log.flush(revisions=self._record([]))
        self.failures += len(pods)
        return len(keys)

    def _add(self, log: attempts.AttemptLog, diagnoser: Diagnoser, observation: Observation) -> int:
        attempt, decision, verdict = observation.attempt, observation.decision, observation.verdict
        replies = self._replies.take(attempt.pod)
        if decision.node and decision.node != attempt.node:
            cause = placement_cause(attempt.matrix, decision.node)
        elif decision.message and attempt.node:
            says = f"It fits on {attempt.node} by this profile, but the real scheduler says: "
            title = "Refused by a rule that this profile lacks"
            cause = Cause.of(("other", "disagrees"), title, Text(says, quoted(decision.message)))
        else:
            cause = diagnoser.cause(attempt)
        self.failures += not decision.node
        note = observation.note if verdict.matches else f"{observation.note} {self.caveat}".strip()
        observed = attempts.Observed(
            verdict.agreement, decision.node, decision.message, verdict.rank, note, _details(observation)
        )
        at = _moment(observation.time)
        return log.add(attempt, cause, replies=replies, placed_on=decision.node, at=at, observed=observed)

    def _record(self, batches: list[history.Batch]) -> list[int]:
        """Returns the revisions: the one found, ours again, and the one after each batch."""
        head = clusters.lock(self._cluster)
        self._guard()
        restore = _batch([])
        if head.revision != self._revision:  # an import came between, and the live cluster knows better
            changes = history.changes_between(head, head.revision, self._revision)
            restore = history.Batch(changes.put, changes.remove)
        numbers = history.record_all(self._cluster, [restore, *batches], source=self._source)
        self._revision = numbers[-1]
        return numbers

    def _new_log(self, purpose: str) -> tuple[attempts.AttemptLog, Diagnoser]:
        log = attempts.AttemptLog(self._cluster, self._setup, purpose=purpose, triage=True, name_sets=self._name_sets)
        return log, Diagnoser(self._observer.scheduler, self._observer.snapshot)

    def _eviction(self, victim: Pod, attempt_id: int) -> Eviction:
        return Eviction(
            cluster=self._cluster,
            attempt_id=attempt_id,
            namespace=victim.namespace,
            name=victim.name,
            uid=victim.uid,
            priority=victim.shape.priority,
            node=victim.node_name,
        )

    def _choose_scheduler(self) -> tuple[Setup, Scheduler]:
        """Returns the scheduler for a batch. The cluster may have been upgraded or given another profile."""
        self._cluster.refresh_from_db()
        try:
            self.profile_problem = ""
            return self._scheduler_for(_on_every_node(spec_for(self._cluster)))
        except InputError as error:  # recording must go on
            self.profile_problem = f"the default profile is used instead: {error}"
            return self._scheduler_for(SchedulerSpec())

    def _scheduler_for(self, spec: SchedulerSpec) -> tuple[Setup, Scheduler]:
        setup = attempts.setup_for(self._cluster, spec=spec)
        return setup, self._schedulers.get(setup.digest, lambda: attempts.scheduler_of(setup, self._replies))


def _on_every_node(spec: SchedulerSpec) -> SchedulerSpec:
    """Turns node sampling off. The real scheduler's sample is unknown, and its node must be scored to be ranked."""

    def unsampled(part: Manifest) -> Manifest:
        return {key: value for key, value in part.items() if key != _SAMPLING or value == 100}

    if spec.document is None:
        return spec
    document = unsampled(spec.document)
    if document.get("profiles"):
        document["profiles"] = [unsampled(profile) for profile in document["profiles"]]
    return replace(spec, document=document)


def _batch(steps: Sequence[WatchStep]) -> history.Batch:
    put, remove = net_effect(steps)
    return history.Batch(put, remove, _moment(max((step.time for step in steps), default=0)))


def _details(observation: Observation) -> ObservedDetails | None:
    decision, taker, last_space = observation.decision, observation.last_space, None
    if taker:
        at = _moment(taker.time).isoformat().replace("+00:00", "Z")
        last_space = LastSpace(taker.pod.key, taker.node, taker.resources, at)
    details = ObservedDetails(
        nominated_node=decision.nominated_node or None,
        victims=sorted(decision.victims) if decision.nominated_node else None,
        agreement_as_recorded=observation.as_recorded.agreement if observation.as_recorded else None,
        last_space=last_space,
    )
    return None if details == ObservedDetails() else details


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
