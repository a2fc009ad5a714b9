"""The scheduling queue, on a simulated clock: pods are active, backing off, or parked until something helps them."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from scheduling.kube.pod import Pod

# An attempt takes this long on the clock, which is about the pace of a real scheduler.
ATTEMPT_SECONDS = 0.01


@dataclass(slots=True, eq=False)
class _Entry:
    pod: Pod
    failures: int = 0
    enqueued_at: float = 0.0
    ready_at: float = 0.0
    rejected_by: tuple[str, ...] = ()


class SchedulingQueue:
    def __init__(self, pods: Iterable[Pod], initial_backoff: int, max_backoff: int, early_exit: bool) -> None:
        """Queues the pods. Those of equal priority start in name order, as a real scheduler lists them."""
        self.now = 0.0
        self._initial_backoff, self._max_backoff, self._early_exit = initial_backoff, max_backoff, early_exit
        self._serial = itertools.count()
        self._entries: dict[str, _Entry] = {}
        self._active: list[tuple[int, float, int, _Entry]] = []
        self._backoff: list[tuple[float, int, int, _Entry]] = []
        self._parked: dict[tuple[str, ...], dict[str, _Entry]] = {}
        for pod in sorted(pods, key=lambda pod: pod.key):
            self.add(pod)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    @property
    def waiting(self) -> int:
        """Returns roughly how many pods are active or backing off."""
        return len(self._active) + len(self._backoff)

    def add(self, pod: Pod) -> None:
        """Queues a new or updated pod for an immediate attempt."""
        old = self._entries.get(pod.key)
        self.forget(pod.key)
        self._entries[pod.key] = entry = _Entry(pod, old.failures if old else 0, self.now)
        self._activate(entry)

    def forget(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._parked.get(entry.rejected_by, {}).pop(key, None)

    def pop(self) -> Pod | None:
        """Returns the next pod, advancing the clock if all are backing off, or None if only parked pods remain."""
        while self._active or self._backoff:
            while self._backoff and self._backoff[0][0] <= self.now:
                self._activate(heapq.heappop(self._backoff)[-1])
            if not self._active and not self._early_exit:
                self.now = self._backoff[0][0]
                continue
            entry = heapq.heappop(self._active)[-1] if self._active else heapq.heappop(self._backoff)[-1]
            if self._entries.get(entry.pod.key) is entry:
                self.now += ATTEMPT_SECONDS
                return entry.pod
        return None

    def park(self, pod: Pod, rejected_by: tuple[str, ...]) -> None:
        """Parks a pod that failed. Does nothing if the pod was updated or forgotten in the meantime."""
        entry = self._entries.get(pod.key)
        if entry is None or entry.pod is not pod:
            return
        entry.failures += 1
        delay = min(self._initial_backoff << min(entry.failures - 1, 62), self._max_backoff)
        entry.enqueued_at, entry.ready_at, entry.rejected_by = self.now, math.floor(self.now + delay), rejected_by
        self._parked.setdefault(rejected_by, {})[pod.key] = entry

    def wake(self, test_for: Callable[[tuple[str, ...]], Callable[[Pod], bool] | None]) -> None:
        """Retries the parked pods that pass `test_for(rejecting plugins)`. A test of None retries none of them."""
        for rejected_by, parked in self._parked.items():
            if parked and (helped := test_for(rejected_by)):
                for key in [key for key, entry in parked.items() if helped(entry.pod)]:
                    self.retry(key)

    def retry(self, key: str) -> None:
        entry = self._entries.get(key)
        if entry and self._parked.get(entry.rejected_by, {}).pop(key, None):
            heapq.heappush(self._backoff, (entry.ready_at, -entry.pod.shape.priority, next(self._serial), entry))

    def _activate(self, entry: _Entry) -> None:
        heapq.heappush(self._active, (-entry.pod.shape.priority, entry.enqueued_at, next(self._serial), entry))
