"""The pending pods and the blocked workloads, grouped by cause and ranked by impact."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, cast

from django.db.models import Count, F, Max, Min, OuterRef, Q, Subquery

from scheduling.diagnosis.causes import QUEUED_CATEGORIES
from scheduling.kube.workloads import SERVICE_KINDS, WorkloadRef
from scheduling.models import Cluster, PodShape, PodVersion, StoredAttempt
from scheduling.services import backlog, bulk, inventory
from scheduling.services.archive import select
from scheduling.services.backlog import UNATTEMPTED
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.reports.waits import is_binding
from scheduling.services.workloads.reading import versions

TOLD_BY_PODS = Q(stage="scheduling") | Q(category__in=QUEUED_CATEGORIES)  # the workloads whose pods have attempts
_NO_ATTEMPT = "No attempt on record yet"
_NAME = ("namespace", "name", "kind")


class WaitingWorkload(NamedTuple):
    """The pods of one workload that wait for one cause. Pods with no controller count by namespace."""

    namespace: str
    kind: str
    name: str
    pods: int
    priority: int
    since: str
    attempt_id: int | None
    down: bool  # a service with no replica on any node

    @property
    def ref(self) -> WorkloadRef:
        return WorkloadRef.of(self.kind, self.namespace, self.name)

    @property
    def impact(self) -> tuple[bool, int, bool, int]:
        return self.down, self.priority, self.kind in SERVICE_KINDS, self.pods


@dataclass(frozen=True)
class CauseGroup:
    category: str
    key: str
    title: str
    workloads: list[WaitingWorkload]  # the worst first
    stage: str = ""  # set where the pods stop before or after scheduling, and so have no attempt

    @property
    def pods(self) -> int:
        return sum(workload.pods for workload in self.workloads)

    @property
    def priority(self) -> int:
        return max(workload.priority for workload in self.workloads)

    @property
    def since(self) -> str:
        return oldest(workload.since for workload in self.workloads)


def causes_at(cluster: Cluster, revision: int) -> list[CauseGroup]:
    """Groups pods by cause. A service that is down leads, then priority, services before batch, and size."""
    rows = _attempted(cluster, revision)
    # Counting is quick, and mostly spares a second look-up of each pod's attempt.
    if inventory.pending_pods(cluster, revision).count() > sum(row["pods"] for row in rows):
        rows += _unattempted(cluster, revision)
    services = {row["workload_name"] for row in rows if row["workload_kind"] in SERVICE_KINDS}
    running, groups = _running(cluster, revision, services), _stopped_elsewhere(cluster, revision)
    for row in rows:
        workload = (row["namespace"], row["workload_kind"], row["workload_name"])
        down = row["workload_kind"] in SERVICE_KINDS and workload not in running
        title = _title(row["category"], row["title"])
        group = groups.setdefault(row["cause_key"], CauseGroup(row["category"], row["cause_key"], title, []))
        group.workloads.append(WaitingWorkload(*workload, row["pods"], row["top"], row["since"], row["attempt"], down))
    for group in groups.values():
        group.workloads.sort(key=lambda workload: workload.impact, reverse=True)
    return sorted(groups.values(), key=lambda group: (*group.workloads[0].impact[:-1], group.pods), reverse=True)


def counts_by_cause(cluster: Cluster, revision: int) -> list[tuple[str, str, str, int]]:
    """Returns the key, category, title and number of pods of each cause, at half the cost of `causes_at`."""
    latest = backlog.latest_attempts(cluster, revision).values_list("cause_key", "category").order_by("cause_key")
    rows = latest.annotate(title=Min("cause_title"), pods=Count("id"))
    counts = [(key, category, _title(category, title), pods) for key, category, title, pods in rows]
    unattempted = inventory.pending_pods(cluster, revision).count() - sum(pods for *_, pods in counts)
    return [*counts, (UNATTEMPTED, UNATTEMPTED, _NO_ATTEMPT, unattempted)] if unattempted > 0 else counts


def is_observed(cluster: Cluster) -> bool:
    return StoredAttempt.objects.filter(cluster=cluster, origin="observed").exists()


def last_binding(cluster: Cluster, revision: int) -> datetime | None:
    """Returns when the real scheduler, or the engine in the demo, last placed a pod of any namespace."""
    made = StoredAttempt.objects.filter(is_binding(cluster), cluster=cluster).exclude(revision__gt=revision)
    found = select(StoredAttempt, cluster).between("revision", most=revision).newest(1, "id", "at", live=made)
    return cast(datetime, found[0][1]) if found else None


def oldest(times: Iterable[str]) -> str:
    return min(filter(None, times), default="")


def _title(category: str, stored: str) -> str:
    return "Pending, though a node fits" if category == "scheduled" else stored


def _stopped_elsewhere(cluster: Cluster, revision: int) -> dict[str, CauseGroup]:
    """Groups the blocked workloads of which no pending pod tells."""
    groups: dict[str, CauseGroup] = {}
    rows = versions(cluster).at(revision).filter(health="blocked").exclude(TOLD_BY_PODS)
    for row in rows.defer("state").order_by(*_NAME):
        key = f"{row.stage}:{row.category}"
        group = groups.setdefault(key, CauseGroup(row.category, key, row.title, [], row.stage))
        counts = row.stopped, row.priority, "", None, not row.urgency
        group.workloads.append(WaitingWorkload(row.namespace, row.kind, row.name, *counts))
    return groups


def _attempted(cluster: Cluster, revision: int) -> list[Any]:
    keys = ("cause_key", "category", "namespace", "workload_kind", "workload_name")
    return list(
        backlog.latest_attempts(cluster, revision)
        .annotate(workload_kind=F("shape__workload_kind"), workload_name=F("shape__workload_name"))
        .values(*keys)
        .annotate(title=Min("cause_title"), pods=Count("id"), top=Max("priority"))
        .annotate(since=Min("created"), attempt=Max("id"))
        .order_by(*keys)
    )


def _unattempted(cluster: Cluster, revision: int) -> list[Any]:
    keys = ("namespace", "shape__workload_kind", "shape__workload_name")
    rows = (
        backlog.pending_with_attempts(cluster, revision)
        .filter(Q(attempt_id=None))
        .values(*keys)
        .annotate(pods=Count("id"), top=Max("shape__priority"), since=Min("created"))
        .order_by(*keys)
    )
    cause = {"cause_key": UNATTEMPTED, "category": UNATTEMPTED, "title": _NO_ATTEMPT, "attempt": None}
    return [{name.removeprefix("shape__"): value for name, value in row.items()} | cause for row in rows]


def _running(cluster: Cluster, revision: int, names: set[str]) -> set[tuple[str, str, str]]:
    """Returns those of the named workloads that have a pod on a node. It looks for one pod of each shape."""
    alive = select(PodVersion, cluster).at(revision).among(shape__workload_name=names)
    rows = alive.archived("namespace", "shape__workload_kind", "shape__workload_name", "node_name", "phase")
    # All negated, so that the index on the shape is the only one that SQLite can take.
    absent = Q(to_revision__lte=revision) | Q(from_revision__gt=revision)
    placed = PodVersion.objects.exclude(absent | Q(node_name="") | Q(phase__in=FINISHED_PHASES))
    shapes = PodShape.objects.filter(cluster=cluster, workload_name__in=names or [""], workload_kind__in=SERVICE_KINDS)
    namespace = Subquery(placed.filter(shape=OuterRef("id")).values("namespace")[:1])
    found = set(bulk.fetch(shapes.annotate(namespace=namespace), "namespace", "workload_kind", "workload_name"))
    return found | {row[:3] for row in rows if row[3] and row[4] not in FINISHED_PHASES}
