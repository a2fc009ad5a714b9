"""The resource usage from which NodeResourcesFit and NodeResourcesBalancedAllocation compute their scores."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct

from scheduling.engine.arithmetic import EXACT_AS_FLOAT
from scheduling.engine.arrays import Array, Ints, Mask, Rows
from scheduling.engine.demand import NATIVE_RESOURCES, is_scalar
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugin import Cycle
from scheduling.engine.release import Accounting
from scheduling.engine.tally import Requested
from scheduling.kube.manifest import Manifest


class ResourceUsage(Struct):
    """The usage of one resource. Its arrays have an entry for each scored node."""

    weight: int
    incoming: int
    placed: Ints
    allocatable: Array  # floats wherever they are exact, and 1 where the node has none, so that it can always divide
    largest: int
    offered: Mask | None  # the nodes that have any, or None if all do

    def used(self, added: int) -> Array:
        """Returns a new array of the placed requests plus `added`, capped at each node's allocatable."""
        used: Array = self.placed.astype(self.allocatable.dtype)
        used += added
        np.minimum(used, self.allocatable, out=used)
        return used


def resource_weights(args: Manifest) -> list[tuple[str, int]]:
    listed = args.get("resources") or [{"name": "cpu"}, {"name": "memory"}]
    return [(entry.get("name", ""), entry.get("weight") or 1) for entry in listed]


def usages(
    cycle: Cycle,
    rows: Rows,
    weights: list[tuple[str, int]],
    requests: Mapping[str, int],
    accounting: Accounting,
    non_zero: bool,
) -> Iterator[ResourceUsage]:
    """Yields the usage of each weighted resource, skipping scalar resources that the pod does not request."""
    for resource, weight in weights:
        incoming = requests.get(resource, 0)
        if resource not in NATIVE_RESOURCES and not (incoming and is_scalar(resource)):
            continue
        allocatable, largest, offered = _supply(cycle.snapshot.nodes, resource)
        placed = cycle.snapshot.tally(Requested(resource, accounting, non_zero and resource in ("cpu", "memory")))
        placed = np.zeros(len(rows), np.int64) if cycle.scores_empty_nodes else placed.take(rows)
        offered = None if offered is None else offered.take(rows)
        yield ResourceUsage(weight, incoming, placed, allocatable.take(rows), largest, offered)


def _supply(table: NodeTable, resource: str) -> tuple[Array, int, Mask | None]:
    def build() -> tuple[Array, int, Mask | None]:
        allocatable, largest = table.allocatable(resource), table.largest(resource)
        divisor = np.maximum(allocatable, 1).astype(np.float64 if largest < EXACT_AS_FLOAT else np.int64)
        return divisor, largest, None if table.offered_everywhere(resource) else allocatable > 0

    return table.memo(("supply", resource), build)
