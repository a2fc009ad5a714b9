"""Writing attempts. They are encoded as they come, and inserted together by `flush`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from django.db import connection, transaction
from django.utils import timezone

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import Advice
from scheduling.diagnosis.likely_typos import likely_typos
from scheduling.engine.attempt import Attempt
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Run, Setup, StoredAttempt, StoredDiagnosis
from scheduling.services import bulk, clusters
from scheduling.services.attempts.details import AttemptDetails, Observed
from scheduling.services.attempts.matrices import MatrixBatch, checksum_of
from scheduling.services.attempts.name_sets import NameSetBuilder
from scheduling.services.attempts.overlays import OverlayRecorder, UnstoredChange, pods_put, store_changes
from scheduling.services.attempts.packing import Packer
from scheduling.services.history.revisions import times_of
from scheduling.services.history.rows import own_values
from scheduling.services.history.shapes import store_shapes

_SHARED_COLUMNS = ("cluster_id", "run_id", "setup_id", "origin", "purpose", "triage", "pinned", "recorded_at")
_LINK_COLUMNS = ("revision", "at", "shape_id", "matrix_id", "diagnosis_id")
_OWN_COLUMNS = (
    *("overlay", "step", "cursor", "next_cursor"),
    *("namespace", "name", "uid", "priority", "created", "placed_on", "pod_values"),
    *("profile", "outcome", "node", "decided_by", "nominated_node", "node_count", "feasible_count", "message"),
    *("cause", "cause_spans", "headline_length", "category", "cause_key", "cause_title"),
    *("agreement", "observed_node", "observed_message", "rank", "by_sampling", "note", "details", "checksum"),
)
_UNOBSERVED = Observed("")


class _Entry(NamedTuple):
    pod: Pod
    revision: int
    at: datetime | None
    matrix: int | None  # its place in the batch, if it is stored
    diagnosis: bytes | None
    values: tuple[Any, ...]  # of _OWN_COLUMNS


class AttemptLog:
    """Each attempt is logged with the state that `overlays` then describes. Only `flush` queries."""

    def __init__(
        self,
        cluster: Cluster,
        setup: Setup,
        *,
        purpose: str,
        revision: int = 0,
        run: Run | None = None,
        triage: bool | None = None,
        name_sets: NameSetBuilder | None = None,
    ) -> None:
        """`triage` says whether the attempts speak for the real pods: those of simulations and what-ifs do not.

        Logs that are given one `name_sets` share the names that it has stored.
        """
        kinds = StoredAttempt.Purpose
        purpose = kinds(purpose).value
        origin = "observed" if purpose == kinds.OBSERVATION else "simulated"
        triage = purpose in (kinds.EXPLANATION, kinds.OBSERVATION, kinds.REFRESH) if triage is None else triage
        self._cluster = cluster
        self._shared = (cluster.id, run and (run.parent_id or run.id), setup.id, origin, purpose, triage, False)
        self._packer = Packer()
        self._last_cause: Cause | None = None
        self._entries: list[_Entry] = []
        self._changes: list[UnstoredChange] = []
        self._name_sets = name_sets or NameSetBuilder()
        self._matrices = MatrixBatch(self._name_sets)
        self.overlays = OverlayRecorder(revision)

    def __len__(self) -> int:
        """Counts the attempts that wait for `flush`."""
        return len(self._entries)

    def add(
        self,
        attempt: Attempt,
        cause: Cause,
        advice: Advice | None = None,
        *,
        replies: Sequence[Manifest] = (),
        placed_on: str = "",
        at: datetime | None = None,
        observed: Observed | None = None,
        keeps_matrix: bool = True,
    ) -> int:
        """Returns the place of its id in what `flush` returns. `at` defaults to the revision's time."""
        pod, matrix, preemption, seen = attempt.pod, attempt.matrix, attempt.preemption, observed or _UNOBSERVED
        details = AttemptDetails(
            preemption.victims if preemption else [],
            list(attempt.not_evaluated),
            list(attempt.rejected_by),
            [obj.manifest for obj in attempt.changed],
            attempt.clears_nomination,
            seen.details,
        )
        if cause is not self._last_cause:  # alike pods come together, and share one
            self._last_cause, self._cause_columns = cause, cause_columns(cause)
        values = (
            *(self.overlays.overlay, self.overlays.step, attempt.cursor, attempt.next_cursor),
            *(pod.namespace, pod.name, pod.uid, pod.shape.priority, pod.created),
            *(placed_on, own_values(pod), attempt.profile, attempt.outcome, attempt.node or ""),
            *(attempt.decided_by or "", preemption.node if preemption else ""),
            *(len(matrix.names), int(np.count_nonzero(matrix.feasible)), storable(attempt.message or "")),
            *(*self._cause_columns, cause.category, storable(cause.key), storable(cause.title)),
            *(seen.agreement, seen.node, storable(seen.message), seen.rank, seen.by_sampling, storable(seen.note)),
            bulk.json_bytes(details).decode(),
            None if keeps_matrix else checksum_of(matrix),
        )
        packed = self._matrices.add(matrix, preemption, replies) if keeps_matrix else None
        blob = self._packer.finish(advice) if advice else None
        self._entries.append(_Entry(pod, self.overlays.revision, at, packed, blob, values))
        self._changes += self.overlays.take_unseen()
        return len(self._entries) - 1

    def add_diagnosed(self, attempt: Attempt, diagnoser: Diagnoser, *, fixes: bool = True, **more: Any) -> int:
        """Diagnoses the attempt, and adds it."""
        return self.add(attempt, *diagnosed(attempt, diagnoser, fixes, more.get("placed_on", "")), **more)

    def flush(self, revisions: Sequence[int] | None = None) -> list[int]:
        """Stores what was added, and returns the attempts' ids.

        With `revisions`, each number that `overlays.move_to` was given is a place in that list.
        """
        entries, changes = self._entries, self._changes
        if not entries:
            return []
        numbers = [entry.revision if revisions is None else revisions[entry.revision] for entry in entries]
        with transaction.atomic():
            cluster = clusters.lock(self._cluster)
            times = times_of(cluster, numbers)
            pods = (*pods_put(changes), *(entry.pod for entry in entries))
            shapes = store_shapes(cluster, pods, (change.obj for change in changes))
            store_changes(cluster, changes, shapes)
            matrices = self._matrices.store(cluster)
            diagnoses = store_diagnoses(cluster, [entry.diagnosis for entry in entries if entry.diagnosis])
            moments = [entry.at or times[number] for entry, number in zip(entries, numbers, strict=True)]
            spelt = {moment: bulk.time_value(moment) for moment in set(moments)}
            shared = (*self._shared, bulk.time_value(timezone.now()))
            rows = [
                (
                    *(*shared, number, spelt[moment], shapes[entry.pod.shape.digest]),
                    None if entry.matrix is None else matrices[entry.matrix],
                    *(diagnoses[entry.diagnosis] if entry.diagnosis else None, *entry.values),
                )
                for entry, number, moment in zip(entries, numbers, moments, strict=True)
            ]
            ids = bulk.insert_for_ids(StoredAttempt, (*_SHARED_COLUMNS, *_LINK_COLUMNS, *_OWN_COLUMNS), rows)
        self._entries, self._changes, self._matrices = [], [], MatrixBatch(self._name_sets)
        return list(ids)


