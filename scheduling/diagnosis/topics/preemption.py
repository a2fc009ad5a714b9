"""Who is evicted and by which rule, why preemption cannot help, or which priority would let it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.node_with_pods import PodEntry
from scheduling.diagnosis.remedy import Remedy, merging
from scheduling.engine.attempt import Attempt, NoPreemption, Preemption
from scheduling.engine.plugins.default_preemption import DefaultPreemption
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import workload_of
from scheduling.text.references import ObjectRef, Text
from scheduling.text.words import agreeing, counted

_VICTIMS_SHOWN = 20
_HIGHEST_USER_PRIORITY = 1_000_000_000


class PreemptionFact(Struct):
    text: Text
    node: str | None = None
    rule: str | None = None
    victims: list[PodEntry] = []


def awaited_victims(context: DiagnosisContext, attempt: Attempt) -> list[Pod]:
    """Returns the pods that are leaving its nominated node, when it has only to wait for them."""
    pod, preemption = context.pod, attempt.preemption
    residents = context.snapshot.pods_on(pod.nominated_node)
    leaving = [other for other in residents if other.shape.terminating and other.shape.priority < pod.shape.priority]
    if preemption and leaving:
        only_those = preemption.node == pod.nominated_node and set(preemption.victims) <= {p.key for p in leaving}
        return leaving if only_those else []
    return leaving if attempt.no_preemption and attempt.no_preemption.why == "victims-leaving" else []


def eviction_text(context: DiagnosisContext, preemption: Preemption) -> Text:
    victims = [context.snapshot.pods[key] for key in preemption.victims]
    top = max((victim.shape.priority for victim in victims), default=0)
    ranks = f"priority {context.pod.shape.priority:,} against {agreeing(len(victims), '', 'at most ')}{top:,}"
    return Text("It can preempt ", Text.listing(victims), " on ", ObjectRef("Node", "", preemption.node), f" ({ranks})")


def preemption_fact(context: DiagnosisContext, attempt: Attempt) -> PreemptionFact | None:
    preemption, find = attempt.preemption, context.snapshot.get
    if preemption is None:
        why_not = _why_not(context, attempt.no_preemption) if attempt.outcome == "unschedulable" else ""
        return PreemptionFact(Text(why_not)) if why_not else None
    victims = [context.snapshot.pods[key] for key in preemption.victims[:_VICTIMS_SHOWN]]
    candidates = len(preemption.candidate_nodes)
    violations = int(preemption.budget_violations[preemption.candidate_nodes.index(preemption.node)])
    text = Text.sentences(
        eviction_text(context, preemption),
        f"Of {candidates:,} candidate nodes, that one wins by {preemption.rule}" if candidates > 1 else "",
        f"That breaks a disruption budget for {counted(violations, 'victim')}" if violations else "",
    )
    entries = [PodEntry(p.key, priority=p.shape.priority, workload=str(workload_of(p, find) or "")) for p in victims]
    return PreemptionFact(text, preemption.node, preemption.rule, entries)


def _why_not(context: DiagnosisContext, refusal: NoPreemption | None) -> str:
    pod = context.pod
    if pod.shape.spec.get("preemptionPolicy") == "Never":
        return "It does not preempt, since its preemptionPolicy is Never."
    if DefaultPreemption.name not in context.scheduler.framework_for(pod).profile.points.get("postFilter", ()):
        return "This profile does not preempt."
    if refusal is None or refusal.why != "no-candidate" or not context.table.size:
        return ""
    reasons = []
    if outranked := refusal.without_victims:
        reasons.append(f"its priority of {pod.shape.priority:,} outranks no pod on {counted(outranked, 'node')}")
    if rest := context.table.size - refusal.unhelpful - outranked:
        reasons.append(f"{counted(rest, 'node')} would reject it even without any pod of lower priority")
    if refusal.unhelpful:
        reasons.append(f"evicting pods changes nothing on {counted(refusal.unhelpful, 'node')}")
    return f"Preemption cannot help: {'; '.join(reasons)}."


def priority_remedies(context: DiagnosisContext, rows: Sequence[int]) -> Iterator[Remedy]:
    """Offers the lowest existing classes that outrank someone on a node where eviction could help."""
    shape = context.pod.shape
    helpful = [row for row in rows if not any(failure.fault.unresolvable for failure in context.matrix.failures(row))]
    classes = context.snapshot.all("PriorityClass") if helpful else []
    lowest = (
        min((pod.shape.priority for row in helpful for pod in context.with_pods(row).pods), default=None)
        if classes
        else None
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
        yield Remedy("priority", 9 + rank, text, [merging(context.pod, {"spec": spec})], preempts=True)
