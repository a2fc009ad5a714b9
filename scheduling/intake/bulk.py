"""The quick way to read an object of any kind: msgspec trims it while it decodes it."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from msgspec import DecodeError
from msgspec.json import Decoder, decode, encode

from scheduling.intake.duplicate_keys import may_repeat_a_key
from scheduling.intake.known_fields import KnownFields
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest
from scheduling.kube.schema.fields import Field, FieldError, Record, Scalar
from scheduling.kube.trimming import tidied

NOT_PLAIN = (DecodeError, UnicodeDecodeError, RecursionError, FieldError)


class BulkTrimmer:
    def __init__(self, kind: str, known_fields: KnownFields) -> None:
        self._kind = kind
        self._read = plain_reader(KINDS[kind].schema, _decoder(kind), known_fields)

    def trim(self, data: bytes, listed_as: str) -> Manifest | None:
        """Returns what `trimming.trim` would give. None wherever that might convert a value, warn or refuse."""
        try:
            manifest = self._read(data)
        except NOT_PLAIN:
            return None
        return tidied(manifest, KINDS[self._kind]) if manifest.get("kind", listed_as) == self._kind else None


def plain_reader(
    part: Field, decode_strictly: Callable[[bytes], Any], known_fields: KnownFields
) -> Callable[[bytes], Any]:
    """It gives what `part.conform` would, or raises one of NOT_PLAIN."""
    decode_layout = Decoder(known_fields.whole(part)).decode

    def read(data: bytes) -> Any:
        value = decode_strictly(data)
        part.verify(value)
        in_order = encode(value, order="sorted")
        if b"\\u0000" in in_order or b"{{" in in_order or may_repeat_a_key(data, encode(decode_layout(data))):
            raise FieldError("may hold a NUL, a template or a repeated key")
        return value if in_order == data else decode(in_order)

    return read


@cache
def _decoder(kind: str) -> Callable[[bytes], Manifest]:
    schema = KINDS[kind].schema
    whole = Record(
        schema.fields,
        apiVersion=Scalar(str, Literal[KINDS[kind].api_version]),
        kind=Scalar(str, Literal[kind]),
        needs=("metadata", *schema.needs),
    )
    return Decoder(whole.strict_type()).decode
