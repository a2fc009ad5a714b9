"""Holds the newest steps until any that happened before them have had time to arrive."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count

from scheduling.intake import SchedulerEvent
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.observation.hints import EventHints
from scheduling.observation.ordering import Order
from scheduling.observation.steps import (
    Decision,
    KindAndKey,
    WatchStep,
    decision_between,
    failure_of,
    identity_of,
    is_heartbeat,
    reservations_for,
)

_MOST_STEPS, _LOOK_AHEAD = 1500, 150


@dataclass(frozen=True, slots=True)
class BufferTiming:
    """How long steps are buffered, in seconds."""

    hold: float = 0.7
    patience: float = 1.4  # the longest wait, for a step that something still to come may explain
    margin: float = 0.45  # steps this close together may change places


class ReorderBuffer:
    """Buffers changes as steps. It keeps the latest version of every object, to tell what each change did."""

    def __init__(self, objects: Iterable[KubeObject], pace: BufferTiming) -> None:
        self.steps: list[WatchStep] = []
        self._pace = pace
        self._latest = {identity_of(obj): obj for obj in objects}
        self._hints = EventHints()
        self._arrivals = count(1)
        self._untried: dict[str, tuple[int, Pod]] = {}  # new pods that have no outcome yet, with their place in line
        self._failed_again: dict[str, tuple[Pod, float, float]] = {}  # when it happened, and when that was learnt
        self._paused_until = self._disturbed = float("-inf")

    def change(self, obj: KubeObject, time: float, deleted: bool = False) -> None:
        """Records a change from a watch. A watch misses no change, so a decision can be inferred from it."""
        before = self._latest.get(identity_of(obj))
        decision = decision_between(before, obj)
        if not (before is None and deleted):
            self._add(before, obj, time, decision)  # an object's last form comes with its deletion
        if deleted:
            self._add(self._latest.get(identity_of(obj)), None, time)
        elif isinstance(obj, Pod) and before is None and obj.pending and not obj.condition("PodScheduled"):
            self._untried[obj.key] = (next(self._arrivals), obj)

    def relist(self, objects: Iterable[KubeObject], covers: Callable[[KubeObject], bool], time: float) -> None:
        """Replaces the covered objects with a fresh list. Changes may have been missed, so no decision is inferred."""
        listed = {identity_of(obj): obj for obj in objects}
        for gone in [obj for identity, obj in self._latest.items() if identity not in listed and covers(obj)]:
            self._add(gone, None, time)
        for identity, obj in listed.items():
            self._add(self._latest.get(identity), obj, time)

    def add_event(self, event: SchedulerEvent, happened: float | None, time: float) -> None:
        self._hints.add(event, happened, time)
        pod = self._latest.get(("Pod", event.key))
        if event.reason == "FailedScheduling" and happened and isinstance(pod, Pod) and pod.uid == event.pod_uid:
            self._failed_again[pod.key] = (pod, min(happened, time), time)

    def is_due(self, now: float) -> bool:
        self._add_repeated_failures(now)
        return bool(self.steps) and now >= max(self.steps[0].time + self._pace.hold, self._paused_until)

    def release(self, now: float, order_of: Callable[[list[WatchStep], int], Order]) -> Order | None:
        """Removes and returns the due steps, in order, or None. `order_of(steps, n)` orders at least the first n."""
        if not self.is_due(now):
            return None
        pace = self._pace
        due = min(max(self._count_until(now - pace.hold), 1), _MOST_STEPS)
        overdue = min(self._count_until(now - pace.patience), _MOST_STEPS)
        nearby = min(self._count_until(self.steps[due - 1].time + pace.margin), due + _LOOK_AHEAD)
        held = self.steps[: nearby + _LOOK_AHEAD]
        self._hints.annotate(held)
        due = max(overdue, self._before_any(self._incomplete(held[:due]), due))
        if not due:
            return None
        order = order_of(held, nearby)
        due = max(overdue, self._before_any(order.unexplained, due))
        if not due:
            self._paused_until = self.steps[0].time + pace.patience
            return None
        wanted = set(held[:due])
        released = order.steps[: 1 + max(index for index, step in enumerate(order.steps) if step in wanted)]
        self._forget(released, now)
        return replace(order, steps=released)

    def _add(
        self, before: KubeObject | None, after: KubeObject | None, time: float, decision: Decision | None = None
    ) -> None:
        obj = after or before
        if obj is None or (before and after and is_heartbeat(before, after)):
            return
        identity: KindAndKey = identity_of(obj)
        if after:
            self._latest[identity] = after
        else:
            del self._latest[identity]
        if isinstance(obj, Pod) and (untried := self._untried.pop(obj.key, None)) and decision:
            decision.queued = untried[0]
        self._append(WatchStep(identity, before, after, time, decision))

    def _add_repeated_failures(self, now: float) -> None:
        """Adds a step for each repeated failure. It changes nothing in the pod, so only an event reports it.

        Events share no order with changes, so it counts only if nothing changed around it: then its state is known.
        """
        for key, (pod, happened, time) in list(self._failed_again.items()):
            if time > now - self._pace.patience:
                continue
            del self._failed_again[key]
            is_quiet = self._disturbed < happened and self._latest.get(identity_of(pod)) is pod
            if is_quiet and failure_of(pod) and not pod.nominated_node and not self._hints.is_spent(pod, time):
                decision = Decision(pod, message=failure_of(pod), happened=happened)
                self._append(WatchStep(identity_of(pod), pod, pod, time, decision))

    def _append(self, step: WatchStep) -> None:
        if self.steps and step.time < self.steps[-1].time:
            step = replace(step, time=self.steps[-1].time)
        if step.matters:
            self._disturbed = step.time
        self.steps.append(step)

    def _count_until(self, time: float) -> int:
        return bisect_right(self.steps, time, key=lambda step: step.time)

    def _before_any(self, steps: Iterable[WatchStep], limit: int) -> int:
        """Returns how many held steps, up to `limit`, are earlier than all of these by at least the margin."""
        times = [step.time - self._pace.margin for step in steps]
        return min(limit, self._count_until(min(times))) if times else limit

    def _incomplete(self, steps: list[WatchStep]) -> Iterable[WatchStep]:
        """Yields the steps that imply a decision or a victim which has not arrived yet."""
        first_in_line: dict[tuple[str, int], int] = {}
        for place, pod in self._untried.values():
            first_in_line.setdefault((pod.shape.scheduler_name, pod.shape.priority), place)
        for step in steps:
            if decision := step.decision:
                if (decision.nominated_node and not decision.victims) or _overtakes(decision, first_in_line):
                    yield step
            elif victim := step.victim:
                if not self._hints.is_accounted_for(victim):
                    yield step
            elif names := step.reservations():
                waiting = (pod for _, pod in self._untried.values())
                if any(not names.isdisjoint(reservations_for(pod)) for pod in waiting):
                    yield step

    def _forget(self, released: list[WatchStep], now: float) -> None:
        gone = set(released)
        self.steps = [step for step in self.steps if step not in gone]
        self._hints.forget(released, now)
        last_in_line = {
            (decision.pod.shape.scheduler_name, decision.pod.shape.priority): decision.queued
            for step in released
            if (decision := step.decision) and decision.queued
        }
        # A pod that has been passed for good is held up by something else, and must not be waited for again.
        for key, (place, pod) in list(self._untried.items()) if last_in_line else ():
            name, priority = pod.shape.scheduler_name, pod.shape.priority
            if any(n == name and p <= priority and place < last for (n, p), last in last_in_line.items()):
                del self._untried[key]


def _overtakes(decision: Decision, first_in_line: dict[tuple[str, int], int]) -> bool:
    shape = decision.pod.shape
    return decision.queued is not None and any(
        name == shape.scheduler_name and priority >= shape.priority and place < decision.queued
        for (name, priority), place in first_in_line.items()
    )
