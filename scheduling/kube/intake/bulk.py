"""The fast way through the bulk of a large export: msgspec trims each object while it decodes it."""

import re
from collections.abc import Callable
from functools import cache
from typing import Literal

import msgspec

from scheduling.kube.intake.fields import Record, Scalar
from scheduling.kube.intake.scalars import TEXT
from scheduling.kube.intake.schemas import SCHEMAS
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest

_KIND = re.compile(rb'"kind": ?"(\w+)"')


def decode_usual(data: bytes, listed_as: str) -> Manifest | None:
    """As its schema's `conform` would give it, with its kind and resourceVersion, but not checked across fields
    or for misspellings. None for anything that is not exactly as an API server writes it."""
    named = None if listed_as else _KIND.search(data, 0, 200)
    kind = named[1].decode() if named else listed_as or "Pod"  # a wrong guess fails to decode
    if kind not in KINDS or b"\\u0000" in data:
        return None
    try:
        manifest = _decoder(kind)(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return manifest if manifest.setdefault("kind", listed_as) else None


@cache
def _decoder(kind: str) -> Callable[[bytes], Manifest]:
    schema = SCHEMAS[kind]
    metadata = schema.fields["metadata"]
    assert isinstance(metadata, Record)
    whole = Record(
        schema.fields,
        apiVersion=Scalar(str, Literal[KINDS[kind].api_version]),
        kind=Scalar(str, Literal[kind]),
        metadata=Record(metadata.fields, resourceVersion=TEXT, needs=metadata.needs),
        needs=("metadata", *schema.needs),
    )
    return msgspec.json.Decoder(whole.strict_type()).decode
