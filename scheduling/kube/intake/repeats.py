"""Keys that a mapping has twice. Parsers keep the last in silence, which loses what someone typed."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from scheduling.kube.intake import limits
from scheduling.kube.intake.json_stream import encoded

_MOST_REMARKS = 10


def may_repeat_a_key(text: bytes, written_again: bytes | None) -> bool:
    """Every key has a colon, so JSON or YAML that loses none on its way back to JSON has lost no key."""
    return written_again is None or text.count(b":") != written_again.count(b":")


def repeated_in_json(data: bytes, value: Any, place: str) -> list[str]:
    """A remark on each. `value` is what `data` was decoded to."""
    remarks: list[str] = []

    def note(pairs: list[tuple[str, Any]]) -> None:
        remarks.extend(_remark(place, key) for key, count in Counter(key for key, _ in pairs).items() if count > 1)

    if may_repeat_a_key(data, encoded(value)):
        try:
            json.loads(data.decode(errors="replace"), object_pairs_hook=note, parse_int=str)
        except RecursionError:
            raise limits.too_deep(place) from None
    return remarks


def repeated_in_yaml(text: str, place: Callable[[int], str]) -> list[str]:
    """A remark on each of the first few. `place` names a line, counted from 0."""
    return [_remark(place(line), key) for key, line in itertools.islice(_yaml_repeats(text), _MOST_REMARKS)]


def _yaml_repeats(text: str) -> Iterator[tuple[str, int]]:
    import yaml

    # For each open collection: whether its next member is a key, and its keys so far.
    unclosed: list[tuple[Iterator[bool], set[str]]] = [(itertools.repeat(False), set())]
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            unclosed.pop()
        elif isinstance(event, yaml.NodeEvent):
            is_key, keys = unclosed[-1]
            if next(is_key) and isinstance(event, yaml.ScalarEvent) and event.value != "<<":
                if event.value in keys:
                    yield event.value, event.start_mark.line if event.start_mark else 0
                keys.add(event.value)
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed.append((itertools.cycle([isinstance(event, yaml.MappingStartEvent), False]), set()))


def _remark(place: str, key: str) -> str:
    return f"{place}: the key {key[:80]!r} is there twice, so the first has no effect; join them or remove one"
