"""Stores what a window releases: a revision before each decision, and the decision's attempt at that revision."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import accumulate, groupby, islice

from django.db import transaction

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.comparison import placement_cause
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.held_nodes import hold_nodes
from scheduling.engine.memo import Memo
from scheduling.engine.registry import in_tree_registry
from scheduling.engine.release import release_for
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Eviction, Setup
from scheduling.observation import BufferTiming, Observation, Observer, Referee, ReorderBuffer, WatchStep
from scheduling.observation.steps import net_effect
from scheduling.observation.unattempted import UnattemptedPods
from scheduling.profiles import SchedulerSpec
from scheduling.profiles.extenders.recording import ReplyRecorder
from scheduling.services import attempts, clusters, history
from scheduling.services.attempts.details import LastSpace, ObservedDetails
from scheduling.services.attempts.name_sets import NameSetBuilder
from scheduling.services.profiles import connect_allowed, spec_for
from scheduling.services.watching.referees import on_every_node, referee_for
from scheduling.text.references import Text, quoted

_EXPLAINED_AT_ONCE = 200
_ONE_REVISION = 1.0  # seconds; changes further apart keep their own times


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
        self.unattempted = UnattemptedPods()
        self.profile_problem = ""
        self.explains = True  # false while the nodes are unknown
        self.caveat = ""  # said of each decision that is not explained
        self.failures = 0  # attempts stored that found no node, and have no fixes yet
        self._cluster, self._source, self._guard = cluster, source, guard
        self._revision = cluster.revision
        self._replies = ReplyRecorder(connect_allowed)
        self._schedulers = Memo(4)
        self._name_sets, self._built_in = NameSetBuilder(), in_tree_registry()
        self._setup, referee = self._choose_referee()
        self._observer = Observer(referee, Snapshot(objects))
        holding = hold_nodes(referee.scheduler, self._observer.snapshot)
        self._holding = {pod.key: pod for pod in holding}  # still pending in the history
        self.window = ReorderBuffer(objects, pace, self._observer.handles, holding)

    def settle(self, now: float) -> int:
        """Stores one batch of the steps that are due, and counts them."""
        if not self.window.is_due(now):
            return 0
        self._setup, self._observer.referee = self._choose_referee()
        order = self.window.release(now, self._observer.order)
        if order is None:
            return 0
        log, diagnoser = self._new_log("observation")
        batches, victims, stored, times = [], [], 0, _times_in_order(order.steps, self.window.held_since)
        for observation in self._observer.observe(order):
            if not self.explains:
                continue
            batches += self._batches(order.steps[stored : observation.place], times[stored : observation.place])
            stored = observation.place
            log.overlays.move_to(len(batches) + 1)
            log.overlays.change(self._holding.values())
            index = self._add(log, diagnoser, observation)
            victims += [(index, victim) for victim in observation.decision.victims.values()]
        batches += self._batches(order.steps[stored:], times[stored:])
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
        self._setup, self._observer.referee = self._choose_referee()
        log, diagnoser = self._new_log("explanation")
        log.overlays.move_to(1)
        log.overlays.change(self._holding.values())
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
        if decision.node and observation.doubt:
            headline = f"The scheduler chose {decision.node}, from a state that is not known for certain"
            cause = Cause.of(("scheduled",), "Fits", headline, "The scores here may differ from those that it saw")
        elif decision.node and decision.node != attempt.node:
            cause = placement_cause(attempt.matrix, decision.node)
        elif decision.message and attempt.node:
            says = f"It fits on {attempt.node} by this profile, but the real scheduler says: "
            title = (
                "Refused in an uncertain state" if observation.doubt else "Refused by a rule that this profile lacks"
            )
            cause = Cause.of(
                ("other", "uncertain" if observation.doubt else "disagrees"),
                title,
                Text(says, quoted(decision.message)),
            )
        else:
            cause = diagnoser.cause(attempt, is_fleeting=True)
        self.failures += not decision.node
        note = observation.note if verdict.matches else f"{observation.note} {self.caveat}".strip()
        said = verdict.agreement, decision.node, decision.message, verdict.rank, note
        observed = attempts.Observed(*said, _details(observation), verdict.by_sampling)
        at = _moment(observation.time)
        keeps_matrix = self._source != "watch" or bool(replies) or not self._can_be_made_again(observation)
        return log.add(
            attempt,
            cause,
            replies=replies,
            placed_on=decision.node,
            at=at,
            observed=observed,
            keeps_matrix=keeps_matrix,
        )

    def _can_be_made_again(self, observation: Observation) -> bool:
        """Returns whether it is a plain binding to a node that fits. A plugin of the user's may change or go."""
        decision, matrix = observation.decision, observation.attempt.matrix
        is_plain = decision.node and observation.attempt.node and not (decision.waits_for_volume or decision.victims)
        is_built_in = {c.plugin for c in matrix.filters} | {c.plugin for c in matrix.scores} <= self._built_in.keys()
        is_modelled = not observation.attempt.is_approximate and observation.verdict.agreement != "disagrees"
        return bool(is_plain) and is_built_in and is_modelled

    def _batches(self, steps: Sequence[WatchStep], times: Sequence[float]) -> list[history.Batch]:
        """Returns the revisions for the steps between two decisions, and notes which pods then hold a node."""
        for step in (step for step in steps if step.identity[0] == "Pod"):
            self._holding.pop(step.identity[1], None)
            if step.actual and isinstance(step.after, Pod):
                self._holding[step.after.key] = step.after
        batches = []
        for _, together in groupby(zip(times, steps, strict=True), lambda timed: timed[0] // _ONE_REVISION):
            moments, some = zip(*together, strict=True)
            put, remove = net_effect(replace(step, after=step.actual) if step.actual else step for step in some)
            batches.append(history.Batch(put, remove, _moment(moments[-1])))
        return batches

    def _record(self, batches: list[history.Batch]) -> list[int]:
        """Returns the revisions: the one found, ours again, and the one after each batch."""
        head = clusters.lock(self._cluster)
        self._guard()
        restore = history.Batch(at=_moment(0))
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

    def _choose_referee(self) -> tuple[Setup, Referee]:
        """Returns the scheduler for a batch. The cluster may have been upgraded or given another profile."""
        self._cluster.refresh_from_db()
        try:
            self.profile_problem = ""
            return self._referee_for(spec_for(self._cluster))
        except InputError as error:  # recording must go on
            self.profile_problem = f"the default profile is used instead: {error}"
            return self._referee_for(SchedulerSpec())

    def _referee_for(self, spec: SchedulerSpec) -> tuple[Setup, Referee]:
        setup = attempts.setup_for(self._cluster, spec=on_every_node(spec))
        return setup, self._schedulers.get(
            setup.digest, lambda: referee_for(spec, release_for(setup.release), self._replies)
        )


def _times_in_order(steps: Sequence[WatchStep], held_since: float) -> list[float]:
    """Returns when each step happened. A decision is older than the changes that follow it, however late it landed."""
    return list(accumulate((step.time for step in reversed(steps)), min, initial=held_since))[:0:-1]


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
        uncertain=bool(observation.doubt) or None,
    )
    return None if details == ObservedDetails() else details


def _moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
