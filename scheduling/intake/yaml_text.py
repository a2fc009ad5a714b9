"""Parses one piece of YAML 1.1, the version that kubectl reads, into Python values.

ryaml is ten times faster than PyYAML, so PyYAML does only what ryaml cannot: measure a document before it is
built, and find a repeated key.
"""

import re
from collections.abc import Callable
from typing import Any

from scheduling.intake import limits
from scheduling.intake.duplicate_keys import may_repeat_a_key, repeated_in_yaml
from scheduling.intake.json_stream import encoded
from scheduling.intake.wrong_input import colour_error, template_error
from scheduling.kube.errors import InputError, Warn

_MAY_BE_ANCHOR = re.compile(rb"&(?<![^\s\[{,]&)[\w-]")
_DEEP_BLOCK = re.compile(rb"\n[ ?:-]{%d}" % limits.MAX_NESTING)
# Plain scalars whose typed value does not spell them again, such as 1.10, 0755, 12:30, yes and dates.
_RETYPED = re.compile(
    rb"[ \t\n,\[{](?=[-+.\d=yYnNoOTF])"
    rb"(?:[-+]?(?:(?:\d[\d_:]*+\.[\d_]*+|\.\d[\d_]*+)(?:[eE][-+]\d++)?|0\w++|\d++[_:][\d_:]*(?<!:)|\.(?i:inf|nan))|"
    rb"\+\d++|-0|=|\d{4}-\d\d?-\d\d?|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF|True|TRUE|False|FALSE)"
    rb"(?=[ \t]*+(?:[\n,\]}#]|:\s|\Z))"
)
_MARK = "\ufdd0"  # a noncharacter; no scalar that ends in it is typed
_MARKED_AFTER_TAG = re.compile(rf"(!!\w+ +\S+){_MARK}")
_LINE = re.compile(r"line (\d+),? column \d+:? ?")
_QUOTE_NOTHING = ("ScannerError", "ParserError", "ReaderError")  # libyaml words these as fixed phrases
_VALUE_PROBLEMS = (
    ("undefined alias", "a value starts with *, and no anchor has that name"),
    ("duplicate anchor", "a value starts with &, and an earlier anchor has that name"),
    ("for the tag", "a value starts with !, and there is no such tag"),
    ("unhashable", "a key is itself a mapping or a list"),
    ("for merging", "what follows << is not a mapping"),
)
_ALIAS_ALLOWANCE = 200  # values that a small document is credited with


def parse_yaml(data: bytes, place: Callable[[int], str], keep_spelling: bool, repeated: Warn) -> Any:
    """Parses YAML. `place` names a line of `data`, counted from 0, and `repeated` is told of duplicate keys.
    With `keep_spelling`, a scalar that typing would alter stays text, for the schema to convert: as a label,
    `1.10` is not 1.1 and `no` is not false."""
    import ryaml

    data = data.replace(b"\xc2\xa0", b" ")  # text copied from a page has no-break spaces, which would join a key
    text = data.decode(errors="replace")
    try:
        has_anchor = _MAY_BE_ANCHOR.search(data)
        if len(data) > limits.MAX_YAML_VALUES or has_anchor or _may_be_deep(data):
            _measure(text, place)
        marked = _marked(data) if keep_spelling else None
        value = ryaml.loads(text) if marked is None else _unmarked(ryaml.loads(marked))
        if has_anchor or may_repeat_a_key(data, encoded(value)):
            for remark in repeated_in_yaml(text, place, trimmed=keep_spelling):
                repeated(remark)
        return value
    except (InputError, MemoryError):
        raise
    except RecursionError:
        raise limits.too_deep(place(0)) from None
    except Exception as error:  # besides their own errors, both let through those of int(), date() and dict
        raise _explained(error, text, place) from None


def _may_be_deep(data: bytes) -> bool:
    opened = data.count(b"[") + data.count(b"{") - data.count(b"{}") - data.count(b"[]")
    return opened > 10 * limits.MAX_NESTING or bool(_DEEP_BLOCK.search(b"\n" + data))


