"""Who is evicted and by which rule, or why preemption cannot help."""

from scheduling.diagnosis.case import Case
from scheduling.engine.attempt import Attempt, Preemption
from scheduling.engine.plugins.default_preemption import NOT_HELPFUL
from scheduling.engine.victims import NO_VICTIMS
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import workload_of
from scheduling.text.words import agreeing, counted, listing, sentences

_VICTIMS_SHOWN = 20


def awaited_victims(case: Case, attempt: Attempt) -> list[Pod]:
    """The pods that are leaving its nominated node, when it has only to wait for them."""
    pod, preemption = case.pod, attempt.preemption
    residents = case.snapshot.pods_on(pod.nominated_node)
    leaving = [other for other in residents if other.shape.terminating and other.shape.priority < pod.shape.priority]
    if preemption and leaving:
        only_those = preemption.node == pod.nominated_node and set(preemption.victims) <= {p.key for p in leaving}
        return leaving if only_those else []
    return leaving if "a terminating pod on the nominated node" in (attempt.message or "") else []


def eviction_text(case: Case, preemption: Preemption) -> str:
    top = max(case.snapshot.pods[key].shape.priority for key in preemption.victims) if preemption.victims else 0
    priorities = (
        f"priority {case.pod.shape.priority:,} against {agreeing(len(preemption.victims), '', 'at most ')}{top:,}"
    )
    return f"It can preempt {listing(preemption.victims)} on {preemption.node} ({priorities})"


def preemption_fact(case: Case, attempt: Attempt) -> Manifest | None:
    preemption = attempt.preemption
    if preemption is None:
        text = _why_not(case, attempt.message or "")
        return {"text": text, "node": None, "rule": None, "victims": []} if text else None
    victims = [case.snapshot.pods[key] for key in preemption.victims[:_VICTIMS_SHOWN]]
    candidates = len(preemption.candidate_nodes)
    violations = int(preemption.budget_violations[preemption.candidate_nodes.index(preemption.node)])
    text = sentences(
        eviction_text(case, preemption),
        f"Of {candidates:,} candidate nodes, that one wins by {preemption.rule}" if candidates > 1 else "",
        f"That breaks a disruption budget for {counted(violations, 'victim')}" if violations else "",
    )
    entries = [
        {"pod": pod.key, "priority": pod.shape.priority, "workload": str(workload_of(pod, case.snapshot.get) or "")}
        for pod in victims
    ]
    return {"text": text, "node": preemption.node, "rule": preemption.rule, "victims": entries}


def _why_not(case: Case, message: str) -> str:
    if case.pod.shape.spec.get("preemptionPolicy") == "Never":
        return "It does not preempt, since its preemptionPolicy is Never."
    if "DefaultPreemption" not in case.scheduler.framework_for(case.pod).profile.points.get("postFilter", ()):
        return "This profile does not preempt."
    _, tried, outcome = message.partition("preemption: 0/")
    if not tried:
        return ""
    useless, outranked = _nodes_with(NOT_HELPFUL, outcome), _nodes_with(NO_VICTIMS, outcome)
    reasons = []
    if outranked:
        reasons.append(f"its priority of {case.pod.shape.priority:,} outranks no pod on {counted(outranked, 'node')}")
    if rest := case.table.size - useless - outranked:
        reasons.append(f"{counted(rest, 'node')} would reject it even without any pod of lower priority")
    if useless:
        reasons.append(f"evicting pods changes nothing on {counted(useless, 'node')}")
    return f"Preemption cannot help: {'; '.join(reasons)}."


def _nodes_with(reason: str, message: str) -> int:
    before, found, _ = message.partition(f" {reason}")
    return int(before.rpartition(" ")[2]) if found else 0
