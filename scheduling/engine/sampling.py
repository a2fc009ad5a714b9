"""Which nodes kube-scheduler looks at when it stops after finding enough, scanning one node at a time."""

import numpy as np

from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.node_table import NodeTable
from scheduling.kube.node import BETA_REGION, BETA_ZONE, REGION, ZONE

_FEWEST_NODES, _LOWEST_PERCENTAGE = 100, 5


def nodes_to_find(node_count: int, percentage: int) -> int:
    if node_count < _FEWEST_NODES:
        return node_count
    percentage = percentage or max(_LOWEST_PERCENTAGE, 50 - node_count // 125)
    return max(_FEWEST_NODES, node_count * percentage // 100)


def sample(table: NodeTable, eligible: Mask | None, feasible: Mask, wanted: int, cursor: int) -> tuple[Mask, int]:
    """Returns the nodes that kube-scheduler would examine, and where its next scan starts."""
    order = table.memo("scan order", lambda: _scan_order(table))
    if eligible is not None:
        order = order[eligible[order]]
    order = np.roll(order, -cursor)
    found = np.flatnonzero(feasible[order])
    # The scan ends at the node that overflows the quota, and that node does not count.
    looked_at = int(found[wanted]) if len(found) > wanted else len(order)
    sampled = np.zeros(table.size, np.bool_)
    sampled[order[:looked_at]] = True
    return sampled, (cursor + looked_at) % table.size


def _scan_order(table: NodeTable) -> Rows:
    """Returns the rows with one node from each zone in turn, in name order as when a scheduler starts."""
    zones: dict[tuple[str, str], list[int]] = {}
    for row, node in enumerate(table.nodes):
        get = node.labels.get
        zones.setdefault((get(BETA_REGION, get(REGION, "")), get(BETA_ZONE, get(ZONE, ""))), []).append(row)
    turns = sorted((turn, zone, row) for zone, rows in enumerate(zones.values()) for turn, row in enumerate(rows))
    return np.array([row for _, _, row in turns], np.intp)
