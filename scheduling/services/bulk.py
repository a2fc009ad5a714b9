"""Reads and writes of many rows. The ORM spends some 50 µs on each row, which is more than the database does."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, TypeVar

import msgspec
import numpy as np
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import F, Model, QuerySet
from django.db.models.lookups import In

from scheduling.text.references import Text

T = TypeVar("T")
Row = Sequence[Any]

_MOST_PARAMETERS = 20_000  # SQLite allows 32,766
_PAGES_AT_ONCE = 10_000


class Among(In):
    """`id IN (subquery)`, by one look-up for each id. Given IN, PostgreSQL may join by reading the whole table."""

    def __init__(self, ids: QuerySet[Any, Any]) -> None:
        super().__init__(F("id"), ids.query)

    def as_postgresql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, column_values = self.process_lhs(compiler, connection)
        subquery, values = self.process_rhs(compiler, connection)
        return f"{column} = ANY(ARRAY{subquery})", [*column_values, *values]


def chunks(items: Iterable[T], size: int = _MOST_PARAMETERS) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def fetch(rows: QuerySet[Any, Any], *columns: str) -> list[Any]:
    """Returns tuples as the driver gives them: JSON is still text, and on SQLite so is a time."""
    try:
        query = rows.values_list(*columns).query.sql_with_params()
    except EmptyResultSet:
        return []
    with connection.cursor() as cursor:
        cursor.execute(*query)
        return list(cursor.fetchall())


def fetch_by_key(
    model: type[Model], fixed: dict[str, int], key_columns: Row, keys: Iterable[Row], columns: Row
) -> list[Any]:
    """Returns the rows whose `key_columns` equal one of the keys, with one look-up in an index for each key."""
    conditions = [f"stored.{_quote(name)} = wanted.column{n}" for n, name in enumerate(key_columns, 1)]
    conditions += [f"stored.{_quote(name)} = {value:d}" for name, value in fixed.items()]
    selected = ", ".join(f"stored.{_quote(name)}" for name in columns)
    found = []
    with connection.cursor() as cursor:
        for chunk in chunks(keys, _MOST_PARAMETERS // len(key_columns)):
            values = ", ".join([f"({_marks(len(key_columns))})"] * len(chunk))
            cursor.execute(
                f"SELECT {selected} FROM (VALUES {values}) AS wanted CROSS JOIN {_table(model)} AS stored "
                f"WHERE {' AND '.join(conditions)}",
                list(chain.from_iterable(chunk)),
            )
            found += cursor.fetchall()
    return found


def insert(model: type[Model], columns: Row, rows: Sequence[Row]) -> None:
    """Inserts rows. Values go to the driver as they are: see `json_text` and `time_value`."""
    if not rows:
        return
    target = f"{_table(model)} ({', '.join(map(_quote, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {target} VALUES ({_marks(len(columns))})", rows)
        else:
            with cursor.cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


def insert_for_ids(model: type[Model], columns: Row, rows: Sequence[Row]) -> Sequence[int]:
    """Inserts rows inside a transaction, and returns their ids, which rise in the order of the rows."""
    if not rows:
        return ()
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":  # which has one writer, so the ids are consecutive
            insert(model, columns, rows)
            cursor.execute("SELECT last_insert_rowid()")
            last = cursor.fetchone()[0]
            return range(last - len(rows) + 1, last + 1)
        cursor.execute(
            "WITH ids AS MATERIALIZED (SELECT pg_get_serial_sequence(%s, 'id')::regclass AS sequence) "
            "SELECT nextval(sequence) FROM ids, generate_series(1, %s)",
            [_table(model), len(rows)],
        )
        ids = sorted(number for (number,) in cursor.fetchall())
    insert(model, ("id", *columns), [(number, *row) for number, row in zip(ids, rows, strict=True)])
    return ids


def assign(model: type[Model], column: str, values: dict[int, int]) -> None:
    """Sets an integer column, to a value for each id."""
    if not values:
        return
    update = f"UPDATE {_table(model)} SET {_quote(column)}"
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"{update} = %s WHERE id = %s", [(value, id_) for id_, value in values.items()])
        else:
            given = "unnest(%s::bigint[], %s::bigint[]) AS given (row_id, value)"
            arrays: list[Any] = [list(values), list(values.values())]
            cursor.execute(f"{update} = given.value FROM {given} WHERE id = given.row_id", arrays)


def refresh_statistics(*models: type[Model]) -> None:
    """Analyses tables after a large write. PostgreSQL would otherwise plan for small ones for a while."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {', '.join(map(_table, models))}")


def release_free_pages() -> None:
    """Lets SQLite's file shrink by some of the space that is no longer used. Call it outside a transaction."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        with connection.cursor() as cursor, connection.wrap_database_errors:
            cursor.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")  # `execute` would free one page


def json_bytes(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def json_text(value: object) -> str:
    """Encodes JSON with sorted keys, so that equal values have equal text."""
    return msgspec.json.encode(value, enc_hook=_plain, order="deterministic").decode()


def digest_of(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def time_value(moment: datetime) -> object:
    return connection.ops.adapt_datetimefield_value(moment)


def _plain(value: object) -> object:
    if isinstance(value, Text):
        return value.with_spans()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _quote(name: str) -> str:
    return connection.ops.quote_name(name)


def _table(model: type[Model]) -> str:
    return _quote(model._meta.db_table)


def _marks(count: int) -> str:
    return ", ".join(["%s"] * count)
