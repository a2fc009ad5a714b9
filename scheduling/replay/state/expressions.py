"""Replacing the names inside a CEL device selector."""

import json
import re
from collections.abc import Collection

from scheduling.engine.errors import SchedulingError
from scheduling.replay.state.aliases import Aliases

_STRING = r"""[rR]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_TOKEN = re.compile(
    rf"""(?P<comment>//[^\n]*)
    | (?P<amount>\b(?:quantity|isQuantity|semver|isSemver)\s*\(\s*["'][0-9v][\w.+-]*["'])
    | (?P<test>\b(?:startsWith|endsWith|contains|matches)\s*\(\s*{_STRING}\s*\))
    | (?P<string>{_STRING})
    | (?P<number>\b[0-9]\w*)
    | (?P<function>[A-Za-z_]\w*(?=\s*\())
    | (?P<identifier>[A-Za-z_]\w*)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_RESERVED = frozenset(
    {"device", "driver", "attributes", "capacity", "allowMultipleAllocations"}
    | {"cel", "optional", "true", "false", "null", "in"}
)


def attribute_name(qualified: str, aliases: Aliases) -> str:
    domain, slash, name = qualified.rpartition("/")
    return aliases.text(domain) + slash + (name if name in _RESERVED else aliases.whole(name, "identifier"))


def renamed_expression(expression: str, aliases: Aliases, texts: Collection[str]) -> str:
    """Returns the CEL expression with aliases. `texts` are the driver names and string attributes it may test."""

    def replace(token: re.Match[str]) -> str:
        match token.lastgroup:
            case "comment":
                return ""
            case "test":
                # An alias has no part in common with its name, so the test becomes a list of the names that pass it.
                return f'matches("^({"|".join(aliases.text(text) for text in _passing(token[0], texts))})$")'
            case "string":
                return json.dumps(aliases.text(_unquoted(token[0])))
            case "identifier":
                return attribute_name(token[0], aliases)
        return token[0]

    return _TOKEN.sub(replace, expression)


def _unquoted(literal: str) -> str:
    return literal[2:-1] if literal[0] in "rR" else re.sub(r"\\(.)", r"\1", literal[1:-1])


def _passing(test: str, texts: Collection[str]) -> list[str]:
    from scheduling.engine.devices.cel import CelEvaluator  # slow to import, and few states need it

    selectors = CelEvaluator()
    try:
        return [text for text in sorted(texts) if selectors.matches(f"device.driver.{test}", text, {})]
    except SchedulingError:
        return []
