"""Removes a cluster's oldest records, by age and by size, and measures what is left."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from types import MappingProxyType
from typing import Any

from django.db.models import Model, QuerySet
from msgspec import Struct

from scheduling.models import ArchiveBlock, Cluster, PodEvent, Revision, Run, StoredAttempt
from scheduling.models.run import UNFINISHED
from scheduling.services import bulk, clusters
from scheduling.services.archive.writing import drop_copies
from scheduling.services.retention.footprint import measure
from scheduling.services.retention.records import policy_of
from scheduling.services.retention.sweeps import Sweep, expired, next_sweep, remove
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.services.upkeep import UpkeepParameters
from scheduling.steps import Progress, Steps
from scheduling.text.words import counted

_ROWS_AT_ONCE, _BLOCKS_AT_ONCE = 2000, 20
_REPORTED: Mapping[type[Model], str] = MappingProxyType(
    {Revision: "revision", StoredAttempt: "attempt", PodEvent: "event", Run: "run"}
)

log = logging.getLogger(__name__)


class RetentionParameters(Struct):
    cluster: int


class RetentionCheckpoint(Checkpoint, kw_only=True):
    sweep: Sweep | None = None
    removed: dict[str, int] = {}
    before: str | None = None


class RetentionResult(Struct):
    removed: dict[str, int]
    removed_before: str | None


def _start_all(run: RunContext[Checkpoint], _: Nothing) -> Steps[Nothing]:
    """Starts a run for each cluster that has limits. They belong to no cluster, so that they stay out of the lists."""
    earlier = Run.objects.filter(kind=RETENTION.name)
    earlier.exclude(status__in=UNFINISHED).delete()
    going = [RETENTION.parameters_of(other).cluster for other in earlier]
    for cluster in Cluster.objects.exclude(id__in=going).order_by("id"):
        if any(policy_of(cluster)):
            queue.submit(RETENTION, None, RetentionParameters(cluster.id), limited=False)
        while cluster.watched and not drop_copies(cluster):  # its watcher may have stopped
            yield Progress()
        yield Progress()
    return Nothing()


def _steps(run: RunContext[RetentionCheckpoint], asked: RetentionParameters) -> Steps[RetentionResult]:
    state, cluster = run.checkpoint, Cluster.objects.filter(id=asked.cluster).first()
    if cluster and not state.sweep:
        state.sweep = next_sweep(cluster, None)
    while cluster and (sweep := state.sweep):
        if sweep.step >= len(steps := expired(cluster, sweep)):
            state.sweep = next_sweep(cluster, sweep)
        elif ids := _next_batch(steps[sweep.step]):
            _remove(run, cluster, sweep, ids)
        else:
            sweep.step, sweep.last_block = sweep.step + 1, 0
        if state.sweep:
            yield Progress()
    if cluster:
        measure(cluster)
    if state.removed:
        amounts = ", ".join(counted(count, noun) for noun, count in sorted(state.removed.items()))
        log.info("Retention removed from %s: %s, recorded before %s", cluster, amounts, state.before)
    return RetentionResult(state.removed, state.before)


def _next_batch(rows: QuerySet[Any]) -> list[int]:
    return list(rows.values_list("id", flat=True)[: _BLOCKS_AT_ONCE if rows.model is ArchiveBlock else _ROWS_AT_ONCE])


def _remove(run: RunContext[RetentionCheckpoint], cluster: Cluster, sweep: Sweep, ids: list[int]) -> None:
    """The rows were searched for without the lock, so that writers did not wait."""
    with run.transaction():
        model, count = remove(clusters.lock(cluster), sweep, ids)
        if count and (noun := _REPORTED.get(model)):
            state = run.checkpoint
            state.removed[noun] = state.removed.get(noun, 0) + count
            state.before = max(state.before or "", sweep.horizon.isoformat(timespec="seconds"))
    bulk.release_free_pages()


def _measure(run: RunContext[Checkpoint], asked: UpkeepParameters) -> Steps[Nothing]:
    yield Progress(stage="Measuring the history")
    if cluster := asked.find_cluster():
        measure(cluster)
    return Nothing()


RETENTION = RunKind(
    "retention", RetentionParameters, RetentionResult, _steps, checkpoint=RetentionCheckpoint, in_memory=False
)
HOUSEKEEPING = RunKind("housekeeping", Nothing, Nothing, _start_all, every=timedelta(hours=1))
MEASURING = RunKind("measuring", UpkeepParameters, Nothing, _measure)
