"""Causes, facts and fixes for attempts against one snapshot."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec import to_builtins

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.causes.verdict import cause_of
from scheduling.diagnosis.comparison import compare, placement_cause
from scheduling.diagnosis.documents import host_entry
from scheduling.diagnosis.facts import facts_of
from scheduling.diagnosis.fixes.offline import not_evaluated, offline_scheduler
from scheduling.diagnosis.fixes.remedy import Edit, Remedy
from scheduling.diagnosis.fixes.report import Fix, fix_json
from scheduling.diagnosis.fixes.search import find_fixes
from scheduling.diagnosis.fixes.trial import Plan
from scheduling.diagnosis.real_scheduler import CONTRADICTED, RealScheduler
from scheduling.diagnosis.slips import UnitSlip, huge_requests, idle_rules, tiny_requests, unknown_topologies
from scheduling.engine.attempt import Attempt, Matrix
from scheduling.engine.memo import Memo
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest
from scheduling.kube.workloads import workload_of
from scheduling.text.words import sentences

T = TypeVar("T")
_KNOWN_BESIDES_NODES = 4096


class Diagnoser:
    """The snapshot must be as the attempt saw it. Pods that share a matrix share the work, and parts of the result."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, real: RealScheduler | None = None) -> None:
        """Give `real` where the attempts are about the cluster as it is, and so should agree with its scheduler."""
        self.scheduler, self.snapshot, self.real = scheduler, snapshot, real
        self._version = snapshot.version
        self._latest: Case | None = None
        # A result goes with its matrix, so none may refer to it.
        self._results: WeakKeyDictionary[Matrix, dict[str, Any]] = WeakKeyDictionary()

    def cause(self, attempt: Attempt) -> Cause:
        if attempt.node:
            cause = placement_cause(attempt.matrix, attempt.node, attempt.decided_by)
        else:
            cause = self._shared("cause", attempt, lambda case: cause_of(case, attempt))
        return self.real.leading(attempt, cause) if self.real else cause

    def diagnose(self, attempt: Attempt, placed_on: str = "") -> Manifest:
        """`placed_on` is the node that the pod really runs on, if any: the cause then tells why that one."""
        cause, workload = self.cause(attempt), workload_of(attempt.pod, self.snapshot.get)
        facts = {} if attempt.node else self._shared("facts", attempt, lambda case: facts_of(case, attempt))
        if node := placed_on or attempt.node:
            facts = facts | {"comparison": compare(attempt.matrix, node)}
        if placed_on:
            cause = self._placed_cause(attempt, placed_on)
        is_fixable = cause.category not in ("scheduled", "waiting", "error") and cause.key != CONTRADICTED
        return {
            "cause": cause.text,
            "category": cause.category,
            "key": cause.key,
            "title": cause.title,
            "workload": to_builtins(workload),
            "warnings": self.warnings(attempt),
            "fixes": self._fixes(attempt) if is_fixable else [],
            "facts": facts,
        }

    def warnings(self, attempt: Attempt) -> list[str]:
        shape, table = attempt.pod.shape, self.snapshot.nodes
        return [
            *(sentences(str(slip), *self._if_corrected(attempt, slip)) for slip in tiny_requests(shape)),
            *map(str, () if attempt.node else huge_requests(shape, table)),
            *idle_rules(shape),
            *unknown_topologies(shape, table),
        ]

    def nodes(self, attempt: Attempt) -> list[Manifest]:
        """Every node's entry."""
        case = self._case(attempt)
        return [host_entry(case.matrix, row, case.pod, case.host(row)) for row in range(len(case.matrix.names))]

    def _fixes(self, attempt: Attempt) -> list[Manifest]:
        if attempt.pod.shape.terminating:
            return []
        fixes = self._shared("fixes", attempt, lambda case: [Fix.of(verified) for verified in find_fixes(case)])
        return [fix_json(attempt.pod, self.snapshot, fix) for fix in fixes]

    def _placed_cause(self, attempt: Attempt, node: str) -> Cause:
        cause, row = placement_cause(attempt.matrix, node), self.snapshot.nodes.row_of.get(node)
        if row is not None and (against := objections(self._case(attempt), row)):
            instead = f"It would go to {attempt.node}" if attempt.node else "No other node fits either"
            return cause._replace(text=sentences(f"It runs on {node}, which would reject it now: {against}", instead))
        return cause

    def _if_corrected(self, attempt: Attempt, slip: UnitSlip) -> list[str]:
        case = self._case(attempt)
        with Plan(case, [Remedy("slip", 0, "", [Edit(attempt.pod, slip.correct)])]).applied() as (pod, snapshot):
            retried = case.scheduler.schedule(pod, snapshot)
        if not attempt.node or retried.outcome == "error":
            return []
        corrected = Case(pod, retried.matrix, snapshot, case.scheduler, case.known)
        gaps = not_evaluated(case.scheduler, pod) if retried.node else []
        if against := objections(corrected, snapshot.nodes.row_of[attempt.node]):
            instead = f"it would go to {retried.node}" if retried.node else "it would fit nowhere"
            return [f"With {slip.meant}, {attempt.node} would be rejected ({against}), and {instead}", *gaps]
        return [f"With {slip.meant} it would still fit on {attempt.node}", *gaps]

    def _case(self, attempt: Attempt) -> Case:
        self._forget_if_changed()
        if self._latest is None or self._latest.matrix is not attempt.matrix:
            snapshot, scheduler = self.snapshot, offline_scheduler(self.scheduler, attempt, self.snapshot)
            known = snapshot.memo(
                ("diagnosis", scheduler.release.accounting),
                ("Node", "Pod"),
                lambda: Memo(snapshot.nodes.size + _KNOWN_BESIDES_NODES),
            )
            self._latest = Case(attempt.pod, attempt.matrix, snapshot, scheduler, known)
        return self._latest

    def _shared(self, what: str, attempt: Attempt, work: Callable[[Case], T]) -> T:
        self._forget_if_changed()
        results = self._results.setdefault(attempt.matrix, {})
        if what not in results:
            results[what] = work(self._case(attempt))
        result: T = results[what]
        return result

    def _forget_if_changed(self) -> None:
        if self._version != self.snapshot.version:
            self._version, self._latest = self.snapshot.version, None
            self._results.clear()


def diagnose(attempt: Attempt, snapshot: Snapshot, scheduler: Scheduler) -> Manifest:
    return Diagnoser(scheduler, snapshot).diagnose(attempt)
