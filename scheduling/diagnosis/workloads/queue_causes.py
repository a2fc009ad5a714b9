"""Why Kueue holds a Workload: its own latest word first, and then schedviz's arithmetic."""

from collections.abc import Iterable, Iterator
from types import MappingProxyType
from typing import NamedTuple

from msgspec import structs

from scheduling.controllers.kueue.flavors import Demand
from scheduling.controllers.kueue.queues import is_stopped, queues_in
from scheduling.controllers.kueue.reported import Report, report_on
from scheduling.controllers.kueue.room import MOST_PODS, PodSetOnFlavors, WorkloadRoom, room_for
from scheduling.controllers.kueue.verdict import Evaluator, Reason, Verdict, checks_of
from scheduling.controllers.kueue.wording import admission_clause, obstacle_clauses, quota_text, trial_text
from scheduling.controllers.kueue.workloads import KueueWorkload, condition_of
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.workloads.queue_documents import (
    CheckState,
    FlavorVerdict,
    QueueStanding,
    QuotaDemand,
    QuotaUse,
    RoomOnNodes,
    StopPolicy,
)
from scheduling.diagnosis.workloads.queue_steps import next_steps
from scheduling.engine.memo import Memo
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds import KINDS
from scheduling.kube.kinds.kueue import COHORT, FLAVOR
from scheduling.kube.manifest import Resource, section
from scheduling.text.references import ObjectRef, Piece, Text, quoted
from scheduling.text.words import agreeing, amount_of, capitalised, counted, listing, show_amount

IN_FULL = 20  # of each ClusterQueue. The rest get no numbers, which would all change with every admission.
_NAMED, _FLAVORS_TOLD = 3, 8
_WAITING = "suspended", "Waiting in a queue"
_MISSING, _STOPPED = (
    ("queue-missing", "Its Kueue queue does not exist"),
    ("queue-stopped", "Its Kueue queue is stopped"),
)
_INACTIVE, _NEVER = ("queue-inactive", "Its ClusterQueue is inactive"), ("inadmissible", "Kueue can never admit it")
# By reason: the category of such a cause, and its title.
_CATEGORIES: MappingProxyType[Reason | None, tuple[str, str]] = MappingProxyType(
    {
        None: _WAITING,
        "backoff": _WAITING,
        "order": _WAITING,
        "deactivated": ("deactivated", "Deactivated in Kueue"),
        "no-local-queue": _MISSING,
        "no-cluster-queue": _MISSING,
        "local-queue-stopped": _STOPPED,
        "cluster-queue-stopped": _STOPPED,
        "missing-flavor": _INACTIVE,
        "missing-check": _INACTIVE,
        "inactive-check": _INACTIVE,
        "cohort-cycle": _INACTIVE,
        "inactive": _INACTIVE,
        "namespace": _NEVER,
        "uncovered": _NEVER,
        "no-flavor": _NEVER,
        "exceeds-maximum": _NEVER,
        "quota": ("queue-quota", "Waiting for Kueue quota"),
        "checks": ("queue-check", "Waiting for an admission check"),
    }
)


class QueueAnswer(NamedTuple):
    verdict: Verdict
    cause: Cause
    report: Report
    next_steps: tuple[Piece, ...]
    standing: QueueStanding | None  # None for one far back in its queue

    def noting(self, *notes: Piece) -> "QueueAnswer":
        own = self.standing
        return self._replace(standing=own and structs.replace(own, notes=[*own.notes, *_sentences(notes)]))


