"""What is requested and what is left, for groups of nodes. Requests, never usage: that is all a scheduler sees."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scheduling.engine.demand import is_extended
from scheduling.services.inventory import NodeSummary

_MOST_EXTENDED = 2


class Share(NamedTuple):
    resource: str
    requested: int
    allocatable: int

    @property
    def free(self) -> int:
        return max(0, self.allocatable - self.requested)

    @property
    def fraction(self) -> float:
        return self.requested / self.allocatable if self.allocatable else -1


class Opening(NamedTuple):
    """All that is free on one node, and so a pod that would fit there."""

    node: str
    free: list[tuple[str, int]]


@dataclass(frozen=True)
class NodeGroup:
    names: tuple[str, ...]
    nodes: Sequence[NodeSummary]
    resources: Sequence[str]

    @cached_property
    def open_nodes(self) -> list[NodeSummary]:
        return [node for node in self.nodes if not node.unschedulable]

    @property
    def cordoned(self) -> int:
        return len(self.nodes) - len(self.open_nodes)

    @cached_property
    def shares(self) -> list[Share]:
        """Of the nodes that are not cordoned. What one node has over-committed frees nothing on another."""
        shares = []
        for resource in self.resources:
            allocatable = sum(node.allocatable.get(resource, 0) for node in self.open_nodes)
            shares.append(Share(resource, allocatable - sum(self._free[resource]), allocatable))
        return shares

    @cached_property
    def largest(self) -> list[Opening]:
        """For each resource, the node with the most of it free, unless another of these has as much of everything."""
        with_slot = [at for at, node in enumerate(self.open_nodes) if free_on(node, "pods")]
        vectors = {tuple(self._free[resource][at] for resource in self.resources): at for at in reversed(with_slot)}
        best = {
            max(vectors, key=lambda vector: (vector[axis], vector)) for axis in range(len(self.resources)) if vectors
        }
        kept = [a for a in best if any(a) and not any(a != b and all(map(int.__le__, a, b)) for b in best)]
        offered = [share.allocatable > 0 for share in self.shares]
        return [
            Opening(
                self.open_nodes[vectors[vector]].name,
                [(resource, n) for resource, n, shown in zip(self.resources, vector, offered, strict=True) if shown],
            )
            for vector in sorted(kept, reverse=True)
        ]

    @cached_property
    def _free(self) -> dict[str, list[int]]:
        return {resource: [free_on(node, resource) for node in self.open_nodes] for resource in self.resources}


def free_on(node: NodeSummary, resource: str) -> int:
    return max(0, node.allocatable.get(resource, 0) - node.requested.get(resource, 0))


def share_of(node: NodeSummary, resource: str) -> Share:
    return Share(resource, node.requested.get(resource, 0), node.allocatable.get(resource, 0))


def size_of(node: NodeSummary, resources: Sequence[str]) -> str:
    """A name for the nodes that offer the same. Like machines differ by a little memory, so that is in whole Gi."""
    offered = node.allocatable
    devices = (f"{offered[resource]} {resource}" for resource in resources[2:] if offered.get(resource))
    return ", ".join((f"{offered.get('cpu', 0) / 1000:g} CPU", f"{offered.get('memory', 0) >> 30}Gi", *devices))


def main_resources(nodes: Iterable[NodeSummary]) -> list[str]:
    """CPU, memory, and the extended resources (GPUs, say) that pods ask for on the most nodes."""
    demand: dict[str, int] = defaultdict(int)
    for node in nodes:
        for resource in node.allocatable:
            if "/" in resource and node.allocatable[resource]:
                demand[resource] += resource in node.requested
    extended = sorted(filter(is_extended, demand), key=lambda resource: (-demand[resource], resource))
    return ["cpu", "memory", *extended[:_MOST_EXTENDED]]


def grouped(
    nodes: Iterable[NodeSummary], names_of: Callable[[NodeSummary], tuple[str, ...]], resources: Sequence[str]
) -> list[NodeGroup]:
    members: dict[tuple[str, ...], list[NodeSummary]] = defaultdict(list)
    for node in nodes:
        members[names_of(node)].append(node)
    return [NodeGroup(names, members[names], resources) for names in sorted(members)]
