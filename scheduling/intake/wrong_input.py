"""Error messages for files that people mistake for an export."""

import re

from scheduling.kube.errors import InputError, unrendered
from scheduling.kube.kinds import KINDS, how_to_export

_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{\{-|\{%.*?%\}")
_ESCAPE = re.compile(r"\x1b(?:\[[\d;?]*[A-Za-z]|\][^\x07\x1b\n]*\x07)")  # a colour, or a window's title
_COLOURED_KEY = re.compile(r'[\s-]*+(?:\x1b\[[\d;]*m\s*+)++"?(?:apiVersion|kind|items|metadata)(?:"|\x1b|:)')
_LOOKALIKES = (
    (r"[\x00-\x08]", "is not text, nor an archive that can be read (gzip, bzip2, xz, zstd, zip or tar)"),
    (
        r"(?m)^\s*Name: +\S+\s*\n(.*\n){0,12}?\s*(Labels|Namespace|Roles): ",
        "is `kubectl describe` text, which omits too much",
    ),
    (r"(?m)^\W*(NAMESPACE|NAME|LAST SEEN)[ \t,;]+[A-Z]{3}", "is a table from `kubectl get`, which needs `-o json`"),
    (r"(?i)\A\s*<(!doctype|html|\?xml)", "is a web page, perhaps a login or error page"),
    (r"\A\{\\rtf", "is rich text; save it as plain text"),
    (r"\A\s*([\w.-]+/[\w.-]+\s+)+\Z", "holds only names, as from `-o name`"),
)
_KUBECTL_ERROR = re.compile(
    r"(?m)^(?:kubectl(?:\.exe)? : )?"  # PowerShell's prefix for standard error
    r"(Error from server(?: \([A-Za-z]{1,30}\))?|error(?=: )|The connection to the server|Unable to connect)(.*)"
)
_FAILURES = re.compile(r"Unauthorized|[Ff]orbidden|refused|[Tt]imeout|certificate|have a resource type")


def kubectl_error(text: str) -> str | None:
    """Returns the kind of error that kubectl printed, or None. The rest of its line may quote a secret."""
    found = _KUBECTL_ERROR.search(without_escapes(text))
    return None if found is None else ": ".join(filter(None, (found[1], failure_in(found[2], but=found[1]))))


def failure_in(message: str, but: str = "") -> str:
    """Returns only the words of an error message that say what went wrong, and with which resources."""
    failures = [word for word in _FAILURES.findall(message) if word.lower() not in but.lower()]
    kinds = [kind.plural for kind in KINDS.values() if re.search(rf"\b{kind.plural}\b", message)]
    return ", ".join(dict.fromkeys([*failures, *kinds]))


def wrong_format_error(name: str, start: str) -> InputError | None:
    """Returns an error if the start of a file shows that it is no export, such as `kubectl describe` text."""
    start = without_escapes(start)
    for pattern, verdict in _LOOKALIKES:
        if found := re.search(pattern, start):
            line = start.count("\n", 0, found.end() - len(found[0].lstrip())) + 1
            return InputError(f"{name}, line {line}: this {verdict}. {how_to_export()}")
    return None


def no_objects_error(name: str, start: str) -> InputError:
    """Returns the error for a file in which no document was found."""
    if error := kubectl_error(start):
        return InputError(f"{name} holds only kubectl's error: {error}\n{how_to_export()}")
    if not start.strip():
        return InputError(f"{name} is empty. {how_to_export()}")
    return wrong_format_error(name, start) or InputError(
        f"{name} holds no Kubernetes objects in JSON or YAML. {how_to_export()}"
    )


def without_escapes(text: str) -> str:
    return _ESCAPE.sub("", text)


def colour_error(place: str, line: str) -> InputError | None:
    """Returns an error if the line starts a coloured document, which would otherwise be skipped like a prompt."""
    if _COLOURED_KEY.match(line):
        return InputError(f"{place}: this has a terminal's colour codes in it; save it without them, as with `jq -M`")
    return None


def truncated_error(place: str) -> InputError:
    return InputError(f"{place}: the file is cut short, in the middle of a document; copy or export it again")


def template_error(place: str, line: str) -> InputError | None:
    return InputError(f"{place}: {unrendered('this')}") if _TEMPLATE.search(line[:400]) else None
