"""Lists of attempts, in which the archived bindings stand among the rows of the table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from heapq import merge
from itertools import groupby, islice
from typing import Any, Self

from django.db.models import Q, QuerySet, prefetch_related_objects

from scheduling.models import StoredAttempt
from scheduling.services.archive import Selection, select
from scheduling.services.archive.blocks import as_loaded, columns_of, instance_of
from scheduling.services.archive.selection import Bound
from scheduling.services.attempts.reading import stored

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class AttemptListing:
    """It sorts and slices as a queryset does. `live` and `archived` must have the same conditions."""

    live: QuerySet[StoredAttempt]
    archived: Selection
    whole: QuerySet[StoredAttempt] | None = None  # says what to read of a page's rows, once an index has found them
    order: tuple[str, ...] = ("-id",)  # in one direction, and ending with the id

    @classmethod
    def unarchived(cls, live: QuerySet[StoredAttempt]) -> Self:
        """Lists attempts of which none is in the archive alone."""
        return cls(live, select(StoredAttempt))

    def order_by(self, *order: str) -> Self:
        return replace(self, order=order)

    def filter(self, id__lt: str | None = None, id__gt: str | None = None) -> Self:
        """Takes the conditions of a cursor."""
        return self.between("id", int(id__gt) + 1 if id__gt else None, int(id__lt) - 1 if id__lt else None)

    def between(self, column: str, least: Bound = None, most: Bound = None) -> Self:
        # Negated, so that SQLite keeps to the index of the order.
        outside = {f"{column}__{end}": bound for end, bound in (("lt", least), ("gt", most)) if bound is not None}
        inside = {f"{column}__{end}": bound for end, bound in (("gte", least), ("lte", most)) if bound is not None}
        live = self.live.filter(**inside) if column == "id" else self.live.exclude(Q(**outside, _connector=Q.OR))
        return replace(self, live=live, archived=self.archived.between(column, least, most))

    def __getitem__(self, part: slice) -> list[StoredAttempt]:
        live, whole = self.live.order_by(*self.order), stored() if self.whole is None else self.whole
        if not self.archived.last_block():
            return list(whole.filter(id__in=live[part].values("id")).order_by(*self.order))
        keys = list(live.values_list(*self._columns)[: part.stop])
        rest = self.archived
        if len(keys) == part.stop and self._columns[0] in ("id", "at"):
            rest = rest.between(self._columns[0], *((keys[-1][0],) if self._descends else (None, keys[-1][0])))
        more = rest.first_archived(part.stop, *self._columns, descending=self._descends)
        ids = [key[-1] for key in islice(self._merged(keys, more), part.start, part.stop)]
        rows = whole.in_bulk(ids)
        rows |= self._archived_rows([id_ for id_ in ids if id_ not in rows])
        return [rows[id_] for id_ in ids if id_ in rows]

    def values(self, *columns: str) -> Iterator[Any]:
        """Yields these columns of every attempt, in order, without holding them all in memory."""
        wanted, width = (*self._columns, *columns), len(self._columns)
        live = self.live.order_by(*self.order).values_list(*wanted).iterator()
        return (row[width:] for row in self._merged(live, self._every_archived(wanted)))

    @property
    def _columns(self) -> list[str]:
        return [name.removeprefix("-") for name in self.order]

    @property
    def _descends(self) -> bool:
        return self.order[0].startswith("-")

    def _merged(self, *sides: Any) -> Iterator[Any]:
        """A binding that someone has opened is on both sides."""
        width = len(self.order)
        merged = merge(*sides, key=lambda row: row[:width], reverse=self._descends)
        return (next(same) for _, same in groupby(merged, lambda row: row[width - 1]))

    def _every_archived(self, columns: tuple[str, ...]) -> Iterator[Any]:
        rows = self.archived.first_archived(_ROWS_AT_ONCE, *columns, descending=self._descends)
        while rows:
            yield from (tuple(map(partial(as_loaded, StoredAttempt), columns, row)) for row in rows)
            rows = self.archived.first_archived(_ROWS_AT_ONCE, *columns, descending=self._descends, after=rows[-1])

    def _archived_rows(self, ids: list[int]) -> dict[int, StoredAttempt]:
        found = [
            instance_of(StoredAttempt, row) for row in self.archived.among(id=ids).archived(*columns_of(StoredAttempt))
        ]
        prefetch_related_objects(found, "cluster")
        return {row.id: row for row in found}
