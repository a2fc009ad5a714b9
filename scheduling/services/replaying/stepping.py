"""A run whose state lives in a worker's memory. It is deterministic, so a worker that lacks it starts it again."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from scheduling.models import Run
from scheduling.services import runs

_MOST_KEPT = 2


class Stepping(Protocol):
    steps: int
    progress: float
    stage: str

    def step(self) -> bool:
        """Says whether there was any left."""


T = TypeVar("T", bound=Stepping)


def step_for_a_slice(work: runs.Work, start: Callable[[], T]) -> T | None:
    """Returns it once it has no step left."""
    kept: dict[int, Any] = work.cache.setdefault("stepping", {})
    if others := kept.keys() - {work.run.id}:
        for run_id in others - set(Run.objects.filter(id__in=others, finished_at=None).values_list("id", flat=True)):
            del kept[run_id]
    with work.catching_up():
        job: T = kept.pop(work.run.id, None) or start()
        while job.steps < work.checkpoint.get("steps", 0) and job.step():
            work.report()
    while job.step():
        work.report(job.progress, job.stage)
        if work.out_of_time:
            work.checkpoint["steps"], kept[work.run.id] = job.steps, job
            while len(kept) > _MOST_KEPT:
                del kept[next(iter(kept))]
            return None
    return job
