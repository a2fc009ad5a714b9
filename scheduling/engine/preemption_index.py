"""Every node's pods in the order of their importance, which is how preemption reads them.

Each matrix has a column for each node, and a row for each *slot*: a place in that order.
"""

import math
from collections.abc import Callable, Collection, Hashable
from itertools import islice

import numpy as np

from scheduling.engine.arrays import Array, Ints
from scheduling.engine.memo import Memo
from scheduling.engine.node_table import NodeTable
from scheduling.kube.manifest import epoch_seconds
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape

NO_POD = 2**40  # the priority of an empty slot, which nothing outranks


class PreemptionIndex:
    """Each node's pods by importance, as matrices. `keys` and `shapes` only grow, so their numbers stay valid."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self.shapes: dict[Shape, int] = {}  # numbered from 1, since 0 marks an empty slot
        self.pods: list[list[Pod]] = []  # by node, then by slot
        self.key_numbers = np.zeros((0, 0), np.intp)
        self.shape_numbers = np.zeros((0, 0), np.intp)
        self.priorities = np.zeros((0, 0), np.int64)
        self.start_times = np.zeros((0, 0), np.float64)
        self._nodes = NodeTable()
        self._stale: set[str] = set()
        self._number_of_key: dict[str, int] = {}
        self._values = Memo(256)

    def outdate(self, node_name: str) -> None:
        """Marks the node's pods as changed, so that the next `refresh` reads them again."""
        if node_name in self._nodes.row_of:
            self._stale.add(node_name)

    def refresh(self, nodes: NodeTable, pods_on: Callable[[str], Collection[Pod]]) -> None:
        if nodes.names is not self._nodes.names:
            self._move_to(nodes)
        changed = sorted(nodes.row_of[name] for name in self._stale if name in nodes.row_of)
        self._stale.clear()
        if not changed:
            return
        ranked = {row: sorted(map(_ranked, pods_on(nodes.names[row]))) for row in changed}
        self.shape_numbers[:, changed], self.priorities[:, changed] = 0, NO_POD
        for row, entries in ranked.items():
            self.pods[row] = [pod for *_, pod in entries]
        if placed := [(slot, row, *entry) for row, entries in ranked.items() for slot, entry in enumerate(entries)]:
            slots, rows, negated_priorities, start_times, keys, pods = zip(*placed, strict=True)
            at = (np.array(slots), np.array(rows))
            self._make_room(max(slots) + 1)
            self.key_numbers[at] = list(map(self._number, keys))
            self.shape_numbers[at] = [self.shapes.setdefault(pod.shape, len(self.shapes) + 1) for pod in pods]
            self.priorities[at], self.start_times[at] = np.negative(negated_priorities), start_times

    def per_shape(self, key: Hashable, value_of: Callable[[Shape], int]) -> Ints:
        """Returns `value_of` for every shape, indexed by shape number and cached under `key`."""
        known = self._values.get(key, lambda: [np.zeros(1, np.int64)])
        if len(known[0]) <= len(self.shapes):
            added = list(islice(reversed(self.shapes), len(self.shapes) + 1 - len(known[0])))[::-1]
            known[0] = np.append(known[0], np.fromiter(map(value_of, added), np.int64, len(added)))
        return known[0]

    def _number(self, key: str) -> int:
        number = self._number_of_key.setdefault(key, len(self.keys))
        if number == len(self.keys):
            self.keys.append(key)
        return number

    def _move_to(self, nodes: NodeTable) -> None:
        sources, self._nodes = nodes.rows_in(self._nodes), nodes
        self._stale.update(nodes.names[row] for row in np.flatnonzero(sources < 0))
        self.pods = [self.pods[source] if source >= 0 else [] for source in sources.tolist()]
        self._reshape(lambda matrix, empty: np.pad(matrix, ((0, 0), (0, 1)), constant_values=empty).take(sources, 1))

    def _make_room(self, slots: int) -> None:
        if (missing := slots - len(self.priorities)) > 0:
            self._reshape(lambda matrix, empty: np.pad(matrix, ((0, missing), (0, 0)), constant_values=empty))

    def _reshape(self, reshaped: Callable[[Array, int], Array]) -> None:
        self.key_numbers, self.shape_numbers = reshaped(self.key_numbers, 0), reshaped(self.shape_numbers, 0)
        self.priorities, self.start_times = reshaped(self.priorities, NO_POD), reshaped(self.start_times, 0)


def _ranked(pod: Pod) -> tuple[int, float, str, Pod]:
    """Returns a sort key: higher priority first, then earlier start. An unstarted pod counts as starting now."""
    return -pod.shape.priority, epoch_seconds(pod.started) if pod.started else math.inf, pod.key, pod
