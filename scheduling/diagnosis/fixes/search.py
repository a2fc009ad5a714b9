"""A best-first search over remedies for the closest nodes. A plan that places the pod is then rehearsed."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.eviction import may_be_replaced
from scheduling.diagnosis.fixes import new_nodes
from scheduling.diagnosis.fixes.next_remedies import promising_rows, remedies_on
from scheduling.diagnosis.fixes.offline import not_evaluated
from scheduling.diagnosis.fixes.pool_remedies import pool_remedies
from scheduling.diagnosis.fixes.procedure import Procedure
from scheduling.diagnosis.fixes.rehearsal import Outcome, Rehearsals
from scheduling.diagnosis.fixes.strengthening import strengthened
from scheduling.diagnosis.fixes.trial import LARGE_CLUSTER, Plan
from scheduling.diagnosis.remedy import Remedy
from scheduling.diagnosis.topics.preemption import priority_remedies
from scheduling.diagnosis.topics.queue import entry_remedies
from scheduling.diagnosis.topics.rollouts import rollout_remedies
from scheduling.engine.errors import SchedulingError
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.text.references import Text

_MOST_FIXES, _MOST_REMEDIES, _NODES_LISTED = 3, 8, 50
_MOST_OF_A_KIND = 4  # rehearsals of plans with the same kinds of remedy
_WORSE_BY = 12  # a plan that costs this much more than the best is not worth reading


class Verified(NamedTuple):
    """A plan under which the engine found a place for the pod."""

    plan: Plan
    nodes: list[str]
    node_count: int
    not_evaluated: list[str]
    victims: Sequence[str] = ()


class Found(NamedTuple):
    verified: Verified
    procedure: Procedure
    outcome: Outcome | None  # None if it was too large to rehearse

    @property
    def is_partial(self) -> bool:
        return bool(self.outcome and not self.outcome.is_whole)


class FoundFixes(NamedTuple):
    """The plans that work, best first."""

    for_all: list[Found]
    # For a viewer of some namespaces, if the pending pods of others have shaped those and would show in them.
    for_own_namespace: list[Found] | None


def find_fixes(context: DiagnosisContext, effort: int) -> FoundFixes:
    """The context must have an `offline_scheduler`."""
    found = _Search(context, rehearsals := Rehearsals(context, effort)).run()
    if not rehearsals.met_other_namespaces:
        return FoundFixes(found, None)
    return FoundFixes(found, _Search(context, Rehearsals(context, effort, own_namespace=True)).run())


class _Search:
    def __init__(self, context: DiagnosisContext, rehearsals: Rehearsals) -> None:
        self._context, self._large, self._rehearsals = context, context.table.size > LARGE_CLUSTER, rehearsals
        self._queue: list[tuple[float, int, Plan, str | None]] = []
        self._order = count()
        self._found: list[Found] = []
        self._failed: set[frozenset[str | Text]] = set()
        self._played: set[frozenset[str | Text]] = set()
        self._rehearsed: Counter[frozenset[str]] = Counter()  # by the kinds of remedy

    def run(self) -> list[Found]:
        if (start := entry_remedies(self._context)) is None:
            return []
        if start:
            self._push(start, None)
        else:
            self._branch(self._context, ())
        trials = 0
        while self._queue and len(self._whole) < _MOST_FIXES and trials < self._trials_allowed:
            cost, _, plan, node = heapq.heappop(self._queue)
            if any(cost > found.procedure.cost + _WORSE_BY for found in self._whole):
                break
            if self._is_covered(plan) or (self._has_enough and plan.is_slow):
                continue
            trials += 1
            if verified := self._try(plan, node, extend=True):
                self._rehearse(self._minimal(verified))
            else:
                self._failed.add(plan.texts)
        most = min((found.procedure.cost + _WORSE_BY for found in self._whole), default=math.inf)
        ranked = sorted((found for found in self._found if found.procedure.cost <= most), key=_rank)
        best = {found.verified.plan.kinds: found for found in reversed(ranked)}
        return [found for found in ranked if best[found.verified.plan.kinds] is found][:_MOST_FIXES]

    def _rehearse(self, verified: Verified) -> None:
        if self._is_covered(verified.plan) or verified.plan.texts in self._played:
            return
        self._played.add(verified.plan.texts)
        self._rehearsed[verified.plan.kinds] += 1
        procedure, outcome = strengthened(verified.plan, self._rehearsals)
        if outcome and not outcome.helped:
            return
        if final := verified if procedure.plan is verified.plan else self._try(procedure.plan):
            self._found.append(Found(final, procedure, outcome))

    @property
    def _whole(self) -> list[Found]:
        return [found for found in self._found if not found.is_partial]

    @property
    def _trials_allowed(self) -> int:
        if self._large:
            return 8 if self._has_enough else 16
        return 30 if self._has_enough else 100

    @property
    def _has_enough(self) -> bool:
        """Whether a fix without a new node was found. A new node takes time and money."""
        return any(new_nodes.KIND not in found.verified.plan.kinds for found in self._whole)

    def _is_covered(self, plan: Plan) -> bool:
        is_tried = self._rehearsed[plan.kinds] >= _MOST_OF_A_KIND
        return is_tried or any(found.verified.plan.kinds <= plan.kinds for found in self._whole)

    def _push(self, remedies: Sequence[Remedy], node: str | None, still_to_pay: float = 0) -> None:
        if len(remedies) <= _MOST_REMEDIES:
            plan = Plan(self._context, remedies)
            heapq.heappush(self._queue, (plan.cost + still_to_pay, next(self._order), plan, node))

    def _branch(self, context: DiagnosisContext, so_far: Sequence[Remedy]) -> None:
        rows = promising_rows(context, 2 if self._large else 6)
        for row in rows:
            self._extend(context, row, so_far)
        for remedy in (
            *new_nodes.node_remedies(context, rows),
            *priority_remedies(context, rows),
            *rollout_remedies(context),
        ):
            self._push((*so_far, remedy), "")
        for remedies in pool_remedies(context):
            self._push((*so_far, *remedies), "")

    def _extend(self, context: DiagnosisContext, row: int, so_far: Sequence[Remedy]) -> None:
        done = {remedy.text for remedy in so_far}
        for step, still_to_pay in remedies_on(context, row):
            if not any(remedy.text in done for remedy in step):
                self._push((*so_far, *step), context.matrix.names[row], still_to_pay)

    def _try(self, plan: Plan, node: str | None = "", extend: bool = False) -> Verified | None:
        """Tests a plan. If it fails and `extend` is set, queues longer plans for `node`, or with None for any."""
        scheduler = self._context.scheduler
        with plan.applied() as (pod, snapshot):
            try:
                if not scheduler.attempts(pod, snapshot) or scheduler.framework_for(pod).gate(pod, snapshot):
                    return None
                gaps = not_evaluated(scheduler, pod, plan.preempts)
                if plan.preempts:
                    preemption = scheduler.schedule(pod, snapshot).preemption
                    if not (preemption and all(self._may_preempt(snapshot.pods[key]) for key in preemption.victims)):
                        return None
                    return Verified(plan, [preemption.node], 1, gaps, preemption.victims)
                context = plan.evaluate(pod, snapshot)
            except SchedulingError:
                return None
            if len(rows := np.flatnonzero(context.matrix.feasible)):
                listed = rows[:_NODES_LISTED] if self._large else rows
                return Verified(plan, [context.matrix.names[row] for row in listed.tolist()], len(rows), gaps)
            if extend and node is None:
                self._branch(context, plan.remedies)
            elif extend and node is not None and node in snapshot.nodes.row_of:
                self._extend(context, snapshot.nodes.row_of[node], plan.remedies)
        return None

    def _may_preempt(self, victim: Pod) -> bool:
        return may_be_replaced(victim) and victim.shape.priority <= self._context.pod.shape.priority

    def _minimal(self, verified: Verified) -> Verified:
        """Drops each remedy that the others make needless, as when an evicted pod also held the CPU."""
        for remedy in sorted(verified.plan.remedies, key=lambda remedy: -remedy.cost):
            rest = Plan(self._context, [other for other in verified.plan.remedies if other is not remedy])
            if rest.remedies and not (_is_prerequisite(remedy) or rest.texts in self._failed or rest.is_slow):
                verified = self._try(rest) or verified
        return verified


def _rank(found: Found) -> tuple[bool, bool, int, float]:
    """A plan that was not rehearsed comes last, since it is known to help only one pod."""
    helped = found.outcome.helped if found.outcome and found.is_partial else 0
    return found.outcome is None, found.is_partial, -helped, found.procedure.cost


def _is_prerequisite(remedy: Remedy) -> bool:
    """Returns whether later remedies may edit what this one creates or resets, so that it cannot be dropped."""
    return bool(remedy.creates) or any(isinstance(edit.target, Resource) for edit in remedy.edits)
