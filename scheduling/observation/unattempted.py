"""Pending pods whose state no observed attempt accounts for: gated, ignored, found by a list, or simply not tried."""

from collections.abc import Callable, Iterable, Iterator

from scheduling.kube.pod import Pod
from scheduling.observation.steps import WatchStep, failure_of

_SILENCE_SECONDS = 15  # after this long, a new pod's scheduler may not be coming


class UnattemptedPods:
    def __init__(self) -> None:
        self._due_at: dict[str, float] = {}

    def add(self, pod: Pod, time: float, handled: bool = False) -> None:
        expects_attempt = handled and not (failure_of(pod) or pod.shape.spec.get("schedulingGates"))
        self._due_at[pod.key] = time + (_SILENCE_SECONDS if expects_attempt else 0)

    def follow(self, steps: Iterable[WatchStep], handles: Callable[[Pod], bool]) -> None:
        for step in steps:
            kind, key = step.identity
            before, pod = step.before, step.after
            if kind != "Pod":
                continue
            if step.decision or not (isinstance(pod, Pod) and pod.pending) or pod.shape.terminating:
                self._due_at.pop(key, None)
            elif not isinstance(before, Pod) or _situation(before) != _situation(pod):
                self.add(pod, step.time, handles(pod))

    def due(self, now: float) -> Iterator[str]:
        return (key for key, time in self._due_at.items() if time <= now)

    def discard(self, keys: Iterable[str]) -> None:
        for key in keys:
            del self._due_at[key]


def _situation(pod: Pod) -> tuple[object, ...]:
    return pod.uid, pod.shape.spec, failure_of(pod)
