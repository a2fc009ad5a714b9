"""A run whose state lives in a worker's memory. It is deterministic, so a worker that lacks it starts it again."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from scheduling.services import runs


class Stepping(Protocol):
    steps: int
    progress: float
    stage: str

    def step(self) -> bool:
        """Says whether there was any left."""


T = TypeVar("T", bound=Stepping)


def step_for_a_slice(work: runs.Work, start: Callable[[], T]) -> T | None:
    """Returns it once it has no step left."""
    shelf = runs.Shelf(work)
    with work.catching_up():
        job: T = shelf.take() or start()
        while job.steps < work.checkpoint.get("steps", 0) and job.step():
            work.report()
    while job.step():
        work.report(job.progress, job.stage)
        if work.out_of_time:
            work.checkpoint["steps"] = job.steps
            shelf.put(job)
            return None
    return job
