"""Finds one order for a burst under which our answers are the real scheduler's.

It starts from the likeliest order. At a decision which that does not explain, it searches the neighbouring orders,
and takes one only if it explains that decision and every other one that it moves. Otherwise the decision stays where
it was, unexplained. The scheduler's view only moves forward, so a change can be spent on one decision at most. Hence
no search makes a scheduler with other rules look like ours.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile

from scheduling.engine.memo import Memo
from scheduling.engine.snapshot import Snapshot
from scheduling.observation.agreement import AgreementResult, Referee
from scheduling.observation.burst import Burst, BurstState, NextMove
from scheduling.observation.steps import Decision, WatchStep, apply

START = BurstState(0, 0)
_REVISITED = 32  # decisions that one search may take back
_ADVANCED = 32  # and later ones that it may bring forward
_TRIALS_PER_SEARCH = 800
_NODES_PER_TRIAL = 250  # on a larger cluster, one counts as several
_TRIALS_EARNED = 10  # for each decision that is explained

MovePath = list[tuple[BurstState, NextMove]]  # each choice with the position that it is made from


@dataclass(frozen=True, slots=True)
class Order:
    steps: list[WatchStep]
    unexplained: list[WatchStep]
    as_recorded: dict[WatchStep, AgreementResult]  # for the decisions that the recorded order explains less well
    unheard: Mapping[WatchStep, int] = field(default_factory=dict)  # changes recorded before it, and put after it
    passing: Collection[WatchStep] = ()  # unexplained, while a pod that is ahead in the queue has no outcome yet


class SearchBudget:
    """The budget for searching orders. It runs out if nothing agrees, so such a cluster is not slow to record."""

    def __init__(self) -> None:
        self.trials = 3 * _TRIALS_PER_SEARCH

    def earn(self, trials: int) -> None:
        self.trials = min(self.trials + trials, 3 * _TRIALS_PER_SEARCH)


def find_order(
    steps: Sequence[WatchStep], needed: int, referee: Referee, snapshot: Snapshot, purse: SearchBudget
) -> Order:
    """Orders the first `needed` steps, with any later ones that belong among them. The snapshot is left as it was."""
    burst = Burst(steps)
    goal = burst.moves_before(steps[:needed])
    search = _Search(burst, referee, snapshot, purse)
    try:
        path = search.best_path(goal)
        if missed := search.misses(path):
            unsorted = search.unsorted_path(goal)
            if 2 * len(missed_unsorted := search.misses(unsorted)) < len(missed):
                path, missed = unsorted, missed_unsorted  # this scheduler sorts its queue in some other way
        unheard = {burst.moves[choice.move].step: count for _, choice in path if (count := burst.unheard(choice))}
        worse = search.explained_better(path, _recorded_path(burst, goal))
    finally:
        search.go_to(START)
    ordered, seen = [], 0
    for _, choice in path:
        ordered += [*burst.changes[seen : choice.seen], burst.moves[choice.move].step]
        seen = choice.seen
    ordered += burst.changes[seen : sum(step.own_decision is None for step in steps[:needed])]
    return Order(ordered, [burst.moves[index].step for index in missed], worse, unheard)


def _recorded_path(burst: Burst, goal: int) -> MovePath:
    path, position = [], START
    while goal & ~position.done:
        choice = burst.as_recorded(position)
        path.append((position, choice))
        position = choice.made_from(position)
    return path


class _Search:
    def __init__(self, burst: Burst, referee: Referee, snapshot: Snapshot, allowance: SearchBudget) -> None:
        self._burst, self._referee, self._snapshot, self._allowance = burst, referee, snapshot, allowance
        self._price = 1 + snapshot.nodes.size // _NODES_PER_TRIAL
        self._position = START
        self._verdicts: dict[tuple[BurstState, int], AgreementResult] = {}
        self._shared = Memo(64)

    def best_path(self, goal: int) -> MovePath:
        path: MovePath = []
        position, excused = START, 0
        while goal & ~position.done:
            choice = self._burst.likeliest(position)
            if self._explains(position, choice):
                self._allowance.earn(_TRIALS_EARNED)
                path.append((position, choice))
            elif better := self._search(path, position, choice, excused):
                path = better
            else:
                self._allowance.earn(1)
                excused |= 1 << choice.move
                path.append((position, choice))
            position = path[-1][1].made_from(path[-1][0])
        return path

    def unsorted_path(self, goal: int) -> MovePath:
        """Returns the decisions in their recorded order, each with the first view that explains it."""
        path, position = [], START
        while goal & ~position.done:
            choice, known = self._burst.as_recorded(position, trailing=True), len(self._verdicts)
            if not self._explains(position, choice):
                later = self._burst.later_views(position, choice)[: self._allowance.trials // self._price]
                choice = next((view for view in later if self._explains(position, view)), choice)
                self._charge(len(self._verdicts) - known)
            path.append((position, choice))
            position = choice.made_from(position)
        return path

    def misses(self, path: MovePath) -> list[int]:
        return [choice.move for position, choice in path if not self._explains(position, choice)]

    def explained_better(self, path: MovePath, recorded: MovePath) -> dict[WatchStep, AgreementResult]:
        # Where several changes came between, the recorded order is only one of many that it may have had.
        near = (made for made in path if self._burst.unheard(made[1]) <= 1)
        explained = {choice.move for position, choice in near if self._explains(position, choice)}
        return {
            self._burst.moves[choice.move].step: self._verdict(position, choice)
            for position, choice in recorded
            if choice.move in explained and not self._explains(position, choice)
        }

    def go_to(self, position: BurstState) -> None:
        between = self._burst.between
        apply(self._snapshot, between(self._position, position), between(position, self._position))
        self._position = position

    def _search(self, path: MovePath, stuck: BurstState, choice: NextMove, excused: int) -> MovePath | None:
        """Returns a reordered path that explains `choice`, or None. It prefers few departures, then late ones."""
        goal, base = choice.made_from(stuck).done, max(0, len(path) - _REVISITED)
        starts = [*(position for position, _ in path[base:]), stuck]
        came_by = {end: made for made, end in zip(path[base:], starts[1:], strict=True)}
        age = count(0, -1)
        frontier: list[tuple[int, int, int, BurstState, Iterator[NextMove]]] = [
            (_departures_to(back, len(starts) - 1), back, next(age), start, self._burst.alternatives(start))
            for back, start in enumerate(reversed(starts))
        ]
        heapq.heapify(frontier)
        known, limit = len(self._verdicts), min(_TRIALS_PER_SEARCH, self._allowance.trials) // self._price
        found = None
        for _ in range(4 * limit):  # verdicts that are known cost no trial, and must not let it run on
            if found or not frontier or len(self._verdicts) - known >= limit:
                break
            departures, back, _, position, choices = heapq.heappop(frontier)
            for other in takewhile(lambda _: len(self._verdicts) - known < limit, choices):
                end = other.made_from(position)
                if end in came_by or (end.done & ~goal).bit_count() > _ADVANCED:
                    continue
                if excused >> other.move & 1 or self._explains(position, other):
                    came_by[end] = (position, other)
                    if not goal & ~end.done:
                        found = end
                    else:
                        heapq.heappush(frontier, (departures + 1, back, next(age), position, choices))
                        heapq.heappush(frontier, (departures, back, next(age), end, self._burst.alternatives(end)))
                    break
        self._charge(len(self._verdicts) - known)
        return path[:base] + _traced(came_by, found) if found else None

    def _charge(self, trials: int) -> None:
        self._allowance.trials = max(0, self._allowance.trials - self._price * trials)

    def _explains(self, position: BurstState, choice: NextMove) -> bool:
        return self._verdict(position, choice).is_explained

    def _verdict(self, position: BurstState, choice: NextMove) -> AgreementResult:
        overlays = BurstState(position.done, choice.seen)
        verdict = self._verdicts.get((overlays, choice.move))
        if verdict is None:
            self.go_to(overlays)
            verdict = self._verdicts[overlays, choice.move] = self._try(self._burst.moves[choice.move].decision)
        return verdict

    def _try(self, decision: Decision) -> AgreementResult:
        """Compares our answer with the decision. It counts as explained if no order could be told from another."""
        pod, scheduler, snapshot = decision.pod, self._referee.scheduler, self._snapshot
        if scheduler.extenders_for(pod):
            return AgreementResult("agrees")
        return self._referee.compare(scheduler.schedule(pod, snapshot, shared=self._shared), decision, snapshot)


def _departures_to(back: int, most: int) -> int:
    """Returns the search cost of undoing `back` decisions. Powers of two cost less, so far ones get a turn."""
    return 0 if not back else 1 if back.bit_count() == 1 or back == most else 2


def _traced(came_by: dict[BurstState, tuple[BurstState, NextMove]], end: BurstState) -> MovePath:
    path = []
    while end in came_by:
        path.append(came_by[end])
        end = path[-1][0]
    return path[::-1]
