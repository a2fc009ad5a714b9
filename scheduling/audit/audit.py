"""The audit of a cluster: which workloads are examined, and their failures as risks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from scheduling.audit.acceptance import accepted_scenarios, unknown_words
from scheduling.audit.documents import SCENARIOS, AuditCounts, AuditResult, Impact, Risk, Scenario, Unchecked
from scheduling.audit.examining import Examination, RiskKey, is_whole
from scheduling.audit.explaining import cause_of, next_steps
from scheduling.audit.playing import Effort
from scheduling.audit.prevention import Prevention
from scheduling.audit.probes import Failure
from scheduling.audit.rescues import Rescues
from scheduling.controllers.drains import BUDGET, EXPORT_BUDGETS
from scheduling.controllers.ownership import Workload, workloads_in
from scheduling.diagnosis.fixes.offline import without_extenders
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds import KINDS, WORKLOAD_KINDS, missing_kinds
from scheduling.kube.objects import KubeObject
from scheduling.kube.workloads import WorkloadRef, is_mirror, subject_of
from scheduling.steps import Progress, Steps
from scheduling.text.references import with_command
from scheduling.text.words import agreeing, counted, listing, not_evaluated_notes
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.targets import as_target

# In scheduling attempts: for finding risks, for the autoscaler's answers, and for fixes.
_TO_EXAMINE, _TO_RESCUE, _TO_FIX = 80_000, 10_000, 20_000
_FOR_ONE = 5  # times as much for the fixes of a workload that is audited alone


class Audit:
    """`is_wanted` picks the workloads. The snapshot is in use until the steps end, and is then as it was.

    By then `workloads` has those that were audited, and `not_whole` those that were left out as short of pods.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        snapshot: Snapshot,
        manifests: Sequence[KubeObject] = (),
        is_wanted: Callable[[WorkloadRef], bool] = lambda ref: True,
    ) -> None:
        self._scheduler, self._snapshot = without_extenders(scheduler), snapshot
        self._manifests, self._is_wanted = manifests, is_wanted
        self.workloads: dict[WorkloadRef, Workload] = {}
        self.not_whole: set[WorkloadRef] = set()
        self._unchecked: list[Unchecked] = []
        self._notes = [
            f"Extender {each.name} was not asked, and may refuse what fits here."
            for each in scheduler.configuration.extenders
        ]

    def steps(self) -> Steps[AuditResult]:
        with self._snapshot.trial():
            applied = yield from self._apply()
            self._choose(applied)
            examination = Examination(self._scheduler, self._snapshot, self.workloads, Effort(_TO_EXAMINE))
            yield from examination.steps()
            risks, accepted = list[Risk](), list[Risk]()
            for (ref, scenario), failures in examination.failures.items():
                is_accepted = scenario in accepted_scenarios(self.workloads[ref])
                (accepted if is_accepted else risks).append(self._risk((ref, scenario), failures))
            yield from self._add_rescues(risks, examination)
            yield from self._add_fixes(risks, examination)
            self._unchecked += _left_out(examination)
            self._notes += self._notes_on(examination)
        counts = examination.counts
        counts.workloads, counts.not_whole, counts.risks = len(self.workloads), len(self.not_whole), len(risks)
        return AuditResult(
            summary=summary_of(risks, counts, self._unchecked),
            risks=_by_workload(risks),
            accepted=_by_workload(accepted),
            unchecked=self._unchecked,
            counts=counts,
            notes=self._notes,
        )

    def _apply(self) -> Steps[set[WorkloadRef]]:
        """Applies the manifests, and returns the workloads that they touch."""
        if not self._manifests:
            return set()
        what_if = WhatIf(self._scheduler, self._snapshot, self._manifests)
        for _ in what_if.attempts(backlog=False):
            yield Progress(0, "Applying the manifests")
        self._notes.append(f"The cluster is audited as it would be with {counted(len(self._manifests), 'manifest')}.")
        self._unchecked += (
            Unchecked(str(each.subject), each.subject, list(SCENARIOS), "manifests", str(each))
            for each in what_if.objections
        )
        stuck = {each.ref for each in what_if.refused()}
        pods = filter(None, map(self._snapshot.pending.get, what_if.cluster.origins))
        return what_if.edited | stuck | {subject_of(pod, self._snapshot.get) for pod in pods}

    def _choose(self, applied: set[WorkloadRef]) -> None:
        snapshot = self._snapshot
        bare = (pod for pod in snapshot.pods.values() if pod.shape.owner is None and not is_mirror(pod))
        everyone = workloads_in(snapshot) | {(ref := WorkloadRef.to(pod)): Workload(ref, pods=[pod]) for pod in bare}
        known = {kind for kind in KINDS if kind in WORKLOAD_KINDS or snapshot.knows(kind)}
        for ref, workload in sorted(everyone.items()):
            if not (self._is_wanted(ref) and (workload.active_pods or workload.shortages())):
                continue
            shapes = {pod.shape.digest: pod.shape for pod in workload.active_pods}.values()
            if not is_whole(workload, snapshot):
                self.not_whole.add(ref)
                if ref in applied:
                    detail = "It would not be whole once the manifests are applied. To see why, run: schedviz simulate"
                    self._unchecked.append(Unchecked(str(ref), ref, list(SCENARIOS), "manifests", detail))
            elif lacking := sorted({kind for shape in shapes for kind in missing_kinds(shape, known)}):
                detail = f"Its pods depend on {listing(lacking)} objects, and the input has none."
                self._unchecked.append(Unchecked(str(ref), ref, list(SCENARIOS), "input", detail))
            else:
                self.workloads[ref] = workload

    def _risk(self, key: RiskKey, failures: Sequence[Failure]) -> Risk:
        (ref, scenario), worst = key, failures[0]
        pods = self.workloads[ref].active_pods
        impact: Impact = "outage" if worst.short >= len(pods) else "degraded" if worst.short else "stalled"
        ranked = sorted(failures, key=lambda each: (each is not worst, -each.short, each.probe.target))
        return Risk(
            workload=str(ref),
            ref=ref,
            scenario=scenario,
            targets=[] if worst.probe.is_for_one_workload else [each.probe.target for each in ranked],
            cause=cause_of(failures, len(pods)),
            impact=impact,
            pods=len(pods),
            short=min(worst.short, len(pods)),
            priority=max(pod.shape.priority for pod in pods),
            what_if=worst.probe.change._asdict(),
            rivals=list(map(str, dict.fromkeys(rival for each in failures for rival in each.rivals))),
        )

    def _add_rescues(self, risks: list[Risk], examination: Examination) -> Steps[None]:
        rescues = Rescues(self._scheduler, self._snapshot, Effort(_TO_RESCUE))
        for risk in sorted(risks, key=lambda risk: risk.rank):
            yield Progress(0.8, "Asking what the autoscaler would do")
            risk.autoscaler = yield from rescues.of(examination.failures[risk.ref, risk.scenario])
            if risk.autoscaler and risk.autoscaler.rescues:
                risk.impact = "rescued"

    def _add_fixes(self, risks: list[Risk], examination: Examination) -> Steps[None]:
        """Takes the worst risk first. A fix for a zone's loss plays each zone again, so those come last."""
        is_for_one = len(self.workloads) == 1
        effort = Effort(_TO_FIX * (_FOR_ONE if is_for_one else 1))
        prevention = Prevention(self._scheduler, self._snapshot, examination, effort)
        for number, risk in enumerate(sorted(risks, key=lambda risk: (risk.scenario == "zone-loss", risk.rank))):
            yield Progress(0.85 + 0.15 * number / len(risks), "Trying fixes")
            workload, worst = self.workloads[risk.ref], examination.failures[risk.ref, risk.scenario][0]
            needed = examination.zone_effort * (len(examination.zones) + 1) * (risk.scenario == "zone-loss")
            if risk.impact != "rescued" and not (worst.is_held_by_volume and risk.scenario == "zone-loss"):
                if is_affordable := is_for_one or needed < effort.left:
                    risk.fixes = yield from prevention.fixes(workload, worst)
                if not (risk.fixes or is_for_one or (is_affordable and effort)):
                    risk.next_steps.append(
                        with_command("For fixes, run ", f"schedviz audit --workload {as_target(risk.ref)}", ".")
                    )
            risk.next_steps += next_steps(workload, worst, bool(risk.fixes))

    def _notes_on(self, examination: Examination) -> Iterator[str]:
        if self.workloads and not examination.zones:
            yield "The nodes are not in two or more zones, so the loss of a zone was not examined."
        if self.workloads and not self._snapshot.knows(BUDGET):
            yield EXPORT_BUDGETS
        for workload in self.workloads.values():
            yield from unknown_words(workload)
        yield from examination.notes
        yield from not_evaluated_notes(examination.gaps)


