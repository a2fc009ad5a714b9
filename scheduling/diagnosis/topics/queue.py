"""Pods that are never attempted: a scheduling gate, another scheduler's name, or a deletion."""

from collections.abc import Iterator

from scheduling.controllers.kueue.workloads import kueue_gates
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import kubectl
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.remedy import Remedy, merging
from scheduling.engine.attempt import Attempt
from scheduling.engine.other_schedulers import running_schedulers
from scheduling.engine.plugins.dynamic_resources import DynamicResources
from scheduling.engine.plugins.scheduling_gates import SchedulingGates
from scheduling.kube.pod_groups import COSCHEDULING_GROUP, VOLCANO_GROUP
from scheduling.text.references import Piece, Text, quoted, with_command
from scheduling.text.words import agreeing, listing


def unattempted_cause(context: DiagnosisContext, attempt: Attempt) -> Cause:
    shape = context.pod.shape
    if shape.terminating:
        return Cause.of(("ignored", "terminating"), "Being deleted", "Never attempted: it is being deleted")
    if attempt.outcome == "ignored":
        wanted, profiles = shape.scheduler_name, _known_schedulers(context)
        known = f"only {listing(profiles)} {agreeing(len(profiles), 'is', 'are')} known here"
        hint = next((f"{near} was probably meant" for near in similar(wanted, profiles)), f"{known}: likely a typo")
        if _is_deployed(context):
            headline = f"It waits for scheduler {wanted}, which seems to be deployed, but has placed or refused no pod"
            return Cause.of(("ignored", wanted), f"Waits for scheduler {wanted}", headline)
        if _needs_its_scheduler(context):
            hint = "nothing shows that it runs"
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


def entry_remedies(context: DiagnosisContext) -> list[Remedy] | None:
    """Returns the remedies that are all needed before the pod is attempted at all, or None if it must wait."""
    pod, scheduler, remedies = context.pod, context.scheduler, []
    if not scheduler.attempts(pod, context.whole):
        if _is_deployed(context) or _needs_its_scheduler(context):
            return None
        wanted = pod.shape.scheduler_name
        name = next(iter(similar(wanted, _known_schedulers(context))), scheduler.stand_in.profile.scheduler_name)
        note = f"If {wanted} is meant to run in this cluster, start that instead."
        edit = merging(pod, {"spec": {"schedulerName": name}})
        remedies.append(Remedy("scheduler", 1, f"set schedulerName to {name}", [edit], disruption=note))
    gates = [gate["name"] for gate in pod.shape.spec.get("schedulingGates", ())]
    if gates and SchedulingGates.name in scheduler.framework_for(pod).plugins:
        if any(map(_owner_of_gate, gates)):
            return None
        text = f"remove the scheduling {agreeing(len(gates), 'gate', 'gates')} {listing(gates)}"
        note = "The gate names no controller, so first ask whoever set it."
        remedies.append(Remedy("ungate", 1, text, [merging(pod, {"spec": {"schedulingGates": None}})], disruption=note))
    return remedies


def queue_steps(context: DiagnosisContext, attempt: Attempt) -> Iterator[Piece]:
    pod = context.pod
    if attempt.outcome == "ignored" and not pod.shape.terminating and _is_deployed(context):
        events = kubectl("events", namespace=pod.namespace)
        yield with_command(f"Read what {pod.shape.scheduler_name} says of it: ", events)
        yield "If that is a kube-scheduler, give schedviz its configuration."
    elif attempt.outcome == "ignored" and not pod.shape.terminating and _needs_its_scheduler(context):
        yield f"Start {pod.shape.scheduler_name}, or see why it is down. Another scheduler could start half the gang."
    elif attempt.is_approximate and not (attempt.gang or pod.shape.group):
        yield f"If {pod.shape.scheduler_name} is a kube-scheduler, give schedviz its configuration for an exact answer."
    for gate in (gate["name"] for gate in pod.shape.spec.get("schedulingGates", ())):
        if (owner := _owner_of_gate(gate)) and gate not in kueue_gates(pod):
            yield f"The controller behind {owner} removes the gate {gate}. Check that it runs, and read its logs."


def _owner_of_gate(name: str) -> str:
    """Returns the domain in a gate's name. Controllers put theirs there."""
    return name.rpartition("/")[0]


def _known_schedulers(context: DiagnosisContext) -> list[str]:
    running = sorted(map(str, running_schedulers(context.whole)))
    return list(dict.fromkeys((*context.scheduler.frameworks, *running)))


def _needs_its_scheduler(context: DiagnosisContext) -> bool:
    """Returns whether the pod is in a gang that the default scheduler would not heed, and its name is no typo."""
    shape = context.pod.shape
    is_foreign = shape.group is not None and shape.group.kind in (VOLCANO_GROUP, COSCHEDULING_GROUP)
    return is_foreign and not similar(shape.scheduler_name, _known_schedulers(context))


def _is_deployed(context: DiagnosisContext) -> bool:
    """Returns whether a pod runs that is named after the pod's scheduler."""

    def deployed() -> set[str]:
        names = (shape.owner.name for shape in context.whole.placed.shapes if shape.owner)
        return {name for name in names if "scheduler" in name}

    return any(context.pod.shape.scheduler_name in name for name in context.known.get("deployed schedulers", deployed))
