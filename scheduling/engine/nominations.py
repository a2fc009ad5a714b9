"""Pending pods that are nominated to a node. They hold their room there against pods of no higher priority."""

from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from scheduling.engine.arrays import Ints
from scheduling.engine.node_table import NodeTable
from scheduling.engine.placed_pods import PlacedPodIndex
from scheduling.engine.tally import Tally
from scheduling.kube.placement import AffinityTerm
from scheduling.kube.pod import Pod

Rank = tuple[int, str]  # priority and scheduler name, which decide whom a nominee counts against


class Nominations:
    """The nominated pods, with tallies: a wave of preemptions leaves thousands, and every attempt counts them."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}
        self._row_of: Mapping[str, int] = {}
        self._censuses: dict[Rank, PlacedPodIndex] = {}

    def on(self, node_name: str) -> Collection[Pod]:
        return self._by_node.get(node_name, {}).values()

    def add(self, pod: Pod) -> None:
        self.pods[pod.key] = self._by_node.setdefault(pod.nominated_node, {})[pod.key] = pod
        self._count(pod)

    def discard(self, key: str) -> None:
        if (pod := self.pods.pop(key, None)) is None:
            return
        del self._by_node[pod.nominated_node][key]
        if not self._by_node[pod.nominated_node]:
            del self._by_node[pod.nominated_node]
        if pod.nominated_node in self._row_of:
            placed = self._censuses[_rank(pod)]
            placed.remove(pod.bound_to(pod.nominated_node))
            if not placed.shapes:
                del self._censuses[_rank(pod)]

    def placed_by_priority(self, nodes: NodeTable) -> Mapping[Rank, PlacedPodIndex]:
        """Returns the nominees whose node exists, indexed as if placed there, by priority and scheduler name."""
        if nodes.row_of is not self._row_of:
            self._row_of, self._censuses = nodes.row_of, {}
            for pod in self.pods.values():
                self._count(pod)
        return self._censuses

    def _count(self, pod: Pod) -> None:
        if pod.nominated_node in self._row_of:
            if _rank(pod) not in self._censuses:
                self._censuses[_rank(pod)] = PlacedPodIndex(self._row_of, ())
            self._censuses[_rank(pod)].add(pod.bound_to(pod.nominated_node))


class Nominees:
    """The nominated pods that count against one pod: not itself, nor those of a lower priority or another scheduler."""

    def __init__(self, pod: Pod, nominations: Nominations, nodes: NodeTable, handled: Callable[[str], bool]) -> None:
        self._key, self._nominations, self._nodes = pod.key, nominations, nodes
        self._censuses = {
            (priority, scheduler): placed
            for (priority, scheduler), placed in nominations.placed_by_priority(nodes).items()
            if priority >= pod.shape.priority and handled(scheduler)
        }
        own = nominations.pods.get(pod.key)
        self._own = own if own and own.nominated_node in nodes.row_of and _rank(own) in self._censuses else None

    def __bool__(self) -> bool:
        """Returns False only if no nominee counts. It may return True when the only nominee is the pod itself."""
        return bool(self._censuses)

    def on(self, node_name: str) -> list[Pod]:
        return [pod for pod in self._nominations.on(node_name) if pod.key != self._key and _rank(pod) in self._censuses]

    def tally(self, tally: Tally) -> Ints:
        column = np.zeros(self._nodes.size, np.int64)
        for placed in self._censuses.values():
            column += placed.tally(tally)
        if self._own:
            column[self._nodes.row_of[self._own.nominated_node]] -= tally.amount(self._own.shape)
        return column

    def terms_selecting(self, labels: Mapping[str, str]) -> Iterator[AffinityTerm]:
        """Yields the nominees' affinity terms that match these labels. The pod's own may be included, and tally 0."""
        return (term for _, placed in sorted(self._censuses.items()) for term in placed.terms_selecting(labels))


def _rank(pod: Pod) -> Rank:
    return pod.shape.priority, pod.shape.scheduler_name
