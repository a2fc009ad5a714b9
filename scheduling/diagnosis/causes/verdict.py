"""An attempt's cause: the stage that rejects the last nodes, told for the closest of them.

The first sentence must stand alone: it is all that a reader in a hurry takes in, and all that other causes quote.
"""

from collections.abc import Callable
from itertools import takewhile
from types import MappingProxyType

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes import affinity, devices, nodes, resources, selectors, spread, volumes
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.causes.preemption import awaited_victims, eviction_text
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Attempt
from scheduling.text.words import agreeing, capitalised, counted, first_sentence, listing, mentions, sentences

# Each takes the nodes that reach its stage, and the closest of them.
_TELLERS: MappingProxyType[Stage, Callable[[Case, Mask, int], Cause]] = MappingProxyType(
    {
        Stage.PIN: selectors.pin_cause,
        Stage.SELECTOR: selectors.selector_cause,
        Stage.VOLUME: volumes.volume_cause,
        Stage.OFFER: resources.offer_cause,
        Stage.TAINT: nodes.taint_cause,
        Stage.CORDON: nodes.cordon_cause,
        Stage.RESOURCES: resources.resources_cause,
        Stage.POD_COUNT: resources.pod_count_cause,
        Stage.PORTS: nodes.ports_cause,
        Stage.ATTACHMENT: volumes.attachment_cause,
        Stage.DEVICES: devices.device_cause,
        Stage.SPREAD: spread.spread_cause,
        Stage.AFFINITY: affinity.affinity_cause,
    }
)
_NARROWERS = MappingProxyType(
    {
        Stage.SELECTOR: "its node selector",
        Stage.VOLUME: "its volumes",
        Stage.OFFER: "missing resource types",
        Stage.TAINT: "taints",
        Stage.FEATURES: "missing features",
        Stage.CORDON: "being out of service",
        Stage.RESOURCES: "lack of room",
        Stage.POD_COUNT: "pod limits",
        Stage.PORTS: "host ports",
        Stage.ATTACHMENT: "volume attachments",
        Stage.DEVICES: "devices",
        Stage.SPREAD: "its spread",
        Stage.AFFINITY: "pod affinity",
    }
)


def cause_of(case: Case, attempt: Attempt) -> Cause:
    """For any attempt that has no node."""
    pod = case.pod
    if attempt.outcome == "error":
        return Cause.of(sentences(f"The attempt failed before any verdict: {attempt.message}"), "error")
    if attempt.outcome != "unschedulable":
        cause = _unattempted(case, attempt)
        fitting = int(np.count_nonzero(case.matrix.feasible))
        outlook = f"It would fit on {counted(fitting, 'node')}" if fitting else ""
        if not fitting and case.survey.decisive and not (cause.key == "gated:claim" or pod.shape.terminating):
            outlook = f"It would not fit either: {first_sentence(_blocker(case).text)}"
        return cause._replace(text=sentences(cause.text, outlook))
    if leaving := awaited_victims(case, attempt):
        names = listing(sorted(other.key for other in leaving))
        return Cause.of(f"Nominated to {pod.nominated_node}, and waiting for {names} to terminate.", "waiting")
    blocker = _blocker(case)
    if attempt.preemption:
        return Cause.of(sentences(eviction_text(case, attempt.preemption), first_sentence(blocker.text)), "preempting")
    return blocker


def _unattempted(case: Case, attempt: Attempt) -> Cause:
    shape = case.pod.shape
    if shape.terminating:
        return Cause.of("Never attempted: it is being deleted", "ignored", "terminating", title="Being deleted")
    if attempt.outcome == "ignored":
        wanted, profiles = shape.scheduler_name, list(case.scheduler.frameworks)
        near = similar(wanted, profiles)
        known = (
            f"{near[0]} was probably meant"
            if near
            else f"only {listing(profiles)} {agreeing(len(profiles), 'is', 'are')} known here"
        )
        text = f"Never attempted: it asks for scheduler {wanted}, and {known}"
        return Cause.of(text, "ignored", wanted, title=f"Waits for scheduler {wanted}")
    gates = [gate["name"] for gate in shape.spec.get("schedulingGates", ())]
    if gates and "scheduling gates" in (attempt.message or ""):
        text = f"Not attempted until its scheduling {agreeing(len(gates), 'gate', 'gates')} {listing(gates)}"
        return Cause.of(
            f"{text} {agreeing(len(gates), 'is', 'are')} removed", "gated", gates[0], title=f"Held by gate {gates[0]}"
        )
    if "resourceclaim" in (attempt.message or "").lower():
        return Cause.of(f"Not attempted yet: {attempt.message}", "gated", "claim", title="Waits for a ResourceClaim")
    return Cause.of(f"Not attempted yet: {attempt.message}", "gated", title="Held back before the queue")


