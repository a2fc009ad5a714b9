"""Making room: on a node by deleting pods or restoring a device plugin, or by adding a node."""

from collections.abc import Iterator, Mapping, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.causes.volumes import confining_terms
from scheduling.diagnosis.fixes.eviction import MOST_EVICTED, evicting, eviction_cost
from scheduling.diagnosis.fixes.remedy import Remedy, kubectl, merging
from scheduling.diagnosis.fixes.selectors import unmet_by
from scheduling.diagnosis.fixes.trial import LARGE_CLUSTER, is_node_local
from scheduling.diagnosis.host import Host
from scheduling.diagnosis.near_misses import near_misses
from scheduling.diagnosis.peers import NO_PEER, advertising_peers
from scheduling.diagnosis.stages import Stage, is_condition_taint, stage_of_failure
from scheduling.diagnosis.words import amount_of, listing
from scheduling.diagnosis.workloads import is_tied_to_node
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.node_ports import PortHolders
from scheduling.engine.volumes import claims as pvc
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import format_amount
from scheduling.kube.selectors import NODE_NAME_FIELD
from scheduling.kube.shape import HostPort

_MOST_GROWTH = 16  # times the largest node; beyond that the request is wrong, not the cluster
_STAYS_ON_A_COPY = (Stage.PIN, Stage.TAINT, Stage.FEATURES, Stage.DEVICES, Stage.OTHER)


def room_remedies(case: Case, row: int, short: Sequence[Failure]) -> Iterator[Remedy]:
    node = case.table.nodes[row]
    if lacking := [f.fault.data["resource"] for f in short if stage_of_failure(f) is Stage.OFFER]:
        if (peer := advertising_peers(lacking[0], case.table)[row]) != NO_PEER:
            yield _advertise(case, node, lacking[0], case.table.nodes[peer])
        return
    if any(failure.operands["allocatable"] < failure.fault.data["requested"] for failure in short):
        return
    gaps = {f.fault.data["resource"]: f.fault.data["requested"] - f.operands["free"] for f in short}
    needed = listing(["a pod slot" if name == "pods" else amount_of(name, gap) for name, gap in gaps.items()], 4)
    yield from evicting(
        case, _victims(case, case.host(row), gaps), f"to free the missing {needed.removeprefix('a ')} on {node.name}"
    )


def new_nodes(case: Case, rows: Sequence[int]) -> Iterator[Remedy]:
    """A copy of the closest node whose faults a fresh one would not share. Its DaemonSet pods are allowed for."""
    if case.table.size > LARGE_CLUSTER and not is_node_local(case):
        return  # `scale-up` plans that, without a costly trial for each pod
    for row in rows:
        node, failures = case.table.nodes[row], list(case.matrix.failures(row))
        stages = set(map(stage_of_failure, failures))
        if stages.intersection(_STAYS_ON_A_COPY) or (labels := _labels_wanted(case, node, failures)) is None:
            continue
        host = case.host(row)
        daemons = [pod for pod in host.pods if is_tied_to_node(pod)]
        ports = [
            PortHolders(HostPort(**f.fault.data), host.release.accounting) for f in failures if f.plugin == "NodePorts"
        ]
        if any(port.amount(pod.shape) for port in ports for pod in daemons):
            continue
        needs = {
            name: amount + sum(host.held_by(pod, name) for pod in daemons) for name, amount in case.requests.items()
        }
        larger = {name: amount for name, amount in needs.items() if amount > node.allocatable.get(name, 0)}
        if any(0 < case.table.largest(name) * _MOST_GROWTH < amount for name, amount in larger.items()):
            return
        text = f"add a node like {node.name}" + (f" (pool {node.pool})" if node.pool and not (larger or labels) else "")
        changes = [f"at least {amount_of(name, amount)} allocatable" for name, amount in larger.items()]
        changes += [f"{key}={value}" for key, value in labels.items()]
        yield Remedy(
            "add-node",
            7.5 + 3 * bool(larger) + 1.5 * bool(labels),
            text + (f", but with {listing(changes, 4)}" if changes else ""),
            creates=[_copy_of(node, case, labels, larger)],
            disruption="A new node costs money, and disrupts nobody.",
        )
        if not (larger or labels):
            return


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
    shares: dict[Pod, list[float]] = {}
    for position, (name, gap) in enumerate(gaps.items()):
        for amount, pod in host.evictable(name):
            shares.setdefault(pod, [0.0] * len(gaps))[position] = amount / gap

    def covers(pods: Sequence[Pod]) -> bool:
        return all(sum(host.held_by(pod, name) for pod in pods) >= gap for name, gap in gaps.items())

    if enough := [pod for pod, share in shares.items() if min(share) >= 1]:
        return [min(enough, key=lambda pod: (eviction_cost(case, pod), sum(shares[pod]), pod.key))]
    if any(sum(sorted(column)[-MOST_EVICTED:]) < 0.999 for column in zip(*shares.values(), strict=True)):
        return []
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


def _labels_wanted(case: Case, node: Node, failures: Sequence[Failure]) -> dict[str, str] | None:
    """The labels that would make a copy of the node suit the pod's selector and volumes, or None if none would."""
    wanted = unmet_by(case.pod.shape.node_rules, node)
    for failure in (failure for failure in failures if stage_of_failure(failure) is Stage.VOLUME):
        volume = case.snapshot.get(pvc.VOLUME, failure.fault.data.get("volume") or "")
        if volume is None or "local" in volume.spec or not (terms := confining_terms(volume)):
            return None
        wanted += terms[0].expressions
    if any(found.operator != "In" or found.key in (HOSTNAME, NODE_NAME_FIELD) for found in wanted):
        return None
    if any(near_misses(found, case.table) for found in wanted):
        return None  # a slip needs no new node
    return {found.key: found.values[0] for found in wanted}


def _copy_of(node: Node, case: Case, labels: Mapping[str, str], larger: Mapping[str, int]) -> Manifest:
    name = f"{node.name[:50].rstrip('.-')}-new"
    while name in case.table.row_of:
        name += "er"
    own = {key: name if key == HOSTNAME or value == node.name else value for key, value in node.labels.items()}
    taints = [
        taint for taint in section(node.manifest, "spec").get("taints", ()) if not is_condition_taint(taint["key"])
    ]
    amounts = {resource: format_amount(resource, amount) for resource, amount in {**node.allocatable, **larger}.items()}
    kept = {
        key: value for key, value in section(node.manifest, "status").items() if key in ("nodeInfo", "declaredFeatures")
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**own, **labels}},
        "spec": {"taints": taints} if taints else {},
        "status": {"capacity": amounts, "allocatable": amounts, **kept},
    }
