"""Remedies for how a pod enters the queue, whatever the node: its scheduler, its gates and its priority."""

from collections.abc import Iterator, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Remedy, merging
from scheduling.diagnosis.near_misses import similar
from scheduling.text.words import agreeing, listing

_HIGHEST_USER_PRIORITY = 1_000_000_000


def entry_remedies(case: Case) -> list[Remedy]:
    """All of them are needed before the pod is attempted at all."""
    pod, scheduler, remedies = case.pod, case.scheduler, []
    if not scheduler.handles(pod):
        wanted = pod.shape.scheduler_name
        name = next(iter(similar(wanted, scheduler.frameworks)), scheduler.framework_for(pod).profile.scheduler_name)
        note = f"If {wanted} is meant to run in this cluster, start that instead."
        edit = merging(pod, {"spec": {"schedulerName": name}})
        remedies.append(Remedy("scheduler", 1, f"set schedulerName to {name}", [edit], disruption=note))
    gates = [gate["name"] for gate in pod.shape.spec.get("schedulingGates", ())]
    if gates and "SchedulingGates" in scheduler.framework_for(pod).plugins:
        text = f"remove the scheduling {agreeing(len(gates), 'gate', 'gates')} {listing(gates)}"
        note = "That bypasses whatever set the gate, such as a quota."
        remedies.append(Remedy("ungate", 1, text, [merging(pod, {"spec": {"schedulingGates": None}})], disruption=note))
    return remedies


def priority_remedies(case: Case, rows: Sequence[int]) -> Iterator[Remedy]:
    """The lowest existing classes that outrank someone on a node where eviction could help."""
    shape = case.pod.shape
    helpful = [row for row in rows if not any(failure.fault.unresolvable for failure in case.matrix.failures(row))]
    classes = case.snapshot.all("PriorityClass") if helpful else []
    lowest = (
        min((pod.shape.priority for row in helpful for pod in case.host(row).pods), default=None) if classes else None
    )
    if lowest is None:
        return
    least = max(lowest + 1, shape.priority + (shape.spec.get("preemptionPolicy") != "Never"))
    usable = [
        (found.manifest.get("value", 0), found.name)
        for found in classes
        if least <= found.manifest.get("value", 0) <= _HIGHEST_USER_PRIORITY
        and found.manifest.get("preemptionPolicy") != "Never"
    ]
    for rank, (value, name) in enumerate(sorted(usable)[:3]):
        spec = {"priorityClassName": name, "priority": value, "preemptionPolicy": "PreemptLowerPriority"}
        text = f"give it priorityClassName {name} ({value:,}), so that it can preempt"
        yield Remedy("priority", 9 + rank, text, [merging(case.pod, {"spec": spec})], preempts=True)
