"""The format of a block. It is stored, so it may only be added to.

`data` is a MessagePack map from a column's name to a zstd frame, so that a reader unpacks only what it needs.
A frame holds a `_Column`. A row with a shape has that shape's columns too, so a block depends on no other row.
`deleted` and `names` are zstd frames of lines. The first has the `namespace/name` of each pod or workload whose last
version is here. The second has those of all other rows, and of the workloads that their pods are not named after.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import accumulate
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import zstandard
from django.db import DEFAULT_DB_ALIAS
from django.db.models import BooleanField, DateTimeField, JSONField, Model
from msgspec import DecodeError, json, msgpack

from scheduling.kube.errors import DamagedRecord
from scheduling.models import ArchiveBlock, PodShape
from scheduling.services.bulk import Row, digest_of

M = TypeVar("M", bound=Model)
Columns = Mapping[str, Sequence[Any]]

SHAPE_FIELDS = ("digest", "workload_kind", "workload_name", "priority", "requests", "manifest")
SHAPE_COLUMNS = tuple(f"shape__{name}" for name in SHAPE_FIELDS)
# The columns by which blocks can be passed over, each with the ending of its two bounds.
BOUNDED = MappingProxyType(
    {"id": "id", "from_revision": "from", "revision": "from", "number": "from", "to_revision": "to", "at": "at"}
)
DIGESTS = ("digest", "spec_digest")  # they only tell whether a current version has changed, and do not compress
_LEFT_OUT = ("shape_id", "matrix_id", "copied_at", "valid_until", *DIGESTS)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# For each column of JSON, the columns whose values are taken out of it.
_TAKEN_OUT = MappingProxyType(
    {
        "manifest": ("uid", "name"),
        "state": ("name",),
        "pod_values": ("uid", "name", "created"),
        "shape__manifest": ("owner_uid", "owner_name"),
    }
)
_OWNER = re.compile(r'"ownerReferences":\[\{[^}]*"name":"([^"]*)","uid":"([^"]*)"')
_LEVEL = 6


class _Column(NamedTuple):
    """`steps` add up to the rows' integers or, with `values`, to their places in those. Else `values` is all."""

    values: list[Any]
    steps: list[int]


class Block:
    """A stored block, of which each column is unpacked on first use. Times are microseconds."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._frames, self._columns = _decoded(data, dict[str, bytes]), dict[str, list[Any]]()

    def __getitem__(self, name: str) -> list[Any]:
        """Returns a column as it is stored. `at` completes manifests and the like, and the digests of shapes."""
        if name not in self._columns:
            values, steps = _decoded(unpacked(self._frames[name]), _Column)
            sums = list(accumulate(steps))
            self._columns[name] = list(map(values.__getitem__, sums)) if values and sums else values or sums
        return self._columns[name]

    def at(self, name: str, places: Sequence[int]) -> list[Any]:
        """Returns a column's values in those rows."""
        values = list(map(self[name].__getitem__, places))
        if name == "shape__digest":
            manifests = self.at("shape__manifest", places)
            digests = {manifest: digest_of(manifest.encode()) for manifest in set(manifests)}
            return [stored or digests[manifest] for stored, manifest in zip(values, manifests, strict=True)]
        if name in _TAKEN_OUT:
            return _each_once(_filled_in, values, *(self.at(word, places) for word in _TAKEN_OUT[name]))
        return values

    def only(self, model: type[Model], places: Sequence[int]) -> Columns:
        return {name: self.at(name, places) for name in columns_of(model)}


@cache
def columns_of(model: type[Model]) -> tuple[str, ...]:
    own = [field.attname for field in model._meta.concrete_fields]
    return (*(name for name in own if name not in _LEFT_OUT), *(SHAPE_COLUMNS if "shape_id" in own else ()))


@cache
def columns_of_type(model: type[Model], field_type: type) -> frozenset[str]:
    own = {field.attname: field for field in model._meta.concrete_fields}
    own |= {f"shape__{field.attname}": field for field in PodShape._meta.concrete_fields}
    return frozenset(name for name in columns_of(model) if isinstance(own[name], field_type))


def columns_from(model: type[Model], rows: Sequence[Row]) -> Columns:
    """Takes rows of `columns_of` as either database gives them, and returns what a block holds."""
    columns: dict[str, Sequence[Any]] = dict(zip(columns_of(model), zip(*rows, strict=True), strict=True))
    columns |= {name: list(map(microseconds, columns[name])) for name in columns_of_type(model, DateTimeField)}
    return columns | {name: list(map(bool, columns[name])) for name in columns_of_type(model, BooleanField)}


