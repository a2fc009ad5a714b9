"""Causes, facts and fixes for attempts against one snapshot."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec import structs

from scheduling.controllers.ownership import workload_with
from scheduling.diagnosis.autoscalers.documents import NODE_COMING, AutoscalerOutlook
from scheduling.diagnosis.autoscalers.outlook import awaiting_node, outlook_of, pool_arithmetic, steps_for
from scheduling.diagnosis.autoscalers.reports import report_on
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes import cause_of, next_steps_of
from scheduling.diagnosis.comparison import REJECTED_NOW, compare, placement_cause
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.documents import Advice, Diagnosis
from scheduling.diagnosis.facts import Facts, facts_of
from scheduling.diagnosis.fixes.gangs import find_gang_fixes, for_every_member
from scheduling.diagnosis.fixes.offline import not_evaluated, offline_scheduler
from scheduling.diagnosis.fixes.report import Fix, SharedFix
from scheduling.diagnosis.fixes.search import Found, find_fixes
from scheduling.diagnosis.fixes.trial import LARGE_CLUSTER, Plan
from scheduling.diagnosis.likely_typos import UnitTypo, huge_requests, idle_rules, tiny_requests, unknown_topologies
from scheduling.diagnosis.node_entries import NodeEntry, node_entry
from scheduling.diagnosis.real_scheduler import CONTRADICTED, RealScheduler
from scheduling.diagnosis.remedy import Edit, Remedy
from scheduling.diagnosis.topics import STAGES
from scheduling.diagnosis.topics.gangs import gang_fact, with_gang
from scheduling.diagnosis.workloads.queued import QueuedWorkloads, is_held_by_kueue
from scheduling.engine.attempt import Attempt, Matrix
from scheduling.engine.memo import Memo
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape
from scheduling.kube.workloads import workload_of
from scheduling.text.references import Piece, Text

T = TypeVar("T")
_KNOWN_BESIDES_NODES = 4096
_SEARCHES_IN_FULL, _SEARCHES_KEPT = 5, 16
# In scheduling attempts: for a whole backlog, at most for one search, and for each further pod that shares a search.
_EFFORT, _EFFORT_ON_LARGE, _MOST_EFFORT, _EFFORT_PER_POD = 15_000, 2_000, 3_000, 10


class Diagnoser:
    """The snapshot must be as the attempt saw it. Pods that share a matrix share the work, and parts of the result."""

    def __init__(
        self, scheduler: Scheduler, snapshot: Snapshot, real: RealScheduler | None = None, for_few: bool = False
    ) -> None:
        """Give `real` where the attempts are about the cluster as it is, and so should agree with its scheduler.

        With `for_few`, only a few pods will be diagnosed, so each gets the effort that a backlog would share.
        """
        self._for_few = for_few
        self.scheduler, self.snapshot, self.real = scheduler, snapshot, real
        self._version = snapshot.version
        self._latest: DiagnosisContext | None = None
        # A result goes with its matrix, so none may refer to it.
        self._results: WeakKeyDictionary[Matrix, dict[str, Any]] = WeakKeyDictionary()
        self._searches = Memo(_SEARCHES_KEPT)
        self._queued = QueuedWorkloads(scheduler, snapshot, for_few)

    def cause(self, attempt: Attempt, placed_on: str = "", is_fleeting: bool = False) -> Cause:
        """For a pod that runs on `placed_on`, it says why that node. A fleeting state gets no work on its backlog."""
        if placed_on:
            return self._placed_cause(attempt, placed_on)
        if attempt.node:
            cause = placement_cause(attempt.matrix, attempt.node, attempt.decided_by)
            cause = with_gang(cause, attempt.gang) if attempt.gang else cause
        elif is_held_by_kueue(attempt):  # alike pods each have a Workload of their own
            self._forget_if_changed()
            cause = self._queued.gated(attempt.pod).cause
        else:
            cause = self._shared("cause", attempt, lambda context: cause_of(context, attempt))
        cause = self.real.leading(attempt, cause) if self.real else cause
        report = self._report(attempt, is_fleeting) if cause.category not in ("waiting", "preempting") else None
        return awaiting_node(cause) if report and report.state == "coming" else cause

    def diagnose(self, attempt: Attempt, placed_on: str = "") -> Diagnosis:
        """Returns the cause with its fixes and facts."""
        cause = self.cause(attempt, placed_on)
        facts = Facts() if attempt.node else self._shared("facts", attempt, lambda context: facts_of(context, attempt))
        if node := placed_on or attempt.node:
            facts = structs.replace(facts, comparison=compare(attempt.matrix, node))
        if (verdict := attempt.gang) and not placed_on:
            facts = structs.replace(facts, gang=self._shared("gang", attempt, lambda _: gang_fact(verdict)))
        is_fixable = cause.category not in ("scheduled", "waiting", "error", NODE_COMING) and cause.key != CONTRADICTED
        fixes, own = self._fixes(attempt) if is_fixable and not attempt.pod.shape.terminating else ([], None)
        steps = self._shared("steps", attempt, lambda context: next_steps_of(context, attempt)) if is_fixable else []
        if is_held_by_kueue(attempt) and not placed_on:
            queued = self._queued.gated(attempt.pod)
            facts, steps = structs.replace(facts, queue=queued.standing), [*map(Text, queued.next_steps), *steps]
        advice = Advice(self.warnings(attempt), fixes, facts, steps, own)
        if _wants_a_node(attempt) and not placed_on:
            ours = self._shared("pools", attempt, pool_arithmetic)
            advice.autoscaler = outlook_of(self._report(attempt), ours)
            if is_fixable and not attempt.preemption:
                advice.next_steps = [*steps, *steps_for(advice.autoscaler, ours)]
        return Diagnosis(cause, workload_of(attempt.pod, self.snapshot.get), advice)

    def plans(self, attempt: Attempt) -> list[Found]:
        """Returns the plans behind the pod's fixes, for those who would apply them at another moment."""
        return find_fixes(self._context(attempt), self._effort(attempt.pod)).for_all

    def warnings(self, attempt: Attempt) -> list[Text]:
        shape, table = attempt.pod.shape, self.snapshot.nodes
        huge = map(str, () if attempt.node else huge_requests(shape, table))
        return [
            *(Text.sentences(str(typo), *self._if_corrected(attempt, typo)) for typo in tiny_requests(shape)),
            *map(Text, (*huge, *idle_rules(shape), *unknown_topologies(shape, table))),
        ]

    def nodes(self, attempt: Attempt) -> list[NodeEntry]:
        context, matrix = self._context(attempt), attempt.matrix
        return [node_entry(matrix, row, context.pod, context.with_pods(row)) for row in range(len(matrix.names))]

    def _report(self, attempt: Attempt, by_events: bool = False) -> AutoscalerOutlook | None:
        if not _wants_a_node(attempt):
            return None
        return report_on(attempt.pod, self.snapshot, self.scheduler.release, by_events)

    def _fixes(self, attempt: Attempt) -> tuple[list[Fix], list[Fix] | None]:
        """Returns the fixes, and those for a viewer of the pod's namespace if they differ."""
        held = attempt.gang if attempt.gang and attempt.gang.obstacle else None

        def search(context: DiagnosisContext) -> tuple[list[SharedFix], list[SharedFix] | None]:
            effort = self._effort(attempt.pod)
            found, own = find_gang_fixes(context, held, effort) if held else find_fixes(context, effort)
            return list(map(SharedFix, found)), None if own is None else list(map(SharedFix, own))

        def search_once(context: DiagnosisContext) -> tuple[list[SharedFix], list[SharedFix] | None]:
            key = _search_key(attempt.pod)
            return (
                self._searches.get((key, attempt.message), partial(search, context))
                if isinstance(key, str)
                else search(context)
            )

        def for_pod(shared: SharedFix) -> Fix:
            fix = shared.for_pod(attempt.pod)
            return for_every_member(fix, attempt.pod, held) if held else fix

        shared, own = self._shared("fixes", attempt, search_once)
        return list(map(for_pod, shared)), None if own is None else list(map(for_pod, own))

    def _effort(self, pod: Pod) -> int:
        """Returns how many attempts the rehearsals for a pod may take. Pods that are alike pool their shares."""
        snapshot = self.snapshot
        alike = snapshot.memo(
            "pending by shape", ("Pod",), lambda: Counter(map(_search_key, snapshot.pending.values()))
        )
        for_backlog = _EFFORT_ON_LARGE if snapshot.nodes.size > LARGE_CLUSTER else _EFFORT
        if self._for_few:
            workload = workload_with(pod, snapshot)
            searches = len(set(map(_search_key, workload.pending_pods)))
            return max(_MOST_EFFORT, _EFFORT_PER_POD * len(workload.pods)) // max(searches // _SEARCHES_IN_FULL, 1)
        shared = min(for_backlog // max(len(alike), 1), _MOST_EFFORT)
        return max(shared, _EFFORT_PER_POD * (alike[_search_key(pod)] - 1))

    def _placed_cause(self, attempt: Attempt, node: str) -> Cause:
        cause, row = placement_cause(attempt.matrix, node), self.snapshot.nodes.row_of.get(node)
        if row is not None and (against := self._context(attempt).objections(row)):
            instead = f"It would go to {attempt.node}" if attempt.node else "No other node fits either"
            cause = cause._replace(key=REJECTED_NOW, title="Its node would reject it now")
            return cause.saying(Text(f"It runs on {node}, which would reject it now: ", against), instead)
        return cause

    def _if_corrected(self, attempt: Attempt, typo: UnitTypo) -> list[Piece]:
        context = self._context(attempt)
        with Plan(context, [Remedy("typo", 0, "", [Edit(attempt.pod, typo.correct)])]).applied() as (pod, snapshot):
            retried = context.scheduler.schedule(pod, snapshot)
        if not attempt.node or retried.outcome == "error":
            return []
        corrected = replace(context, pod=pod, matrix=retried.matrix, snapshot=snapshot)
        gaps = not_evaluated(context.scheduler, pod) if retried.node else []
        if against := corrected.objections(snapshot.nodes.row_of[attempt.node]):
            instead = f"it would go to {retried.node}" if retried.node else "it would fit nowhere"
            return [Text(f"With {typo.meant}, {attempt.node} would be rejected (", against, f"), and {instead}"), *gaps]
        return [f"With {typo.meant} it would still fit on {attempt.node}", *gaps]

    def _context(self, attempt: Attempt) -> DiagnosisContext:
        self._forget_if_changed()
        if self._latest is None or self._latest.matrix is not attempt.matrix:
            snapshot, scheduler = self.snapshot, offline_scheduler(self.scheduler, attempt, self.snapshot)
            known = snapshot.memo(
                ("diagnosis", scheduler.release.accounting),
                ("Node", "Pod"),
                lambda: Memo(snapshot.nodes.size + _KNOWN_BESIDES_NODES),
            )
            self._latest = DiagnosisContext(attempt.pod, attempt.matrix, snapshot, scheduler, known, STAGES, snapshot)
        return self._latest

    def _shared(self, what: str, attempt: Attempt, work: Callable[[DiagnosisContext], T]) -> T:
        self._forget_if_changed()
        results = self._results.setdefault(attempt.matrix, {})
        if what not in results:
            results[what] = work(self._context(attempt))
        result: T = results[what]
        return result

    def _forget_if_changed(self) -> None:
        if self._version != self.snapshot.version:
            self._version, self._latest = self.snapshot.version, None
            self._results.clear()
            self._queued = QueuedWorkloads(self.scheduler, self.snapshot, self._for_few)
            self._searches = Memo(_SEARCHES_KEPT)


def _wants_a_node(attempt: Attempt) -> bool:
    return attempt.outcome == "unschedulable" and (attempt.gang is None or attempt.gang.wants_nodes)


def _search_key(pod: Pod) -> Shape | str:
    """Returns the same for pods that share a search. Those of an Indexed Job or a StatefulSet differ in labels only."""
    is_numbered = pod.shape.owner and (pod.extras or {}).keys() - {"conditions"} == {"labels"}
    return (
        pod.shape.digest
        if is_numbered and not (pod.nominated_node or "resourceClaims" in pod.shape.spec)
        else pod.shape
    )
