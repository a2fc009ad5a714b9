"""The entry points: `load` reads an export, and `read_documents` reads a configuration file."""

from collections.abc import Callable, Iterable
from typing import Any

from scheduling.intake import limits
from scheduling.intake.documents import documents
from scheduling.intake.duplicate_keys import repeated_in_json
from scheduling.intake.export import Export
from scheduling.intake.inventory import HasLabelKeys
from scheduling.intake.json_stream import decode
from scheduling.intake.listing import JsonText, StreamedList
from scheduling.intake.reader import Reader
from scheduling.intake.unpack import Source, SourceUnpacker
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.kinds import how_to_export
from scheduling.kube.kinds.kind import Lookup
from scheduling.kube.schema.fields import FieldError
from scheduling.kube.schema.scalars import prose, text

_MOST_DOCUMENTS = 1000


def load(
    sources: Iterable[Source],
    *,
    progress: Callable[[int, int], None] | None = None,
    known: Lookup | None = None,
    label_keys: HasLabelKeys | None = None,
    namespace: str = "",
) -> Export:
    """Reads all the sources as one input, or raises InputError.

    `progress` is told the bytes and objects read so far. Hand-typed objects are admitted against the input's own
    objects and those that are `known`. Given the input's nodes, `label_keys` says whether the cluster's release has
    matchLabelKeys in affinity terms; by default it has. `namespace` is for the objects that name none.
    """
    reader = Reader(namespace)
    reported = 0

    def on_read(size: int) -> None:
        nonlocal reported
        if progress and size - reported >= limits.MIB:
            reported = size
            progress(size, reader.count)

    unpacker = SourceUnpacker(on_read)
    names = []
    with collector_paused():
        for source in sources:
            names.append(source.name)
            for file in unpacker.files(source):
                reader.read(file)
        if not reader.recognised:
            where = names[0] if len(names) == 1 else "the input"
            raise InputError(f"{where} holds no Kubernetes objects: nothing in it has a kind. {how_to_export()}")
        return reader.finish(known, label_keys)


def read_documents(data: bytes, name: str, warn: Warn | None = None) -> list[Any]:
    """Returns the JSON or YAML 1.1 documents of a small file, as plain values.

    A duplicate key keeps its last value and goes to `warn`. In a KubeSchedulerConfiguration it raises, as upstream.
    """
    repeats: list[str] = []
    found: list[Any] = []
    try:
        for file in SourceUnpacker().files(Source.of_bytes(name, data)):
            for document in documents(file._replace(bundled=False), lambda _: None, repeats.append, as_objects=False):
                if isinstance(document, StreamedList) or len(found) == _MOST_DOCUMENTS:
                    raise limits.LimitError(f"{name} is too large for a configuration file")
                value = document
                if isinstance(document, JsonText):
                    value = decode(document, name, keep_spelling=False)
                    repeats += repeated_in_json(document.data, value, name, trimmed=False)
                for remark in repeats:
                    if isinstance(value, dict) and value.get("kind") == "KubeSchedulerConfiguration":
                        raise InputError(remark)
                    if warn:
                        warn(remark)
                repeats.clear()
                found.append(_plain(value))
    except FieldError as error:
        raise InputError(f"{name}: a value {error}") from None
    return found


def read_document(data: bytes, name: str, warn: Warn | None = None) -> Any:
    found = read_documents(data, name, warn)
    if not found:
        raise InputError(f"{name} holds no JSON or YAML document")
    if len(found) > 1:
        raise InputError(f"{name} holds {len(found)} documents; keep only the one that is meant")
    return found[0]


def _plain(value: Any, depth: int = 0) -> Any:
    """Converts a YAML value to one that JSON can hold."""
    if depth > limits.MAX_NESTING:
        raise FieldError(f"is nested more than {limits.MAX_NESTING} levels deep")
    if isinstance(value, dict):
        return {key if isinstance(key, int) else prose(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    return value if value is None or isinstance(value, str | int | float) else text(value)