class QueueDiagnoser:
    """It holds while the snapshot is unchanged. With `for_few`, even a Workload far back is told in full."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, for_few: bool = False) -> None:
        self.scheduler, self.snapshot, self.for_few = scheduler, snapshot, for_few
        self.queues = queues_in(snapshot)
        self.evaluator = Evaluator(self.queues)
        self._rooms, self._answers = Memo(256), Memo(256)

    def answer(self, workload: KueueWorkload) -> QueueAnswer:
        return self._answers.get(workload, lambda: self._answer(workload))

    def room(self, placed: list[PodSetOnFlavors]) -> WorkloadRoom:
        key = tuple(each.key for each in placed)
        return self._rooms.get(key, lambda: room_for(self.scheduler, self.snapshot, placed, "kueue-pod-set"))

    def _answer(self, workload: KueueWorkload) -> QueueAnswer:
        verdict, report = self.evaluator.verdict(workload), report_on(workload, self.snapshot)
        reason, category, title = category_of(verdict, report)
        said = report.message and Text(
            f"Kueue reported{f' at {report.at}' if report.at else ''}: ", quoted(report.message)
        )
        if self.for_few or self.queues.depth_of(workload) < IN_FULL:
            room = self._room_once_admitted(verdict)
            lead = [said, *self._arithmetic(verdict, report)]
            told = [*filter(None, lead), self._path(verdict), *self._details(verdict, report)]
            told += self._room_text(verdict, room)
            standing = self._standing(verdict, report, room)
        else:
            far = (
                f"At least {IN_FULL} Workloads are listed before it, so its numbers and its room on nodes are left out"
            )
            told, standing = [said or f"By schedviz's arithmetic: {title}", self._path(verdict), far], None
        steps = tuple(next_steps(verdict, reason, self.queues, is_brief=standing is None))
        return QueueAnswer(verdict, Cause.of((category,), title, *told), report, steps, standing)

    def _arithmetic(self, verdict: Verdict, report: Report) -> Iterator[Piece]:
        findings, is_ours = _findings(verdict, report), bool(verdict.obstacles or verdict.assignment)
        if findings and is_ours and not verdict.workload.reserved_in:
            yield f"By schedviz's arithmetic, {findings[0]}"
            yield from (f"Also, {clause}" for clause in findings[1:])
        else:
            yield from map(capitalised, findings)
        if differs := self._differs(verdict, report):
            yield f"The two differ: {differs}"
        if not (report.message or verdict.workload.is_supposed or verdict.workload.reserved_in):
            yield "Kueue has reported nothing on it"

    def _differs(self, verdict: Verdict, report: Report) -> str:
        if not (difference := _difference(verdict, report)):
            return ""
        queue = verdict.cluster_queue
        has_no_cohorts = queue and "cohortName" in queue.spec and not self.queues.has(COHORT)
        why = ", and the input has no Cohort objects" if has_no_cohorts else ""
        return f"{difference}. Kueue's word may be older, or rest on its own settings{why}"

    def _path(self, verdict: Verdict) -> Text:
        workload, local = verdict.workload, verdict.local_queue
        whose = (
            Text("Its Workload would be") if workload.is_supposed else Text("Its Workload ", workload.resource, " is")
        )
        queue = workload.reserved_in or (local.spec.get("clusterQueue") if local else "")
        cohorts = "".join(f", in cohort {name}" for name in self._cohorts(verdict))
        path = f" in LocalQueue {workload.queue_name}" if workload.queue_name else " in no LocalQueue"
        return Text(whose, path, f", which feeds ClusterQueue {queue}{cohorts}" if queue else "")

    def _cohorts(self, verdict: Verdict) -> list[str]:
        node = self.queues.tree.queues[verdict.cluster_queue.name] if verdict.cluster_queue else None
        return [each.name for each in node.path()][1:] if node else []

    def _details(self, verdict: Verdict, report: Report) -> Iterator[Piece]:
        workload, queue, assignment = verdict.workload, verdict.cluster_queue, verdict.assignment
        yield from _other_reports(verdict, report)
        failed = (each for each in workload.open_checks if each.get("state") in ("Retry", "Rejected"))
        for check in workload.open_checks if workload.reserved_in else failed:
            state = f"Admission check {check.get('name')} is {check.get('state', 'Pending')}"
            yield Text.join(": ", (state, quoted(check.get("message", ""))))
        if queue and assignment:
            for trial in assignment.trials[:_FLAVORS_TOLD]:
                which = f", for pod set {trial.pod_set}" if len(assignment.pod_sets) > 1 else ""
                yield f"Flavor {trial.flavor}{which}: {trial_text(trial)}"
            if untold := len(assignment.trials[_FLAVORS_TOLD:]):
                yield f"The workload's page and JSON have {untold:,} more verdicts on flavors"
            yield from self._short_quotas(verdict)
            if checks := _checks_ahead(verdict):
                yield f"Once it has quota, it must pass admission check {listing(checks)}"
            yield self._ahead(verdict, queue)
        yield from self._caveats(verdict)

    def _short_quotas(self, verdict: Verdict) -> Iterator[Piece]:
        if verdict.cluster_queue and verdict.assignment:
            for demand in verdict.assignment.shortfalls[:_NAMED]:
                yield from self._quota(verdict, verdict.cluster_queue.name, demand)

    def _caveats(self, verdict: Verdict) -> Iterator[Piece]:
        workload, queue, assignment = verdict.workload, verdict.cluster_queue, verdict.assignment
        if assignment and assignment.uncovered and not all(each.is_reported for each in assignment.pod_sets):
            yield "Kueue's configuration can exclude a resource from quota, and no object shows that"
        if queue and self.queues.lacks_labels(queue, workload.resource.namespace):
            yield "The input lacks its Namespace, so the queue's namespaceSelector was not evaluated"
        if verdict.unread:
            lacking = listing([KINDS[kind].plural for kind in verdict.unread], joint="or")
            unknown = "its flavors' taints and labels were" if assignment else "its quota was"
            yield f"The input has no {lacking}, so {unknown} not evaluated"
        elif not verdict.pod_sets:
            yield "Its pod sets are not in the input, so its quota was not evaluated"

    def _quota(self, verdict: Verdict, name: str, demand: Demand) -> Iterator[Piece]:
        node, of = self.queues.tree.queues[name], demand.of
        yield quota_text(node, of)
        holders = self.queues.largest_holders(name, of)
        named = [Text(self._named(each), f" ({show_amount(of.resource, held)})") for each, held in holders[:_NAMED]]
        if named:
            yield Text("It is held by ", Text.listing(named, _NAMED, len(holders)))
        if (unseen := node.usage[of] - sum(held for _, held in holders)) > 0:
            yield f"The queue's status counts {amount_of(of.resource, unseen)} that no Workload in the input holds"
        if borrowers := [each for each in self.queues.borrowers(node.root, of) if each is not node]:
            amounts = [f"{each.name} ({show_amount(of.resource, each.borrowed(of))})" for each in borrowers[:_NAMED]]
            yield f"In its cohort, it is borrowed by ClusterQueue {listing(amounts, _NAMED, len(borrowers))}"
        policies = section(verdict.cluster_queue.spec, "preemption") if verdict.cluster_queue else {}
        allowed = [
            f"{key} {policy}"
            for key in ("withinClusterQueue", "reclaimWithinCohort")
            if (policy := policies.get(key, "Never")) != "Never"
        ]
        if allowed and demand.needed <= demand.maximum:
            yield f"Kueue may preempt for it ({', '.join(allowed)}), which schedviz does not evaluate"

    def _ahead(self, verdict: Verdict, queue: Resource) -> Piece:
        if (place := self.queues.place_of(verdict.workload)) is None:
            return ""
        spec, waiting = queue.spec, self.queues.waiting[queue.name]
        unseen = queue.status.get("pendingWorkloads", 0) - len(waiting) - len(self.queues.set_aside.get(queue.name, ()))
        named = Text.listing([self._named(each) for each in waiting[: min(place, _NAMED)]], _NAMED, place)
        order = Text(f"{counted(place, 'Workload')} {agreeing(place, 'is', 'are')} ahead of it: ", named)
        is_strict = spec.get("queueingStrategy") == "StrictFIFO"
        is_estimate = section(spec, "admissionScope").get("admissionMode") == "UsageBasedAdmissionFairSharing"
        return Text(
            order if place else "It is first in its queue",
            "; under BestEffortFIFO it can pass those that do not fit" * (bool(place) and not is_strict),
            "; that is an estimate, since the queue orders by past usage" * is_estimate,
            f"; Kueue counts {unseen:,} more waiting than the input has, which may be ahead of it" * (unseen > 0),
        )

    def _named(self, workload: KueueWorkload) -> Text:
        ref = self.queues.subject_of(workload)
        return Text(f"{ref.kind} ", ObjectRef.to_workload(ref))

    def _room_once_admitted(self, verdict: Verdict) -> WorkloadRoom | None:
        placed = flavored(verdict)
        return self.room(placed) if placed and 0 < verdict.pods <= MOST_PODS else None

    def _room_text(self, verdict: Verdict, found: WorkloadRoom | None) -> Iterator[Piece]:
        if found is None:
            yield f"Its room on nodes was not evaluated, as it has over {MOST_PODS:,} pods" * (verdict.pods > MOST_PODS)
            return
        flavors = list(dict.fromkeys(name for each in flavored(verdict) for name in each.flavors))
        is_known = bool(flavors) and all(self.snapshot.get(FLAVOR, name) for name in flavors)
        where = f"on the nodes of flavor {listing(flavors)}" if is_known else "if any node will do"
        within = f" within one {found.topology_key}" if found.topology_key else ""
        room = f"{found.room.count:,}" if found.room.left else "all of them" if found.needed > 1 else "it"
        needs = f"it needs {found.needed:,} at once{within}, and there is room for {room}"
        yield f"By schedviz's count, once admitted {needs} {where}"
        yield "" if is_known else "Which nodes its flavor has was not evaluated"
        if found.room.failed and found.room.failed.message:
            yield Text("The scheduler would say of the next: ", quoted(found.room.failed.message))
        yield from found.room.not_evaluated

    def _standing(self, verdict: Verdict, report: Report, room: WorkloadRoom | None) -> QueueStanding:
        workload, queue = verdict.workload, verdict.cluster_queue
        flavors = []
        for trial in verdict.assignment.trials if verdict.assignment and queue else ():
            node = self.queues.tree.queues[queue.name if queue else ""]
            demands = [
                QuotaDemand(QuotaUse.of(node, d.of), d.needed, d.short) for d in trial.demands if not trial.mismatch
            ]
            flavors.append(FlavorVerdict(trial.pod_set, trial.flavor, trial.fits, trial_text(trial), demands))
        stated = workload.resource.status.get("admissionChecks", ())
        checks = {c.get("name", ""): (c.get("state", "Pending"), c.get("message", "")) for c in stated}
        checks |= {name: ("", "") for name in _checks_ahead(verdict) if name not in checks}
        stopped = [each for each in (verdict.local_queue, queue) if each and is_stopped(each)]
        differs, order = self._differs(verdict, report), self._ahead(verdict, queue) if queue else ""
        return QueueStanding(
            reported=report.message,
            reported_at=report.at,
            findings=_sentences(map(capitalised, _findings(verdict, report))),
            differs=Text.sentences(differs) if differs else None,
            strategy=queue.spec.get("queueingStrategy", "BestEffortFIFO") if queue else "",
            stop_policies=[StopPolicy(KINDS[each.kind].kind, each.name, each.spec["stopPolicy"]) for each in stopped],
            workload=None if workload.is_supposed else Text(workload.resource),
            local_queue=workload.queue_name,
            cluster_queue=queue.name if queue else None,
            cohorts=self._cohorts(verdict),
            obstacles=[each.reason for each in verdict.obstacles],
            ahead=self.queues.place_of(workload),
            flavors=flavors,
            checks=[CheckState(name, *state) for name, state in checks.items()],
            room=RoomOnNodes(room.needed, room.room.count) if room else None,
            on_quota=_sentences(self._short_quotas(verdict)),
            on_order=Text.sentences(order) if order else None,
            on_room=_sentences(self._room_text(verdict, room)),
            notes=_sentences((*_other_reports(verdict, report), *self._caveats(verdict))),
        )


def category_of(verdict: Verdict, report: Report) -> tuple[Reason | None, str, str]:
    """Returns the reason, its category and its title. Kueue's word decides only where we could not evaluate."""
    reason = verdict.reason or (None if verdict.assignment else report.reason)
    return reason, *_CATEGORIES[reason]


