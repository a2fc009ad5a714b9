"""A best-first search over remedies for the closest nodes."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes import admission, new_nodes
from scheduling.diagnosis.fixes.catalogue import next_steps
from scheduling.diagnosis.fixes.offline import not_evaluated
from scheduling.diagnosis.fixes.remedy import Remedy
from scheduling.diagnosis.fixes.trial import LARGE_CLUSTER, Plan
from scheduling.diagnosis.near_misses import near_misses
from scheduling.diagnosis.peers import NO_PEER, advertising_peers
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.demand import is_scalar
from scheduling.engine.errors import SchedulingError
from scheduling.kube.manifest import Resource

_MOST_FIXES, _MOST_REMEDIES, _NODES_LISTED = 3, 8, 50
_WORSE_BY = 12  # a plan that costs this much more than the best is not worth reading


class Verified(NamedTuple):
    """A plan under which the engine found a place for the pod."""

    plan: Plan
    nodes: list[str]
    node_count: int
    not_evaluated: list[str]
    victims: Sequence[str] = ()


def find_fixes(case: Case) -> list[Verified]:
    """Returns the cheapest plans that work, best first. The case must have an `offline_scheduler`."""
    return _Search(case).run()


class _Search:
    def __init__(self, case: Case) -> None:
        self._case, self._large = case, case.table.size > LARGE_CLUSTER
        self._queue: list[tuple[float, int, Plan, str | None]] = []
        self._order = count()
        self._found: list[Verified] = []
        self._failed: set[frozenset[str]] = set()

    def run(self) -> list[Verified]:
        start = admission.entry_remedies(self._case)
        if start:
            self._push(start, None)
        else:
            self._branch(self._case, ())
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
            plan = Plan(self._case, remedies)
            heapq.heappush(self._queue, (plan.cost + still_to_pay, next(self._order), plan, node))

    def _branch(self, case: Case, so_far: Sequence[Remedy]) -> None:
        rows = _promising_rows(case, 2 if self._large else 6)
        for row in rows:
            self._extend(case, row, so_far)
        for remedy in (*new_nodes.node_remedies(case, rows), *admission.priority_remedies(case, rows)):
            self._push((*so_far, remedy), "")

    def _extend(self, case: Case, row: int, so_far: Sequence[Remedy]) -> None:
        done = {remedy.text for remedy in so_far}
        for step, still_to_pay in next_steps(case, row):
            if not any(remedy.text in done for remedy in step):
                self._push((*so_far, *step), case.matrix.names[row], still_to_pay)

    def _try(self, plan: Plan, node: str | None = "", extend: bool = False) -> Verified | None:
        """Tests a plan. If it fails and `extend` is set, queues longer plans for `node`, or with None for any."""
        scheduler = self._case.scheduler
        with plan.applied() as (pod, snapshot):
            try:
                if not scheduler.handles(pod) or scheduler.framework_for(pod).gate(pod, snapshot):
                    return None
                gaps = not_evaluated(scheduler, pod, plan.preempts)
                if plan.preempts:
                    preemption = scheduler.schedule(pod, snapshot).preemption
                    return Verified(plan, [preemption.node], 1, gaps, preemption.victims) if preemption else None
                case = plan.evaluate(pod, snapshot)
            except SchedulingError:
                return None
            if len(rows := np.flatnonzero(case.matrix.feasible)):
                listed = rows[:_NODES_LISTED] if self._large else rows
                return Verified(plan, [case.matrix.names[row] for row in listed.tolist()], len(rows), gaps)
            if extend and node is None:
                self._branch(case, plan.remedies)
            elif extend and node in snapshot.nodes.row_of:
                self._extend(case, snapshot.nodes.row_of[node], plan.remedies)
        return None

    def _minimal(self, verified: Verified) -> Verified:
        """Drops each remedy that the others make needless, as when an evicted pod also held the CPU."""
        for remedy in sorted(verified.plan.remedies, key=lambda remedy: -remedy.cost):
            rest = Plan(self._case, [other for other in verified.plan.remedies if other is not remedy])
            if rest.remedies and not (_is_prerequisite(remedy) or rest.texts in self._failed or rest.is_slow):
                verified = self._try(rest) or verified
        return verified


def _is_prerequisite(remedy: Remedy) -> bool:
    """Whether later remedies may edit what this one creates or resets, so that it cannot be dropped."""
    return bool(remedy.creates) or any(isinstance(edit.target, Resource) for edit in remedy.edits)


def _promising_rows(case: Case, closest: int) -> list[int]:
    """Returns the rows of the closest nodes, and of the closest node in each candidate group."""
    survey = case.survey
    rows = survey.closest(closest)
    for nodes in _candidate_groups(case):
        if not nodes[rows].any() and nodes.any():
            rows += survey.closest(1, nodes)
    pinned = survey.left.get(Stage.PIN)
    return [row for row in rows if pinned[row]] if pinned is not None and pinned.any() else rows


def _candidate_groups(case: Case) -> Iterator[Mask]:
    """Yields sets of nodes that may be cheap to fix although they are not the closest."""
    survey, table, rules = case.survey, case.table, case.pod.shape.node_rules
    yield from (survey.failing_only(stage) for stage in survey.failed if stage not in (Stage.VOLUME, Stage.OFFER))
    if survey.decisive:
        yield ~survey.failed[survey.decisive]
    if survey.decisive is Stage.RESOURCES:  # the closest may all be too small even when empty
        large_enough = [table.allocatable(name) >= amount for name, amount in case.requests.items()]
        yield np.logical_and.reduce([table.matching(rules), *large_enough])
    if Stage.OFFER in survey.failed:
        yield from (advertising_peers(name, table) != NO_PEER for name in case.requests if is_scalar(name))
    if survey.decisive is Stage.SELECTOR:
        for requirement in (*rules.selector.requirements, *(r for term in rules.terms or () for r in term.expressions)):
            yield from (table.meeting(miss.meant) for miss in near_misses(requirement, table))
