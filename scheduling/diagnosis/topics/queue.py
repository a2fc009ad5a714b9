"""Pods that are never attempted: a scheduling gate, another scheduler's name, or a deletion."""

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.remedy import Remedy, merging
from scheduling.engine.attempt import Attempt
from scheduling.engine.plugins.dynamic_resources import DynamicResources
from scheduling.engine.plugins.scheduling_gates import SchedulingGates
from scheduling.text.references import Text, quoted
from scheduling.text.words import agreeing, listing


def unattempted_cause(context: DiagnosisContext, attempt: Attempt) -> Cause:
    shape = context.pod.shape
    if shape.terminating:
        return Cause.of(("ignored", "terminating"), "Being deleted", "Never attempted: it is being deleted")
    if attempt.outcome == "ignored":
        wanted, profiles = shape.scheduler_name, list(context.scheduler.frameworks)
        known = f"only {listing(profiles)} {agreeing(len(profiles), 'is', 'are')} known here"
        hint = next((f"{near} was probably meant" for near in similar(wanted, profiles)), known)
        text = f"Never attempted: it asks for scheduler {wanted}, and {hint}"
        return Cause.of(("ignored", wanted), f"Waits for scheduler {wanted}", text)
    if attempt.gated_by == SchedulingGates.name:
        gates = [gate["name"] for gate in shape.spec["schedulingGates"]]
        noun, verb = ("gate", "is") if len(gates) == 1 else ("gates", "are")
        text = f"Not attempted until its scheduling {noun} {listing(gates)} {verb} removed"
        return Cause.of(("gated", gates[0]), f"Held by gate {gates[0]}", text)
    reason = Text("Not attempted yet: ", quoted(attempt.message or ""))
    if attempt.gated_by == DynamicResources.name:
        return Cause.of(("gated", "claim"), "Waits for a ResourceClaim", reason)
    return Cause.of(("gated",), "Held back before the queue", reason)


def entry_remedies(context: DiagnosisContext) -> list[Remedy]:
    """Returns the remedies that are all needed before the pod is attempted at all."""
    pod, scheduler, remedies = context.pod, context.scheduler, []
    if not scheduler.handles(pod):
        wanted = pod.shape.scheduler_name
        name = next(iter(similar(wanted, scheduler.frameworks)), scheduler.framework_for(pod).profile.scheduler_name)
        note = f"If {wanted} is meant to run in this cluster, start that instead."
        edit = merging(pod, {"spec": {"schedulerName": name}})
        remedies.append(Remedy("scheduler", 1, f"set schedulerName to {name}", [edit], disruption=note))
    gates = [gate["name"] for gate in pod.shape.spec.get("schedulingGates", ())]
    if gates and SchedulingGates.name in scheduler.framework_for(pod).plugins:
        text = f"remove the scheduling {agreeing(len(gates), 'gate', 'gates')} {listing(gates)}"
        note = "That bypasses whatever set the gate, such as a quota."
        remedies.append(Remedy("ungate", 1, text, [merging(pod, {"spec": {"schedulingGates": None}})], disruption=note))
    return remedies
