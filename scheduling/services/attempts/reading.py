"""Stored attempts, read back without a snapshot."""

from typing import cast

from django.db.models import QuerySet
from django.utils import timezone
from msgspec.json import decode

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.documents import Advice, Diagnosis
from scheduling.engine.attempt import Attempt, DecidedBy, Matrix, Outcome, Preemption
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod, PodParser, assemble
from scheduling.models import Cluster, StoredAttempt
from scheduling.models.visibility import is_limited, redact_for_viewer, visible
from scheduling.services.archive import restore, select
from scheduling.services.archive.restoring import TRUSTED_FOR
from scheduling.services.attempts.details import details_of
from scheduling.services.attempts.packing import unpack


def stored(what_ifs: bool = True) -> QuerySet[StoredAttempt]:
    """Returns the attempts that the viewer may see, without the archived bindings."""
    rows = visible(StoredAttempt.objects.all())
    return rows if what_ifs and not is_limited() else rows.exclude(purpose=StoredAttempt.Purpose.WHAT_IF)


def listed() -> QuerySet[StoredAttempt]:
    return stored(what_ifs=False).order_by("-id")


def of_pod(cluster: Cluster, namespace: str, name: str) -> QuerySet[StoredAttempt]:
    """Returns the attempts of the pods of that name, archived or not, the newest first."""
    restore(cluster, select(StoredAttempt, cluster).with_value(namespace=namespace, name=name))
    return listed().filter(cluster=cluster, namespace=namespace, name=name)


def numbered(number: int) -> StoredAttempt | None:
    """Returns the attempt with that id, archived or not, with its cluster, setup and shape."""
    rows = stored().select_related("cluster", "setup", "shape").filter(id=number)
    if (row := rows.first()) and not (row.copied_at and row.copied_at < timezone.now() - TRUSTED_FOR):
        return row
    for cluster in Cluster.objects.filter(watched=True):
        restore(cluster, select(StoredAttempt, cluster).with_value(id=number))
    return rows.first()


def pod_of(row: StoredAttempt, parser: PodParser | None = None) -> Pod:
    """Returns the pod in the form in which it was evaluated."""
    shape = (parser or PodParser()).shape(row.shape.digest, decode(row.shape.manifest))
    return assemble(shape, *decode(row.pod_values))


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
