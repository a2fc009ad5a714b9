"""Every node's pods in the order of their importance, as matrices with a row per node. Preemption reads these."""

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
    def __init__(self, nodes: NodeTable, pods_on: Callable[[str], Collection[Pod]]) -> None:
        self._row_of, self._pods_on = nodes.row_of, pods_on
        self.stale = set(nodes.names)
        self.shapes: dict[Shape, int] = {}  # numbered from 1, since 0 marks an empty slot
        self.counts = np.zeros(nodes.size, np.intp)
        self.pods: Array = np.full((nodes.size, 0), None)
        self.shape_numbers = np.zeros((nodes.size, 0), np.intp)
        self.priorities = np.zeros((nodes.size, 0), np.int64)
        self.start_times = np.zeros((nodes.size, 0), np.float64)
        self.lowest_priorities = np.full(nodes.size, NO_POD)
        self._values = Memo(256)

    def refresh(self) -> None:
        for name in self.stale & self._row_of.keys():
            self._fill(self._row_of[name], sorted(map(_ranked, self._pods_on(name))))
        self.stale.clear()

    def per_shape(self, key: Hashable, value_of: Callable[[Shape], int]) -> Ints:
        """A value for each shape number, kept under `key`."""
        known = self._values.get(key, lambda: [np.zeros(1, np.int64)])
        if len(known[0]) <= len(self.shapes):
            added = list(self.shapes)[len(known[0]) - 1 :]
            known[0] = np.append(known[0], np.fromiter(map(value_of, added), np.int64, len(added)))
        return known[0]

    def _fill(self, row: int, ranked: list[tuple[int, float, str, Pod]]) -> None:
        count = self.counts[row] = len(ranked)
        if count > self.pods.shape[1]:
            self._widen(count + 8 - self.pods.shape[1])
        self.pods[row], self.shape_numbers[row], self.priorities[row] = None, 0, NO_POD
        self.lowest_priorities[row] = -ranked[-1][0] if ranked else NO_POD
        if ranked:
            negated_priorities, start_times, _, pods = zip(*ranked, strict=True)
            self.pods[row, :count] = np.fromiter(pods, object, count)
            self.shape_numbers[row, :count] = [self.shapes.setdefault(p.shape, len(self.shapes) + 1) for p in pods]
            self.priorities[row, :count] = np.negative(negated_priorities)
            self.start_times[row, :count] = start_times

    def _widen(self, slots: int) -> None:
        def padded(matrix: Array, empty: object) -> Array:
            return np.hstack((matrix, np.full((len(matrix), slots), empty, matrix.dtype)))

        self.pods, self.shape_numbers = padded(self.pods, None), padded(self.shape_numbers, 0)
        self.priorities, self.start_times = padded(self.priorities, NO_POD), padded(self.start_times, 0)


def _ranked(pod: Pod) -> tuple[int, float, str, Pod]:
    """Higher priority first, then the earlier start. A pod that has not started counts as starting now."""
    return -pod.shape.priority, epoch_seconds(pod.started) if pod.started else math.inf, pod.key, pod
