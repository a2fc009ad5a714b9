"""The open rows of one versioned table, changed in memory over many revisions and then written at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from scheduling.models import Cluster
from scheduling.models.history import OPEN, Version
from scheduling.services import bulk

Key = tuple[str, ...]
Values = tuple[Any, ...]


@dataclass(frozen=True, slots=True, eq=False)
class VersionedTable:
    model: type[Version]
    key: tuple[str, ...]  # at any revision, one row at most has these
    compared: tuple[str, ...]  # a version is new when one of these differs
    derived: tuple[str, ...] = ()  # these follow from the others, and are not read back


class VersionWriter:
    def __init__(self, cluster: Cluster, table: VersionedTable, keys: Iterable[Key] | None) -> None:
        """Reads the open rows with those keys, or all of them. The caller holds the cluster's lock."""
        self._cluster_id, self._table = cluster.id, table
        self._closed: dict[int, int] = {}
        self._added: list[list[Any]] = []
        fixed = {"cluster_id": cluster.id, "to_revision": OPEN}
        columns, width = ("id", *table.key, *table.compared), len(table.key) + 1
        if keys is None:
            rows = bulk.fetch(table.model._default_manager.filter(**fixed), *columns)
        else:
            rows = bulk.fetch_by_key(table.model, fixed, table.key, set(keys), columns)
        self.current: dict[Key, Values] = {row[1:width]: row[width:] for row in rows}
        self._rows: dict[Key, int | list[Any]] = dict(zip(self.current, (row[0] for row in rows), strict=True))

    def open(self, key: Key, revision: int, compared: Values, derived: Values = ()) -> None:
        if key in self.current:
            self.close(key, revision)
        row = [OPEN, revision, self._cluster_id, *key, *compared, *derived]
        self.current[key], self._rows[key] = compared, row
        self._added.append(row)

    def close(self, key: Key, revision: int) -> None:
        del self.current[key]
        row = self._rows.pop(key)
        if isinstance(row, int):
            self._closed[row] = revision
        else:
            row[0] = revision

    def write(self) -> None:
        table = self._table
        bulk.assign(table.model, "to_revision", self._closed)
        columns = ("to_revision", "from_revision", "cluster_id", *table.key, *table.compared, *table.derived)
        bulk.insert(table.model, columns, self._added)