def _blocker(case: Case) -> Cause:
    survey = case.survey
    if not case.matrix.names:
        return Cause.of("The cluster has no nodes.", "no-nodes")
    if (stage := survey.decisive) is None:
        return Cause.of(f"The algorithm chose none of the nodes that fit: {case.named(case.matrix.feasible)}.", "other")
    among = survey.reaching(stage)
    row = survey.closest(1, among)[0]
    if stage is Stage.ATTACHMENT and "claim" in case.failures(row, stage)[0].fault.data:
        return Cause.of(sentences(capitalised(case.detail(case.failures(row, stage)[0], row))), "volume", "missing")
    cause = _TELLERS.get(stage, nodes.plain_cause)(case, among, row)
    if stage is Stage.PIN or (stage is Stage.VOLUME and survey.failed[stage].all()):
        return cause
    return cause._replace(text=_in_context(case, cause.text, stage, row))


def _in_context(case: Case, text: str, stage: Stage, row: int) -> str:
    """What keeps the pod from the other nodes joins the first sentence, if that is as much the cause."""
    survey, name, lead = case.survey, case.matrix.names[row], first_sentence(text)
    also = objections(case, row, but=(stage,)) if stage is not Stage.VOLUME and mentions(text, name) else ""
    spare = {other: survey.failing_only(other) for other in (Stage.CORDON, Stage.TAINT) if other is not stage}
    unavailable = reserved = ""
    if Stage.CORDON in spare and spare[Stage.CORDON].any():
        unavailable = f"it would fit on {nodes.out_of_service(case, spare[Stage.CORDON], ', which')}"
    elif Stage.TAINT in spare and spare[Stage.TAINT].any():
        best = survey.closest(1, spare[Stage.TAINT])[0]
        if (against := objections(case, best)) not in text:
            reserved = f"It would fit on {case.matrix.names[best]}, but {against}"
    confined, folded = _scope(case, stage)
    unnamed = ~np.logical_or.reduce([survey.reaching(stage), *spare.values()])
    if np.count_nonzero(unnamed) <= 1 and all(mentions(text, case.matrix.names[at]) for at in np.flatnonzero(unnamed)):
        folded = ""
    return sentences(
        "; ".join(filter(None, (lead, confined, unavailable))),
        text.partition(". ")[2],
        f"{name} has more against it: {also}" if also else "",
        folded,
        reserved,
    )


def _scope(case: Case, decisive: Stage) -> tuple[str, str]:
    """A clause for what ties the pod down, and a sentence that folds away the nodes that earlier stages reject."""
    survey, size = case.survey, case.table.size
    narrowers, left = [], size
    for stage, passing in takewhile(lambda step: step[0] is not decisive, survey.left.items()):
        if (after := int(np.count_nonzero(passing))) < left:
            narrowers.append(stage)
        left = after
    if Stage.PIN in narrowers:
        return f"only {case.named(survey.left[Stage.PIN])} can count, since the pod is tied there", ""
    if decisive is Stage.VOLUME or (decisive is not Stage.RESOURCES and survey.failed[decisive].all()):
        return "", ""  # the cause already speaks for every node
    confined = volumes.confinement(case) if Stage.VOLUME in narrowers else ""
    if narrowers in ([], [Stage.VOLUME]) or (narrowers == [Stage.OFFER] and decisive is Stage.RESOURCES):
        return confined, ""
    others = f"The other {size - left:,} of {size:,} nodes are" if size - left > 1 else "The other node is"
    return confined, f"{others} ruled out by {listing([_NARROWERS[stage] for stage in narrowers], 4)}"
