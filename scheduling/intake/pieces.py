"""The quick way to read a pod that is like no earlier one: piece by piece, from its outline.

Such a pod still has most fields in common with others. Each field's text is checked and decoded once, and the value
is then shared, so nothing may edit it in a way that depends on the pod.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder, encode

from scheduling.intake.bulk import NOT_PLAIN, plain_reader
from scheduling.intake.known_fields import KnownFields
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest
from scheduling.kube.schema.common import OWNERS
from scheduling.kube.schema.fields import FieldError, Record
from scheduling.kube.schema.pod import POD
from scheduling.kube.schema.scalars import LABELS
from scheduling.kube.trimming import tidied

_TEXTS_REMEMBERED = 1024  # of each field
_LABELLING = Record(labels=LABELS, ownerReferences=OWNERS)

_Piece = tuple[str, Any, Callable[[bytes], Any]]  # a key, its field, and the reader of that field's text


class PieceTrimmer:
    def __init__(self, known_fields: KnownFields) -> None:
        self._known_fields = known_fields
        self._pieces: dict[Record, list[_Piece]] = {}

    def trim(self, levels: Any) -> Manifest | None:
        """Returns what `trimming.trim` would give, from `Outline.to_trim`. None wherever that might warn or refuse."""
        try:
            return tidied(self._conformed(POD, levels), KINDS["Pod"])
        except NOT_PLAIN:
            return None

    def labelling(self, levels: Any) -> tuple[dict[str, str], list[Manifest] | None] | None:
        """Only the labels and the owner references. None wherever `trim` might refuse those."""
        try:
            conformed = self._conformed(_LABELLING, levels.metadata)
        except NOT_PLAIN:
            return None
        return conformed.get("labels", {}), conformed.get("ownerReferences")

    def _conformed(self, record: Record, level: Any) -> Manifest:
        conformed = {}
        for key, part, read in self._pieces.get(record) or self._prepare(record):
            if (value := getattr(level, key)) is None:
                continue
            form = type(value)
            if form is Raw:
                conformed[key] = read(bytes(value))
            elif form is str:
                conformed[key] = part.convert(value)
            elif form is dict:
                conformed[key] = read(encode(value))
            elif form is list or form is tuple:
                conformed[key] = [self._conformed(part.item, item) for item in value]
            else:
                conformed[key] = self._conformed(part, value)
        for key in record.needs:
            if not conformed.get(key):
                raise FieldError("is required", key)
        if record.check:
            record.check(conformed)
        return conformed

    def _prepare(self, record: Record) -> list[_Piece]:
        self._pieces[record] = [(key, part, self._reader(part)) for key, part in sorted(record.fields.items())]
        return self._pieces[record]

    def _reader(self, part: Any) -> Callable[[bytes], Any]:
        return lru_cache(_TEXTS_REMEMBERED)(plain_reader(part, Decoder(part.strict_type()).decode, self._known_fields))
