"""Long work is a generator that yields its progress, often, and returns its result. One function drives it.

A command drives it to the end. A worker drives it for a slice at a time, and attends to other runs in between.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

R = TypeVar("R")


class Progress(NamedTuple):
    share: float | None = None  # from 0 to 1, if it is known
    stage: str | None = None  # None leaves the last one


Steps = Generator[Progress, None, R]


class Paused(Exception):
    """The work is not finished, and the same steps can be driven on."""


def drive(steps: Steps[R], report: Callable[[Progress], object] = lambda progress: None) -> R:
    """Takes the steps, and returns their result. `report` is told of each, and may raise Paused."""
    while True:
        try:
            progress = next(steps)
        except StopIteration as end:
            result: R = end.value
            return result
        report(progress)
