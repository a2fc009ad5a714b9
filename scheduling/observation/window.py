"""The newest steps, held until those that belong before them have had time to land."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count

from scheduling.intake import SchedulerEvent
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.observation.hints import Hints
from scheduling.observation.ordering import Order
from scheduling.observation.steps import (
    Decision,
    Identity,
    Step,
    decision_between,
    failure_of,
    identity_of,
    is_heartbeat,
    reservations_for,
)

_MOST_STEPS, _LOOK_AHEAD = 1500, 150


@dataclass(frozen=True, slots=True)
class Pace:
    """In seconds."""

    hold: float = 0.7
    patience: float = 1.4  # the longest wait, for a step that something still to come may explain
    margin: float = 0.45  # steps this close together may change places


class Window:
    """Knows the latest form of every object, and so what each change changed."""

    def __init__(self, objects: Iterable[KubeObject], pace: Pace) -> None:
        self.steps: list[Step] = []
        self._pace = pace
        self._latest = {identity_of(obj): obj for obj in objects}
        self._hints = Hints()
        self._arrivals = count(1)
        self._untried: dict[str, tuple[int, Pod]] = {}  # new pods that have no outcome yet, with their place in line
        self._failed_again: dict[str, tuple[Pod, float, float]] = {}  # when it happened, and when that was learnt
        self._paused_until = self._disturbed = float("-inf")

    def change(self, obj: KubeObject, time: float, deleted: bool = False) -> None:
        """A change from a watch, which misses none."""
        before = self._latest.get(identity_of(obj))
        decision = decision_between(before, obj)
        if not (before is None and deleted):
            self._add(before, obj, time, decision)  # an object's last form comes with its deletion
        if deleted:
            self._add(self._latest.get(identity_of(obj)), None, time)
        elif isinstance(obj, Pod) and before is None and obj.pending and not obj.condition("PodScheduled"):
            self._untried[obj.key] = (next(self._arrivals), obj)

    def relist(self, objects: Iterable[KubeObject], covers: Callable[[KubeObject], bool], time: float) -> None:
        """All that there is of some kind. What happened on the way is unknown, so no decision is inferred."""
        listed = {identity_of(obj): obj for obj in objects}
        for gone in [obj for identity, obj in self._latest.items() if identity not in listed and covers(obj)]:
            self._add(gone, None, time)
        for identity, obj in listed.items():
            self._add(self._latest.get(identity), obj, time)

    def tell(self, event: SchedulerEvent, happened: float | None, time: float) -> None:
        self._hints.add(event, happened, time)
        pod = self._latest.get(("Pod", event.key))
        if event.reason == "FailedScheduling" and happened and isinstance(pod, Pod) and pod.uid == event.pod_uid:
            self._failed_again[pod.key] = (pod, min(happened, time), time)

    def is_due(self, now: float) -> bool:
        self._add_repeated_failures(now)
        return bool(self.steps) and now >= max(self.steps[0].time + self._pace.hold, self._paused_until)

    def release(self, now: float, order_of: Callable[[list[Step], int], Order]) -> Order | None:
        """The steps that have waited long enough, in order. `order_of` orders at least the first so many."""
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
        identity: Identity = identity_of(obj)
        if after:
            self._latest[identity] = after
        else:
            del self._latest[identity]
        if isinstance(obj, Pod) and (untried := self._untried.pop(obj.key, None)) and decision:
            decision.queued = untried[0]
        self._append(Step(identity, before, after, time, decision))

    def _add_repeated_failures(self, now: float) -> None:
        """The same failure again changes nothing in the pod, so only an event tells of it.

        Events share no order with changes, so it counts only if nothing changed around it: then its state is known.
        """
        for key, (pod, happened, time) in list(self._failed_again.items()):
            if time > now - self._pace.patience:
                continue
            del self._failed_again[key]
            is_quiet = self._disturbed < happened and self._latest.get(identity_of(pod)) is pod
            if is_quiet and failure_of(pod) and not pod.nominated_node and not self._hints.is_spent(pod, time):
                decision = Decision(pod, message=failure_of(pod), happened=happened)
                self._append(Step(identity_of(pod), pod, pod, time, decision))

    def _append(self, step: Step) -> None:
        if self.steps and step.time < self.steps[-1].time:
            step = replace(step, time=self.steps[-1].time)
        if step.matters:
            self._disturbed = step.time
        self.steps.append(step)

    def _count_until(self, time: float) -> int:
        return bisect_right(self.steps, time, key=lambda step: step.time)

    def _before_any(self, steps: Iterable[Step], limit: int) -> int:
        """How many steps are well before all of these."""
        times = [step.time - self._pace.margin for step in steps]
        return min(limit, self._count_until(min(times))) if times else limit

    def _incomplete(self, steps: list[Step]) -> Iterable[Step]:
        """The steps that point to a decision or a victim which has not shown yet."""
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

    def _forget(self, released: list[Step], now: float) -> None:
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
