"""Backups that move between SQLite and PostgreSQL, and from one release to later ones.

A backup is a Zstandard stream: MAGIC, then MessagePack frames, each after its 4-byte length. The first is a Header,
the last is an End, and the rest are Rows. Tables are described by the migrations that the header names, not by
today's models, so a later release loads the rows into the tables they came from and then migrates them.
"""

import json
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import msgspec
import zstandard
from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor

from scheduling.kube.errors import InputError
from scheduling.kube.gc_pause import collector_paused
from scheduling.services.run_kinds.planning import with_trimmed_groups

MAGIC = b"schedviz backup 1\n"
LEFT_OUT = ("scheduling.uploadchunk", "sessions.session")  # these may hold secrets
MADE_BY_MIGRATE = ("contenttypes.contenttype", "auth.permission")
BATCH_ROWS = 500
_LENGTH = struct.Struct(">I")

Model = type[models.Model]
OnProgress = Callable[[float | None, str], None]  # the share that is done, if known, and the stage


class Header(msgspec.Struct, tag=True):
    migrations: dict[str, str]  # each app's last one


class Rows(msgspec.Struct, tag=True):
    model: str
    fields: list[str]
    rows: list[list[Any]]


class End(msgspec.Struct, tag=True):
    pass


def write(file: IO[bytes], report: OnProgress = lambda *_: None) -> int:
    """Writes one consistent moment of the database, while others go on writing to it. Returns the number of rows."""
    count = 0
    with _snapshot(), zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False) as stream:

        def put(frame: Header | Rows | End) -> None:
            data = msgspec.msgpack.encode(frame)
            stream.write(_LENGTH.pack(len(data)) + data)

        applied = _applied_migrations()
        if "scheduling" not in applied:
            raise InputError(f"the database {connection.settings_dict['NAME']} is empty. Is --data-dir right?")
        stream.write(MAGIC)
        put(Header(applied))
        for model in _apps_at(applied).get_models(include_auto_created=True):
            for batch in _batches(model) if model._meta.label_lower not in LEFT_OUT else ():
                put(batch)
                count += len(batch.rows)
                report(None, f"Backing up: {count:,} rows")
        put(End())
    return count


def restore(file: IO[bytes], report: OnProgress = lambda *_: None) -> int:
    """Loads all of a backup into an empty database, or none of it. The caller then migrates."""
    # The checksum comes last, so read it all once before trusting any of it.
    frames = _frames(file)
    header = next(frames)
    total = sum(len(frame.rows) for frame in frames if isinstance(frame, Rows))
    if not isinstance(header, Header):
        raise InputError("the backup is damaged")
    known = MigrationExecutor(connection).loader.graph.nodes
    if any(key not in known for key in header.migrations.items()):
        raise InputError("the backup was written by a newer release of schedviz. Upgrade this one.")
    _require_empty()
    report(None, "Making the tables")
    with collector_paused():
        for target in header.migrations.items():
            MigrationExecutor(connection).migrate([target])
    apps, count = _apps_at(header.migrations), 0
    with transaction.atomic(), connection.cursor() as cursor:
        _require_empty()
        tables = list(apps.get_models(include_auto_created=True))
        for model in tables:
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
        for frame in _frames(file):
            if isinstance(frame, Rows):
                if frame.model == "scheduling.run":
                    _trim_node_groups(frame)
                _insert(apps.get_model(frame.model), frame)
                count += len(frame.rows)
                report(count / total, "Restoring")
        for statement in connection.ops.sequence_reset_sql(no_style(), tables):
            cursor.execute(statement)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    return count


@contextmanager
def _snapshot() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("BEGIN DEFERRED")  # Django's own transactions take the write lock
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield


def _applied_migrations() -> dict[str, str]:
    loader = MigrationExecutor(connection).loader
    plans = (loader.graph.forwards_plan(leaf) for leaf in loader.graph.leaf_nodes())
    steps = dict.fromkeys(step for plan in plans for step in plan)
    return dict(step for step in steps if step in loader.applied_migrations)


def _apps_at(migrations: dict[str, str]) -> Apps:
    return MigrationExecutor(connection).loader.project_state(list(migrations.items())).apps


def _require_empty() -> None:
    for model in _apps_at(_applied_migrations()).get_models():
        rows = model._base_manager.all()
        if model._meta.label_lower == "scheduling.run":
            rows = rows.exclude(cluster=None)  # an idle worker's housekeeping
        if model._meta.label_lower not in MADE_BY_MIGRATE + LEFT_OUT and rows.exists():
            raise InputError(
                f"the database {connection.settings_dict['NAME']} already holds {model._meta.verbose_name_plural}. "
                "Restore into an empty one."
            )


def _batches(model: Model) -> Iterator[Rows]:
    fields = [field for field in model._meta.local_concrete_fields if not field.generated]
    names = [field.attname for field in fields]
    # JSON goes as text, since its integers may not fit MessagePack's.
    as_text = [isinstance(field, models.JSONField) for field in fields]
    rows = model._base_manager.order_by("pk").values_list(*names).iterator(BATCH_ROWS)
    while batch := list(islice(rows, BATCH_ROWS)):
        values = [[json.dumps(v) if text else v for v, text in zip(row, as_text, strict=True)] for row in batch]
        yield Rows(model._meta.label_lower, names, values)


def _trim_node_groups(runs: Rows) -> None:
    """Trims restored scale-ups. A migration would too, but only after the raw text had reached the write-ahead log."""
    kind, parameters = map(runs.fields.index, ("kind", "parameters"))
    for row in runs.rows:
        if row[kind] == "scale-up":
            row[parameters] = json.dumps(with_trimmed_groups(json.loads(row[parameters])))


def _insert(model: Model, batch: Rows) -> None:
    """Inserts rows by plain SQL, since `bulk_create` would overwrite the fields that stamp themselves with the time."""
    by_name = {field.attname: field for field in model._meta.local_concrete_fields}
    fields = [by_name[name] for name in batch.fields]
    quote, database = connection.ops.quote_name, transaction.get_connection()

    def prepare(field: "models.Field[Any, Any]", value: Any) -> Any:
        if not isinstance(field, models.JSONField):
            return field.get_db_prep_save(None if value is None else field.to_python(value), database)
        if value == "null" and not field.null:
            return value
        return field.get_db_prep_save(json.loads(value), database)

    columns = ", ".join(quote(str(field.column)) for field in fields)
    statement = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    with connection.cursor() as cursor:
        cursor.executemany(statement, [list(map(prepare, fields, row)) for row in batch.rows])


def _frames(file: IO[bytes]) -> Iterator[Header | Rows | End]:
    file.seek(0)
    stream = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    decoder: msgspec.msgpack.Decoder[Header | Rows | End] = msgspec.msgpack.Decoder(Header | Rows | End)
    try:
        recognised = stream.read(len(MAGIC)) == MAGIC
    except zstandard.ZstdError:
        recognised = False
    if not recognised:
        raise InputError("this is not a schedviz backup, or it is cut short")
    try:
        while True:
            frame = decoder.decode(stream.read(_LENGTH.unpack(stream.read(_LENGTH.size))[0]))
            if isinstance(frame, End):
                stream.read(1)  # reaches the checksum
                yield frame
                return
            yield frame
    except (zstandard.ZstdError, msgspec.DecodeError, struct.error, UnicodeDecodeError):
        raise InputError("the backup is damaged or cut short. Nothing was restored.") from None
