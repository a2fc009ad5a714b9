"""Finds duplicate keys in a mapping. Parsers silently keep the last, which loses what someone typed."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from scheduling.intake import limits
from scheduling.intake.json_stream import encoded
from scheduling.kube.kinds import KINDS
from scheduling.kube.schema.fields import Field, ListOf, MapOf, Record

_MOST_REMARKS = 10


def may_repeat_a_key(text: bytes, written_again: bytes | None) -> bool:
    """Returns whether re-encoding may have lost a key. Every key has a colon, so equal counts mean none was lost."""
    return written_again is None or text.count(b":") != written_again.count(b":")


def repeated_in_json(data: bytes, value: Any, place: str, trimmed: bool = True) -> list[str]:
    """Returns a warning for each duplicate key. `value` is `data` decoded; `trimmed` hides keys that are dropped."""
    if not may_repeat_a_key(data, encoded(value)):
        return []
    try:
        pairs = json.loads(data.decode(errors="replace"), object_pairs_hook=tuple, parse_int=str)
        return [_remark(place, key, parent, trimmed) for key, parent in _json_repeats(pairs, "")]
    except RecursionError:
        raise limits.too_deep(place) from None


def repeated_in_yaml(text: str, place: Callable[[int], str], trimmed: bool) -> list[str]:
    """Returns a warning for each of the first few duplicate keys. `place` names a line, counted from 0."""
    repeats = itertools.islice(_yaml_repeats(text), _MOST_REMARKS)
    return [_remark(place(line), key, parent, trimmed) for key, parent, line in repeats]


def _json_repeats(value: Any, parent: str) -> Iterator[tuple[str, str]]:
    """Yields each duplicate key with its parent key. A mapping is given as a tuple of pairs."""
    if isinstance(value, tuple):
        yield from ((key, parent) for key, count in Counter(key for key, _ in value).items() if count > 1)
        for key, item in value:
            yield from _json_repeats(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _json_repeats(item, "")


def _yaml_repeats(text: str) -> Iterator[tuple[str, str, int]]:
    import yaml

    # For each open collection: whether its next member is a key, its keys so far, and the key above it.
    unclosed: list[tuple[Iterator[bool], set[str], str]] = [(itertools.repeat(False), set(), "")]
    last_key = ""
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            unclosed.pop()
        elif isinstance(event, yaml.NodeEvent):
            is_key, keys, parent = unclosed[-1]
            if next(is_key) and isinstance(event, yaml.ScalarEvent) and (last_key := event.value) != "<<":
                if event.value in keys:
                    yield event.value, parent, event.start_mark.line if event.start_mark else 0
                keys.add(event.value)
            if isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                unclosed.append((itertools.cycle([is_mapping, False]), set(), last_key))


def _remark(place: str, key: str, parent: str, trimmed: bool) -> str:
    """Returns the warning for a duplicate key. Only a kept key is quoted, as another may be part of a Secret."""
    fields, maps = _kept_keys()
    named = f"the key {key[:80]!r}" if not trimmed or key in fields or parent in maps else "a key"
    return f"{place}: {named} is there twice, so the first has no effect; join them or remove one"


@cache
def _kept_keys() -> tuple[frozenset[str], frozenset[str]]:
    """Returns the names of all fields that some schema keeps, and of those that are maps with every key kept."""

    def fields(part: Field) -> Iterator[tuple[str, Field]]:
        if isinstance(part, ListOf):
            yield from fields(part.item)
        elif isinstance(part, Record):
            for key, inner in part.fields.items():
                yield from ((key, inner), *fields(inner))

    kept = [entry for kind in KINDS.values() for entry in fields(kind.schema)]
    maps = frozenset(key for key, part in kept if isinstance(part, MapOf))
    return frozenset({"apiVersion", "kind", "items", *(key for key, _ in kept)}), maps
