"""Any revision's objects, and what differs between two."""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from msgspec.json import decode

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.objects import KubeObject, Update, parse_object
from scheduling.kube.pod import Pod, PodParser
from scheduling.models import Cluster, NodeVersion, ObjectVersion, PodVersion
from scheduling.services import bulk
from scheduling.services.archive import Selection, select
from scheduling.services.history.revisions import times_of
from scheduling.services.history.rows import POD_COLUMNS, WHOLE_POD, build_pods, build_whole_pods, own_values
from scheduling.services.imports.caveats import kinds_listed_at

_UNSUCCEEDED = ("Pending", "Running", "Failed", "Unknown")


class RevisionDiff(Update, frozen=True, kw_only=True):
    """The update that turns one revision into another."""

    before: dict[tuple[str, str], KubeObject]  # by kind and key: what was replaced or removed


def objects_at(
    cluster: Cluster,
    revision: int,
    kinds: Collection[str] | None = None,
    parser: PodParser | None = None,
    *,
    succeeded: bool = True,
) -> list[KubeObject]:
    """Returns a revision's objects, in no particular order. `succeeded` says whether to include such pods."""
    objects, parser = list[KubeObject](), parser or PodParser()
    with collector_paused():
        for table in tables(cluster, kinds):
            rows = table.among(phase=_UNSUCCEEDED) if table.model is PodVersion and not succeeded else table
            objects += read_objects(rows.at(revision), parser)[1]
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
    put, before, parser = list[KubeObject](), dict[tuple[str, str], KubeObject](), parser or PodParser()
    if start != end:
        with collector_paused():
            for table in tables(cluster, kinds):
                old, new = (
                    {(obj.kind, obj.key): obj for obj in read_objects(only_at(table, *ends), parser)[1]}
                    for ends in ((start, end), (end, start))
                )
                same = {key for key in old.keys() & new.keys() if _content(old[key]) == _content(new[key])}
                put += (obj for key, obj in new.items() if key not in same)
                before.update((key, obj) for key, obj in old.items() if key not in same)
    times_of(cluster, [start, end])
    put.sort(key=lambda obj: (obj.kind, obj.key))
    removed = before.keys() - {(obj.kind, obj.key) for obj in put}
    return RevisionDiff(put, [before[key] for key in sorted(removed)], before=before)


def pod_changes_between(cluster: Cluster, start: int, end: int, most: int) -> int:
    """Estimates how many pod rows `changes_between` would read. Of archived ones it counts no more than `most`."""
    span = min(start, end) + 1, max(start, end)
    sides = [select(PodVersion, cluster).between(edge, *span) for edge in ("from_revision", "to_revision")]
    return sum(side.live().count() + len(list(islice(side.archived("id"), most))) for side in sides)


def tables(cluster: Cluster, kinds: Collection[str] | None = None) -> Iterator[Selection]:
    if kinds is None or "Node" in kinds:
        yield select(NodeVersion, cluster)
    if kinds is None or set(kinds) - {"Node", "Pod"}:
        yield select(ObjectVersion, cluster) if kinds is None else select(ObjectVersion, cluster).among(kind=kinds)
    if kinds is None or "Pod" in kinds:
        yield select(PodVersion, cluster)


def only_at(table: Selection, here: int, there: int) -> Selection:
    """Selects the versions that hold at one revision and not at another."""
    if here > there:
        return table.between("from_revision", there + 1, here).between("to_revision", here + 1)
    return table.between("to_revision", here + 1, there).between("from_revision", most=here)


def read_objects(versions: Selection, parser: PodParser, column: str = "id") -> tuple[list[Any], list[KubeObject]]:
    """Returns a column of the versions, and their objects in the same order."""
    if versions.model is not PodVersion:
        rows = list(versions.rows(column, "manifest"))
        return [row[0] for row in rows], parse_manifests([row[1:] for row in rows])
    live, pods = _live_pods(versions, parser, column)
    seen = {row[0] for row in live}
    archived = [row for row in versions.archived("id", column, *WHOLE_POD) if row[0] not in seen]
    return [row[1] for row in chain(live, archived)], [*pods, *build_whole_pods([row[2:] for row in archived], parser)]


def parse_manifests(rows: list[Any]) -> list[KubeObject]:
    return [parse_object(decode(manifest)) for (manifest,) in rows]


def _live_pods(versions: Selection, parser: PodParser, column: str) -> tuple[list[Any], list[Pod]]:
    """A shape is missing if its pods have just been archived or removed. The rows are then read again."""
    while True:
        rows = bulk.fetch(versions.live(), "id", column, *POD_COLUMNS)
        try:
            return rows, build_pods([row[2:] for row in rows], parser)
        except KeyError as missing:
            if PodVersion.objects.filter(shape=missing.args[0]).exists():
                raise


def _content(obj: KubeObject) -> object:
    return (obj.shape.digest, own_values(obj)) if isinstance(obj, Pod) else obj.manifest
