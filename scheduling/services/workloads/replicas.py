"""Where a workload's pods are, and how long they waited for a node."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Model, Q, QuerySet
from msgspec import Struct

from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, PodShape, PodVersion
from scheduling.models.visibility import visible
from scheduling.services import bulk, inventory
from scheduling.services.archive import Selection, select
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.history.revisions import origins
from scheduling.services.reports.waits import TimeToSchedule, summary_of

_VERSIONS_READ, _BLOCKS_READ = 3000, 100
_MOST_NODES_NAMED = 500


class ZoneReplicas(Struct):
    """`nodes` has the number of its pods on each node of the zone, the most first."""

    zone: str
    pods: int
    nodes: dict[str, int]


class Wait(NamedTuple):
    created: datetime
    took: timedelta


def archived_of_workload(model: type[Model], cluster: Cluster, ref: WorkloadRef) -> Selection:
    """Selects what `of_workload` does, for the archive."""
    rows = select(model, cluster).visible().with_value(namespace=ref.namespace)
    if ref.qualified_kind == "Pod":
        return rows.with_value(name=ref.name)
    return rows.with_value(shape__workload_name=ref.name, shape__workload_kind=ref.qualified_kind)


def of_workload(cluster: Cluster, ref: WorkloadRef) -> Q:
    """Returns the condition for the workload's pods or attempts. Other columns are negated, to keep to one index."""
    if ref.qualified_kind == "Pod":
        return Q(cluster=cluster, namespace=ref.namespace, name=ref.name)
    shapes = PodShape.objects.filter(cluster=cluster, workload_name=ref.name, workload_kind=ref.qualified_kind)
    return Q(shape__in=shapes) & ~Q(namespace__lt=ref.namespace) & ~Q(namespace__gt=ref.namespace)


def newest_pod_versions(cluster: Cluster, ref: WorkloadRef, revision: int, most: int, *columns: str) -> list[Any]:
    """Returns the workload's last versions up to the revision, each as its `from_revision` and these columns."""
    until = revision if revision < cluster.revision else None
    archived = (
        archived_of_workload(PodVersion, cluster, ref).between("from_revision", most=until).within_blocks(_BLOCKS_READ)
    )
    return archived.newest(most, "from_revision", *columns, live=_pod_versions(cluster, ref, revision))


def _pod_versions(cluster: Cluster, ref: WorkloadRef, revision: int) -> QuerySet[PodVersion]:
    return visible(PodVersion.objects.filter(of_workload(cluster, ref))).exclude(from_revision__gt=revision)


def replicas_by_zone(cluster: Cluster, ref: WorkloadRef, revision: int) -> list[ZoneReplicas]:
    live = _pod_versions(cluster, ref, revision).exclude(to_revision__lte=revision)
    pods = archived_of_workload(PodVersion, cluster, ref).at(revision).rows("node_name", "phase", live=live)
    counts = Counter(name for name, phase in pods if name and phase not in FINISHED_PHASES)
    nodes = inventory.nodes(cluster, revision)
    nodes = nodes.filter(name__in=list(counts) or [""]) if len(counts) <= _MOST_NODES_NAMED else nodes
    zone_of, zones = dict(bulk.fetch(nodes, "name", "zone")), defaultdict[str, dict[str, int]](dict)
    for name, count in sorted(counts.items(), key=lambda each: (-each[1], each[0])):
        zones[zone_of.get(name, "")][name] = count
    return [ZoneReplicas(zone, sum(on.values()), on) for zone, on in sorted(zones.items())]


def waits_of(cluster: Cluster, ref: WorkloadRef, revision: int) -> list[Wait]:
    """Returns the newest pods' waits, oldest first. One ends when the binding was recorded or the pod was started."""
    rows = newest_pod_versions(cluster, ref, revision, _VERSIONS_READ, "name", "created", "started", "node_name")
    recorded = origins(cluster, (row[0] for row in rows))
    time_of = {number: at for number, (at, source) in recorded.items() if source != "import"}
    ends: dict[tuple[str, str], list[datetime]] = defaultdict(list)
    for number, name, created, started, node in rows:
        if node and created:
            ends[created, name] += filter(None, (started and datetime.fromisoformat(started), time_of.get(number)))
    spans = ((datetime.fromisoformat(created), min(times)) for (created, _), times in sorted(ends.items()) if times)
    return [Wait(created, max(end - created, timedelta())) for created, end in spans]


def time_to_schedule(waits: list[Wait]) -> TimeToSchedule | None:
    return summary_of(Counter(wait.took.total_seconds() for wait in waits))
