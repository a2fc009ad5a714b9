"""Finds pods and workloads by a part of their name. Those that are gone are found too, the latest first."""

from typing import Any, Literal, NamedTuple

from django.db.models import OuterRef, Q, QuerySet, Subquery

from scheduling.kube.pod_states import PodState
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, PodShape, PodVersion, WorkloadVersion
from scheduling.models.visibility import visible
from scheduling.services import bulk, inventory
from scheduling.services.archive import select
from scheduling.services.workloads.reading import versions, versions_at

SHOWN = 20
_VERSIONS_READ = 10 * SHOWN
_COLUMNS = ("namespace", "name", "shape__workload_kind", "shape__workload_name", *inventory.STATE_COLUMNS)


class FoundPod(NamedTuple):
    namespace: str
    name: str
    workload_kind: str
    workload_name: str
    state: PodState | Literal["deleted"]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


def named(rows: QuerySet[Any], text: str) -> QuerySet[Any]:
    """Keeps the rows whose `namespace/name` holds the text. Kubernetes' names are in lower case."""
    namespace, slash, name = text.strip().lower().partition("/")
    if slash:
        return rows.filter(namespace__endswith=namespace, name__startswith=name)
    return rows.filter(Q(name__contains=namespace) | Q(namespace__contains=namespace))


def pods_named(cluster: Cluster, revision: int, text: str) -> list[FoundPod]:
    """Returns the pods that exist at the revision, by name, and then deleted ones."""
    matching, found = select(PodVersion, cluster).visible().named(text), dict[tuple[str, str], FoundPod]()
    live = inventory.pod_versions(cluster).exclude(Q(to_revision__lte=revision) | Q(from_revision__gt=revision))
    first = PodVersion.objects.filter(id__in=named(live, text).order_by("namespace", "name").values("id")[:SHOWN])
    for row in sorted(matching.at(revision).rows(*_COLUMNS, live=first))[:SHOWN]:
        found[row[:2]] = FoundPod._make((*row[:4], inventory.state_of(*row[4:])))
    if len(found) < SHOWN:
        ended = matching.named(text, only_deleted=True).between("to_revision", most=revision)
        for _, *row in ended.newest(_VERSIONS_READ, "to_revision", *_COLUMNS[:4], live=named(ended.live(), text)):
            found.setdefault((row[0], row[1]), FoundPod._make((*row, "deleted")))
    return list(found.values())[:SHOWN]


def workloads_named(
    cluster: Cluster, revision: int, text: str, pods: list[FoundPod]
) -> list[tuple[WorkloadRef, WorkloadVersion | None]]:
    """Returns these pods' workloads and those that the text names, each with its state if it has one then."""
    in_namespace, _, name = text.lower().rpartition("/")
    own = visible(PodVersion.objects.filter(shape=OuterRef("id"))).exclude(from_revision__gt=revision)
    shapes = PodShape.objects.filter(cluster=cluster, workload_name__contains=name).exclude(workload_name="")
    placed = shapes.annotate(namespace=Subquery(own.values("namespace")[:1]))
    found = set(bulk.fetch(placed, "namespace", "workload_name", "workload_kind"))
    found.update((pod.namespace, pod.workload_name, pod.workload_kind) for pod in pods if pod.workload_name)
    then = versions_at(cluster, revision)  # before the next query, which must find those that are restored
    surveyed = named(versions(cluster).exclude(from_revision__gt=revision), text)
    found.update(bulk.fetch(surveyed.distinct(), "namespace", "name", "kind"))  # these may never have had a pod
    archived = (
        select(WorkloadVersion, cluster)
        .visible()
        .named(text, only_deleted=True)
        .between("from_revision", most=revision)
    )
    archived = archived.of_other_kinds("Job", "Pod")  # they are as many as pods, and are found by those
    found.update(row[1:] for row in archived.first_archived(_VERSIONS_READ, "to_revision", "namespace", "name", "kind"))
    in_reach = (each for each in found if each[0] and each[0].endswith(in_namespace))
    first = sorted(in_reach, key=lambda each: (each[1] != name, each))[:SHOWN]
    rows = then.filter(name__in=[each[1] for each in first] or [""])
    states = {row.ref: row for row in rows.defer("state")}
    refs = (WorkloadRef.of(kind, namespace, own_name) for namespace, own_name, kind in first)
    return [(ref, states.get(ref)) for ref in refs]