def diagnosed(attempt: Attempt, diagnoser: Diagnoser, fixes: bool, placed_on: str = "") -> tuple[Cause, Advice | None]:
    """Returns the cause, and the advice where there is something to say."""
    if placed_on or (fixes and (not attempt.node or likely_typos(attempt.pod))):
        diagnosis = diagnoser.diagnose(attempt, placed_on)
        return diagnosis.cause, diagnosis.advice
    return diagnoser.cause(attempt), None


def cause_columns(cause: Cause) -> tuple[str, str, int]:
    """Returns the cause's text, its spans as JSON, and the length of its headline."""
    text, spans = cause.text.with_spans()
    return storable(text), bulk.json_bytes(spans).decode(), len(cause.headline.with_spans()[0])


def store_diagnoses(cluster: Cluster, blobs: Iterable[bytes]) -> dict[bytes, int]:
    distinct = list(dict.fromkeys(blobs))
    ids = bulk.insert_for_ids(StoredDiagnosis, ("cluster_id", "data"), [(cluster.id, blob) for blob in distinct])
    return dict(zip(distinct, ids, strict=True))


def add_diagnoses(cluster: Cluster, blobs: Mapping[int, bytes]) -> None:
    """Gives stored attempts, by id, their packed advice."""
    with transaction.atomic(), connection.cursor() as cursor:
        ids = store_diagnoses(clusters.lock(cluster), blobs.values())
        update = f"UPDATE {StoredAttempt._meta.db_table} SET diagnosis_id = %s WHERE id = %s"
        cursor.executemany(update, [(ids[blob], attempt) for attempt, blob in blobs.items()])


def storable(text: str) -> str:
    """Replaces NUL, which an extender or a plugin may send and PostgreSQL's text cannot hold."""
    return text.replace("\0", "\ufffd")
