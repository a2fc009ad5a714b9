"""PodFitsResources and the resource priorities. Demand is the containers' requests: no init containers or overhead."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType

import numpy as np

from scheduling.engine.arithmetic import percent
from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.plugin import Check, Cycle
from scheduling.engine.plugins.classic.base import TOP_SCORE
from scheduling.engine.plugins.node_resources_fit import Insufficient
from scheduling.engine.tally import PodCount, Tally
from scheduling.engine.verdict import Finding, first_of, where
from scheduling.engine.view import View
from scheduling.kube.quantity import to_amount
from scheduling.kube.shape import Shape

RESOURCE_NAMES = MappingProxyType({"pods": "PodCount", "cpu": "CPU", "memory": "Memory"})


class Demanded(Tally, frozen=True):
    resource: str

    def amount(self, shape: Shape) -> int:
        total = sum(c.requests.get(self.resource, 0) for c in shape.containers if c.role == "container")
        return to_amount(self.resource, total)


class _ResourcesCheck(Check):
    def __init__(self, shape: Shape) -> None:
        demands = [(name, Demanded(name).amount(shape), Demanded(name)) for name in ("cpu", "memory")]
        self._wanted: list[tuple[str, int, Tally]] = [("pods", 1, PodCount())]
        self._wanted += demands if any(amount for _, amount, _ in demands) else []

    def filter(self, view: View) -> Sequence[Finding]:
        return first_of(*(self._shortage(view, *wanted) for wanted in self._wanted))

    def _shortage(self, view: View, resource: str, amount: int, tally: Tally) -> list[Finding]:
        allocatable = view.take(view.snapshot.nodes.allocatable(resource))
        free = allocatable - view.count(tally)
        failed = free < amount
        if resource != "pods":
            failed &= allocatable > 0  # in 2015, a capacity of 0 meant unlimited
        fault = Insufficient(
            f"Node didn't have enough resource: {RESOURCE_NAMES[resource]}", False, resource=resource, requested=amount
        )
        return where(failed, fault, free=free, allocatable=allocatable)


def pod_fits_resources(cycle: Cycle, reason: str) -> Check:
    return _ResourcesCheck(cycle.pod.shape)


def least_requested(cycle: Cycle, rows: Rows) -> Ints:
    cpu, memory = (_tenths(capacity - used, capacity) for used, capacity in _usage(cycle, rows))
    return (cpu + memory) // 2


def most_requested(cycle: Cycle, rows: Rows) -> Ints:
    cpu, memory = (_tenths(used, capacity) for used, capacity in _usage(cycle, rows))
    return (cpu + memory) // 2


def balanced_resource_allocation(cycle: Cycle, rows: Rows) -> Ints:
    cpu, memory = (np.where(whole > 0, used / np.maximum(whole, 1), 1.0) for used, whole in _usage(cycle, rows))
    return np.where((cpu < 1) & (memory < 1), TOP_SCORE - np.abs(cpu - memory) * TOP_SCORE, 0).astype(np.int64)


def _usage(cycle: Cycle, rows: Rows) -> Iterator[tuple[Ints, Ints]]:
    """Yields (used including the new pod, capacity) for CPU, and then for memory."""
    for tally in (Demanded("cpu"), Demanded("memory")):
        used = cycle.snapshot.tally(tally).take(rows) + tally.amount(cycle.pod.shape)
        yield used, cycle.snapshot.nodes.allocatable(tally.resource).take(rows)


def _tenths(part: Ints, capacity: Ints) -> Ints:
    """Returns `part / capacity` in whole tenths, or 0 where the capacity is 0 or exceeded."""
    part = np.where((part >= 0) & (part <= capacity), part, 0)
    return percent(part, np.maximum(capacity, 1), int(capacity.max())) // 10
