"""Making room on a node, by deleting pods or restoring a device plugin."""

from collections.abc import Iterator, Mapping, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.eviction import MOST_EVICTED, evicting, eviction_cost
from scheduling.diagnosis.fixes.remedy import Remedy, kubectl, merging
from scheduling.diagnosis.host import Host
from scheduling.diagnosis.peers import NO_PEER, advertising_peers
from scheduling.diagnosis.stages import Stage, shortfall, stage_of_failure
from scheduling.engine.attempt import Failure
from scheduling.kube.manifest import section
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import format_amount
from scheduling.text.words import amount_of, listing


def room_remedies(case: Case, row: int, short: Sequence[Failure]) -> Iterator[Remedy]:
    node = case.table.nodes[row]
    if lacking := [f.fault.data["resource"] for f in short if stage_of_failure(f) is Stage.OFFER]:
        if (peer := advertising_peers(lacking[0], case.table)[row]) != NO_PEER:
            yield _advertise(case, node, lacking[0], case.table.nodes[peer])
        return
    if any(failure.operands["allocatable"] < failure.fault.data["requested"] for failure in short):
        return
    gaps = {f.fault.data["resource"]: shortfall(f) for f in short}
    needed = listing(["a pod slot" if name == "pods" else amount_of(name, gap) for name, gap in gaps.items()], 4)
    yield from evicting(
        case, _victims(case, case.host(row), gaps), f"to free the missing {needed.removeprefix('a ')} on {node.name}"
    )


def _advertise(case: Case, node: Node, resource: str, peer: Node) -> Remedy:
    amount = peer.allocatable.get(resource) or node.capacity.get(resource) or case.requests[resource]
    offer = {resource: format_amount(resource, amount)}
    sides = ("allocatable", "capacity") if section(node.manifest, "status", "capacity") else ("allocatable",)
    like = f", as {peer.name} does" if peer is not node else ""
    source = "device plugin" if "/" in resource else "set-up"
    return Remedy(
        "advertise",
        2,
        f"get {node.name} to advertise {amount_of(resource, amount)}{like}: check its {source}",
        edits=[merging(node, {"status": dict.fromkeys(sides, offer)})],
        commands=[kubectl("get", "pods", "-A", "-o", "wide", "--field-selector", f"spec.nodeName={node.name}")],
    )


def _victims(case: Case, host: Host, gaps: Mapping[str, int]) -> list[Pod]:
    """The cheapest single pod that covers every gap, or else a greedy choice with no needless member."""
    if any(sum(amount for amount, _ in host.evictable(name)[:MOST_EVICTED]) < gap for name, gap in gaps.items()):
        return []
    shares: dict[Pod, list[float]] = {}
    for position, (name, gap) in enumerate(gaps.items()):
        for amount, pod in host.evictable(name):
            shares.setdefault(pod, [0.0] * len(gaps))[position] = amount / gap

    def covers(pods: Sequence[Pod]) -> bool:
        return all(sum(host.held_by(pod, name) for pod in pods) >= gap for name, gap in gaps.items())

    if enough := [pod for pod, share in shares.items() if min(share) >= 1]:
        return [min(enough, key=lambda pod: (eviction_cost(case, pod), sum(shares[pod]), pod.key))]
    costs, missing = {pod: eviction_cost(case, pod) for pod in shares}, [1.0] * len(gaps)
    chosen: list[Pod] = []
    while costs and not covers(chosen) and len(chosen) <= MOST_EVICTED:
        best = max(costs, key=lambda pod: sum(map(min, shares[pod], missing)) / costs[pod])
        missing = [max(0, left - share) for left, share in zip(missing, shares[best], strict=True)]
        chosen.append(best)
        del costs[best]
    for pod in list(chosen):
        if covers(rest := [other for other in chosen if other is not pod]):
            chosen = rest
    return chosen if covers(chosen) else []
