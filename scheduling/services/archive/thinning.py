"""Taking rows out of blocks, for good."""

from collections.abc import Callable, Sequence

from django.apps import apps
from django.utils import timezone

from scheduling.models import ArchiveBlock, Cluster, Revision, StoredAttempt
from scheduling.services.archive.blocks import Block, block_of, columns_of, unpacked
from scheduling.services.archive.restoring import copy_rows, insert_rows
from scheduling.services.archive.selection import select


def take_out(row: StoredAttempt) -> None:
    """Makes an archived attempt an ordinary row again. The caller holds the cluster's lock."""
    own = select(StoredAttempt, row.cluster).with_value(id=row.id)
    for found in list(own.found(own.block_ids())):
        copy_rows(row.cluster, StoredAttempt, own.values(found, columns_of(StoredAttempt)), timezone.now())
        thin_out(found.block_id, lambda block: [place for place, id_ in enumerate(block["id"]) if id_ != row.id])
    StoredAttempt.objects.filter(id=row.id).update(copied_at=None)


def take_out_revisions(cluster: Cluster, block_id: int, before: int) -> list[int]:
    """Makes a block's earlier revisions ordinary rows again, and returns their ids. The caller holds the lock."""
    earlier = select(Revision, cluster).between("number", most=before - 1)
    rows = [row for found in earlier.found([block_id]) for row in earlier.values(found, columns_of(Revision))]
    insert_rows(cluster, Revision, rows)
    thin_out(block_id, lambda block: [place for place, number in enumerate(block["number"]) if number >= before])
    return [row[0] for row in rows]


def thin_out(block_id: int, kept: Callable[[Block], Sequence[int]]) -> int:
    """Leaves a block only the rows at those places, and counts the others. The caller holds the cluster's lock."""
    if (stored := ArchiveBlock.objects.filter(id=block_id).first()) is None:
        return 0
    block = Block(stored.data)
    places, before = kept(block), len(block["id"])
    if not places:
        stored.delete()
    elif len(places) < before:
        model = apps.get_model("scheduling", stored.table)
        smaller = block_of(model, block.only(model, places), deleted_in(stored))
        smaller.id = block_id
        smaller.save()
    return before - len(places)


def deleted_in(block: ArchiveBlock) -> list[str]:
    return unpacked(block.deleted).decode().split("\n")
