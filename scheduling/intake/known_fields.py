"""Types that let msgspec notice a misspelt field.

A schema names only the fields that are kept, so the others are learnt from the input: once full validation has seen
a field and found that it is not a typo, msgspec may skip it. Any other field makes the decoding fail.
"""

import re
from collections import defaultdict
from typing import Any

from msgspec import Raw, defstruct, field

from scheduling.kube.schema.fields import Record

_FIELD_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,63}")
_MOST_FIELDS = 100  # of one record; a pod's spec has about 45


class KnownFields:
    def __init__(self) -> None:
        self.learnt = 0
        self._harmless: defaultdict[Record, set[str]] = defaultdict(set)

    def learn(self, record: Record, key: str) -> None:
        known = self._harmless[record]
        if key not in known and len(known) < _MOST_FIELDS and not record.free_keys and _FIELD_NAME.fullmatch(key):
            known.add(key)
            self.learnt += 1

    def level(self, record: Record, /, **typed: tuple[Any, ...]) -> Any:
        """Returns a struct of the record's known fields, left undecoded unless given as (type[, default])."""
        kept = dict.fromkeys(record.fields, (Raw, None)) | typed
        members: list[Any] = [
            (key, *kept[key]) if key in kept else (f"other_{key}", Raw, field(default=None, name=key))
            for key in sorted({*kept, *self._harmless[record]})  # msgspec finds them soonest in kubectl's order
        ]
        return defstruct("Layout", members, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False)
