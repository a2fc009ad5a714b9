"""Conditions on the rows of one table, which apply to its archived rows as well."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from heapq import nlargest
from itertools import islice, takewhile
from operator import gt, itemgetter, lt, or_
from typing import Any, NamedTuple, Self

from django.db.models import DateTimeField, Max, Model, Q, QuerySet

from scheduling.models import ArchiveBlock, Cluster
from scheduling.models.visibility import visible_namespaces
from scheduling.services import bulk
from scheduling.services.archive.blocks import BOUNDED, Block, columns_of_type, microseconds, time_from, unpacked

Bound = int | datetime | None

_NAMING = ("name", "node_name", "shape__workload_name")  # their indexes find fewer rows than that of a range
_MOST_NEEDLES = 50
_MOST_BLOCKS_AT_ONCE = 256


class _Range(NamedTuple):
    column: str
    least: Bound
    most: Bound


class _Among(NamedTuple):
    columns: tuple[str, ...]  # one of them must have one of the values
    values: frozenset[Any]


class Found(NamedTuple):
    block_id: int
    block: Block
    places: Sequence[int]


@dataclass(frozen=True)
class Selection:
    """A column is named as in `values_list`, and those of a shape as `shape__digest`. Rows come as tuples."""

    model: type[Model]
    clusters: tuple[int, ...]
    watched: tuple[int, ...]  # only these can have an archive, which spares the others a query
    ranges: tuple[_Range, ...] = ()
    sets: tuple[_Among, ...] = ()
    text: str = ""
    only_deleted: bool = False
    other_than: tuple[str, ...] = ()
    known_block: int = 0
    most_blocks: int | None = None

    def between(self, column: str, least: Bound = None, most: Bound = None) -> Self:
        """Both ends count. Without a name to go by, the table is searched by the index of the first range."""
        return replace(self, ranges=(*self.ranges, _Range(column, least, most)))

    def at(self, revision: int) -> Self:
        return self.between("to_revision", revision + 1).between("from_revision", most=revision)

    def among(self, **values: Collection[Any]) -> Self:
        return replace(self, sets=(*self.sets, *(_Among((name,), frozenset(some)) for name, some in values.items())))

    def with_value(self, **values: Any) -> Self:
        return self.among(**{name: [value] for name, value in values.items()})

    def with_value_in_any(self, columns: tuple[str, ...], value: Any) -> Self:
        return replace(self, sets=(*self.sets, _Among(columns, frozenset([value]))))

    def named(self, text: str, only_deleted: bool = False) -> Self:
        """Keeps the archived rows whose `namespace/name` holds the text. Finding only what was deleted is quicker."""
        return replace(self, text=text.strip().lower(), only_deleted=only_deleted)

    def of_other_kinds(self, *kinds: str) -> Self:
        """Leaves out the archived rows of these kinds."""
        return replace(self, other_than=kinds)

    def none(self) -> Self:
        return self.among(id=())

    def within_blocks(self, most: int) -> Self:
        """Reads no more than that many blocks with matching rows, for a sample that need not be whole."""
        return replace(self, most_blocks=most)

    def after_block(self, block_id: int) -> Self:
        """Leaves out what was archived up to that block."""
        return replace(self, known_block=block_id)

    def visible(self) -> Self:
        namespaces = visible_namespaces()
        return self if namespaces is None else self.among(namespace=namespaces)

    def rows(self, *columns: str, live: QuerySet[Any] | None = None) -> Iterator[Any]:
        """Yields each row once, from the table and then the archive. `live` is for a query that is tuned by hand."""
        # In this order, since rows move only from the table to the archive.
        found = self._fetched(self.live() if live is None else live, ("id", *columns))
        yield from (row[1:] for row in found)
        seen = {row[0] for row in found}
        yield from (row[1:] for row in self.archived("id", *columns) if row[0] not in seen)

    def newest(self, most: int, column: str, *columns: str, live: QuerySet[Any] | None = None) -> list[Any]:
        """Returns the rows with the highest values of a column that blocks have bounds of, with that value first."""
        live = (self.live() if live is None else live).order_by(f"-{column}")
        wanted = (column, *columns) if column == "id" else (column, *columns, "id")
        found = self._fetched(live[:most], wanted)
        earlier = self.between(column, found[-1][0]) if len(found) == most else self
        by_id = itemgetter(wanted.index("id"))
        found += (more := earlier.first_archived(most, column, *wanted[1:]))
        best = nlargest(most, {by_id(row): row for row in found}.values(), itemgetter(0)) if more else found
        return [row[: len(columns) + 1] for row in best]

    def by_key(self, key_columns: Sequence[str], keys: Collection[bulk.Row], *columns: str) -> list[Any]:
        """Returns the rows with these keys, each as its key and the columns. A key's last part is a revision."""
        if not (wanted := set(keys)):
            return []
        ids = bulk.fetch_by_key(self.model, {"cluster_id": self.clusters[0]}, key_columns, wanted, ["id"])
        found, every = [], (*key_columns, *columns)
        for chunk in bulk.chunks(id_ for (id_,) in ids):
            found += self._fetched(self.model._default_manager.filter(id__in=chunk), every)
        wanted -= {row[: len(key_columns)] for row in found}
        parts = {name: {key[place] for key in wanted} for place, name in enumerate(key_columns)}
        return found + [row for row in self.among(**parts).archived(*every) if row[: len(key_columns)] in wanted]

    def live(self) -> QuerySet[Any]:
        """Returns the rows that are in the table."""
        rows = self.model._default_manager.filter(cluster__in=self.clusters)
        is_named = any(columns[0] in _NAMING for columns, _ in self.sets)
        for place, (column, least, most) in enumerate(self.ranges, is_named):
            for bound, inside, outside in ((least, "gte", "lt"), (most, "lte", "gt")):
                if bound is not None:  # SQLite takes no index for a negated condition
                    rows = rows.filter(
                        ~Q((f"{column}__{outside}", bound)) if place else Q((f"{column}__{inside}", bound))
                    )
        for columns, values in self.sets:
            rows = rows.filter(reduce(or_, (Q((f"{column}__in", list(values))) for column in columns)))
        return rows

    def archived(self, *columns: str) -> Iterator[Any]:
        for found in self.found(self.block_ids()):
            yield from self.values(found, columns)

    def first_archived(self, most: int, *columns: str, descending: bool = True, after: Any = None) -> list[Any]:
        """Returns the first archived rows in the order of their values, or the first that follow the row `after`."""
        if after and columns[0] in BOUNDED:
            self = self.between(columns[0], most=after[0]) if descending else self.between(columns[0], after[0])
        bound = f"{'max' if descending else 'min'}_{BOUNDED.get(columns[0], 'id')}"
        bounds = dict(bulk.fetch(self._blocks().order_by(f"-{bound}" if descending else bound), "id", bound))
        best, follows = list[Any](), lt if descending else gt

        def is_beaten(block_id: int) -> bool:
            if len(best) < most or columns[0] not in BOUNDED:
                return False
            last = _stored(best[most - 1][0])
            return bool(bounds[block_id] < last if descending else bounds[block_id] > last)

        for found in islice(self.found(takewhile(lambda block_id: not is_beaten(block_id), bounds)), self.most_blocks):
            if not is_beaten(found.block_id):
                rows = self.values(found, columns)
                rows = [row for row in rows if follows(row, after)] if after else rows
                best += [row for row in rows if follows(best[most - 1], row)] if len(best) >= most else rows
                if len(best) >= most:
                    best.sort(reverse=descending)
                    del best[most:]
        return sorted(best, reverse=descending)

    def block_ids(self) -> list[int]:
        """Returns the blocks whose bounds allow a match."""
        sets = [(BOUNDED[column], sorted(values)) for (column, *_), values in self.sets if column in BOUNDED]
        bounds = [f"{end}_{ending}" for ending, _ in sets for end in ("min", "max")]
        return [
            id_
            for id_, *ends in bulk.fetch(self._blocks(), "id", *bounds)
            if all(
                bisect_left(values, least) < bisect_right(values, most)
                for (_, values), least, most in zip(sets, ends[::2], ends[1::2], strict=True)
            )
        ]

    def last_block(self) -> int:
        return int((self.watched and self._blocks().aggregate(last=Max("id"))["last"]) or 0)

    def _blocks(self) -> QuerySet[ArchiveBlock]:
        blocks = ArchiveBlock.objects.filter(cluster__in=self.watched, table=self.model._meta.model_name)
        blocks, ranges = blocks.exclude(Q(id__lte=self.known_block) | Q(kind__in=self.other_than)), list(self.ranges)
        for (column, *_), values in self.sets:
            if not values:
                return blocks.none()
            if column in BOUNDED:
                ranges.append(_Range(column, min(values), max(values)))
            elif column == "kind":
                blocks = blocks.filter(kind__in=values)
            elif column == "edited" and all(values):
                blocks = blocks.filter(has_edits=True)
        for column, least, most in (each for each in ranges if each.column in BOUNDED):
            if least is not None:
                blocks = blocks.filter(Q((f"max_{BOUNDED[column]}__gte", _stored(least))))
                if BOUNDED[column] == "from":  # the index leads with the ends, which come later
                    blocks = blocks.filter(max_to__gte=least)
            if most is not None:
                blocks = blocks.filter(Q((f"min_{BOUNDED[column]}__lte", _stored(most))))
        return blocks

    def found(self, block_ids: Iterable[int]) -> Iterator[Found]:
        """Yields those of the blocks that have matching rows, in the order given."""
        needles = list(self._needles())
        for ids in _ever_larger_chunks(block_ids):
            if needles:
                lists = _of_blocks(ids, "deleted") if self.only_deleted else _of_blocks(ids, "deleted", "names")
                names = {id_: b"".join(map(unpacked, frames)) for id_, frames in lists.items()}
                ids = [n for n in ids if n in names and all(any(map(names[n].__contains__, some)) for some in needles)]
            for few in bulk.chunks(ids, 16):
                data = _of_blocks(few, "data")
                for block_id, block in ((id_, Block(*data[id_])) for id_ in few if id_ in data):
                    if places := self._places(block):
                        yield Found(block_id, block, places)

    def values(self, found: Found, columns: Sequence[str]) -> list[Any]:
        times = columns_of_type(self.model, DateTimeField)
        picked = [(name, found.block.at(name, found.places)) for name in columns]
        return list(zip(*(map(time_from, some) if name in times else some for name, some in picked), strict=True))

    def _fetched(self, rows: QuerySet[Any], columns: Sequence[str]) -> list[Any]:
        found, times = bulk.fetch(rows, *columns), columns_of_type(self.model, DateTimeField)
        if times.isdisjoint(columns):
            return found
        return [
            tuple(time_from(microseconds(v)) if c in times else v for c, v in zip(columns, row, strict=True))
            for row in found
        ]

    def _needles(self) -> Iterator[list[bytes]]:
        """Yields sets of byte strings. A block's names must hold one of each."""
        if self.text:
            yield [self.text.encode()]
        forms = {"name": "/{}\n", "shape__workload_name": "/{}", "namespace": "\n{}/"}
        for (column, *_), values in self.sets:
            if column in forms and len(values) <= _MOST_NEEDLES and hasattr(self.model, "namespace"):
                yield [forms[column].format(value).encode() for value in values]

    def _places(self, block: Block) -> Sequence[int]:
        places: Sequence[int] = range(len(block["id"]))
        for column, least, most in self.ranges:
            if places and least is not None:
                own, bound = block[column], _stored(least)
                places = [place for place in places if own[place] >= bound]
            if places and most is not None:
                own, bound = block[column], _stored(most)
                places = [place for place in places if own[place] <= bound]
        for columns, values in self.sets:
            if places:
                places = sorted(
                    {place for own in map(block.__getitem__, columns) for place in places if own[place] in values}
                )
        if places and self.text:
            namespaces, names = block["namespace"], block["name"]
            places = [place for place in places if self.text in f"{namespaces[place]}/{names[place]}"]
        return places


def select(model: type[Model], *clusters: Cluster) -> Selection:
    return Selection(model, tuple(each.id for each in clusters), tuple(each.id for each in clusters if each.watched))


def _stored(bound: int | datetime) -> int:
    return microseconds(bound) if isinstance(bound, datetime) else bound


def _of_blocks(ids: Collection[int], *columns: str) -> dict[int, tuple[bytes, ...]]:
    return {row[0]: row[1:] for row in bulk.fetch_by_key(ArchiveBlock, {}, ["id"], zip(ids), ["id", *columns])}


def _ever_larger_chunks(ids: Iterable[int]) -> Iterator[list[int]]:
    """Most readers stop after a few blocks, and the others should not need a query for each."""
    remaining, size = iter(ids), 2
    while chunk := list(islice(remaining, size)):
        yield chunk
        size = min(2 * size, _MOST_BLOCKS_AT_ONCE)
