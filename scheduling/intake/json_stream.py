"""JSON values, one at a time. msgspec does the parsing; this only steps through lists too large to hold."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Required, TypedDict

import msgspec

from scheduling.intake import limits
from scheduling.intake.cursor import Cursor
from scheduling.intake.listing import SNAPSHOT_CONFIGURATION, SNAPSHOT_LISTS, JsonText, StreamedList
from scheduling.intake.wrong_input import template_error, truncated_error
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest

_FAULT = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
_OPENING = re.compile(rb'\{\s*"\w+"')
_LOOK_AHEAD = 2**16
_RUN_BYTES = 2**18
_SINGLY_AFTER_A_MISS = 500
_LONGEST_TOKEN = 16  # an error this near the end of what has been read may be only a token cut in two


class _List(TypedDict, total=False):
    items: Required[list[msgspec.Raw]]
    kind: str
    apiVersion: str
    metadata: Any


_decode_list: Callable[[bytes], Any] = msgspec.json.Decoder(_List | list[msgspec.Raw]).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_decode_spelt = msgspec.json.Decoder(float_hook=str).decode


def read_json(cursor: Cursor, depth: int = 0) -> JsonText | StreamedList:
    """Reads the JSON value at the cursor. A streamed list must be consumed before the cursor is used again."""
    if (data := _whole_value(cursor)) is not None:
        return JsonText(data)
    head: Manifest = {}
    if depth < 2:  # `jq --slurp` makes a list of lists
        if cursor.peek(1) == b"[":
            return StreamedList(_elements(cursor, depth), head)
        if cursor.peek(1) == b"{":
            return StreamedList(_items(cursor, head, depth), head)
    raise _too_large(cursor)


def as_listing(text: JsonText) -> StreamedList | None:
    """Splits a list that was small enough to read whole into undecoded items. Returns None if it is no list."""
    try:
        found = _decode_list(text.data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    items, head = (found, {}) if isinstance(found, list) else (found.pop("items"), found)
    return StreamedList((JsonText(bytes(item)) for item in items), dict(head))


def decode(text: JsonText, place: str, keep_spelling: bool = True) -> Any:
    """Decodes JSON. With `keep_spelling`, a decimal number stays text, because the label 1.10 is not 1.1."""
    decoder = _decode_spelt if keep_spelling else msgspec.json.decode
    try:
        try:
            return decoder(text.data)
        except UnicodeDecodeError:
            return decoder(text.data.decode(errors="replace"))
    except RecursionError:
        raise limits.too_deep(place) from None
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: not valid JSON: {error}") from None


def encoded(value: Any) -> bytes | None:
    """Encodes a value as JSON. Returns None for YAML that JSON cannot express, such as a boolean key."""
    try:
        return msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError):
        return None


def _whole_value(cursor: Cursor) -> bytes | None:
    """Consumes and returns the bytes of the next JSON value, or None if it is past the size limit of an object."""
    wanted = _LOOK_AHEAD
    while True:
        cursor.fill(wanted)
        window = memoryview(cursor.data)[cursor.at : cursor.at + limits.MAX_OBJECT_BYTES]
        is_all = cursor.exhausted and cursor.at + len(window) == len(cursor.data)
        try:
            _skim(window)
            if is_all or cursor.peek(1) in (b"{", b"["):
                return cursor.take(len(window)).rstrip()
        except RecursionError:
            raise limits.too_deep(cursor.place()) from None
        except msgspec.DecodeError as error:
            # msgspec has no call that stops after one value, but its complaint says where the next one starts.
            if fault := _FAULT.match(str(error)):
                offset = int(fault[2])
                if fault[1] == "trailing characters":
                    return cursor.take(offset - 1)
                if is_all or offset < len(window) - _LONGEST_TOKEN:
                    raise _malformed(cursor, fault[1], offset) from None
            elif is_all:
                raise truncated_error(cursor.place(len(window))) from None
        if len(window) == limits.MAX_OBJECT_BYTES:
            return None
        wanted = min(len(window) * 4 + 1, limits.MAX_OBJECT_BYTES)


def _elements(cursor: Cursor, depth: int) -> Iterator[JsonText | StreamedList]:
    singly = 0
    for _ in _members(cursor, b"]"):
        if not singly and (run := _run_of_objects(cursor)):
            yield from run
            continue
        singly = singly - 1 if singly else _SINGLY_AFTER_A_MISS
        yield read_json(cursor, depth + 1)


def _run_of_objects(cursor: Cursor) -> list[JsonText]:
    """Reads many list items in one call, or none. It guesses where the last ends, and checks that by parsing."""
    cursor.fill(_RUN_BYTES)
    data, start = cursor.data, cursor.at
    opening, end = _OPENING.match(data, start), start + min(_RUN_BYTES, limits.MAX_OBJECT_BYTES)
    for _ in range(8):  # an object inside an item may open in the same way
        if opening is None or (end := data.rfind(opening[0], start + 1, end)) < 0:
            break
        comma = data.rfind(b",", start, end)
        if comma > 0 and not data[comma + 1 : end].strip():
            try:
                items = _decode_array(b"".join((b"[", memoryview(data)[start:comma], b"]")))
            except (msgspec.DecodeError, RecursionError):
                continue
            cursor.at = comma
            return [JsonText(bytes(item)) for item in items]
    return []


def _items(cursor: Cursor, head: Manifest, depth: int) -> Iterator[JsonText | StreamedList | Manifest]:
    too_large, listed = _too_large(cursor), False
    for count, _ in enumerate(_members(cursor, b"}")):
        key = _small_value(cursor)
        _expect(cursor, b":")
        if cursor.next_byte() == b"[" and key == "items":
            listed = True
            yield from _elements(cursor, depth)
        elif cursor.next_byte() == b"[" and key in SNAPSHOT_LISTS:
            listed = True
            yield StreamedList(_elements(cursor, depth), {"kind": SNAPSHOT_LISTS[key]}, all_namespaces=True)
        elif count > limits.MAX_NESTING:  # a list has four fields
            raise too_large
        else:
            value = _small_value(cursor)
            if key in ("kind", "apiVersion", "metadata"):
                head[key] = value
            elif key == SNAPSHOT_CONFIGURATION and value:
                yield {"kind": "KubeSchedulerConfiguration"}
    if not listed:
        raise too_large


def _members(cursor: Cursor, closer: bytes) -> Iterator[None]:
    """Yields with the cursor at the start of each member of the current array or object."""
    cursor.take(1)
    if cursor.next_byte() == closer:
        cursor.take(1)
        return
    while True:
        cursor.next_byte()
        yield
        if _expect(cursor, b"," + closer) == closer:
            return


def _small_value(cursor: Cursor) -> Any:
    if (data := _whole_value(cursor)) is None:
        raise _too_large(cursor)
    return decode(JsonText(data), cursor.name)


def _expect(cursor: Cursor, choices: bytes) -> bytes:
    found = cursor.next_byte()
    if not found:
        raise truncated_error(cursor.place())
    if found not in choices:
        raise _malformed(cursor, "expected " + " or ".join(f"'{choice}'" for choice in choices.decode()), 0)
    return cursor.take(1)


def _malformed(cursor: Cursor, fault: str, offset: int) -> InputError:
    at = cursor.at + offset
    nearby = cursor.data[max(0, at - 4) : at + 80].decode(errors="replace")
    if not cursor.data[at : at + 80].strip() and cursor.exhausted and fault == "invalid character":
        return truncated_error(cursor.place(offset))
    return template_error(cursor.place(offset), nearby.partition("\n")[0]) or InputError(
        f"{cursor.place(offset)}: not valid JSON: {fault}. Correct it there, or export it again with "
        "`-o json > FILE`, which keeps a terminal from wrapping lines or mixing in messages"
    )


def _too_large(cursor: Cursor) -> InputError:
    return limits.DocumentTooLarge(
        f"{cursor.place()}: one object is larger than {limits.spelt(limits.MAX_OBJECT_BYTES)}, "
        "which is more than Kubernetes stores"
    )
