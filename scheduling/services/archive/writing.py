"""Moving rows into the archive, and dropping the copies that were made of them."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from types import MappingProxyType
from typing import Any

from django.db import transaction
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from scheduling import models
from scheduling.models import ArchiveBlock, Cluster, Revision, StoredAttempt
from scheduling.services import bulk, clusters
from scheduling.services.archive.blocks import Block, block_of, columns_from, columns_of
from scheduling.services.archive.restoring import KEPT_FOR
from scheduling.services.attempts.removal import remove_attempts, unused_shapes

ARCHIVED: tuple[type[Model], ...] = (
    *(StoredAttempt, models.PodVersion, models.ObjectVersion),
    *(models.NodeUsage, models.WorkloadVersion, models.QueueVersion),
)
_MATCHING = ("agrees", "tied")
EXPLAINED = Q(agreement__in=_MATCHING) | Q(by_sampling=True)
OF_EVERY_BINDING = MappingProxyType(
    {"origin": "observed", "purpose": "observation", "outcome": "scheduled", "category": "scheduled", "pinned": False}
)
_MOST_ROWS = 5000


def settled_revision(cluster: Cluster, age: timedelta) -> int:
    """Returns the newest revision that a watcher recorded that long ago. An import after it can still be undone."""
    recorded = Revision.objects.filter(cluster=cluster, source="watch", recorded_at__lte=timezone.now() - age)
    return recorded.order_by("-number").values_list("number", flat=True).first() or 0


def archivable(model: type[Model], cluster: Cluster, through: int) -> QuerySet[Any]:
    """Returns the rows that are needed for no revision from `through` on."""
    rows = model._default_manager.filter(cluster=cluster, copied_at=None)
    if model is StoredAttempt:
        return rows.filter(checksum__isnull=False, overlay=None, revision__lt=through, **OF_EVERY_BINDING)
    # Reports look for the times at which workloads were blocked.
    return rows.filter(~Q(health="blocked") if model is models.WorkloadVersion else Q(), to_revision__lte=through)


def archive(cluster: Cluster, through: int) -> bool:
    """Moves one batch of each table into blocks, and returns whether that was all."""
    is_all = True
    with transaction.atomic():
        head, shapes = clusters.lock(cluster), set[int]()
        for model in ARCHIVED:
            order = "revision" if model is StoredAttempt else "to_revision"
            rows = bulk.fetch(archivable(model, cluster, through).order_by(order)[:_MOST_ROWS], *columns_of(model))
            is_all &= len(rows) < _MOST_ROWS
            if model is StoredAttempt and len(rows) == _MOST_ROWS:  # the later ones would keep their revisions
                through = rows[-1][columns_of(model).index("revision")]
            # The newest row stays, or a restored backup would give out the archived ids again.
            rows = sorted(rows, key=itemgetter(0))[:-1]
            deleted = _deleted(cluster, model, rows) if model in (models.PodVersion, models.WorkloadVersion) else ()
            blocks = (block_of(model, columns_from(model, some), deleted) for some in _grouped(model, rows))
            ArchiveBlock.objects.bulk_create(blocks)
            moved = model._default_manager.filter(id__in=[row[0] for row in rows])
            if model is StoredAttempt:
                disputed = moved.exclude(EXPLAINED)
                Revision.objects.filter(cluster=cluster, number__in=disputed.values("revision")).update(disputed=True)
            shapes |= _removed(cluster, moved) if rows else set()
        _remove_unused(shapes)
        return _archive_revisions(head, through) and is_all


def drop_copies(cluster: Cluster) -> bool:
    """Removes one batch of the copies that have had their time, and returns whether that was all."""
    expired = Q(cluster=cluster, copied_at__lt=timezone.now() - KEPT_FOR)
    tables: tuple[type[Model], ...] = (*ARCHIVED, models.Restoration)
    for model in tables:
        if (rows := model._default_manager.filter(expired)).exists():
            with transaction.atomic():
                clusters.lock(cluster)
                ids = list(rows.values_list("id", flat=True)[:_MOST_ROWS])
                _remove_unused(_removed(cluster, model._default_manager.filter(id__in=ids)))
            return False
    return True


def is_explained(block: Block, place: int) -> bool:
    """Returns whether an archived binding meets `EXPLAINED`."""
    return bool(block["agreement"][place] in _MATCHING or block["by_sampling"][place])


def _archive_revisions(head: Cluster, through: int) -> bool:
    """Call it after the attempts, whose revisions stay. Returns whether that was all."""
    attempts, surveys = StoredAttempt.objects.filter(cluster=head), models.Survey.objects.filter(cluster=head)
    later = Revision.objects.filter(cluster=head, number__gt=head.archived_through, number__lt=through)
    if not (batch := bulk.fetch(later.order_by("number")[:_MOST_ROWS], "number", "at")):
        return True
    span = batch[0][0], batch[-1][0]
    minutes = {(number, at.replace(second=0, microsecond=0)) for number, at in batch}
    needed = {number for number, minute in minutes if (number - 1, minute) not in minutes}
    needed.update(attempts.filter(revision__range=span).values_list("revision", flat=True))
    # The revision after a survey's tells for how long that held.
    needed.update(n + 1 for n in surveys.filter(from_revision__range=span).values_list("from_revision", flat=True))
    plain = later.filter(number__range=span, source="watch", valid_until=None, disputed=False)
    moved = plain.exclude(number__in=needed).order_by("number")
    if rows := bulk.fetch(moved, *columns_of(Revision)):
        block_of(Revision, columns_from(Revision, rows)).save()
        moved.delete()
    Cluster.objects.filter(id=head.id).update(archived_through=span[1])
    return len(batch) < _MOST_ROWS


def _grouped(model: type[Model], rows: list[Any]) -> Iterator[list[Any]]:
    """Yields the rows of each block. Objects with an old version go apart, so an old revision opens little else."""
    if not rows:
        return
    columns = columns_of(model)
    identity = itemgetter(*(columns.index(name) for name in ("namespace", "name") if name in columns))
    if model is StoredAttempt:
        yield rows
        return
    began, start = itemgetter(columns.index("from_revision")), min(map(itemgetter(columns.index("to_revision")), rows))
    old = {identity(row) for row in rows if began(row) < start}

    def group(row: bulk.Row) -> tuple[str, bool]:
        return row[columns.index("kind")] if "kind" in columns else "", identity(row) in old

    for _, alike in groupby(sorted(rows, key=group), group):
        yield sorted(alike, key=lambda row: (identity(row), began(row)))  # alike neighbours compress well


def _deleted(cluster: Cluster, model: type[Model], rows: list[Any]) -> set[str]:
    """Returns the keys of the objects of which no version follows one of these."""
    key = "namespace", "name"
    ends = set(map(itemgetter(*map(columns_of(model).index, (*key, "to_revision"))), rows))
    columns = (*key, "from_revision")
    followed = bulk.fetch_by_key(model, {"cluster_id": cluster.id}, columns, ends, columns)
    return {f"{namespace}/{name}" for namespace, name, _ in ends.difference(followed)}


def _removed(cluster: Cluster, rows: QuerySet[Any]) -> set[int]:
    """Removes the rows, and returns the ids of their shapes."""
    shapes = set(rows.values_list("shape", flat=True)) if hasattr(rows.model, "shape") else set()
    if rows.model is StoredAttempt:
        remove_attempts(cluster, rows)
    else:
        rows.delete()
    return shapes


def _remove_unused(shapes: set[int]) -> None:
    unused_shapes(models.PodShape.objects.filter(id__in=shapes)).delete()
