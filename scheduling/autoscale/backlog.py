"""The pods that wait for a scale-up, as columns.

Spread over zones makes a plan of about as many steps as pods, so a step must not look at each pod in turn. It evaluates
one, and reads from that pod's failures which of its peers would fail as well.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, reduce

import numpy as np

from scheduling.autoscale.constraints import DECIDED_BY_CONSTRAINTS, CrossNodeConstraints
from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.attempt import FilterColumn
from scheduling.engine.demand import demand_of
from scheduling.engine.plugins.node_ports import NodePorts
from scheduling.engine.plugins.node_resources_fit import Insufficient, NodeResourcesFit
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Requested
from scheduling.engine.verdict import Finding, any_failed
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_daemon


class Partition:
    """Positions, divided into classes that are numbered in the order of their first members."""

    def __init__(self, keys: Iterable[Hashable]) -> None:
        self.number_of: dict[Hashable, int] = {}
        self.numbers: Rows = np.fromiter((self.number_of.setdefault(key, len(self.number_of)) for key in keys), np.intp)
        self._members = np.argsort(self.numbers, kind="stable")
        self._starts: list[int] = [0, *np.cumsum(np.bincount(self.numbers)).tolist()]

    def __len__(self) -> int:
        return len(self.number_of)

    def members(self, number: int) -> Rows:
        return self._members[self._starts[number] : self._starts[number + 1]]

    def class_of(self, position: int) -> Rows:
        return self.members(self.numbers.item(position))

    def classes_of(self, positions: Mask | list[int]) -> Mask:
        """Returns all members of the classes that these positions are in."""
        chosen = np.zeros(len(self), np.bool_)
        chosen[self.numbers[positions]] = True
        return chosen.take(self.numbers)

    def last_of_each(self, positions: Rows) -> list[int]:
        """Returns, for each class that has some of these positions, the last of them."""
        last = np.full(len(self), -1)
        np.maximum.at(last, self.numbers.take(positions), positions)
        found: list[int] = last[last >= 0].tolist()
        return found


class Backlog:
    """A *position* is an index in `pods`, which are in name order.

    `groups` are cluster-autoscaler's equivalence groups: the pods with the same controller and shape. Bare and
    DaemonSet pods each form their own. `peers` have equal constraints or, where those are not known, the same shape.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        pods: Sequence[Pod],
        constraints_of: Callable[[Pod], CrossNodeConstraints | None] = lambda _: None,
    ) -> None:
        self._scheduler = scheduler
        self.pods = sorted(pods, key=lambda pod: pod.key)
        self.keys = np.array([pod.key for pod in self.pods], object)
        self._position_of = {pod.key: position for position, pod in enumerate(self.pods)}
        self._as_given = self.positions_of(pods)
        # A nominated pod has no peer, as it does not count against itself.
        self.constraints = [None if pod.nominated_node else constraints_of(pod) for pod in self.pods]
        self.peers = Partition(
            known or (pod.key if pod.nominated_node else pod.shape)
            for pod, known in zip(self.pods, self.constraints, strict=True)
        )
        self.groups = Partition(pod.shape if pod.shape.owner and not is_daemon(pod) else pod.key for pod in self.pods)
        self.shapes = Partition(pod.shape for pod in self.pods)
        self._demands = [demand_of(pod.shape, scheduler.release.accounting) for pod in self.pods]
        self._ports = Partition(demand.host_ports for demand in self._demands).numbers
        self._requests: dict[str, Ints] = {"pods": np.ones(len(pods), np.int64)}
        self._by_size: dict[tuple[int, int], Rows] = {}
        self.waiting: Mask = np.ones(len(pods), np.bool_)
        self.leading: Mask = np.zeros(len(pods), np.bool_)  # the first waiting pod of each group
        self.leading[np.unique(self.groups.numbers, return_index=True)[1]] = True

    def __len__(self) -> int:
        """Returns how many pods still wait."""
        return int(np.count_nonzero(self.waiting))

    def positions_of(self, pods: Iterable[Pod]) -> Rows:
        return np.fromiter((self._position_of[pod.key] for pod in pods), np.intp)

    def in_given_order(self) -> Rows:
        return self._as_given[self.waiting.take(self._as_given)]

    def group_of(self, position: int) -> Rows:
        """Returns the waiting pods of this pod's group."""
        members = self.groups.class_of(position)
        return members[self.waiting.take(members)]

    def in_groups_of(self, leaders: Mask) -> Mask:
        """Returns the waiting pods of these pods' groups."""
        return self.groups.classes_of(leaders) & self.waiting

    def remove(self, pods: Iterable[Pod]) -> None:
        positions = self.positions_of(pods)
        leaders = positions[self.leading.take(positions)]
        self.waiting[positions] = self.leading[positions] = False
        for position in leaders.tolist():
            self.leading[self.group_of(position)[:1]] = True

    def largest_first(self, among: Mask, node: Node) -> Rows:
        """Orders pods by the share of the node's CPU and memory that they request, and then by name."""
        offered = node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0)
        if offered not in self._by_size:
            sizes = np.zeros(len(self.pods))
            for resource, amount in zip(("cpu", "memory"), offered, strict=True):
                if amount:
                    sizes += self._requested(resource) / amount
            self._by_size[offered] = np.argsort(-sizes, kind="stable")
        return self._by_size[offered][among.take(self._by_size[offered])]

    def too_large_for(self, snapshot: Snapshot, names: Sequence[str]) -> Mask:
        """Returns pods that NodeResourcesFit rejects on all these nodes, going by CPU and memory alone."""
        rows, too_large = [snapshot.nodes.row_of[name] for name in names], np.zeros(len(self.pods), np.bool_)
        for resource in ("cpu", "memory"):
            requested = snapshot.tally(Requested(resource, self._scheduler.release.accounting))
            free = snapshot.nodes.allocatable(resource)[rows] - requested[rows]
            too_large |= self._requested(resource) > free.max(initial=0)
        return too_large & self._needs_room

    @cached_property
    def _needs_room(self) -> Mask:
        frameworks = map(self._scheduler.framework_for, self.pods)
        checked = (NodeResourcesFit.name in each.profile.points.get("filter", ()) for each in frameworks)
        return np.array([bool(known and has) for known, has in zip(self.constraints, checked, strict=True)], np.bool_)

    def failing_like(self, position: int, filters: Sequence[FilterColumn], rows: Rows) -> Rows:
        """Given filters that between them reject this pod on all these nodes, returns the pods that they must reject
        there too. Some others may fail as well."""
        peers = self.peers.class_of(position)
        if len(peers) == 1:
            return peers
        if self.constraints[position] is None:
            return peers if self._scheduler.is_like_its_peers(self.pods[position]) else np.array([position])
        by_plugin = {column.plugin: column.findings for column in filters if column.findings}
        decided = any_failed(each for plugin in by_plugin.keys() & DECIDED_BY_CONSTRAINTS for each in by_plugin[plugin])
        rows = rows if decided is None else rows[~decided.take(rows)]
        if (held := any_failed(by_plugin.get(NodePorts.name, ()))) is not None and held.take(rows).any():
            peers, rows = peers[self._ports.take(peers) == self._ports[position]], rows[~held.take(rows)]
        if len(rows) and (findings := by_plugin.get(NodeResourcesFit.name)):
            most_free, rows = _shortages(findings, rows)
            for resource, amount in most_free.items():
                peers = peers[self._requested(resource).take(peers) > amount]
        if len(rows):  # another filter rejects it there
            peers = peers[self.shapes.numbers.take(peers) == self.shapes.numbers[position]]
        return peers

    def _requested(self, resource: str) -> Ints:
        if resource not in self._requests:
            amounts = (demand.requests.get(resource, 0) for demand in self._demands)
            self._requests[resource] = np.fromiter(amounts, np.int64)
        return self._requests[resource]


def _shortages(findings: Sequence[Finding], rows: Rows) -> tuple[dict[str, int], Rows]:
    """Blames each node that lacks room on the resource of which it is shortest.

    Returns the most that is free of each resource on the nodes that are blamed on it, and the nodes that have room.
    """
    faults = [fault for finding in findings if isinstance(fault := finding.faults[0], Insufficient)]
    free = [finding.operands["free"].take(rows) for finding in findings]
    shares = [
        np.where(finding.failed.take(rows), amounts / fault.requested, np.inf)
        for finding, fault, amounts in zip(findings, faults, free, strict=True)
    ]
    least = reduce(np.minimum, shares)
    has_room, most_free = least == np.inf, {}
    for fault, amounts, share in zip(faults, free, shares, strict=True):
        if len(blamed := amounts[(share == least) & ~has_room]):
            # Not below 0, since a pod that requests none of a resource fits however overcommitted it is.
            most_free[fault.resource] = max(int(blamed.max()), 0)
    return most_free, rows[has_room]
