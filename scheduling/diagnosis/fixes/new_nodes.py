"""Adding a node: a copy of a close one whose faults a fresh one would not share."""

from collections.abc import Iterator, Mapping, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.causes.volumes import confining_terms
from scheduling.diagnosis.fixes.remedy import Remedy
from scheduling.diagnosis.fixes.selectors import unmet_by
from scheduling.diagnosis.near_misses import near_misses
from scheduling.diagnosis.stages import Stage, is_condition_taint, stage_of_failure
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.inter_pod_affinity import AFFINITY_REASON
from scheduling.engine.plugins.node_ports import PortHolders
from scheduling.engine.volumes import claims as pvc
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import format_amount
from scheduling.kube.selectors import NODE_NAME_FIELD
from scheduling.kube.shape import HostPort
from scheduling.kube.workloads import is_tied_to_node
from scheduling.text.words import amount_of, listing

KIND = "add-node"
_MOST_GROWTH = 16  # times the largest node; beyond that the request is wrong, not the cluster
_SLICE = "ResourceSlice"


def node_remedies(case: Case, rows: Sequence[int]) -> Iterator[Remedy]:
    """Up to the first node that needs no change. Its DaemonSet pods are allowed for."""
    for row in rows:
        node, failures = case.table.nodes[row], list(case.matrix.failures(row))
        if (labels := _labels_wanted(case, node, failures)) is None:
            continue
        host = case.host(row)
        daemons = [pod for pod in host.pods if is_tied_to_node(pod)]
        if any(_stays_on_a_copy(case, failure, node, labels, daemons) for failure in failures):
            continue
        needs = {
            name: amount + sum(host.held_by(pod, name) for pod in daemons) for name, amount in case.requests.items()
        }
        larger = {name: amount for name, amount in needs.items() if amount > node.allocatable.get(name, 0)}
        if any(0 < case.table.largest(name) * _MOST_GROWTH < amount for name, amount in larger.items()):
            return
        yield _adding(case, node, labels, larger)
        if not (larger or labels):
            return


def _adding(case: Case, node: Node, labels: Mapping[str, str], larger: Mapping[str, int]) -> Remedy:
    text = f"add a node like {node.name}"
    changes = [f"at least {amount_of(name, amount)} allocatable" for name, amount in larger.items()]
    changes += [f"{key}={value}" for key, value in labels.items()]
    if changes:
        text += f", but with {listing(changes, 4)}"
    elif node.pool:
        text += f" (pool {node.pool})"
    name = f"{node.name[:50].rstrip('.-')}-new"
    while name in case.table.row_of or case.snapshot.pods_on(name):
        name += "er"
    slices = [_slice_on(name, piece) for piece in _slices_needed(case, node)]
    return Remedy(
        KIND,
        7.5 + 3 * bool(larger) + 1.5 * bool(labels),
        text,
        creates=[_copy_of(node, name, labels, larger), *slices],
        disruption="A new node costs money, and disrupts nobody.",
        one_off=bool(larger or slices),
    )


def _stays_on_a_copy(
    case: Case, failure: Failure, node: Node, labels: Mapping[str, str], daemons: Sequence[Pod]
) -> bool:
    data = failure.fault.data
    match stage_of_failure(failure):
        case Stage.PIN | Stage.TAINT | Stage.FEATURES | Stage.OTHER:
            return True
        case Stage.PORTS:
            holding = PortHolders(HostPort(**data), case.scheduler.release.accounting)
            return any(holding.amount(pod.shape) for pod in daemons)
        case Stage.ATTACHMENT:
            return "claims" in data or "claim" in data
        case Stage.DEVICES:
            return "claims" not in data and not ("wanted" in data and data["matching"] >= data["wanted"])
        case Stage.SPREAD | Stage.AFFINITY if data["topologyKey"] not in labels:
            is_own_domain = _names_the_node(data["topologyKey"], node)
            return not is_own_domain or failure.fault.reason == AFFINITY_REASON
    return False


def _names_the_node(key: str, node: Node) -> bool:
    return key in node.labels and (key == HOSTNAME or node.labels[key] == node.name)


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


def _slices_needed(case: Case, node: Node) -> Sequence[Resource]:
    """A node's devices are not in its own manifest."""
    if not any(column.plugin == "DynamicResources" and not column.skipped for column in case.matrix.filters):
        return ()
    return [piece for piece in case.snapshot.all(_SLICE) if piece.spec.get("nodeName") == node.name]


def _slice_on(node_name: str, piece: Resource) -> Manifest:
    pool = section(piece.spec, "pool")
    spec = piece.spec | {"nodeName": node_name, "pool": pool | {"name": f"{node_name}-{pool.get('name', '')}"[:253]}}
    metadata = {"name": f"{node_name}-{piece.name}"[:253]}
    return {"apiVersion": piece.manifest["apiVersion"], "kind": _SLICE, "metadata": metadata, "spec": spec}


def _copy_of(node: Node, name: str, labels: Mapping[str, str], larger: Mapping[str, int]) -> Manifest:
    own = {key: name if _names_the_node(key, node) else value for key, value in node.labels.items()}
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
