"""The orders in which a run of steps could really have happened.

The scheduler decides for one pod at a time, counts it on its node at once, and binds it in the background. It hears
of other changes with a delay. So a decision can be earlier than it was recorded, within these rules:

- Changes that are not decisions keep their order, and so do all the steps of one object.
- A decision follows its pod's creation, and precedes what it caused: its victims' marks and its reserved claims.
- It cannot have seen a change to a pod that was recorded after it. Other kinds have their own watches, which may lag.
- New pods leave the queue in the order of their arrival, unless a higher priority lets one pass. A scheduler that
  has just started takes them in the order of their names.
- Its view only moves forward. Where its writes wait in line, it is taken to stay behind until a decision shows more.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from scheduling.observation.steps import Decision, KindAndKey, WatchStep, reservations_for

_NEIGHBOURS = 24  # how many retried bindings are considered as the next move
_SEEN_OPTIONS = 40  # how many other changes a decision may have missed
_SHIFTED = 3  # how many of the likeliest moves are tried at each of those points


class BurstState(NamedTuple):
    """A state of the cluster within a burst, whichever order of moves led to it."""

    done: int  # a bit for each move that is made
    seen: int  # how many of the other changes have happened


class Move(NamedTuple):
    step: WatchStep
    decision: Decision
    earliest: int  # it has seen at least this many of the other changes
    heard: int  # and this many, if its write waited in line
    likely: int  # and this many, unless its outcome shows otherwise
    latest: int  # and, as recorded, this many
    after: int  # the bit of its pod's previous move


class NextMove(NamedTuple):
    move: int
    seen: int

    def made_from(self, position: BurstState) -> BurstState:
        return BurstState(position.done | 1 << self.move, self.seen)


class _Lane(NamedTuple):
    """The first attempts of the pods of one scheduler and priority, in queue order."""

    scheduler: str
    priority: int
    moves: list[int]
    bits: int
    urgency: list[int]  # from each place on, the earliest turn as recorded


class Burst:
    def __init__(self, steps: Sequence[WatchStep]) -> None:
        self.changes: list[WatchStep] = []
        self.moves = sorted(self._read(steps), key=lambda move: move.latest)
        previous: dict[KindAndKey, int] = {}
        for index, move in enumerate(self.moves):
            self.moves[index] = move._replace(after=previous.get(move.step.identity, 0))
            previous[move.step.identity] = 1 << index
        self._awaits = self._moves_awaited(steps)
        self._turns = _recorded_turns(self.moves, steps)
        self._by_turn = sorted(range(len(self.moves)), key=self._turns.__getitem__)
        retries = [index for index in self._by_turn if self.moves[index].decision.queued is None]
        self._retried_bindings = [index for index in retries if self.moves[index].decision.node]
        self._retried_failures = [index for index in retries if not self.moves[index].decision.node]
        self._places = _places_in_queue(self.moves, self._by_turn)
        self._lanes = self._find_lanes()
        self._matters = [change.matters for change in self.changes]
        self._mattering = [index for index, matters in enumerate(self._matters) if matters]

    def moves_before(self, steps: Sequence[WatchStep]) -> int:
        """Returns a bit mask of the moves that must be made for `steps`, a prefix of the burst, to have happened."""
        wanted = set(steps)
        changes = sum(step.own_decision is None for step in steps)
        return sum(1 << i for i, move in enumerate(self.moves) if move.step in wanted or move.latest < changes)

    def as_recorded(self, position: BurstState, trailing: bool = False) -> NextMove:
        """Returns the next move according to the recorded order. With `trailing`, it may not have seen all changes."""
        seen = self._likely_seen(position) if trailing else self._recorded_seen(position)
        return NextMove(next(self._possible(self._by_turn, position, seen)), seen)

    def later_views(self, position: BurstState, choice: NextMove) -> list[NextMove]:
        """Returns the same move after each further change that it may have seen."""
        return [NextMove(choice.move, seen) for seen in self._seen_options(position) if seen > choice.seen]

    def unheard(self, choice: NextMove) -> int:
        """Counts the changes that matter and were recorded before the move, but which it is taken not to have seen."""
        ends = choice.seen, self.moves[choice.move].latest
        return max(bisect_left(self._mattering, ends[1]) - bisect_left(self._mattering, ends[0]), 0)

    def likeliest(self, position: BurstState) -> NextMove:
        seen = self._likely_seen(position)
        return NextMove(self._candidates(position, seen)[0], seen)

    def alternatives(self, position: BurstState) -> Iterator[NextMove]:
        """Yields the possible next moves, each first at its earliest point, which leaves most open for the rest."""
        usual, options = self._likely_seen(position), self._seen_options(position)
        for place, index in enumerate(self._candidates(position, self._recorded_seen(position))):
            least = max(position.seen, self.moves[index].earliest, self.moves[index].heard)
            tried = options if place < _SHIFTED else [usual]
            yield from (NextMove(index, seen) for seen in options[bisect_left(options, least) :][:1])
            yield from (NextMove(index, seen) for seen in tried if seen >= least)

    def between(self, start: BurstState, end: BurstState) -> list[WatchStep]:
        """Returns the steps that `end` includes and `start` does not. The steps of each object stay in order."""
        bits, steps, seen = end.done & ~start.done, [], start.seen
        while bits:
            move = self.moves[_lowest(bits)]
            bits &= bits - 1
            until = min(max(seen, move.earliest), max(seen, end.seen))
            steps += [*self.changes[seen:until], move.step]
            seen = until
        return steps + self.changes[seen : end.seen]

    def _read(self, steps: Sequence[WatchStep]) -> Iterator[Move]:
        earliest: dict[KindAndKey, int] = {}
        floor: dict[KindAndKey, int] = {}
        marks: dict[str, int] = {}
        reserved: dict[str, int] = {}
        count = 0
        for step in steps:
            if step.own_decision is None:
                if victim := step.victim:
                    marks[victim.key] = len(self.changes)
                reserved |= dict.fromkeys(step.reservations(), len(self.changes))
                self.changes.append(step)
        times = [change.time for change in self.changes]
        for step in steps:
            if not ((decision := step.decision) and decision.run):
                earliest[step.identity] = floor[step.identity] = count = count + 1
                continue
            caused = [marks.get(key, count) for key in decision.victims]
            if reserved and decision.node:
                caused += [reserved.get(name, count) for name in reservations_for(decision.pod)]
            least = floor.get(step.identity, 0)
            latest = floor[step.identity] = min([count, *(index for index in caused if index >= least)])
            run, created = decision.run, earliest.get(step.identity, 0)
            heard = min(bisect_right(times, run.earliest), latest) if run.is_delayed else 0
            likely = min(max(created, bisect_right(times, run.likely)), latest) if run.is_delayed else latest
            yield Move(step, decision, created, heard, likely, latest, 0)

    def _moves_awaited(self, steps: Sequence[WatchStep]) -> list[int]:
        """Returns, for each change, the bit of the last earlier move on the same object, or 0."""
        bits = {move.step: 1 << index for index, move in enumerate(self.moves)}
        last: dict[KindAndKey, int] = {}
        awaited = []
        for step in steps:
            if step.own_decision:
                last[step.identity] = bits[step]
            else:
                awaited.append(last.get(step.identity, 0))
        return awaited

    def _find_lanes(self) -> list[_Lane]:
        grouped: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
        for index, move in enumerate(self.moves):
            if move.decision.queued is not None:
                grouped[move.decision.pod.shape.scheduler_name, move.decision.pod.shape.priority].append(index)
        lanes = []
        for (scheduler, priority), members in sorted(grouped.items(), key=lambda item: -item[0][1]):
            members.sort(key=self._queued)
            urgency = list(accumulate((self._turns[index] for index in reversed(members)), min))[::-1]
            lanes.append(_Lane(scheduler, priority, members, sum(1 << index for index in members), urgency))
        return lanes

    def _queued(self, index: int) -> int:
        return self._places[index]

    def _candidates(self, position: BurstState, seen: int) -> list[int]:
        """Returns the possible next moves, likeliest first. Failures are written at once, so they rarely move."""
        bindings = islice(self._possible(self._retried_bindings, position, seen), _NEIGHBOURS)
        failures = islice(self._possible(self._retried_failures, position, seen), 2)
        retries = ((self._turns[index], index) for index in (*bindings, *failures))
        return [index for _, index in sorted([*self._lane_heads(position, seen), *retries])]

    def _lane_heads(self, position: BurstState, seen: int) -> list[tuple[int, int]]:
        """Returns (turn, move) for the first attempts that head the queue, with the earliest turn each holds up."""
        heads: dict[int, int] = {}
        ahead: dict[str, int] = {}
        for lane in self._lanes:
            place = (position.done & lane.bits).bit_count()
            if place == len(lane.moves):
                continue
            index, blocker = lane.moves[place], ahead.get(lane.scheduler)
            if blocker is not None and self._queued(blocker) < self._queued(index):
                heads[blocker] = min(heads[blocker], lane.urgency[place])
            else:
                heads[index], ahead[lane.scheduler] = lane.urgency[place], index
        return [(turn, index) for index, turn in heads.items() if self.moves[index].earliest <= seen]

    def _possible(self, indexes: list[int], position: BurstState, seen: int) -> Iterator[int]:
        for index in indexes:
            move = self.moves[index]
            if not position.done >> index & 1 and move.earliest <= seen and not move.after & ~position.done:
                yield index

    def _recorded_seen(self, position: BurstState) -> int:
        """Returns how many changes were recorded before the earliest move that is left."""
        return max(position.seen, self.moves[_lowest(~position.done)].latest)

    def _likely_seen(self, position: BurstState) -> int:
        """Returns how many changes the next move has probably seen, with the following ones that do not matter."""
        least = max(position.seen, self.moves[_lowest(~position.done)].likely)
        place = bisect_left(self._mattering, least)
        return min((self._recorded_seen(position), *self._mattering[place : place + 1]))

    def _seen_options(self, position: BurstState) -> list[int]:
        """Returns the `seen` counts worth trying, ascending: the last of each run that no decision can tell apart."""
        usual, mattering = self._recorded_seen(position), self._mattering
        first, likely, last = (bisect_left(mattering, n) for n in (position.seen, self._likely_seen(position), usual))
        far = min(likely + _SEEN_OPTIONS // 2, last)
        spacing = -(-(last - far) // (_SEEN_OPTIONS // 2)) or 1
        options = [*mattering[max(first, likely - _SEEN_OPTIONS) : far], *mattering[far:last:spacing]]
        most = len(options) + _SEEN_OPTIONS
        options.append(usual)
        for index in range(usual, len(self.changes)):
            of_pod = self.changes[index].identity[0] == "Pod" and self._matters[index]
            if of_pod or self._awaits[index] & ~position.done or len(options) > most:
                break
            if self._matters[index]:
                options.append(index + 1)
        return options


def _recorded_turns(moves: Sequence[Move], steps: Sequence[WatchStep]) -> list[int]:
    """Returns each move's place in the record, with bindings sorted among themselves by their events' times.

    A binding's event is stamped after the bind, and a failure's before its write, so the two do not compare.
    """
    place = {step: index for index, step in enumerate(steps)}
    turns = [place[move.step] for move in moves]
    timed = sorted((m.decision.happened, i) for i, m in enumerate(moves) if m.decision.node and m.decision.happened)
    for (_, index), turn in zip(timed, sorted(turns[index] for _, index in timed), strict=True):
        turns[index] = turn
    return turns


def _places_in_queue(moves: Sequence[Move], by_turn: Sequence[int]) -> dict[int, int]:
    """Returns each first attempt's place: by arrival, or by name if the bindings clearly landed in that order."""
    arrival = {index: place for index in by_turn if (place := moves[index].decision.queued) is not None}
    by_name = {index: place for place, index in enumerate(sorted(arrival, key=lambda i: moves[i].decision.pod.key))}

    def disorder(places: dict[int, int]) -> int:
        return sum(places[one] > places[following] for one, following in pairwise(arrival))

    return by_name if disorder(arrival) > 2 * disorder(by_name) + 2 else arrival


def _lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1
