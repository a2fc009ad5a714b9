"""What changed in a cluster shortly before a moment: cordons, taints, lost nodes, rollouts and new pods."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Min
from msgspec import Struct
from msgspec.json import decode

from scheduling.kube.taints import CORDON, Taint
from scheduling.models import Cluster, NodeVersion, PodShape, Revision
from scheduling.services import bulk, inventory
from scheduling.text.words import counted, listing

_ROWS_READ = 2000  # the newest versions of nodes, and of pods
_ONE_EVENT = timedelta(minutes=5)  # like changes that are this close are told as one
_WORKLOAD = ("shape__workload_kind", "shape__workload_name")
_TEMPLATE_LABELS = ("pod-template-hash", "controller-revision-hash")

WorkloadName = tuple[str, str, str]  # namespace, kind, name


class ClusterChange(Struct, frozen=True, order=True):
    at: datetime
    revision: int
    subject: str  # node, pod or preemption
    text: str
    detail: str
    attempt: int | None = None  # the preemptor's


class _Node(NamedTuple):
    """The last three are JSON text, which is enough to see that they differ."""

    name: str
    pool: str
    zone: str
    unschedulable: bool
    taints: str
    allocatable: str
    labels: str


@dataclass
class _RelatedChanges:
    at: datetime
    revision: int
    last: datetime
    members: list[Any] = field(default_factory=list)


def recent_changes(
    cluster: Cluster, since: datetime, revision: int, waiting: Collection[WorkloadName]
) -> list[ClusterChange]:
    """Lists the changes, newest first. New pods count if they are a rollout, or their workload is in `waiting`."""
    revisions = Revision.objects.filter(cluster=cluster, number__lte=revision)
    before = revisions.filter(at__lte=since).order_by("-at", "-number").first() or revisions.order_by("number").first()
    after = before.number if before else revision
    found = [*_of_nodes(cluster, after, revision), *_of_pods(cluster, after, revision, before, waiting)]
    return sorted(found, reverse=True)


def _of_nodes(cluster: Cluster, after: int, revision: int) -> Iterator[ClusterChange]:
    old, new = (_node_versions(cluster, edge, after, revision) for edge in ("to_revision", "from_revision"))
    # Past the point where a list was cut, a change would pass for an arrival or a loss.
    cut = max((min(side) for side in (new, old) if len(side) == _ROWS_READ), default=(0, ""))[0]
    whole = {key for key in new.keys() | old.keys() if key[0] > cut or (key in new and key in old)}
    changes = [
        (key[0], verb, new.get(key) or old[key]) for key in sorted(whole) for verb in _verbs(old.get(key), new.get(key))
    ]
    for verb, burst in _grouped_in_time(cluster, changes):
        nodes = burst.members
        shared = [values.pop() for values in ({n.zone for n in nodes}, {n.pool for n in nodes}) if len(values) == 1]
        names = sorted({node.name for node in nodes})
        where = f" in {shared[0]}" if len(names) > 1 and shared and shared[0] else ""
        text = f"{counted(len(names), 'node')}{where} {verb}"
        yield ClusterChange(burst.at, burst.revision, "node", text, listing(names, 2))


def _node_versions(cluster: Cluster, edge: str, after: int, revision: int) -> dict[tuple[int, str], _Node]:
    """Returns the newest versions that began, or ended, in the span."""
    rows = NodeVersion.objects.filter(cluster=cluster, **{f"{edge}__range": (after + 1, revision)})
    found = bulk.fetch(rows.order_by(f"-{edge}", "name")[:_ROWS_READ], edge, *_Node._fields)
    return {(row[0], row[1]): _Node(*row[1:]) for row in found}


def _verbs(old: _Node | None, new: _Node | None) -> Iterator[str]:
    if old is None or new is None:
        yield "joined" if old is None else "left"
        return
    if old.unschedulable != new.unschedulable:
        yield "cordoned" if new.unschedulable else "uncordoned"
    had, has = (decode(node.taints, type=set[Taint]) - {CORDON} for node in (old, new))
    yield from (f"tainted {taint}" for taint in sorted(has - had))
    yield from (f"cleared of taint {taint}" for taint in sorted(had - has))
    if old.allocatable != new.allocatable:
        yield "changed in allocatable resources"
    if old.labels != new.labels:
        yield "relabelled"


def _of_pods(
    cluster: Cluster, after: int, revision: int, before: Revision | None, waiting: Collection[WorkloadName]
) -> Iterator[ClusterChange]:
    newest = (
        inventory.pod_versions(cluster)
        .filter(from_revision__range=(after + 1, revision))
        .order_by("-from_revision")
        .values_list("from_revision", "name", "created", "shape", "namespace", *_WORKLOAD)[:_ROWS_READ]
    )
    born_after = f"{before.at:%Y-%m-%dT%H:%M:%SZ}" if before else ""
    first_seen = {
        (namespace, name, created): (number, (namespace, kind, workload), shape)
        for number, name, created, shape, namespace, kind, workload in newest
        if workload and created > born_after
    }
    bursts = list(_grouped_in_time(cluster, sorted(first_seen.values())))
    templates = _Templates(cluster, {workload[2] for workload, _ in bursts})
    for workload, burst in bursts:
        namespace, kind, name = workload
        pods = counted(len(burst.members), "new pod")
        if templates.is_rollout(workload, burst.members[0], burst.revision):
            yield ClusterChange(burst.at, burst.revision, "pod", f"Rollout, {pods}", f"{kind} {namespace}/{name}")
        elif workload in waiting:
            yield ClusterChange(burst.at, burst.revision, "pod", pods, f"{kind} {namespace}/{name}")


class _Templates:
    """When each pod template of some workloads was first seen."""

    def __init__(self, cluster: Cluster, names: set[str]) -> None:
        shapes = PodShape.objects.filter(cluster=cluster, workload_name__in=names)
        rows = list(shapes.order_by("-id").values_list("id", "workload_kind", "workload_name", "manifest")[:500])
        pods = inventory.pod_versions(cluster).filter(shape__in=[row[0] for row in rows])
        first: dict[int, int] = dict(pods.order_by().values_list("shape").annotate(Min("from_revision")))
        self._template_of: dict[int, str] = {}
        self._first: dict[WorkloadName, dict[str, int]] = defaultdict(dict)
        for shape, kind, name, manifest in (row for row in rows if row[0] in first):
            metadata = decode(manifest)["metadata"]
            template = "".join(metadata.get("labels", {}).get(label, "") for label in _TEMPLATE_LABELS)
            seen = self._first[metadata.get("namespace", "default"), kind, name]
            self._template_of[shape], seen[template] = template, min(first[shape], seen.get(template, first[shape]))

    def is_rollout(self, workload: WorkloadName, shape: int, revision: int) -> bool:
        seen = self._first[workload]
        return shape in self._template_of and min(seen.values()) < seen.get(self._template_of[shape], 0) == revision


def _grouped_in_time(cluster: Cluster, changes: list[tuple[int, Any, Any]]) -> Iterator[tuple[Any, _RelatedChanges]]:
    """Groups equal changes that are close in time. It takes (revision, change, object), oldest first."""
    numbers = {number for number, _, _ in changes}
    time_of = dict(Revision.objects.filter(cluster=cluster, number__in=numbers or [0]).values_list("number", "at"))
    current: dict[Any, _RelatedChanges] = {}
    for number, what, member in (change for change in changes if change[0] in time_of):
        at = time_of[number]
        if what in current and at - current[what].last > _ONE_EVENT:
            yield what, current.pop(what)
        burst = current.setdefault(what, _RelatedChanges(at, number, at))
        burst.last = at
        burst.members.append(member)
    yield from current.items()
