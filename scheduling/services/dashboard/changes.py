"""What changed in a cluster shortly before a moment: cordons, taints, lost nodes, scalings and rollouts."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.json import decode

from scheduling.kube.manifest import stamp
from scheduling.kube.taints import CORDON, Taint
from scheduling.kube.workloads import template_of
from scheduling.models import Cluster, NodeVersion, PodVersion, Revision
from scheduling.models.visibility import is_visible
from scheduling.services import bulk
from scheduling.services.archive import select
from scheduling.services.dashboard.pod_lives import PodLives, WorkloadName
from scheduling.services.history.edits import EditReader
from scheduling.services.history.revisions import known_times, last_revision
from scheduling.text.words import counted, listing

_ROWS_READ = 2000  # the newest versions of nodes, and of pods
_EDITS_READ = 300
_NEARBY = 1000  # revisions before the first new pod, in which the earlier ones are looked at
_ONE_EVENT, _ONE_WAVE = timedelta(seconds=2), timedelta(seconds=30)  # like changes that are this close are told as one
_EDITED_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_BATCH_KINDS = ("Job", "CronJob")  # they neither roll out nor grow
_ROLLOUT = "Rollout"
_WORKLOAD = ("shape__workload_kind", "shape__workload_name")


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
    last_revision: int
    members: list[Any] = field(default_factory=list)


def recent_changes(
    cluster: Cluster, since: datetime, revision: int, waiting: Collection[WorkloadName]
) -> list[ClusterChange]:
    """Lists the changes, newest first. New pods count as a rollout or a growth, or if their workload is `waiting`."""
    revisions = Revision.objects.filter(cluster=cluster, number__lte=revision)
    before = last_revision(cluster, since) or revisions.order_by("number").first()
    after = min(before.number, revision) if before else revision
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


def _of_specs(cluster: Cluster, after: int, revision: int) -> Iterator[tuple[WorkloadName, ClusterChange]]:
    """Yields the scalings and the new templates, whether or not a pod has followed."""
    for edit in EditReader(cluster, after, revision, _EDITS_READ).of_specs(_EDITED_KINDS):
        if (old := edit.before) and (new := edit.after) and is_visible(new.namespace):
            had, has = (each.spec.get("replicas", 1) for each in (old, new))
            texts = [f"Scaled from {had:,} to {has:,}"] * (had != has) + [_ROLLOUT] * (
                template_of(old) != template_of(new)
            )
            for text in texts:
                mark = ClusterChange(edit.at, edit.revision, "pod", text, f"{new.kind} {new.key}")
                yield (new.namespace, new.kind, new.name), mark


def _of_pods(
    cluster: Cluster, after: int, revision: int, before: Revision | None, waiting: Collection[WorkloadName]
) -> Iterator[ClusterChange]:
    """The pods tell of a change that no spec shows: where the input lacks it, or only a dropped field has changed."""
    edits: defaultdict[WorkloadName, list[ClusterChange]] = defaultdict(list)
    for workload, mark in _of_specs(cluster, after, revision):
        edits[workload].append(mark)
    begun = select(PodVersion, cluster).visible().between("from_revision", after + 1, revision)
    newest = begun.newest(_ROWS_READ, "from_revision", "name", "created", "shape__digest", "namespace", *_WORKLOAD)
    born_after = stamp(before.at) if before else ""
    first_seen = {
        (namespace, name, created): (number, (namespace, kind, workload), shape)
        for number, name, created, shape, namespace, kind, workload in newest
        if workload and created >= born_after and (kind not in _BATCH_KINDS or (namespace, kind, workload) in waiting)
    }
    near = max(after, (newest[-1][0] if newest else revision) - _NEARBY)
    lives = PodLives(cluster, {workload[2] for _, workload, _ in first_seen.values()}, near)
    arrivals = [
        (number, (workload, lives.template_of(shape)), shape)
        for (_, name, _), (number, workload, shape) in first_seen.items()
        if lives.is_born(workload, name, number)
    ]
    # A controller makes its pods in ever larger batches, and a rollout in waves.
    for (workload, template), burst in _grouped_in_time(cluster, sorted(arrivals), _ONE_WAVE):
        namespace, kind, name = workload
        pods, marks = counted(len(burst.members), "new pod"), edits[workload]
        cause = next(
            (mark for mark in reversed(marks) if timedelta() <= burst.at - mark.at + _ONE_EVENT < _ONE_WAVE), None
        )
        if lives.is_rollout(workload, template, burst.revision):
            text = f"{_ROLLOUT}, {pods}"
            if cause and cause.text == _ROLLOUT:
                marks.remove(cause)
                burst.at, burst.revision = cause.at, cause.revision
        elif cause or not (
            workload in waiting or lives.has_grown(workload, template, burst.revision, burst.last_revision)
        ):
            continue
        else:
            text = pods
        yield ClusterChange(burst.at, burst.revision, "pod", text, f"{kind} {namespace}/{name}")
    yield from chain.from_iterable(edits.values())


def _grouped_in_time(
    cluster: Cluster, changes: list[tuple[int, Any, Any]], longest: timedelta = _ONE_EVENT
) -> Iterator[tuple[Any, _RelatedChanges]]:
    """Groups equal changes within `longest` of the first. It takes (revision, change, object), oldest first."""
    time_of = known_times(cluster, (number for number, _, _ in changes))
    current: dict[Any, _RelatedChanges] = {}
    for number, what, member in (change for change in changes if change[0] in time_of):
        at = time_of[number]
        if what in current and at - current[what].at > longest:
            yield what, current.pop(what)
        burst = current.setdefault(what, _RelatedChanges(at, number, number))
        burst.last_revision = number
        burst.members.append(member)
    yield from current.items()
