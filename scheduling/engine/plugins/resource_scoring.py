"""What NodeResourcesFit's and NodeResourcesBalancedAllocation's scores both start from."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.demand import NATIVE_RESOURCES, is_scalar
from scheduling.engine.plugin import Cycle
from scheduling.engine.release import Accounting
from scheduling.engine.tally import Requested
from scheduling.kube.manifest import Manifest


class Usage(NamedTuple):
    """One resource, with an entry for each scored node."""

    weight: int
    incoming: int
    placed: Ints
    allocatable: Ints  # 1 where the node has none, so that it can always divide
    largest: int
    offered: Mask | None  # the nodes that have any, or None if all do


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
) -> Iterator[Usage]:
    """Leaves out a scalar resource that the pod does not ask for."""
    table = cycle.snapshot.nodes
    for resource, weight in weights:
        incoming = requests.get(resource, 0)
        if resource not in NATIVE_RESOURCES and not (incoming and is_scalar(resource)):
            continue
        allocatable = table.allocatable(resource).take(rows)
        offered = None
        if not table.offered_everywhere(resource):
            offered, allocatable = allocatable > 0, np.maximum(allocatable, 1)
        placed = cycle.snapshot.tally(Requested(resource, accounting, non_zero and resource in ("cpu", "memory")))
        placed = np.zeros_like(allocatable) if cycle.scores_empty_nodes else placed.take(rows)
        yield Usage(weight, incoming, placed, allocatable, table.largest(resource), offered)