def _findings(verdict: Verdict, report: Report) -> list[str]:
    clauses = obstacle_clauses(verdict)
    if verdict.workload.reserved_in and verdict.workload.holds("Evicted"):
        return ["Kueue is evicting it, and it keeps its quota until its pods are gone"]
    if verdict.workload.reserved_in:
        return clauses[:1] or ["Kueue has admitted it, but has not yet let its pods start"]
    if clauses or verdict.assignment is None:
        unknown = f"it waits until Kueue admits it from LocalQueue {verdict.workload.queue_name}"
        return clauses or ([] if report.message else [unknown])
    return [admission_clause(verdict, verdict.assignment)]


def _other_reports(verdict: Verdict, report: Report) -> Iterator[Piece]:
    workload, queue = verdict.workload, verdict.cluster_queue
    if queue and (active := condition_of(queue, "Active")).get("status") == "False" and active.get("message"):
        yield Text(f"ClusterQueue {queue.name} reports: ", quoted(active["message"]))
    if (
        workload.holds("Evicted")
        and (message := workload.condition("Evicted").get("message", "")) not in report.message
    ):
        yield Text("It was evicted: ", quoted(message))


def _checks_ahead(verdict: Verdict) -> list[str]:
    """Returns the admission checks that it will meet on the flavors that it would get."""
    queue, assignment = verdict.cluster_queue, verdict.assignment
    return checks_of(queue, [trial.flavor for trial in assignment.chosen]) if queue and assignment else []


