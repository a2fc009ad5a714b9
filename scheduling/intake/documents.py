"""Finds the JSON and YAML documents in a file, among whatever else a terminal or a dump put there."""

import re
from collections.abc import Iterator
from typing import Any

from scheduling.intake import limits
from scheduling.intake.cursor import Cursor
from scheduling.intake.json_stream import read_json
from scheduling.intake.unpack import File
from scheduling.intake.wrong_input import (
    colour_error,
    kubectl_error,
    no_objects_error,
    template_error,
    truncated_error,
    wrong_format_error,
)
from scheduling.intake.yaml_stream import CHATTER, read_yaml
from scheduling.kube.errors import InputError, Warn

# PowerShell wraps standard error in these. A ConfigMap may quote them, so unlike CHATTER they end no document.
_POWERSHELL = rb"At line:\d+ char:|\+ (?:kubectl |~)|    \+ (?:CategoryInfo|FullyQualifiedErrorId) +: "
_LINE_START = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:"
    rb"(?P<blank>(?:[ \t]*(?:#.*)?\n)++|[ \t]++\Z|[ \t]*#.*|(?:---|\.\.\.)(?:[ \t]+|(?=\s|\Z))"
    rb"|null$|\x1e)"  # an empty document from yq; the separator of `jq --seq`
    rb"|(?P<log>==== START logs )"
    rb"|(?P<chatter>" + CHATTER + b"|" + _POWERSHELL + rb"|%YAML|[ \t]*//)"
    rb"|(?P<json>\s*+(?:\[\s*+)*+(?:\{\s*+(?:[\"}/]|\Z)|(?<=\[)\s*\]|(?<=\[\[)))"
    rb"|(?P<fragment>\s*+(?:[\]},]|\"[^\"\n]*+\" *:.*[,{\[]$))"
    rb"|(?P<yaml>[ \t]*+(?:- +)*+(?:&\S+\s+)?"
    rb"(?:[\[{\s]*+[\"']?[a-z_.<][\w./<-]*+[\"']?|Kind|A[Pp][Ii]Version) *:(?:\s|\xc2\xa0|\Z)"
    rb"|-\s|\{\s*#|&\w)"
    rb"|(?P<key>[\w-]+:\s))",
    re.M,
)
_LOOKS_LIKE_OBJECTS = re.compile(rb"\b(?:apiVersion|kind|items|metadata)[\"']? *:")
_START_BYTES = 2**13
_LINE_COST = 8  # added to each stretch that is passed over, so that a flood of short lines ends quickly too


def documents(file: File, warn: Warn, repeated: Warn, as_objects: bool = True) -> Iterator[Any]:
    """Yields each document as JsonText, a streamed list or a decoded value. Consume each before asking for the next.
    `warn` is told of text that is passed over, and `repeated` of YAML keys that are there twice."""
    cursor = Cursor(file.name, file.chunks)
    head = cursor.peek(_START_BYTES)
    if file.bundled and (b"\0" in head or not _LOOKS_LIKE_OBJECTS.search(cursor.peek(8 * _START_BYTES))):
        return
    start = head.decode(errors="replace")
    found, has_text, stray, remarks = False, not start.strip(), 0, list[str]()
    while ahead := cursor.peek(_START_BYTES):
        line = _LINE_START.match(ahead)
        form = line.lastgroup if line else None
        if form == "json":
            cursor.next_byte()
            yield read_json(cursor)
        elif form == "yaml" or (form == "key" and not as_objects):
            if not found and has_text and (error := wrong_format_error(file.name, start)):
                if file.bundled:
                    return
                raise error
            yield read_yaml(cursor, keep_spelling=as_objects, repeated=repeated)
        else:
            if form == "log":
                if not cursor.skip_to(b"==== END logs ") and not file.bundled:
                    raise truncated_error(cursor.place())
                cursor.skip_to(b"\n")
            elif line and form == "blank":
                stray += len(cursor.take(line.end()))
            else:
                text = ahead.partition(b"\n")[0]
                if form == "fragment":
                    raise _fragment(cursor)
                if len(remarks) < 3 and (remark := _remark(cursor, text.decode(errors="replace"), form == "chatter")):
                    remarks.append(remark)
                stray += len(cursor.take(len(text) or 1))
                has_text = True
            stray += _LINE_COST
            if stray <= limits.MAX_STRAY_BYTES:
                continue
            if has_text and not found:
                break
            raise limits.LimitError(
                f"{cursor.place()}: more than {limits.spelt(limits.MAX_STRAY_BYTES)} of text that is neither "
                "JSON nor YAML; remove it"
            )
        found, stray = True, 0
    if found:
        for remark in remarks:
            warn(remark)
    elif as_objects and has_text and not file.bundled:
        raise no_objects_error(file.name, start)


def _fragment(cursor: Cursor) -> InputError:
    return InputError(
        f"{cursor.place()}: this JSON belongs to no document, so its start is missing or a bracket is one too many; "
        "copy or export it again"
    )


def _remark(cursor: Cursor, text: str, is_chatter: bool) -> str | None:
    """Returns a warning about a skipped line, or None. Raises InputError for colour codes or a template."""
    if failure := kubectl_error(text):
        return f"{cursor.place()}: kubectl reported an error, so the export may be incomplete: {failure}"
    if error := colour_error(cursor.place(), text):
        raise error
    if is_chatter:
        return None
    if text.lstrip().startswith(("{{", "{%")) and (error := template_error(cursor.place(), text)):
        raise error
    return f"{cursor.place()}: passed over text that is neither JSON nor YAML"