def _measure(text: str, place: Callable[[int], str]) -> None:
    """Raises LimitError if the document is too deep or too large, before anything is built from it."""
    import yaml

    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    values = 0
    for written, event in enumerate(yaml.parse(text, yaml.CSafeLoader), _ALIAS_ALLOWANCE):
        values += 1
        line = event.start_mark.line if event.start_mark else 0
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values))
            sizes[event.anchor] = limits.MAX_YAML_VALUES  # until it is closed, an alias to it is endless
            if len(unclosed) > limits.MAX_NESTING:
                raise limits.too_deep(place(line))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) // 64
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            if values > min(written * limits.MAX_ALIAS_GROWTH, limits.MAX_YAML_VALUES):
                raise limits.LimitError(
                    f"{place(line)}: YAML aliases expand this document more than {limits.MAX_ALIAS_GROWTH} times over, "
                    f"or past {limits.MAX_YAML_VALUES:,} values; remove the aliases that repeat other aliases"
                )
        if values > limits.MAX_YAML_VALUES:
            raise limits.LimitError(
                f"{place(0)}: this YAML document has more than {limits.MAX_YAML_VALUES:,} values and cannot be read "
                "item by item; export it with `-o json`"
            )


def _marked(data: bytes) -> str | None:
    """Returns the text with a mark after each scalar that typing would alter, or None. Stray marks do no harm."""
    marked, count = _RETYPED.subn(lambda found: found[0] + _MARK.encode(), b"\n" + data)
    return _MARKED_AFTER_TAG.sub(r"\1", marked[1:].decode(errors="replace")) if count else None


def _unmarked(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(_MARK, "")
    if isinstance(value, dict):
        return {_unmarked(key): _unmarked(item) for key, item in value.items()}
    return list(map(_unmarked, value)) if isinstance(value, list) else value


def _explained(error: Exception, text: str, place: Callable[[int], str]) -> InputError:
    """Returns an InputError with the line and kind of error. It quotes nothing, as the line may hold a secret."""
    if "nesting depth" in str(error):  # the parser's own, higher limit
        return limits.too_deep(place(0))
    lines, said = text.split("\n"), str(getattr(error, "problem", None) or error)
    at = min(_line_of(error, text), len(lines) - 1)
    for number, line in enumerate(lines):
        # Annotations and ConfigMaps hold templates of their own, so only one near the error is blamed.
        near = abs(number - at) <= 2 or "unhashable" in said
        if near and (template := template_error(place(number), line.partition(" #")[0])):
            return template
        if coloured := colour_error(place(number), line):
            return coloured
    if type(error).__name__ not in _QUOTE_NOTHING:
        problem = next((problem for sign, problem in _VALUE_PROBLEMS if sign in said), "a value cannot be read")
        return InputError(f"{place(at)}: not valid YAML: {problem}. If it is text, put it in quotes")
    problem = _LINE.sub("", re.sub(r"^\w+ error: | \((?:line|offset) .*", "", said)).partition("\n")[0]
    if "\t" in lines[at][: len(lines[at]) - len(lines[at].lstrip())]:
        advice = "Indent with spaces, not tabs"
    elif at >= len(text.rstrip().split("\n")) - 1:
        advice = "The document ends there, so it may be cut short; copy or export it again"
    else:
        advice = "Check the indentation and quotes there"
    return InputError(f"{place(at)}: not valid YAML: {problem}. {advice}")


def _line_of(error: Exception, text: str) -> int:
    """Returns the error's line, counted from 0. If the parser gives none, it searches for the text it quotes."""
    if mark := getattr(error, "problem_mark", None):
        return int(mark.line)
    if line := _LINE.search(str(error)):
        return int(line[1]) - 1
    quoted = re.search(r"'(?:tag:yaml.org,2002:)?(.+)'$", str(error))
    sign = "*" if "alias" in str(error) else ""
    return text.count("\n", 0, max(text.find(sign + quoted[1]), 0)) if quoted else 0
