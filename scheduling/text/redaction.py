"""Hides other namespaces' objects from a viewer who may not see them.

Our own sentences are `Text`, whose references say exactly what to hide. Any other string may come from a cluster or
from an older format, so there everything that looks like `namespace/name` is hidden.
"""

import re
from collections.abc import Collection
from typing import Any, Self, TypeVar

from msgspec import Struct, structs

from scheduling.text.references import ObjectRef, Part, Quote, Text

T = TypeVar("T")
HIDDEN = "(hidden)"
# A namespace has no dots, which tells a name from `nvidia.com/gpu`. A label key such as `team/tier` is hidden too.
_NAME = re.compile(r"(?<![\w./-])(?!\d+/\d+(?![\w-]))([a-z0-9][a-z0-9-]*)/[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?")


class Redactable(Struct):
    """A result for which hiding names in each field is not enough, or too much."""

    def redacted(self, visible: Collection[str]) -> Self:
        raise NotImplementedError


def redact(value: T, visible: Collection[str]) -> T:
    """Returns a copy of a text, a struct or a JSON value that names only objects of the visible namespaces."""
    copy: Any = value
    if isinstance(value, str):
        copy = _NAME.sub(lambda found: found[0] if found[1] in visible else HIDDEN, value)
    elif isinstance(value, Text):
        copy = Text(*(_redacted_part(part, visible) for part in value.parts))
    elif isinstance(value, Redactable):
        copy = value.redacted(visible)
    elif isinstance(value, Struct):
        copy = structs.replace(value, **redact(structs.asdict(value), visible))
    elif isinstance(value, list | tuple):
        copy = [redact(item, visible) for item in value]
    elif isinstance(value, dict):
        copy = {key: redact(item, visible) for key, item in value.items()}
    return copy  # type: ignore[no-any-return]


def _redacted_part(part: Part, visible: Collection[str]) -> Part:
    if isinstance(part, ObjectRef):
        return HIDDEN if part.namespace and part.namespace not in visible else part
    return Quote(redact(part.words, visible)) if isinstance(part, Quote) else part
