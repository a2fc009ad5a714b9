"""Stored attempts, read back without a snapshot."""

from dataclasses import replace
from typing import NamedTuple, cast

from django.db import transaction
from django.db.models import QuerySet
from msgspec.json import decode

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.documents import Advice, Diagnosis
from scheduling.engine.attempt import Attempt, DecidedBy, Matrix, Outcome, Preemption
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.pod import Pod, PodParser, assemble
from scheduling.models import StoredAttempt, StoredMatrix
from scheduling.models.visibility import is_limited, redact_for_viewer, visible
from scheduling.services import clusters
from scheduling.services.attempts import matrix_format
from scheduling.services.attempts.details import details_of
from scheduling.services.attempts.name_sets import names_in
from scheduling.services.attempts.packing import damaged, unpack


class LoadedAttempt(NamedTuple):
    attempt: Attempt
    replies: list[Manifest]  # of the extenders


def stored(what_ifs: bool = True) -> QuerySet[StoredAttempt]:
    """Returns the attempts that the viewer may see. Every query for a user starts here."""
    rows = visible(StoredAttempt.objects.all())
    return rows if what_ifs and not is_limited() else rows.exclude(purpose=StoredAttempt.Purpose.WHAT_IF)


def listed() -> QuerySet[StoredAttempt]:
    return stored(what_ifs=False).order_by("-id")


def pin(row: StoredAttempt, pinned: bool) -> None:
    with transaction.atomic():
        clusters.lock(row.cluster)  # so that retention, which holds it too, cannot be half way through this attempt
        StoredAttempt.objects.filter(id=row.id).update(pinned=pinned)
    row.pinned = pinned


def pod_of(row: StoredAttempt, parser: PodParser | None = None) -> Pod:
    """Returns the pod in the form in which it was evaluated."""
    shape = (parser or PodParser()).shape(row.shape.digest, decode(row.shape.manifest))
    return assemble(shape, *decode(row.pod_values))


def load(row: StoredAttempt, parser: PodParser | None = None) -> LoadedAttempt:
    """Reads the attempt. It needs no query if the row came with `select_related("matrix__node_set", "shape")`."""
    blobs = StoredMatrix.objects.select_related("node_set").filter(id=row.matrix_id)
    found = row.matrix if StoredAttempt.matrix.is_cached(row) else blobs.first()
    if found is None:
        raise damaged("its verdicts are missing")
    matrix, preemption, replies = matrix_format.decode(found.data, names_in(found.node_set.data))
    if preemption and is_limited():
        preemption = replace(preemption, all_victims=redact_for_viewer(list(preemption.all_victims)))
    return LoadedAttempt(rebuilt(row, pod_of(row, parser), matrix, preemption), replies)


def rebuilt(row: StoredAttempt, pod: Pod, matrix: Matrix, preemption: Preemption | None) -> Attempt:
    details = details_of(row)
    return Attempt(
        pod,
        row.profile,
        cast(Outcome, row.outcome),
        matrix,
        node=row.node or None,
        message=row.message or None,
        decided_by=cast(DecidedBy | None, row.decided_by or None),
        preemption=preemption,
        not_evaluated=tuple(details.not_evaluated),
        rejected_by=tuple(details.rejected_by),
        changed=tuple(map(Resource.parse, details.changed)),
        clears_nomination=details.clears_nomination,
        cursor=row.cursor,
        next_cursor=row.next_cursor,
    )


def diagnosis_of(row: StoredAttempt) -> Diagnosis:
    """Returns the stored diagnosis. Where only the cause was stored, there are no fixes or facts."""
    advice = redact_for_viewer(unpack(row.diagnosis.data, Advice)) if row.diagnosis else Advice()
    return Diagnosis(Cause(row.cause, (), row.category, row.cause_key, row.cause_title), row.workload, advice)
