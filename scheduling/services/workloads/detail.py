"""All that is known of one workload at a revision, also of one that has no pods or is gone."""

from datetime import datetime
from itertools import groupby

from msgspec import Struct

from scheduling.diagnosis.workloads.documents import WorkloadState
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, ObjectVersion
from scheduling.models.visibility import is_visible
from scheduling.services.archive import select
from scheduling.services.history.revisions import known_times
from scheduling.services.reports.waits import TimeToSchedule
from scheduling.services.workloads.reading import states_of, versions_of
from scheduling.services.workloads.replicas import (
    Wait,
    ZoneReplicas,
    newest_pod_versions,
    replicas_by_zone,
    time_to_schedule,
    waits_of,
)

_VERSIONS_READ, _CHANGES_KEPT = 500, 20


class HealthChange(Struct):
    at: datetime | None  # unknown once retention has dropped the revision
    revision: int
    health: str
    title: str
    ready: int
    desired: int | None


class WorkloadDetail(Struct):
    """`state` is null if it was never checked, and the last one if it is `gone`. `history` is the newest first."""

    ref: WorkloadRef
    state: WorkloadState | None
    gone: bool
    zones: list[ZoneReplicas]
    time_to_schedule: TimeToSchedule | None
    history: list[HealthChange]


def workload_detail(cluster: Cluster, ref: WorkloadRef, revision: int) -> tuple[WorkloadDetail, list[Wait]] | None:
    """Returns it with its pods' waits, or None if there is no record of it up to that revision."""
    if not is_visible(ref.namespace):
        return None
    own = versions_of(cluster, ref, revision, _VERSIONS_READ)
    last = own.first()
    if last is None and not _has_other_record(cluster, ref, revision):
        return None
    rows = own.values_list("from_revision", "health", "title", "ready", "desired")[:_VERSIONS_READ]
    starts = [list(alike)[-1] for _, alike in groupby(rows, key=lambda row: row[1:3])][:_CHANGES_KEPT]
    if gone := bool(last and last.to_revision <= revision):
        starts.insert(0, (last.to_revision if last else 0, "gone", "", 0, None))
    times = known_times(cluster, (start[0] for start in starts))
    waits = waits_of(cluster, ref, revision)
    detail = WorkloadDetail(
        ref,
        states_of(cluster, min(revision, last.to_revision - 1), [last])[0] if last else None,
        gone,
        replicas_by_zone(cluster, ref, revision),
        time_to_schedule(waits),
        [HealthChange(times.get(start[0]), *start) for start in starts],
    )
    return detail, waits


def _has_other_record(cluster: Cluster, ref: WorkloadRef, revision: int) -> bool:
    named = select(ObjectVersion, cluster).with_value(kind=ref.qualified_kind, namespace=ref.namespace, name=ref.name)
    earlier = named.between("from_revision", most=revision)
    return bool(earlier.newest(1, "id") or newest_pod_versions(cluster, ref, revision, 1))
