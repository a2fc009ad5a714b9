"""What a handler is given, and what it may return."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Run
from scheduling.services.runs import uploads

SLICE_SECONDS = 1.0


@dataclass(frozen=True)
class Again:
    """Call the handler again, once other runs have had a turn."""


@dataclass(frozen=True)
class Split:
    """Run a part for each set of parameters, on any workers. Call the handler again when all have succeeded."""

    kind: str
    parts: Sequence[Mapping[str, Any]]


Outcome = Mapping[str, Any] | Again | Split


class RunRefused(InputError):
    """Fails the run, and leaves a result that says what the user can do instead."""

    def __init__(self, message: str, result: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.result = result


class Interrupted(BaseException):
    """The run was cancelled or taken over, or the worker is stopping. Not an Exception, so that no handler hides it."""


class Work:
    """One slice of one run."""

    def __init__(self, run: Run, cache: dict[str, Any]) -> None:
        self.run = run
        self.parameters: dict[str, Any] = run.parameters
        self.checkpoint: dict[str, Any] = run.checkpoint
        self.cache = cache
        self.interrupted = False
        self._stored_stage = run.stage
        self._deadline = time.monotonic() + SLICE_SECONDS

    @property
    def cluster(self) -> Cluster:
        if self.run.cluster is None:
            raise LookupError(f"{self.run} has no cluster")
        return self.run.cluster

    @property
    def out_of_time(self) -> bool:
        """Whether the handler should save its place and return Again."""
        return time.monotonic() > self._deadline or self.interrupted

    @contextmanager
    def catching_up(self) -> Iterator[None]:
        """For loading, or redoing what another worker did. Whatever the block costs, as much again is left after it.

        Otherwise a run that changes workers could spend every slice on getting back to its place.
        """
        began = time.monotonic()
        yield
        now = time.monotonic()
        self._deadline = now + max(SLICE_SECONDS, now - began)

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
            self.update(checkpoint=self.checkpoint, interruptions=0)

    def uploads(self) -> list[uploads.Upload]:
        return uploads.fetch(self.run.uploads)

    def discard_uploads(self) -> None:
        """Deletes the files before the run ends. Call it once what was read from them is committed."""
        self.update(uploads=[])
        uploads.discard(self.run.uploads)
        self.run.uploads = []

    def part_results(self) -> list[Any]:
        """The results of the run's parts, in the order in which Split named them."""
        return list(self.run.parts.order_by("id").values_list("result", flat=True))

    def claimed(self) -> QuerySet[Run]:
        return Run.objects.filter(id=self.run.id, claim=self.run.claim)

    def update(self, **fields: Any) -> None:
        live = {"heartbeat_at": Now(), "progress": self.run.progress, "stage": self.run.stage}
        if not self.claimed().update(**{**live, **fields}):
            raise Interrupted
        self._stored_stage = str(live["stage"])