def _sentences(pieces: Iterable[Piece]) -> list[Text]:
    return [Text.sentences(each) for each in pieces if each]


def flavored(verdict: Verdict) -> list[PodSetOnFlavors]:
    """Returns the pod sets on the flavors that they have or would get, or nothing if one can get none."""
    if assignment := verdict.assignment:
        pod_sets = assignment.pod_sets if assignment.has_flavors else ()
        return [PodSetOnFlavors(each, tuple(assignment.flavors_of(each.name))) for each in pod_sets]
    given = {each.get("name", "main"): each for each in verdict.workload.assignments}
    return [
        PodSetOnFlavors(
            each._replace(size=min(each.size, own.get("count", each.size))),
            tuple(dict.fromkeys(section(own, "flavors").values())),
        )
        for each in verdict.pod_sets
        for own in [given.get(each.name, {})]
    ]


def _difference(verdict: Verdict, report: Report) -> str:
    if not report.message or verdict.assignment is None:
        return ""
    if verdict.is_admissible:
        return "Kueue has not admitted it"
    demands = [demand for trial in verdict.assignment.trials for demand in trial.demands]
    for of, theirs in report.shortfalls().items():
        if theirs not in (ours := [each.short for each in demands if each.of == of]):
            counts = f"schedviz {show_amount(of.resource, max(ours))}" if any(ours) else "schedviz none"
            return f"Kueue finds {amount_of(of.resource, theirs)} lacking in flavor {of.flavor}, and {counts}"
    ours_are = {_CATEGORIES[each.reason] for each in verdict.obstacles}
    is_alike = report.reason is None or _CATEGORIES[report.reason] in ours_are
    # Kueue calls a stopped queue inactive too.
    return "" if is_alike or (report.reason == "inactive" and _STOPPED in ours_are) else "Kueue gives another reason"
