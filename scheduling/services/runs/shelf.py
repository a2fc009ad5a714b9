"""What unfinished runs hold in a worker's memory between slices. A run must be able to do without it."""

from typing import Any

from scheduling.models import Run
from scheduling.services.runs.work import Work

_MOST_KEPT = 4  # each may hold a snapshot


class Shelf:
    def __init__(self, work: Work) -> None:
        self._run_id = work.run.id
        self._kept: dict[int, Any] = work.cache.setdefault("shelf", {})

    @property
    def is_full(self) -> bool:
        return len(self._kept) >= _MOST_KEPT

    def take(self) -> Any:
        """What this run last put here, or None. Whatever runs that have ended left behind is dropped."""
        own = self._kept.pop(self._run_id, None)
        unfinished = Run.objects.filter(id__in=list(self._kept), finished_at=None).values_list("id", flat=True)
        for run_id in self._kept.keys() - set(unfinished):
            del self._kept[run_id]
        return own

    def put(self, state: object) -> None:
        """On a full shelf it takes the place of what has waited longest."""
        if self.is_full:
            del self._kept[next(iter(self._kept))]
        self._kept[self._run_id] = state
