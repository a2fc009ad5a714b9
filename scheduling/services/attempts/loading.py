"""An attempt with its matrix. A binding that was stored without one is made again from the history, on first use."""

import threading
from dataclasses import replace
from typing import NamedTuple

from django.db import transaction

from scheduling.engine.attempt import Attempt, Matrix
from scheduling.engine.scheduler import ENGINE_VERSION
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.manifest import Manifest
from scheduling.models import StoredAttempt, StoredMatrix
from scheduling.models.visibility import is_limited, limited_to, redact_for_viewer
from scheduling.services import clusters, history
from scheduling.services.archive.thinning import take_out
from scheduling.services.attempts import matrix_format
from scheduling.services.attempts.matrices import MatrixBatch, checksum_of
from scheduling.services.attempts.name_sets import NameSetBuilder, names_in
from scheduling.services.attempts.packing import damaged
from scheduling.services.attempts.reading import pod_of, rebuilt
from scheduling.services.attempts.seen import state_seen
from scheduling.services.attempts.setups import scheduler_of
from scheduling.services.history.warm import Cache
from scheduling.services.imports.caveats import caveats_at

_ONE_SNAPSHOT = threading.Lock()  # so that many requests at once cannot use up a web process's memory


class LoadedAttempt(NamedTuple):
    attempt: Attempt
    replies: list[Manifest]  # of the extenders


def load(row: StoredAttempt, cache: Cache | None = None) -> LoadedAttempt:
    """Reads the attempt. It needs no query if the row came with `select_related("matrix__node_set", "shape")`."""
    cache = {} if cache is None else cache
    blobs = StoredMatrix.objects.select_related("node_set").filter(id=row.matrix_id or 0)
    found = row.matrix if StoredAttempt.matrix.is_cached(row) else blobs.first()
    if found:
        matrix, preemption, replies = matrix_format.decode(found.data, names_in(found.node_set.data))
    elif row.checksum is not None:
        matrix, preemption, replies = _computed_again(row, cache), None, []
    else:
        raise damaged("its verdicts are missing")
    if preemption and is_limited():
        preemption = replace(preemption, all_victims=redact_for_viewer(list(preemption.all_victims)))
    return LoadedAttempt(rebuilt(row, pod_of(row, history.parser_of(cache)), matrix, preemption), replies)


def is_as_recorded(row: StoredAttempt, attempt: Attempt) -> bool:
    return row.checksum in (None, checksum_of(attempt.matrix))


def caveats_of(row: StoredAttempt, attempt: Attempt) -> list[str]:
    """Returns what a reader must know of the attempt's input, and of a matrix that has come out otherwise."""
    changed = (
        f"Its verdicts and scores were computed again by engine version {ENGINE_VERSION}, and differ from those that "
        f"version {row.setup.engine_version} found at the time."
    )
    return [*([] if is_as_recorded(row, attempt) else [changed]), *caveats_at(row.cluster, row.revision).about(attempt)]


def pin(row: StoredAttempt, pinned: bool) -> None:
    if pinned and row.checksum is not None:
        load(row)  # so that no later engine can change it
    with transaction.atomic():
        clusters.lock(row.cluster)  # so that retention, which holds it too, cannot be half way through this attempt
        if pinned and row.checksum is not None:
            take_out(row)
        StoredAttempt.objects.filter(id=row.id).update(pinned=pinned)
    row.pinned = pinned


def _computed_again(row: StoredAttempt, cache: Cache) -> Matrix:
    """Also keeps the matrix, for as long as the row stays in its table."""
    with _ONE_SNAPSHOT, limited_to(None), collector_paused(), state_seen(row, cache) as (snapshot, pod):
        matrix = scheduler_of(row.setup).schedule(pod, snapshot, row.cursor).matrix
    batch = MatrixBatch(NameSetBuilder())
    batch.add(matrix, None, ())
    with transaction.atomic():
        cluster, lacking = clusters.lock(row.cluster), StoredAttempt.objects.filter(id=row.id, matrix=None)
        if lacking.exists():
            lacking.update(matrix=batch.store(cluster)[0])
    return matrix
