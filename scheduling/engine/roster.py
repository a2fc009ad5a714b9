"""Every node's pods in the order of their importance, which is how preemption reads them.

Each matrix has a column for each node, and a row for each *slot*: a place in that order.
"""

import math
from collections.abc import Callable, Collection, Hashable

import numpy as np

from scheduling.engine.arrays import Array, Ints
from scheduling.engine.memo import Memo
from scheduling.engine.node_table import NodeTable
from scheduling.kube.manifest import epoch_seconds
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape

NO_POD = 2**40  # the priority of an empty slot, which nothing outranks


class Roster:
    def __init__(self, nodes: NodeTable) -> None:
        self._row_of = nodes.row_of
        self.stale = set(nodes.names)
        self.shapes: dict[Shape, int] = {}  # numbered from 1, since 0 marks an empty slot
        self.pods: list[list[Pod]] = [[] for _ in nodes.names]  # by node, then by slot
        self.keys: Array = np.zeros((0, nodes.size), np.bytes_)
        self.shape_numbers = np.zeros((0, nodes.size), np.intp)
        self.priorities = np.zeros((0, nodes.size), np.int64)
        self.start_times = np.zeros((0, nodes.size), np.float64)
        self._values = Memo(256)

    def refresh(self, pods_on: Callable[[str], Collection[Pod]]) -> None:
        if not self.stale:
            return
        ranked = {self._row_of[name]: sorted(map(_ranked, pods_on(name))) for name in self.stale}
        self.stale.clear()
        changed = list(ranked)
        self.shape_numbers[:, changed], self.priorities[:, changed] = 0, NO_POD
        for row, entries in ranked.items():
            self.pods[row] = [pod for *_, pod in entries]
        if placed := [(slot, row, *entry) for row, entries in ranked.items() for slot, entry in enumerate(entries)]:
            slots, rows, negated_priorities, start_times, keys, pods = zip(*placed, strict=True)
            encoded, at = np.array([key.encode() for key in keys]), (np.array(slots), np.array(rows))
            self._make_room(max(slots) + 1, encoded)
            self.keys[at], self.start_times[at] = encoded, start_times
            self.shape_numbers[at] = [self.shapes.setdefault(pod.shape, len(self.shapes) + 1) for pod in pods]
            self.priorities[at] = np.negative(negated_priorities)

    def per_shape(self, key: Hashable, value_of: Callable[[Shape], int]) -> Ints:
        """A value for each shape number, kept under `key`."""
        known = self._values.get(key, lambda: [np.zeros(1, np.int64)])
        if len(known[0]) <= len(self.shapes):
            added = list(self.shapes)[len(known[0]) - 1 :]
            known[0] = np.append(known[0], np.fromiter(map(value_of, added), np.int64, len(added)))
        return known[0]

    def _make_room(self, slots: int, keys: Array) -> None:
        def padded(matrix: Array, empty: object) -> Array:
            return np.vstack((matrix, np.full((slots - len(matrix), matrix.shape[1]), empty, matrix.dtype)))

        if keys.itemsize > self.keys.itemsize:
            self.keys = self.keys.astype(keys.dtype)
        if slots > len(self.keys):
            self.keys, self.shape_numbers = padded(self.keys, b""), padded(self.shape_numbers, 0)
            self.priorities, self.start_times = padded(self.priorities, NO_POD), padded(self.start_times, 0)


def _ranked(pod: Pod) -> tuple[int, float, str, Pod]:
    """Higher priority first, then the earlier start. A pod that has not started counts as starting now."""
    return -pod.shape.priority, epoch_seconds(pod.started) if pod.started else math.inf, pod.key, pod
