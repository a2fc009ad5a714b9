"""A best-first search over remedies for the closest nodes."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.fixes import new_nodes
from scheduling.diagnosis.fixes.offline import not_evaluated
from scheduling.diagnosis.fixes.trial import LARGE_CLUSTER, Plan
from scheduling.diagnosis.near_misses import near_misses
from scheduling.diagnosis.peers import NO_PEER, advertising_peers
from scheduling.diagnosis.remedy import Remedy
from scheduling.diagnosis.topics import TOPICS
from scheduling.diagnosis.topics.preemption import priority_remedies
from scheduling.diagnosis.topics.queue import entry_remedies
from scheduling.diagnosis.topics.resources import OFFER, RESOURCES, ROOM_STAGES, room_remedies
from scheduling.diagnosis.topics.selectors import PIN, SELECTOR
from scheduling.diagnosis.topics.volumes import VOLUME
from scheduling.engine.arrays import Mask
from scheduling.engine.demand import is_scalar
from scheduling.engine.errors import SchedulingError
from scheduling.engine.plugins.volume_binding import VolumeBinding
from scheduling.engine.volumes.faults import ClaimFault
from scheduling.kube.manifest import Resource
from scheduling.text.references import Text

_MOST_FIXES, _MOST_REMEDIES, _NODES_LISTED = 3, 8, 50
_LEAST_FOR_ROOM = 1.5
_WORSE_BY = 12  # a plan that costs this much more than the best is not worth reading


class Verified(NamedTuple):
    """A plan under which the engine found a place for the pod."""

    plan: Plan
    nodes: list[str]
    node_count: int
    not_evaluated: list[str]
    victims: Sequence[str] = ()


def find_fixes(context: DiagnosisContext) -> list[Verified]:
    """Returns the cheapest plans that work, best first. The context must have an `offline_scheduler`."""
    return _Search(context).run()


class _Search:
    def __init__(self, context: DiagnosisContext) -> None:
        self._context, self._large = context, context.table.size > LARGE_CLUSTER
        self._queue: list[tuple[float, int, Plan, str | None]] = []
        self._order = count()
        self._found: list[Verified] = []
        self._failed: set[frozenset[str | Text]] = set()

    def run(self) -> list[Verified]:
        start = entry_remedies(self._context)
        if start:
            self._push(start, None)
        else:
            self._branch(self._context, ())
        trials = 0
        while self._queue and len(self._found) < _MOST_FIXES and trials < self._trials_allowed:
            cost, _, plan, node = heapq.heappop(self._queue)
            if self._found and cost > self._found[0].plan.cost + _WORSE_BY:
                break
            if self._is_covered(plan) or (self._has_enough and plan.is_slow):
                continue
            trials += 1
            if verified := self._try(plan, node, extend=True):
                verified = self._minimal(verified)
                if not self._is_covered(verified.plan):
                    self._found.append(verified)
            else:
                self._failed.add(plan.texts)
        return sorted(self._found, key=lambda verified: verified.plan.cost)

    @property
    def _trials_allowed(self) -> int:
        if self._large:
            return 8 if self._has_enough else 16
        return 30 if self._has_enough else 100

    @property
    def _has_enough(self) -> bool:
        """Whether a fix without a new node was found. A new node takes time and money."""
        return any(new_nodes.KIND not in verified.plan.kinds for verified in self._found)

    def _is_covered(self, plan: Plan) -> bool:
        return any(verified.plan.kinds <= plan.kinds for verified in self._found)

    def _push(self, remedies: Sequence[Remedy], node: str | None, still_to_pay: float = 0) -> None:
        if len(remedies) <= _MOST_REMEDIES:
            plan = Plan(self._context, remedies)
            heapq.heappush(self._queue, (plan.cost + still_to_pay, next(self._order), plan, node))

    def _branch(self, context: DiagnosisContext, so_far: Sequence[Remedy]) -> None:
        rows = _promising_rows(context, 2 if self._large else 6)
        for row in rows:
            self._extend(context, row, so_far)
        for remedy in (*new_nodes.node_remedies(context, rows), *priority_remedies(context, rows)):
            self._push((*so_far, remedy), "")

    def _extend(self, context: DiagnosisContext, row: int, so_far: Sequence[Remedy]) -> None:
        done = {remedy.text for remedy in so_far}
        for step, still_to_pay in _next_steps(context, row):
            if not any(remedy.text in done for remedy in step):
                self._push((*so_far, *step), context.matrix.names[row], still_to_pay)

    def _try(self, plan: Plan, node: str | None = "", extend: bool = False) -> Verified | None:
        """Tests a plan. If it fails and `extend` is set, queues longer plans for `node`, or with None for any."""
        scheduler = self._context.scheduler
        with plan.applied() as (pod, snapshot):
            try:
                if not scheduler.handles(pod) or scheduler.framework_for(pod).gate(pod, snapshot):
                    return None
                gaps = not_evaluated(scheduler, pod, plan.preempts)
                if plan.preempts:
                    preemption = scheduler.schedule(pod, snapshot).preemption
                    return Verified(plan, [preemption.node], 1, gaps, preemption.victims) if preemption else None
                context = plan.evaluate(pod, snapshot)
            except SchedulingError:
                return None
            if len(rows := np.flatnonzero(context.matrix.feasible)):
                listed = rows[:_NODES_LISTED] if self._large else rows
                return Verified(plan, [context.matrix.names[row] for row in listed.tolist()], len(rows), gaps)
            if extend and node is None:
                self._branch(context, plan.remedies)
            elif extend and node in snapshot.nodes.row_of:
                self._extend(context, snapshot.nodes.row_of[node], plan.remedies)
        return None

    def _minimal(self, verified: Verified) -> Verified:
        """Drops each remedy that the others make needless, as when an evicted pod also held the CPU."""
        for remedy in sorted(verified.plan.remedies, key=lambda remedy: -remedy.cost):
            rest = Plan(self._context, [other for other in verified.plan.remedies if other is not remedy])
            if rest.remedies and not (_is_prerequisite(remedy) or rest.texts in self._failed or rest.is_slow):
                verified = self._try(rest) or verified
        return verified


def _next_steps(context: DiagnosisContext, row: int) -> Iterator[tuple[list[Remedy], float]]:
    """Yields ways forward on a node, each with the least that must still be paid after it.

    Room comes last, since the other remedies may free some, and the shortfall must be exact.
    """
    staged = [(context.stages.of(failure), failure) for failure in context.matrix.failures(row)]
    others = [(stage, failure) for stage, failure in staged if stage not in ROOM_STAGES]
    options: list[list[Remedy]] = []
    claims_seen: set[str] = set()
    for stage, failure in sorted(others, key=lambda pair: pair[1].plugin != VolumeBinding.name):
        if isinstance(failure.fault, ClaimFault):  # several plugins report a claim, and VolumeBinding knows the most
            if failure.fault.claim in claims_seen:
                continue
            claims_seen.add(failure.fault.claim)
        options.append(sorted(TOPICS[stage].remedies(context, row, failure), key=lambda remedy: remedy.cost))
        if not options[-1]:
            return
    if not options:
        yield from (([remedy], 0) for remedy in room_remedies(context, row))
        return
    cheapest = [remedies[0] for remedies in options]
    variants = [[*cheapest[:at], other, *cheapest[at + 1 :]] for at, rest in enumerate(options) for other in rest[1:]]
    for step in (cheapest, *variants):
        needs_room = len(others) < len(staged) and not any(remedy.deletes for remedy in step)
        yield list({remedy.text: remedy for remedy in step}.values()), _LEAST_FOR_ROOM * needs_room


def _is_prerequisite(remedy: Remedy) -> bool:
    """Returns whether later remedies may edit what this one creates or resets, so that it cannot be dropped."""
    return bool(remedy.creates) or any(isinstance(edit.target, Resource) for edit in remedy.edits)


def _promising_rows(context: DiagnosisContext, closest: int) -> list[int]:
    """Returns the rows of the closest nodes, and of the closest node in each candidate group."""
    analysis = context.analysis
    rows = analysis.closest(closest)
    for nodes in _candidate_groups(context):
        if not nodes[rows].any() and nodes.any():
            rows += analysis.closest(1, nodes)
    pinned = analysis.left.get(PIN)
    return [row for row in rows if pinned[row]] if pinned is not None and pinned.any() else rows


def _candidate_groups(context: DiagnosisContext) -> Iterator[Mask]:
    """Yields sets of nodes that may be cheap to fix although they are not the closest."""
    analysis, table, rules = context.analysis, context.table, context.pod.shape.node_rules
    yield from (analysis.failing_only(stage) for stage in analysis.failed if stage not in (VOLUME, OFFER))
    if analysis.decisive:
        yield ~analysis.failed[analysis.decisive]
    if analysis.decisive is RESOURCES:  # the closest may all be too small even when empty
        large_enough = [table.allocatable(name) >= amount for name, amount in context.requests.items()]
        yield np.logical_and.reduce([table.matching(rules), *large_enough])
    if OFFER in analysis.failed:
        yield from (advertising_peers(name, table) != NO_PEER for name in context.requests if is_scalar(name))
    if analysis.decisive is SELECTOR:
        for requirement in (*rules.selector.requirements, *(r for term in rules.terms or () for r in term.expressions)):
            yield from (table.meeting(miss.meant) for miss in near_misses(requirement, table))
