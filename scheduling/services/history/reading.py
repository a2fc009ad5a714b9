"""Any revision's objects, and what differs between two."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from django.db.models import QuerySet
from msgspec.json import decode

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.objects import KubeObject, Update, parse_object
from scheduling.kube.pod import PodParser
from scheduling.models import Cluster, NodeVersion, ObjectVersion, PodVersion
from scheduling.models.history import Versions
from scheduling.services import bulk
from scheduling.services.history.revisions import times_of
from scheduling.services.history.rows import POD_COLUMNS, build_pods
from scheduling.services.imports.caveats import kinds_listed_at


class RevisionDiff(Update, frozen=True, kw_only=True):
    """The update that turns one revision into another."""

    before: dict[tuple[str, str], KubeObject]  # by kind and key: what was replaced or removed


class _Table(NamedTuple):
    rows: Versions[Any]
    columns: tuple[str, ...]
    build: Callable[[list[Any]], Collection[KubeObject]]


def objects_at(
    cluster: Cluster,
    revision: int,
    kinds: Collection[str] | None = None,
    parser: PodParser | None = None,
    *,
    succeeded: bool = True,
) -> list[KubeObject]:
    """Returns a revision's objects, in no particular order. `succeeded` says whether to include such pods."""
    objects: list[KubeObject] = []
    with collector_paused():
        for rows, columns, build in _tables(cluster, kinds, parser):
            if rows.model is PodVersion and not succeeded:
                rows = rows.exclude(phase="Succeeded")
            objects += _built(build, bulk.fetch(rows.at(revision), *columns), cluster, revision)
    times_of(cluster, [revision])  # last, since retention removes a revision's own row first
    return objects


def snapshot_at(cluster: Cluster, revision: int, parser: PodParser | None = None) -> Snapshot:
    with collector_paused():
        objects = objects_at(cluster, revision, parser=parser, succeeded=False)
        return Snapshot(objects, kinds_listed_at(cluster, revision))


def changes_between(
    cluster: Cluster, start: int, end: int, parser: PodParser | None = None, kinds: Collection[str] | None = None
) -> RevisionDiff:
    """Returns the update from one revision to another, earlier or later. What changed back is left out."""
    put: list[KubeObject] = []
    before: dict[tuple[str, str], KubeObject] = {}
    if start != end:
        with collector_paused():
            for rows, columns, build in _tables(cluster, kinds, parser):
                old, new = (bulk.fetch(_only_at(rows, *ends), *columns) for ends in ((start, end), (end, start)))
                both = set(old).intersection(new)
                put += _built(build, [row for row in new if row not in both], cluster, end)
                gone = _built(build, [row for row in old if row not in both], cluster, start)
                before.update(((obj.kind, obj.key), obj) for obj in gone)
    times_of(cluster, [start, end])
    put.sort(key=lambda obj: (obj.kind, obj.key))
    removed = before.keys() - {(obj.kind, obj.key) for obj in put}
    return RevisionDiff(put, [before[key] for key in sorted(removed)], before=before)


def pod_changes_between(cluster: Cluster, start: int, end: int) -> int:
    """Estimates how many pod rows `changes_between` would read."""
    pods, span = PodVersion.objects.filter(cluster=cluster), (min(start, end) + 1, max(start, end))
    return pods.filter(from_revision__range=span).count() + pods.filter(to_revision__range=span).count()


def parse_manifests(rows: list[Any]) -> list[KubeObject]:
    return [parse_object(decode(manifest)) for (manifest,) in rows]


def _built(
    build: Callable[[list[Any]], Collection[KubeObject]], rows: list[Any], cluster: Cluster, revision: int
) -> Collection[KubeObject]:
    try:
        return build(rows)
    except KeyError:
        times_of(cluster, [revision])  # a shape can be missing only if retention took the revision meanwhile
        raise


def _only_at(rows: Versions[Any], here: int, there: int) -> QuerySet[Any]:
    if here > there:
        return rows.filter(from_revision__range=(there + 1, here)).exclude(to_revision__lte=here)
    return rows.filter(to_revision__range=(here + 1, there)).exclude(from_revision__gt=here)


def _tables(cluster: Cluster, kinds: Collection[str] | None, parser: PodParser | None) -> Iterator[_Table]:
    pods = parser or PodParser()
    if kinds is None or "Node" in kinds:
        yield _Table(NodeVersion.objects.filter(cluster=cluster), ("manifest",), parse_manifests)
    others = ObjectVersion.objects.filter(cluster=cluster)
    if kinds is None or set(kinds) - {"Node", "Pod"}:
        yield _Table(others if kinds is None else others.filter(kind__in=kinds), ("manifest",), parse_manifests)
    if kinds is None or "Pod" in kinds:
        yield _Table(PodVersion.objects.filter(cluster=cluster), POD_COLUMNS, lambda rows: build_pods(rows, pods))
