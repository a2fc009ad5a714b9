"""What is requested and what is left, for groups of nodes. Requests, never usage: that is all a scheduler sees."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from scheduling.engine.demand import is_extended
from scheduling.kube.node_states import OUT_OF_SERVICE, NodeState
from scheduling.services.inventory import NodeSummary

_MOST_EXTENDED = 2

_Room = tuple[int, ...]  # what is free on a node, for each of a group's resources


class ResourceShare(NamedTuple):
    resource: str
    requested: int
    allocatable: int

    @property
    def free(self) -> int:
        return max(0, self.allocatable - self.requested)

    @property
    def fraction(self) -> float:
        return self.requested / self.allocatable if self.allocatable else -1


class FreeSpace(NamedTuple):
    """All that is free on one node, and so a pod that would fit there."""

    node: str
    free: list[tuple[str, int]]


@dataclass(frozen=True)
class CapacityGroup:
    names: tuple[str, ...]
    nodes: Sequence[NodeSummary]
    resources: Sequence[str]

    @cached_property
    def open_nodes(self) -> list[NodeSummary]:
        return [node for node in self.nodes if node.in_service]

    @property
    def cordoned(self) -> int:
        return sum(node.unschedulable for node in self.nodes)

    @property
    def out_of_service(self) -> list[tuple[NodeState, int]]:
        """How many nodes are in each state but schedulable, the worst first."""
        counts = Counter(state for node in self.nodes for state in node.states)
        return [(state, counts[state]) for state in OUT_OF_SERVICE if counts[state]]

    @cached_property
    def shares(self) -> list[ResourceShare]:
        """Of the nodes in service. What one node has over-committed frees nothing on another."""
        totals = {resource: sum(self._offered(resource)) for resource in self.resources}
        return [ResourceShare(resource, total - sum(self._free[resource]), total) for resource, total in totals.items()]

    @cached_property
    def largest(self) -> list[FreeSpace]:
        """For each resource, the node with the most of it free, unless another of these has as much of everything."""
        rooms = zip(*(self._free[resource] for resource in self.resources), strict=True)
        node_with: dict[_Room, str] = {}
        for node, room, slots in zip(self.open_nodes, rooms, self._free_of("pods"), strict=True):
            if slots:
                node_with.setdefault(room, node.name)
        descending = sorted(node_with, reverse=True)
        best = {max(descending, key=itemgetter(axis)) for axis in range(len(self.resources))} if descending else set()
        kept = [room for room in best if any(room) and not any(_within(room, other) for other in best - {room})]
        return [FreeSpace(node_with[room], self._named(room)) for room in sorted(kept, reverse=True)]

    def _named(self, room: _Room) -> list[tuple[str, int]]:
        return [(share.resource, free) for share, free in zip(self.shares, room, strict=True) if share.allocatable]

    @cached_property
    def _free(self) -> dict[str, list[int]]:
        return {resource: self._free_of(resource) for resource in self.resources}

    def _free_of(self, resource: str) -> list[int]:
        left = [node.allocatable.get(resource, 0) - node.requested.get(resource, 0) for node in self.open_nodes]
        return [amount if amount > 0 else 0 for amount in left]

    def _offered(self, resource: str) -> list[int]:
        return [node.allocatable.get(resource, 0) for node in self.open_nodes]


def _within(room: _Room, other: _Room) -> bool:
    return all(own <= theirs for own, theirs in zip(room, other, strict=True))


def share_of(node: NodeSummary, resource: str) -> ResourceShare:
    return ResourceShare(resource, node.requested.get(resource, 0), node.allocatable.get(resource, 0))


def size_of(node: NodeSummary, resources: Sequence[str]) -> str:
    """Returns a name for nodes that offer the same. Similar machines differ by a little memory, so it has whole Gi."""
    offered = node.allocatable
    devices = [f", {offered[resource]} {resource}" for resource in resources[2:] if offered.get(resource)]
    return f"{offered.get('cpu', 0) / 1000:g} CPU, {offered.get('memory', 0) >> 30}Gi{''.join(devices)}"


def main_resources(nodes: Iterable[NodeSummary]) -> list[str]:
    """Returns CPU, memory, and the extended resources, such as GPUs, that are requested on the most nodes."""
    demand: dict[str, int] = defaultdict(int)
    for node in nodes:
        for resource in node.allocatable:
            if "/" in resource and node.allocatable[resource]:
                demand[resource] += resource in node.requested
    extended = sorted(filter(is_extended, demand), key=lambda resource: (-demand[resource], resource))
    return ["cpu", "memory", *extended[:_MOST_EXTENDED]]


def grouped(
    nodes: Iterable[NodeSummary], names_of: Callable[[NodeSummary], tuple[str, ...]], resources: Sequence[str]
) -> list[CapacityGroup]:
    members: dict[tuple[str, ...], list[NodeSummary]] = defaultdict(list)
    for node in nodes:
        members[names_of(node)].append(node)
    return [CapacityGroup(names, members[names], resources) for names in sorted(members)]