def summary_of(risks: Sequence[Risk], counts: AuditCounts, unchecked: Sequence[Unchecked]) -> str:
    at_risk, audited = len({risk.ref for risk in risks}), counted(counts.workloads, "workload")
    if risks:
        parts = [f"{counted(len(risks), 'risk')} in {at_risk:,} of {audited}."]
    else:
        parts = [f"No risk was found in {audited}." if counts.workloads else "No workload could be audited."]
    if rescued := sum(risk.impact == "rescued" for risk in risks):
        parts.append(f"An autoscaler would rescue {rescued:,} of them.")
    if partly := len({each.ref for each in unchecked}):
        parts.append(f"{counted(partly, 'workload')} {agreeing(partly, 'was', 'were')} not checked in full.")
    if left := counts.not_whole:
        parts.append(f"{counted(left, 'workload')} {agreeing(left, 'is', 'are')} not whole today, and left out.")
    return " ".join(parts)


def _left_out(examination: Examination) -> Iterator[Unchecked]:
    unplayed = defaultdict[WorkloadRef, list[Scenario]](list)
    for ref, scenario in sorted(examination.unplayed.keys() - examination.failures.keys()):
        unplayed[ref].append(scenario)
    for ref, scenarios in unplayed.items():
        detail = f"The audit ran out of effort. Run: schedviz audit --workload {as_target(ref)}"
        yield Unchecked(str(ref), ref, scenarios, "effort", detail)
    for (ref, scenario), error in sorted(examination.errors.items()):
        yield Unchecked(str(ref), ref, [scenario], "input", error)


def _by_workload(risks: Sequence[Risk]) -> list[Risk]:
    grouped: defaultdict[WorkloadRef, list[Risk]] = defaultdict(list)
    for risk in sorted(risks, key=lambda risk: risk.rank):
        grouped[risk.ref].append(risk)
    return [risk for own in grouped.values() for risk in own]
