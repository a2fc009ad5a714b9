"""The account of one course of events: who waited how long, who was placed or preempted, and on how many nodes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from msgspec import Struct

from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_tied_to_node

KeyAndUid = tuple[str, str]  # key and uid, since a name can be used again


class Waits(Struct):
    total: float
    median: float
    longest: float


class NodesUsed(Struct):
    end: int
    peak: int
    mean: float


class WindowSide(Struct):
    placed: int
    pending: int
    preempted: int
    seconds_pending: Waits
    nodes_used: NodesUsed


@dataclass(slots=True)
class PodRecord:
    node: str = ""  # where it was last placed
    waited: float = 0
    preempted: bool = False


def _occupies(pod: Pod) -> bool:
    """Returns whether the pod keeps its node in use. DaemonSet and static pods do not."""
    return bool(pod.node_name) and not is_tied_to_node(pod)


class ReplayMetrics:
    """Times are seconds since the window began."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        self.pods = {pod.key: pod for pod in pods}
        self.outcomes: dict[KeyAndUid, PodRecord] = {}
        self._waiting_since = {key: 0.0 for key, pod in self.pods.items() if not pod.node_name}
        self._load = Counter(pod.node_name for pod in self.pods.values() if _occupies(pod))
        self._now = self._node_seconds = 0.0
        self._most_nodes = self.nodes_used

    @property
    def pending(self) -> int:
        return len(self._waiting_since)

    @property
    def nodes_used(self) -> int:
        return len(self._load)

    def advance(self, now: float) -> None:
        self._most_nodes = max(self._most_nodes, self.nodes_used)
        self._node_seconds += self.nodes_used * (now - self._now)
        self._now = now

    def outcome_of(self, pod: Pod) -> PodRecord:
        return self.outcomes.setdefault((pod.key, pod.uid), PodRecord())

    def put(self, pod: Pod) -> None:
        old = self.drop(pod.key)
        self.pods[pod.key] = pod
        if not pod.node_name:
            self._waiting_since[pod.key] = self._now
        elif old is None or (old.uid, old.node_name) != (pod.uid, pod.node_name):
            self.outcome_of(pod).node = pod.node_name
        if _occupies(pod):
            self._load[pod.node_name] += 1

    def drop(self, key: str) -> Pod | None:
        old = self.pods.pop(key, None)
        if old and not old.node_name:
            self.outcome_of(old).waited += self._now - self._waiting_since.pop(key)
        elif old and _occupies(old):
            self._load[old.node_name] -= 1
            if not self._load[old.node_name]:
                del self._load[old.node_name]
        return old

    def close(self, end: float) -> WindowSide:
        self.advance(end)
        for key in list(self._waiting_since):
            self.put(self.pods[key])  # which adds up its wait so far
        outcomes = self.outcomes.values()
        waits = sorted(outcome.waited for outcome in outcomes if outcome.node or outcome.waited) or [0]
        mean_nodes = self._node_seconds / end if end else self.nodes_used
        placed, preempted = (
            sum(bool(outcome.node) for outcome in outcomes),
            sum(outcome.preempted for outcome in outcomes),
        )
        seconds = Waits(round(sum(waits), 3), round(median(waits), 3), round(waits[-1], 3))
        nodes = NodesUsed(self.nodes_used, self._most_nodes, round(mean_nodes, 2))
        return WindowSide(placed, self.pending, preempted, seconds, nodes)
