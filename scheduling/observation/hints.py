"""What the scheduler's events add to its writes: exact times, and who preempted whom. They may come late, or never."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scheduling.intake import SchedulerEvent
from scheduling.kube.pod import Pod
from scheduling.observation.steps import Decision, WatchStep

_KEPT_SECONDS = 30
_EVENT_LEAD = 0.5  # seconds by which an event may outrun its failure's write


class _Hint(NamedTuple):
    event: SchedulerEvent
    happened: float | None
    learnt: float


class EventHints:
    """The scheduler's recent events, by the UID of the pod that each is about."""

    def __init__(self) -> None:
        self._recent: dict[str, list[_Hint]] = {}
        self._undated: set[str] = set()  # pods whose last failure is on record without its event
        self._accounted: set[str] = set()  # victims whose preemptor is on record
        self._assigned: set[str] = set()  # and those whose preemptor is still held

    def add(self, event: SchedulerEvent, happened: float | None, time: float) -> None:
        if event.reason == "FailedScheduling" and event.pod_uid in self._undated:
            self._undated.remove(event.pod_uid)
        else:
            self._recent[event.pod_uid] = [*self._recent.get(event.pod_uid, [])[-7:], _Hint(event, happened, time)]

    def is_spent(self, pod: Pod, learnt: float) -> bool:
        """Returns whether the event received at `learnt` has been matched to a decision, or has expired."""
        return all(hint.learnt != learnt for hint in self._recent.get(pod.uid, ()))

    def annotate(self, steps: Sequence[WatchStep]) -> None:
        preemptions: defaultdict[str, list[tuple[int, Decision]]] = defaultdict(list)
        for index, step in enumerate(steps):
            if decision := step.decision:
                decision.happened = decision.happened or self._time_of(decision, step.time)
                if decision.nominated_node:
                    decision.victims.clear()
                    preemptions[decision.nominated_node].append((index, decision))
        self._assigned.clear()
        for index, step in enumerate(steps):
            victim = step.victim
            if victim and victim.uid not in self._accounted and (rivals := preemptions.get(victim.node_name)):
                self._assign(victim, index, rivals)

    def is_accounted_for(self, victim: Pod) -> bool:
        return victim.uid in self._accounted or victim.uid in self._assigned

    def forget(self, released: Sequence[WatchStep], now: float) -> None:
        for step in released:
            if decision := step.decision:
                self._accounted.update(victim.uid for victim in decision.victims.values())
                if decision.message and decision.happened is None:
                    self._undated.add(decision.pod.uid)
            elif isinstance(step.before, Pod) and (step.after is None or step.after.uid != step.before.uid):
                self._accounted.discard(step.before.uid)
                self._undated.discard(step.before.uid)
        oldest = now - _KEPT_SECONDS
        self._recent = {uid: hints for uid, hints in self._recent.items() if hints and hints[-1].learnt > oldest}

    def _time_of(self, decision: Decision, time: float) -> float | None:
        wanted = ("Scheduled", None) if decision.node else ("FailedScheduling", _as_event(decision.message))
        fitting = [
            hint
            for hint in self._recent.get(decision.pod.uid, ())
            # A series keeps the text of its first event.
            if hint.event.reason == wanted[0] and (wanted[1] in (None, hint.event.message) or hint.event.count > 1)
        ]
        if decision.message:  # an older event is of an earlier failure
            fitting = [hint for hint in fitting if hint.learnt > time - _EVENT_LEAD]
        if not fitting:
            return None
        nearest = min(fitting, key=lambda hint: abs(hint.learnt - time))
        self._recent[decision.pod.uid].remove(nearest)  # it must not date a later failure too
        return nearest.happened

    def _assign(self, victim: Pod, index: int, rivals: list[tuple[int, Decision]]) -> None:
        """Gives the victim to its preemptor: the one an event names, else the nearest nominee of higher priority."""
        events = [hint.event for hint in self._recent.get(victim.uid, ()) if hint.event.reason == "Preempted"]
        able = [
            (abs(place - index), place, decision)
            for place, decision in rivals
            if decision.pod.shape.priority > victim.shape.priority
            and (not events or any(_names(event, decision.pod) for event in events))
        ]
        if able:
            # Of several that events name, the first marked the victim.
            chosen = min(able, key=lambda entry: entry[1] if events else entry[0])[2]
            chosen.victims[victim.key] = victim
            self._assigned.add(victim.uid)


def _names(event: SchedulerEvent, preemptor: Pod) -> bool:
    return event.related_uid == preemptor.uid or preemptor.uid in event.message


def _as_event(message: str) -> str:
    """Returns the message as an Event would carry it, truncated to 1,024 bytes."""
    data = message.encode()
    return message if len(data) <= 1024 else data[:1020].decode(errors="ignore") + " ..."
