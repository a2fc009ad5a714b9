"""Rolling updates. A pod is available once it has a node and its volumes; probes and grace periods take no time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from scheduling.controllers.attachments import waits_for_volume_of
from scheduling.controllers.cluster import Origin, SimulatedCluster
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod

ChoosePod = Callable[[Sequence[Pod]], Pod]


def scaled(value: int | str, total: int, round_up: bool) -> int:
    """Returns the number of pods that a count, or a percentage of `total`, stands for."""
    if isinstance(value, int) or not value.endswith("%"):
        return int(value)
    hundredths = int(value[:-1]) * total
    return -(-hundredths // 100) if round_up else hundredths // 100


class RolloutState(Struct):
    kind: str
    workload: str
    replicas: int
    updated: int
    max_surge: int
    max_unavailable: int
    complete: bool
    waiting: list[str]  # the first of its new pods that are not available
    refused: bool = False  # admission refuses one of those
    waits_for_volume: bool = False  # one of those has a node, but an old pod has its volume on another


class Rollout:
    """A rolling update. Call `step` whenever the scheduler is idle; it returns whether it changed anything."""

    def __init__(self, cluster: SimulatedCluster, workload: Resource, total: int, surge: int, unavailable: int) -> None:
        self._cluster, self._workload = cluster, workload
        self._total, self._surge = total, surge
        self._unavailable = unavailable if surge or unavailable else 1
        self._waiting: list[str] = []  # new pods that are not available yet

    def step(self) -> bool:
        raise NotImplementedError

    def outstanding(self) -> int:
        """Returns how many replicas are not yet running with the new template."""
        raise NotImplementedError

    def old_pods(self) -> list[str]:
        """Returns the keys of the old pods that have not been deleted yet."""
        raise NotImplementedError

    def state(self) -> RolloutState:
        self._forget_placed()
        workload, left, limits = self._workload, self.outstanding(), (self._surge, self._unavailable)
        is_refused = any(key in self._cluster.refused for key in self._waiting)
        progress = self._total, self._total - left, *limits, not left, self._waiting[:20]
        return RolloutState(
            workload.kind, workload.key, *progress, is_refused, any(map(self._waits_for_volume, self._waiting))
        )

    def _forget_placed(self) -> None:
        self._waiting = [key for key in self._waiting if self._cluster.is_waiting(key) or self._waits_for_volume(key)]

    def _waits_for_volume(self, key: str) -> bool:
        snapshot = self._cluster.snapshot
        if not ((pod := snapshot.pods.get(key)) and pod.shape.claims):
            return False
        return any(
            waits_for_volume_of(pod, old, snapshot) for old in filter(None, map(snapshot.pods.get, self.old_pods()))
        )

    def _create(self, pods: Sequence[Pod]) -> None:
        self._cluster.create(pods)
        self._waiting += [pod.key for pod in pods]

    def _delete(self, keys: Sequence[str]) -> None:
        pods = self._cluster.snapshot.pods
        self._cluster.delete([pods[key] for key in keys if key in pods])


class SurgingRollout(Rollout):
    """A Deployment's rollout, in which any new pod can replace any old one."""

    def start(
        self, old: Sequence[Pod], current: Sequence[Pod], fresh: Iterator[Pod], choose: ChoosePod | None = None
    ) -> None:
        """Starts the rollout. Old pods are deleted from the end of `old`, or as `choose` picks among equals."""
        self._choose = choose
        self._old, self._new, self._fresh = [pod.key for pod in old], len(current), fresh
        self._waiting = [pod.key for pod in current]

    def step(self) -> bool:
        self._forget_placed()
        # Of the pods that count, all but `unavailable` must stay. Old ones without a node are the first to go.
        spare = len(self._old) + self._new - len(self._waiting) - (self._total - self._unavailable)
        leaving = [self._take_old() for _ in range(min(spare, len(self._old)))]
        self._delete(leaving)
        room = min(self._total + self._surge - len(self._old), self._total) - self._new
        arriving = list(islice(self._fresh, max(room, 0)))
        self._create(arriving)
        self._new += len(arriving)
        return bool(leaving or arriving)

    def _take_old(self) -> str:
        pods = self._cluster.snapshot.pods
        if not self._choose or not (old := [pods[key] for key in self._old if key in pods]):
            return self._old.pop()
        crowd = Counter(pod.node_name for pod in old)
        most = max(crowd.values())
        unplaced, crowded = [pod for pod in old if not pod.node_name], [p for p in old if crowd[p.node_name] == most]
        self._old.remove(key := (unplaced[0] if unplaced else self._choose(crowded)).key)
        return key

    def outstanding(self) -> int:
        return self._total - self._new + len(self._waiting)

    def old_pods(self) -> list[str]:
        return self._old


class PairedRollout(Rollout):
    """A StatefulSet's or a DaemonSet's rollout, in which each old pod has its own replacement."""

    def start(self, pairs: Sequence[tuple[Pod, Pod]], others: Sequence[Pod]) -> None:
        """Starts replacing the (old, new) pairs in order. `others` hold the rollout up while they have no node."""
        self._pairs = list(reversed(pairs))
        self._waiting = [pod.key for pod in others]
        self._leaving_after: dict[str, str] = {}

    def step(self) -> bool:
        self._forget_placed()
        leaving = [self._leaving_after.pop(key) for key in list(self._leaving_after) if key not in self._waiting]
        room = (self._surge or self._unavailable) - len(self._waiting)
        pairs = [self._pairs.pop() for _ in range(min(room, len(self._pairs)))]
        for old, new in pairs:
            self._cluster.origins[new.key] = Origin("new", old.node_name)
            if self._surge and old.node_name:
                self._leaving_after[new.key] = old.key
            else:
                leaving.append(old.key)
        self._delete(leaving)
        self._create([new for _, new in pairs])
        return bool(leaving or pairs)

    def outstanding(self) -> int:
        return len(self._pairs) + len(self._waiting)

    def old_pods(self) -> list[str]:
        return [*self._leaving_after.values(), *(old.key for old, _ in self._pairs)]
