"""Nodes that lack a resource which nodes like them advertise: usually a device plugin that is not running."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from scheduling.diagnosis.commands import kubectl
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.demand import is_extended
from scheduling.engine.node_table import NodeTable
from scheduling.kube.node import INSTANCE_TYPE, Node
from scheduling.text.references import Command, Text

NO_PEER = -1
_EKS_INTERFACES = "vpc.amazonaws.com/"
_ON_ANY_TYPE = (_EKS_INTERFACES, "hugepages-")  # unlike a GPU, these are expected of every instance type in a pool
_TELLS_NOTHING = ("kubernetes.io/", "beta.kubernetes.io/", "topology.", "failure-domain.")


def advertising_peers(resource: str, table: NodeTable) -> Rows:
    """Pairs each node that lacks an expected resource with a similar node that has it, or else with itself."""

    by_type = not resource.startswith(_ON_ANY_TYPE)

    def build() -> Rows:
        offers, families = (
            table.allocatable(resource) > 0,
            table.column(("family", by_type), partial(_family, by_type), None).codes,
        )
        sizes = np.bincount(families)
        example = np.full(len(sizes), NO_PEER)
        example[families[offers][::-1]] = np.flatnonzero(offers)[::-1]
        # One odd node in a large pool does not make the rest of it broken, unless they all came after it.
        for family in np.flatnonzero(
            (np.bincount(families[offers], minlength=len(sizes)) * 4 < sizes) & (example >= 0)
        ):
            having, lacking = (_creation_times(table, (families == family) & side) for side in (offers, ~offers))
            example[family] = example[family] if max(having) < min(lacking) else NO_PEER
        peers = np.where(offers, NO_PEER, example[families])
        if is_extended(resource):
            for row in np.flatnonzero(~offers & (peers == NO_PEER)).tolist():
                node = table.nodes[row]
                if resource in node.allocatable or node.labels.get(f"{resource}.present") == "true":
                    peers[row] = row
        return peers

    return table.memo(("advertising peers", resource), build)


def advice_on(resource: str, nodes: Text, node: Node, peer: Node) -> Text:
    """Says how to get the nodes, of which `node` is one, to offer what their peer does."""
    own_type, peer_type = (each.labels.get(INSTANCE_TYPE) for each in (node, peer))
    if resource.startswith("hugepages-"):
        return Text(
            f"Have {resource} preallocated on ",
            nodes,
            " before the kubelet starts: roll their image back, or allocate the pages and restart the kubelet.",
        )
    if not resource.startswith(_EKS_INTERFACES):
        listing_pods = kubectl("get", "pods", "-A", "-o", "wide", "--field-selector", f"spec.nodeName={node.name}")
        return Text(f"Check the device plugin for {resource} on ", nodes, ", and restart it: ", Command(listing_pods))
    if own_type == peer_type:
        return Text(
            "Check that the VPC resource controller has attached a trunk interface to ",
            nodes,
            ": ",
            Command(kubectl("describe", "node", node.name)),
        )
    return Text(
        f"The VPC resource controller gives {resource} only to instance types that it can trunk, and ",
        node,
        f" is {own_type}. Exclude that instance family from pool {node.pool}, ",
        f"and add a node of a type that has it, such as {peer_type}.",
    )


def _creation_times(table: NodeTable, among: Mask) -> list[str]:
    return [table.nodes[row].manifest["metadata"].get("creationTimestamp", "") for row in np.flatnonzero(among)]


def _family(by_type: bool, node: Node) -> Hashable:
    if node.pool:
        return node.pool, by_type and node.labels.get(INSTANCE_TYPE)
    labels = [item for item in node.labels.items() if not item[0].startswith(_TELLS_NOTHING) and item[1] != node.name]
    return frozenset(labels) or (node.name.rstrip("0123456789"), node.allocatable.get("cpu"))