def block_of(model: type[Model], columns: Columns, deleted: Collection[str] = ()) -> ArchiveBlock:
    """Returns an unsaved block. `deleted` has the keys of the objects that these rows are the last of."""
    compress = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress
    spans = {ending: columns[name] for name, ending in BOUNDED.items() if name in columns}
    spans.setdefault("to", [revision + 1 for revision in spans["from"]])
    names, frames = set(_names(columns)), _without_repeats(columns).items()
    last = names.intersection(deleted)
    return ArchiveBlock(
        cluster_id=columns["cluster_id"][0],
        table=model._meta.model_name or "",
        kind=columns["kind"][0] if "kind" in columns else "",
        has_edits=any(columns.get("edited", ())),
        **{f"{pick.__name__}_{ending}": pick(values) for ending, values in spans.items() for pick in (min, max)},
        deleted=compress("\n".join(["", *sorted(last), ""]).encode()),
        names=compress("\n".join(["", *sorted(names - last), ""]).encode()),
        data=msgpack.encode({name: compress(msgpack.encode(_column(values))) for name, values in frames}),
    )


def unpacked(frame: bytes | memoryview) -> bytes:
    try:
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise _damaged(error) from None


def microseconds(time: datetime) -> int:
    """SQLite gives times without their zone."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def time_from(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def as_loaded(model: type[Model], column: str, value: Any) -> Any:
    """Returns a value as the ORM gives it."""
    return json.decode(value) if value and column in columns_of_type(model, JSONField) else value


def instance_of(model: type[M], row: Row) -> M:
    """Takes a row of `columns_of`, and returns one that is good for showing and is not in its table."""
    values = {name: as_loaded(model, name, value) for name, value in zip(columns_of(model), row, strict=True)}
    fields = [field.attname for field in model._meta.concrete_fields]
    instance: Any = model.from_db(DEFAULT_DB_ALIAS, fields, list(map(values.get, fields)))
    if SHAPE_COLUMNS[0] in values:
        instance.shape = PodShape(**{name: values[f"shape__{name}"] for name in SHAPE_FIELDS})
    return cast(M, instance)


def _names(columns: Columns) -> Iterable[str]:
    if "namespace" not in columns:
        return
    workloads = columns.get("shape__workload_name", columns["name"])
    for namespace, name, workload in zip(columns["namespace"], columns["name"], workloads, strict=True):
        yield f"{namespace}/{name}"
        if not name.startswith(workload):
            yield f"{namespace}/{workload}"


def _column(values: Sequence[Any]) -> _Column:
    if all(type(value) is int for value in values):
        return _Column([], np.diff(values, prepend=0).tolist())
    places: dict[Any, int] = {}
    codes = [places.setdefault(value, len(places)) for value in values]
    return _Column(list(places), [] if len(places) == len(codes) else np.diff(codes, prepend=0).tolist())


def _without_repeats(columns: Columns) -> Columns:
    """Takes out of each text what other columns of its row hold. The pods of different Jobs then have one manifest."""
    stored = dict(columns)
    if manifests := columns.get("shape__manifest"):
        stored["owner_name"], stored["owner_uid"] = zip(*_each_once(_owner, manifests), strict=True)
        stored["shape__digest"] = _each_once(_odd_digest, columns["shape__digest"], manifests)
    texts = (name for name in _TAKEN_OUT if name in columns)
    return stored | {name: _each_once(_marked, stored[name], *map(stored.get, _TAKEN_OUT[name])) for name in texts}


def _each_once(work: Callable[..., Any], *columns: Any) -> list[Any]:
    return list(map(cache(work), *columns))


def _owner(manifest: str) -> tuple[str, ...]:
    return found.groups() if (found := _OWNER.search(manifest)) else ("", "")


def _odd_digest(digest: str, manifest: str) -> str:
    return "" if digest == digest_of(manifest.encode()) else digest


def _marked(text: str, *words: str) -> str:
    """JSON has no control characters of its own, so they can stand for the words."""
    for mark, word in enumerate(words, 1):
        text = text.replace(word, chr(mark)) if word else text
    return text


def _filled_in(text: str, *words: str) -> str:
    for mark in range(len(words), 0, -1):
        text = text.replace(chr(mark), words[mark - 1])
    return text


def _decoded(data: bytes | memoryview, form: Any) -> Any:
    try:
        return msgpack.decode(data, type=form)
    except DecodeError as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> DamagedRecord:
    return DamagedRecord(f"That part of the stored history is damaged ({error}). Restore a backup to get it back.")
