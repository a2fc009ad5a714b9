"""Turns ordered steps into attempts, each judged against the state that the scheduler saw."""

from collections.abc import Iterator
from dataclasses import dataclass

from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.observation.agreement import Verdict, judge
from scheduling.observation.last_space import RecentBindings, Taker
from scheduling.observation.ordering import Allowance, Order, find_order
from scheduling.observation.steps import Decision, Step, apply

_CLOCK_SKEW = 10  # seconds; beyond this an event's time would put the attempt far from its revision


@dataclass(frozen=True, slots=True)
class Observation:
    decision: Decision
    time: float  # of its event if there was one, else of its write
    place: int  # how many of the order's steps came before it
    attempt: Attempt
    verdict: Verdict
    as_recorded: Verdict | None  # set if the recorded order explains it less well
    last_space: Taker | None

    @property
    def note(self) -> str:
        sentences = [self.verdict.why]
        if self.attempt.outcome == "ignored":
            sentences.append(
                f"No profile is named {self.decision.pod.shape.scheduler_name}, so {self.attempt.profile} stands in."
            )
        if self.as_recorded:
            sentences += [
                "A neighbouring order of decisions explains this better than the order in which they were recorded.",
                f"In that order: {self.as_recorded.why}",
            ]
        return " ".join(filter(None, sentences))


class Observer:
    """`snapshot` is the cluster as of the steps observed so far. `scheduler` may be replaced between bursts."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot) -> None:
        self.scheduler, self.snapshot = scheduler, snapshot
        self._allowance = Allowance()
        self._bindings = RecentBindings()

    def order(self, steps: list[Step], needed: int) -> Order:
        if not any(step.decision for step in steps):
            return Order(steps[:needed], [], {})
        return find_order(steps, needed, self.scheduler, self.snapshot, self._allowance)

    def observe(self, order: Order) -> Iterator[Observation]:
        """Each is yielded while the snapshot shows what it saw. In the end all the steps have been applied."""
        applied = 0
        for place, step in enumerate(order.steps):
            if decision := step.decision:
                apply(self.snapshot, order.steps[applied:place])
                applied = place
                time = decision.happened or step.time
                if abs(time - step.time) > _CLOCK_SKEW:
                    time = step.time
                attempt = self.scheduler.schedule(decision.pod, self.snapshot)
                verdict = judge(attempt, decision, self.snapshot)
                taker = None
                if decision.node:
                    self._bindings.add(decision.pod, decision.node, time)
                elif not attempt.node:
                    accounting = self.scheduler.release.accounting
                    taker = self._bindings.taker_of_last_space(attempt, self.snapshot, accounting)
                yield Observation(decision, time, place, attempt, verdict, order.as_recorded.get(step), taker)
        apply(self.snapshot, order.steps[applied:])
