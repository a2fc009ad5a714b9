"""YAML documents, one at a time, and a large list a few items at a time."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from scheduling.intake import limits
from scheduling.intake.cursor import Cursor
from scheduling.intake.listing import StreamedList
from scheduling.intake.wrong_input import truncated_error
from scheduling.intake.yaml_text import parse_yaml
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.manifest import Manifest

# Any prompt: a line that cannot belong to a document, and whose sign comes before a command or the end of the file.
_PROMPT = (
    rb"(?![\s#{}\],'\"&-]|\[[\s\[{\"]|\xc2\xa0|[\w./<-]+ *:[\s\xc2])[^\n]{0,120}?"
    + "(?:[$%#>]|❯|➜|✗|λ)".encode()
    + rb" *+(?:(?:kubectl|k|oc|helm) |\s*+\Z)"
)
# What a terminal leaves between documents: prompts, kubectl's remarks, klog lines, Markdown fences.
CHATTER = (
    rb"[$%>] |\$$|PS [A-Z/]|[A-Z]:\\|\[?[\w.-]+@[\w.-]+[: ]|\xe2\x9d\xaf|\xe2\x9e\x9c|```|kubectl |\x1b[\[\]]|"
    rb"[\w.-]+[$#](?: |$)|[~/(][^\n]{0,80}[$%#>](?: |$)|"
    rb"[Ww]arning: |WARNING: |error: |Error from server|No resources found|[IWE]\d{4} \d\d:|Cluster info dumped|NOTES:|"
    rb"-?(?:bash|zsh|sh|sudo|mesg|stty|tput): |Connection to \S+ closed|Script (?:started|done) on |" + _PROMPT
)
_BOUNDARY = re.compile(
    rb"\n(?:\xef\xbb\xbf)?(?:(?P<end>(?:---|\.\.\.)(?=\s|\Z)|==== START logs|\{\s*\"|" + CHATTER + rb")"
    rb"|(?P<key>apiVersion|kind|metadata|items|spec|status):)",
    re.M,
)
_FIRST_KEY = re.compile(rb"(?:\xef\xbb\xbf)?(\w+):")
_ITEMS = re.compile(rb"^items:[ \t]*\n(?=( *)- )", re.M)
# kubectl writes a list's kind last, so a list without one has lost its end, however well it parses.
_LIST_START = re.compile(rb"(?:\xef\xbb\xbf)?apiVersion: v1\nitems:")
_KIND = re.compile(rb"\nkind: ")
# Only where an anchor can stand, or the `&Pod{` of one event's message would keep a whole export from being split.
_ANCHOR = re.compile(rb"&(?<=[-:,\[{\s][\s\[{,]&)[\w-]+\s")
_WINDOW = 2**14
_BATCH_BYTES = 2**16


def read_yaml(cursor: Cursor, keep_spelling: bool, repeated: Warn) -> Any:
    """Reads the YAML document at the cursor. A streamed list must be consumed before the cursor is used again."""

    def take(size: int) -> Any:
        value = parse_yaml(
            cursor.peek(size), lambda line: f"{cursor.name}, line {cursor.line() + line}", keep_spelling, repeated
        )
        cursor.take(size)
        return value

    window = _WINDOW
    while True:
        ahead = cursor.peek(window + 1)
        if (end := _document_end(ahead, len(ahead) <= window, set())) is not None:
            if _LIST_START.match(ahead) and not _KIND.search(ahead, 0, end):
                raise truncated_error(cursor.place(end - 1))
            return take(end)
        items = _ITEMS.search(ahead)
        if items and keep_spelling and window >= _BATCH_BYTES and not _ANCHOR.search(ahead):
            head: Manifest = _as_mapping(take(items.start()))
            cursor.take(len(items[0]))
            return StreamedList(_items(cursor, take, items[1], head), head)
        window = _widened(cursor, window)


def _items(cursor: Cursor, take: Callable[[int], Any], indent: bytes, head: Manifest) -> Iterator[Any]:
    after_items = re.compile(rb"\n(?![\s#]|-\s)." if not indent else rb"\n[^\s#]")
    window = _BATCH_BYTES
    while True:
        ahead = cursor.peek(window + 1)
        end = after_items.search(ahead)
        if end and end.end() <= window:
            yield from _batch(cursor, take, end.start() + 1)
            break
        if len(ahead) <= window:
            if "apiVersion" in head and "kind" not in head:
                raise truncated_error(cursor.place(len(ahead) - 1))
            yield from _batch(cursor, take, len(ahead))
            break
        cut = ahead.rfind(b"\n%s- " % indent)
        if cut > 0 and not _ANCHOR.search(ahead):  # a later item may refer to an anchor
            yield from _batch(cursor, take, cut + 1)
            window = _BATCH_BYTES
        else:
            window = _widened(cursor, window)
    ahead = b"\n" + cursor.peek(_WINDOW)
    head.update(_as_mapping(take((_document_end(ahead, True, {"items", *head}) or 1) - 1)))


def _batch(cursor: Cursor, take: Callable[[int], Any], size: int) -> list[Any]:
    place = cursor.place()
    items = take(size)
    if not isinstance(items, list):
        raise InputError(f"{place}: not valid YAML: expected the items of a list. Check the indentation there")
    return items


def _document_end(ahead: bytes, is_all: bool, keys: set[str]) -> int | None:
    """Returns where the document ends, if known. A repeated top-level key ends it too, as `>>` writes no `---`."""
    if first := _FIRST_KEY.match(ahead):
        keys.add(first[1].decode())
    for found in _BOUNDARY.finditer(ahead):
        if not is_all and found.end() == len(ahead):
            break
        if found["end"] or found["key"].decode() in keys:
            return found.start() + 1
        keys.add(found["key"].decode())
    return len(ahead) if is_all else None


def _widened(cursor: Cursor, window: int) -> int:
    if window >= limits.MAX_YAML_DOCUMENT_BYTES:
        raise limits.DocumentTooLarge(
            f"{cursor.place()}: this YAML document is larger than {limits.spelt(limits.MAX_YAML_DOCUMENT_BYTES)} and "
            "cannot be read item by item; export it with `-o json`"
        )
    return min(window * 4, limits.MAX_YAML_DOCUMENT_BYTES)


def _as_mapping(value: Any) -> Manifest:
    return value if isinstance(value, dict) else {}
