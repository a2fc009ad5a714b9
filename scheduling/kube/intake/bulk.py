"""The quick way to read an object of any kind: msgspec trims it while it decodes it."""

from collections.abc import Callable
from functools import cache
from typing import Literal

from msgspec import DecodeError
from msgspec.json import Decoder, decode, encode

from scheduling.kube.intake.fields import FieldError, Record, Scalar
from scheduling.kube.intake.layouts import Layouts
from scheduling.kube.intake.repeats import may_repeat_a_key
from scheduling.kube.intake.schemas import SCHEMAS
from scheduling.kube.intake.trimming import tidied
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest


class BulkTrimmer:
    def __init__(self, kind: str, layouts: Layouts) -> None:
        self._kind = kind
        self._decode_layout = Decoder(layouts.whole(SCHEMAS[kind])).decode

    def trim(self, data: bytes, listed_as: str) -> Manifest | None:
        """What `trimming.trim` would give. None wherever that might convert a value, warn or refuse."""
        try:
            manifest = _decoder(self._kind)(data)
            if may_repeat_a_key(data, encode(self._decode_layout(data))):
                return None
            SCHEMAS[self._kind].verify(manifest)
        except (DecodeError, UnicodeDecodeError, RecursionError, FieldError):
            return None
        in_order = encode(manifest, order="sorted")
        if manifest.get("kind", listed_as) != self._kind or b"\\u0000" in in_order or b"{{" in in_order:
            return None
        return tidied(decode(in_order), self._kind)


@cache
def _decoder(kind: str) -> Callable[[bytes], Manifest]:
    schema = SCHEMAS[kind]
    whole = Record(
        schema.fields,
        apiVersion=Scalar(str, Literal[KINDS[kind].api_version]),
        kind=Scalar(str, Literal[kind]),
        needs=("metadata", *schema.needs),
    )
    return Decoder(whole.strict_type()).decode
