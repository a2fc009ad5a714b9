"""Passing copies of archived rows in their own tables.

A copy lasts twice as long as the note that it was made, so whoever finds the note has some minutes to read.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import DateTimeField, Model
from django.utils import timezone

from scheduling.models import Cluster, PodShape, Restoration, StoredAttempt
from scheduling.services import bulk, clusters
from scheduling.services.archive.blocks import DIGESTS, SHAPE_COLUMNS, SHAPE_FIELDS, columns_of, columns_of_type
from scheduling.services.archive.selection import Selection

TRUSTED_FOR = timedelta(minutes=5)
KEPT_FOR = 2 * TRUSTED_FOR
_ROWS_AT_ONCE = 5000  # the watcher waits for each transaction


def restore(cluster: Cluster, selection: Selection, most: int | None = None) -> None:
    """Makes sure that the table has the selection's rows, or the `most` that ended last."""
    if not (last_block := selection.last_block()):
        return
    now, digest = timezone.now(), _digest(selection, most)
    earlier = Restoration.objects.filter(cluster=cluster, digest=digest, copied_at__gt=now - TRUSTED_FOR).first()
    if earlier and earlier.last_block >= last_block:
        return
    wanted = selection.after_block(earlier.last_block) if earlier else selection
    if most:
        order = "revision" if selection.model is StoredAttempt else "to_revision"
        newest = wanted.first_archived(most, order, "id")
        wanted = wanted.among(id=[row[1] for row in newest]).between(order, newest[-1][0] if newest else None)
    for rows in bulk.chunks(wanted.archived(*columns_of(selection.model)), _ROWS_AT_ONCE):
        with transaction.atomic():
            copy_rows(clusters.lock(cluster), selection.model, rows, now)
    noted = {"last_block": last_block, "copied_at": earlier.copied_at if earlier else now}
    with transaction.atomic():
        Restoration.objects.update_or_create(cluster=clusters.lock(cluster), digest=digest, defaults=noted)


def copy_rows(cluster: Cluster, model: type[Model], rows: Sequence[Any], now: datetime) -> None:
    """Inserts rows of `columns_of`, and renews the copies that are there. The caller holds the cluster's lock."""
    present = {id_ for (id_,) in bulk.fetch_by_key(model, {}, ["id"], (row[:1] for row in rows), ["id"])}
    model._default_manager.filter(id__in=present).exclude(copied_at=None).update(copied_at=now)
    insert_rows(cluster, model, [row for row in rows if row[0] not in present], copied_at=bulk.time_value(now))


def insert_rows(cluster: Cluster, model: type[Model], rows: Sequence[Any], **fixed: object) -> None:
    if not rows:
        return
    columns: dict[str, Sequence[Any]] = dict(zip(columns_of(model), zip(*rows, strict=True), strict=True))
    columns |= {name: list(map(bulk.time_value, columns[name])) for name in columns_of_type(model, DateTimeField)}
    if SHAPE_COLUMNS[0] in columns:
        columns["shape_id"] = _shape_ids(cluster, list(zip(*map(columns.pop, SHAPE_COLUMNS), strict=True)))
    fixed |= {name: "" for name in DIGESTS if hasattr(model, name)}
    in_table = {field.attname: field.column for field in model._meta.concrete_fields}
    bulk.insert(
        model,
        [in_table[name] for name in (*fixed, *columns)],
        [(*fixed.values(), *row) for row in zip(*columns.values(), strict=True)],
    )


def _shape_ids(cluster: Cluster, shapes: Sequence[bulk.Row]) -> list[int]:
    distinct, own = {shape[0]: shape for shape in shapes}, {"cluster_id": cluster.id}
    ids = dict(bulk.fetch_by_key(PodShape, own, ["digest"], ((digest,) for digest in distinct), ["digest", "id"]))
    new = [(cluster.id, *shape) for digest, shape in distinct.items() if digest not in ids]
    ids |= zip((row[1] for row in new), bulk.insert_for_ids(PodShape, ("cluster_id", *SHAPE_FIELDS), new), strict=True)
    return [ids[shape[0]] for shape in shapes]


def _digest(selection: Selection, most: int | None) -> str:
    sets = [(columns, sorted(values)) for columns, values in selection.sets]
    described = repr((selection.model.__name__, selection.ranges, sets, selection.text, most))
    return bulk.digest_of(described.encode())
