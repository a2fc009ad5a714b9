"""How far the scheduler's view may trail the stream, told from the pace of its writes.

Its client makes 50 requests a second by default. It decides much faster, so in a burst the bindings wait in line, and
land one after another long after their decisions. Two things show that the line was empty: a pause in its writes, and
a failure, since it waits for that write before it takes the next pod.
"""

import math
from dataclasses import dataclass

_SLOWEST_PACE = 0.1  # seconds between writes; anything slower is no line
_FEWEST_IN_LINE = 16  # a shorter run delays a write by less than steps may change places anyway


@dataclass(slots=True, eq=False)
class WriteRun:
    """Writes that followed one another closely. Any of them may have been decided as early as `earliest`."""

    earliest: float
    likely: float  # where the scheduler's view probably stood at first
    writes: int = 0  # with those of earlier runs that no pause separates from it

    @property
    def is_delayed(self) -> bool:
        return self.writes >= _FEWEST_IN_LINE

    @property
    def heard_until(self) -> float:
        """Its decisions have seen the changes that were recorded before this time."""
        return self.earliest if self.is_delayed else math.inf


class WriteRuns:
    def __init__(self, margin: float, longest_stall: float) -> None:
        """A first write lands within `margin` of its decision. A long run outlasts a pause of `longest_stall`."""
        self._margin, self._longest_stall = margin, longest_stall
        self._run, self._open_until = WriteRun(0, 0), -math.inf

    def add(self, time: float, is_failure: bool = False) -> WriteRun:
        """Notes a write, and returns its run."""
        if time > self._open_until:
            self._run, self._open_until = WriteRun(time - self._margin, time - self._margin), time + self._margin
        else:
            self._open_until = min(self._open_until + _SLOWEST_PACE, time + self._longest_stall)
        run = self._run
        run.writes += 1
        if is_failure:
            self._run = WriteRun(time - self._margin, time, run.writes)
        return run

    def heard_until(self, now: float) -> float:
        """Returns the time before which every change has been seen by the decisions that are still to land."""
        return self._run.heard_until if now <= self._open_until else math.inf
