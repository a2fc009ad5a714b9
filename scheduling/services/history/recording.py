"""The one way to write history. Imports, the watcher and the demo all come through here."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from scheduling.engine.release import parse_version
from scheduling.kube.errors import InputError
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.objects import KubeObject, Update
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, NodeUsage, NodeVersion, ObjectVersion, PodShape, PodVersion, Revision
from scheduling.models.history import OPEN
from scheduling.services import bulk, clusters
from scheduling.services.history.rows import NODES, OBJECTS, PODS, key_of, scope_of, table_of_kind, values_of
from scheduling.services.history.shapes import adopt_shapes, store_shapes
from scheduling.services.history.usage import UsageWriter
from scheduling.services.history.version_writer import Key, Values, VersionedTable, VersionWriter

Covers = Callable[[str, str], bool]

FINISHED_PHASES = ("Succeeded", "Failed")
_LARGE_WRITE = 5000
_HEAD_FIELDS = ("revision", "confirmed_at", "history_from", "kubelet_version")
_REVISION_COLUMNS = (
    *("cluster_id", "number", "at", "recorded_at", "source", "server_version", "kubelet_version"),
    *("nodes", "pods", "pending", "changes"),
)


class Batch(Update, frozen=True):
    """The changes of one revision. A removal is ignored if the stored object has another uid."""

    at: datetime | None = None  # when this became true; now by default
    covers: Covers | None = None  # the kinds and namespaces of which `put` holds every object


class Recorded(NamedTuple):
    revision: int
    changed: bool


def record(
    cluster: Cluster,
    put: Iterable[KubeObject] = (),
    remove: Iterable[KubeObject] = (),
    *,
    source: str,
    at: datetime | None = None,
    covers: Covers | None = None,
) -> Recorded:
    """Writes one revision, or none if nothing differs."""
    before, after = record_all(cluster, [Batch(list(put), list(remove), at, covers)], source=source)
    return Recorded(after, after != before)


def record_all(cluster: Cluster, batches: Sequence[Batch], *, source: str) -> list[int]:
    """Writes a revision for each batch that changes something, all or none of them.

    Returns the newest revision before the first batch, and after each.
    """
    with transaction.atomic(), collector_paused():
        head = clusters.lock(cluster)
        numbers = [head.revision]
        writer = _RevisionWriter(head, batches, source)
        for batch in batches:
            writer.apply(batch)
            numbers.append(head.revision)
        writer.write()
        head.save(update_fields=_HEAD_FIELDS)
        if sum(len(batch.put) for batch in batches) >= _LARGE_WRITE:
            bulk.refresh_statistics(PodVersion, PodShape, NodeVersion, NodeUsage, ObjectVersion)
    for name in _HEAD_FIELDS:
        setattr(cluster, name, getattr(head, name))
    return numbers


class _RevisionWriter:
    def __init__(self, head: Cluster, batches: Sequence[Batch], source: str) -> None:
        self._head, self._source, self._now = head, source, timezone.now()
        put = [obj for batch in batches for obj in batch.put]
        adopt_shapes(head, put)
        self._shape_ids = store_shapes(head, (obj for obj in put if isinstance(obj, Pod)), put)
        self._writers = {table: VersionWriter(head, table, _keys(batches, table)) for table in (PODS, NODES, OBJECTS)}
        self._usage = UsageWriter()
        last = Revision.objects.filter(cluster=head, number=head.revision).first()
        self._at = last.at if last else None
        self._totals = Counter({"nodes": last.nodes, "pods": last.pods, "pending": last.pending} if last else {})
        self._changes: Counter[tuple[str, str]] = Counter()
        self._revisions: list[tuple[int, datetime, int, int, int, str]] = []
        self._nodes_changed = False

    def apply(self, batch: Batch) -> None:
        head, at = self._head, batch.at or self._now
        self._changes = Counter()
        put: dict[VersionedTable, dict[Key, KubeObject]] = {table: {} for table in self._writers}
        for obj in batch.put:
            put[table_of_kind(obj.kind)][key_of(obj)] = obj
        for obj in batch.remove:
            table, key = table_of_kind(obj.kind), key_of(obj)
            stored = self._writers[table].current.get(key)
            if stored and key not in put[table] and _is_same(stored[0], obj.uid):
                self._remove(table, key)
        for table, objects in put.items():
            self._put(table, objects)
            if batch.covers:
                for key in self._writers[table].current.keys() - objects.keys():
                    if batch.covers(*scope_of(table, key)):
                        self._remove(table, key)

        if self._changes:
            head.revision += 1
            self._at = at = max(at, self._at or at)
            summary: dict[str, dict[str, int]] = {}
            for (kind, how), count in self._changes.items():
                summary.setdefault(kind, {})[how] = count
            self._nodes_changed |= "Node" in summary
            nodes, pods, pending = (self._totals[name] for name in ("nodes", "pods", "pending"))
            self._revisions.append((head.revision, at, nodes, pods, pending, bulk.json_text(summary)))
            head.history_from = head.history_from or at
        head.confirmed_at = max(at, head.confirmed_at or at)

    def write(self) -> None:
        head, now = self._head, bulk.time_value(self._now)
        for writer in self._writers.values():
            writer.write()
        self._usage.write(head)
        if self._nodes_changed:
            head.kubelet_version = _newest_kubelet(head)
        origin = (now, self._source, head.server_version, head.kubelet_version)
        rows = [(head.id, number, bulk.time_value(at), *origin, *rest) for number, at, *rest in self._revisions]
        bulk.insert(Revision, _REVISION_COLUMNS, rows)

    def _put(self, table: VersionedTable, objects: dict[Key, KubeObject]) -> None:
        writer, revision = self._writers[table], self._head.revision + 1
        for key, obj in objects.items():
            stored = writer.current.get(key)
            compared, derived = values_of(obj, self._shape_ids, stored)
            if stored == compared:
                continue
            if stored and not _is_same(stored[0], obj.uid):
                self._remove(table, key)
            elif stored:
                self._count(table, stored, -1)
            self._changes[obj.kind, "changed" if key in writer.current else "added"] += 1
            self._count(table, compared, 1)
            writer.open(key, revision, compared, derived)

    def _remove(self, table: VersionedTable, key: Key) -> None:
        writer = self._writers[table]
        self._changes[scope_of(table, key)[0], "removed"] += 1
        self._count(table, writer.current[key], -1)
        writer.close(key, self._head.revision + 1)

    def _count(self, table: VersionedTable, values: Values, sign: int) -> None:
        if table is NODES:
            self._totals["nodes"] += sign
        elif table is PODS:
            _, shape_id, phase, node_name = values[:4]
            if phase not in FINISHED_PHASES:
                self._totals["pods"] += sign
                if node_name:
                    self._usage.count(self._head.revision + 1, node_name, shape_id, sign)
                else:
                    self._totals["pending"] += sign


def _keys(batches: Sequence[Batch], table: VersionedTable) -> list[Key] | None:
    """Returns the rows that the batches may change. None means any."""
    if any(batch.covers for batch in batches):
        return None
    return [key_of(obj) for batch in batches for obj in (*batch.put, *batch.remove) if table_of_kind(obj.kind) is table]


def _is_same(stored_uid: str, uid: str) -> bool:
    """Returns whether two objects of one name are one object. A hand-typed object has no uid, only its name."""
    return stored_uid == uid or not (stored_uid and uid)


def _newest_kubelet(cluster: Cluster) -> str:
    known = {}
    current = NodeVersion.objects.filter(cluster=cluster, to_revision=OPEN)
    for text in current.values_list("kubelet_version", flat=True).distinct():
        with suppress(InputError):
            known[parse_version(text)] = text[:64]
    return known[max(known)] if known else cluster.kubelet_version
