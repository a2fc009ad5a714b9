"""Adding a node: a copy of a close one whose faults a fresh one would not share."""

from collections.abc import Iterator, Mapping, Sequence

from scheduling.controllers.node_cloning import NodeTemplate, cleaned
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.near_misses import near_misses
from scheduling.diagnosis.remedy import Remedy
from scheduling.diagnosis.topics import TOPICS
from scheduling.diagnosis.topics.selectors import unmet_by
from scheduling.diagnosis.topics.volumes import VOLUME, requirements_for
from scheduling.kube.manifest import Resource, merge_patch
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.quantity import format_amount
from scheduling.kube.selectors import NODE_NAME_FIELD
from scheduling.kube.workloads import is_tied_to_node
from scheduling.text.words import amount_of, listing

KIND = "add-node"
_MOST_GROWTH = 16  # times the largest node; beyond that the request is wrong, not the cluster


def node_remedies(context: DiagnosisContext, rows: Sequence[int]) -> Iterator[Remedy]:
    """Offers copies of these nodes, up to the first that needs no change. Their DaemonSet pods are allowed for."""
    for row in rows:
        node, host, labels = context.node(row), context.with_pods(row), _labels_wanted(context, row)
        failures = ((TOPICS[context.stages.of(failure)], failure.fault) for failure in context.matrix.failures(row))
        if labels is None or any(topic.stays_on_a_copy(context, row, fault, labels) for topic, fault in failures):
            continue
        daemons = [pod for pod in host.pods if is_tied_to_node(pod)]
        needs = {
            name: amount + sum(host.held_by(pod, name) for pod in daemons) for name, amount in context.requests.items()
        }
        larger = {name: amount for name, amount in needs.items() if amount > node.allocatable.get(name, 0)}
        if any(0 < context.table.largest(name) * _MOST_GROWTH < amount for name, amount in larger.items()):
            return
        yield _adding(context, node, labels, larger)
        if not (larger or labels):
            return


def _adding(context: DiagnosisContext, node: Node, labels: Mapping[str, str], larger: Mapping[str, int]) -> Remedy:
    text = f"add a node like {node.name}"
    changes = [f"at least {amount_of(name, amount)} allocatable" for name, amount in larger.items()]
    changes += [f"{key}={value}" for key, value in labels.items()]
    if changes:
        text += f", but with {listing(changes, 4)}"
    elif node.pool:
        text += f" (pool {node.pool})"
    name = f"{node.name[:50].rstrip('.-')}-new"
    while name in context.table.row_of or context.snapshot.pods_on(name):
        name += "er"
    slices = _slices_needed(context, node)
    copy, *attached = (each.manifest for each in NodeTemplate(cleaned(node), (), slices).copy(name))
    amounts = {resource: format_amount(resource, amount) for resource, amount in {**node.allocatable, **larger}.items()}
    patch = {"metadata": {"labels": labels}, "status": {"capacity": amounts, "allocatable": amounts}}
    return Remedy(
        KIND,
        7.5 + 3 * bool(larger) + 1.5 * bool(labels),
        text,
        creates=[merge_patch(copy, patch), *attached],
        disruption="A new node costs money, and disrupts nobody.",
        one_off=bool(larger or slices),
    )


def _labels_wanted(context: DiagnosisContext, row: int) -> dict[str, str] | None:
    """Returns the labels that would make a copy of the node suit the pod's selector and volumes, or None."""
    wanted = unmet_by(context.pod.shape.node_rules, context.node(row))
    for failure in context.failures(row, VOLUME):
        if (requirements := requirements_for(context, failure.fault)) is None:
            return None
        wanted += requirements
    if any(found.operator != "In" or found.key in (HOSTNAME, NODE_NAME_FIELD) for found in wanted):
        return None
    if any(near_misses(found, context.table) for found in wanted):
        return None  # a typo needs no new node
    return {found.key: found.values[0] for found in wanted}


def _slices_needed(context: DiagnosisContext, node: Node) -> Sequence[Resource]:
    """Returns the slices that hold the node's devices, if the pod claims any."""
    if not any(column.plugin == "DynamicResources" and not column.skipped for column in context.matrix.filters):
        return ()
    return [piece for piece in context.snapshot.all("ResourceSlice") if piece.spec.get("nodeName") == node.name]
