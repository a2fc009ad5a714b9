"""What a run's steps are given: its checkpoint, its transactions and its uploads."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from msgspec import Struct, field, to_builtins

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Run
from scheduling.services.runs import uploads
from scheduling.steps import Paused, Progress, Steps

SLICE_SECONDS = 1.0


class Checkpoint(Struct, kw_only=True):
    """Where a run stands. It is committed together with the run's writes. A kind's subclass adds its own fields."""

    steps: int = 0  # how many have been taken, if they are kept in memory
    progress_at_split: float = field(default=0, name="_progress_at_split")
    progress_after_split: float = field(default=1, name="_progress_after_split")
    earlier_parts: int = field(default=0, name="_earlier_parts")


C = TypeVar("C", bound=Checkpoint)


class Split(Paused):
    """Runs a part of this kind for each set of parameters, on any workers. The steps start anew when all are done."""

    def __init__(self, kind: str, parts: Sequence[Struct], until: float = 1) -> None:
        """`until` is the run's progress once they are done."""
        self.kind, self.parts, self.until = kind, parts, until


class RunRefused(InputError):
    """Fails the run, and leaves a result that says what the user can do instead."""

    def __init__(self, message: str, result: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.result = result


class Interrupted(BaseException):
    """The run was cancelled or taken over, or the worker is stopping. Not an Exception, so that no step hides it."""


class RunContext(Generic[C]):
    """A run in the hands of one worker. It lasts as long as the steps do, and `begin` starts each slice."""

    checkpoint: C

    def __init__(self, cache: dict[str, Any]) -> None:
        self.cache = cache
        self.steps: Steps[Any] | None = None  # kept from an earlier slice
        self.taken = self.slices = 0
        self.on_save: Callable[[], object] | None = None  # writes what is pending, at the end of each slice

    def begin(self, run: Run) -> Self:
        self.run, self.slices, self.interrupted, self._stored_stage = run, self.slices + 1, False, run.stage
        self._began = time.monotonic()
        self._deadline = self._began + SLICE_SECONDS
        return self

    @property
    def cluster(self) -> Cluster:
        if self.run.cluster is None:
            raise LookupError(f"{self.run} has no cluster")
        return self.run.cluster

    def after_step(self, progress: Progress) -> None:
        """Raises Paused once the slice is over. Steps that another worker had already taken do not count."""
        self.taken += 1
        if self.taken <= self.checkpoint.steps:
            self.caught_up()
            self.report()
        else:
            self.report(*progress)
            if self.out_of_time:
                raise Paused

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def caught_up(self) -> None:
        """Says that the slice has so far only loaded, or redone earlier work. As much time again is left.

        Otherwise a run that changes workers could spend every slice on getting back to its place.
        """
        now = time.monotonic()
        self._deadline = now + max(SLICE_SECONDS, now - self._began)

    def save(self) -> None:
        if self.on_save:
            with self.transaction():
                self.on_save()

    def report(self, progress: float | None = None, stage: str | None = None) -> None:
        """Notes how far the run is, and raises Interrupted if it should stop. It costs no query."""
        if progress is not None:
            self.run.progress = min(max(progress, 0.0), 1.0)
        if stage is not None:
            self.run.stage = stage[:200]
        if self.interrupted:
            raise Interrupted

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits the block's writes together with the checkpoint, and only if this worker still holds the run."""
        if self.run.stage != self._stored_stage and not connection.in_atomic_block:
            self.update()  # on SQLite no heartbeat can show the new stage until the block ends
        with transaction.atomic():
            yield
            # Last, so that the row stays free for heartbeats and cancelling while the block runs.
            self.update(checkpoint=to_builtins(self.checkpoint), interruptions=0)

    def uploads(self) -> list[uploads.Upload]:
        return uploads.fetch(self.run.uploads)

    def discard_uploads(self) -> None:
        """Deletes the files before the run ends. Call it once what was read from them is committed."""
        self.update(uploads=[])
        uploads.discard(self.run.uploads)
        self.run.uploads = []

    def claimed(self) -> QuerySet[Run]:
        return Run.objects.filter(id=self.run.id, claim=self.run.claim)

    def update(self, **fields: Any) -> None:
        live = {"heartbeat_at": Now(), "progress": self.run.progress, "stage": self.run.stage}
        if not self.claimed().update(**{**live, **fields}):
            raise Interrupted
        self._stored_stage = str(live["stage"])
