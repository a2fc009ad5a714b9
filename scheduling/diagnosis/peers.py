"""Nodes that lack a resource which nodes like them advertise: usually a device plugin that is not running."""

from collections.abc import Hashable

import numpy as np

from scheduling.engine.arrays import Rows
from scheduling.engine.demand import is_extended
from scheduling.engine.node_table import NodeTable
from scheduling.kube.node import Node

NO_PEER = -1
_TELLS_NOTHING = ("kubernetes.io/", "beta.kubernetes.io/", "topology.", "failure-domain.")


def advertising_peers(resource: str, table: NodeTable) -> Rows:
    """Pairs each node that lacks an expected resource with a similar node that has it, or else with itself."""

    def build() -> Rows:
        offers, families = table.allocatable(resource) > 0, table.column("family", _family, None).codes
        sizes = np.bincount(families)
        example = np.full(len(sizes), NO_PEER)
        example[families[offers][::-1]] = np.flatnonzero(offers)[::-1]
        # One odd node in a large pool does not make the rest of it broken.
        example[np.bincount(families[offers], minlength=len(sizes)) * 4 < sizes] = NO_PEER
        peers = np.where(offers, NO_PEER, example[families])
        if is_extended(resource):
            for row in np.flatnonzero(~offers & (peers == NO_PEER)).tolist():
                node = table.nodes[row]
                if resource in node.allocatable or node.labels.get(f"{resource}.present") == "true":
                    peers[row] = row
        return peers

    return table.memo(("advertising peers", resource), build)


def _family(node: Node) -> Hashable:
    if node.pool:
        return node.pool, node.labels.get("node.kubernetes.io/instance-type")
    labels = [item for item in node.labels.items() if not item[0].startswith(_TELLS_NOTHING) and item[1] != node.name]
    return frozenset(labels) or (node.name.rstrip("0123456789"), node.allocatable.get("cpu"))
