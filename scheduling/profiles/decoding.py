"""Strict decoding, and validation errors in the form that Kubernetes gives them.

A schema is a dict of fields, a one-item list, `str`, `bool`, an integer's range, or `object` for anything.
"""

import json
import re
from collections.abc import Iterable
from typing import Any

from scheduling.kube.errors import InputError

INT32, INT64 = range(-(2**31), 2**31), range(-(2**63), 2**63)
WITHOUT_UNKNOWN = "run without it: pass --ignore-unknown-plugins, or tick “Ignore unknown plugins” in a stored profile"
_MOST_PROBLEMS = 20
_DURATION_PART = re.compile(r"(\d{1,12}\.?\d{0,12}|\.\d{1,12})(ns|us|µs|ms|s|m|h)", re.A)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def decode(value: Any, schema: Any, path: str = "") -> Any:
    """Checks the value against the schema and returns it without its nulls, which mean the same as absence."""
    unknown: list[str] = []
    decoded = _decode(value, schema, path, unknown)
    if unknown:
        fields = ", ".join(f"unknown field {field}" for field in unknown[:_MOST_PROBLEMS])
        raise InputError(f"strict decoding error: {fields}")
    return decoded


def seconds(duration: str, path: str) -> float:
    """Parses a Go duration, such as `1m30s`, into seconds."""
    unsigned = duration.removeprefix("+")
    if unsigned != "0" and (not unsigned or _DURATION_PART.sub("", unsigned)):
        raise InputError(f"{path}: time: invalid duration {quoted(duration)}; write it as 5s or 500ms")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(unsigned))


def quoted(value: object) -> str:
    return json.dumps(value[:200] if isinstance(value, str) else value, ensure_ascii=False)


def invalid(path: str, value: object, detail: str) -> str:
    return f"{path}: Invalid value: {quoted(value)}: {detail}"


def unsupported(path: str, value: str, supported: Iterable[str]) -> str:
    return f"{path}: Unsupported value: {quoted(value)}: supported values: {', '.join(map(quoted, supported))}"


def raise_if_any(problems: Iterable[str], prefix: str = "") -> None:
    """Raises an InputError that lists the problems, if there are any."""
    if found := list(dict.fromkeys(problems))[:_MOST_PROBLEMS]:
        raise InputError(prefix + (found[0] if len(found) == 1 else f"[{', '.join(found)}]"))


def _decode(value: Any, schema: Any, path: str, unknown: list[str]) -> Any:
    if schema is object:
        return value
    if isinstance(schema, dict) and isinstance(value, dict):
        prefix = f"{path}." if path else ""
        decoded = {}
        for number, (key, item) in enumerate(value.items(), 1):
            if key not in schema:
                # A key that no field could have may be a misplaced secret.
                unknown.append(quoted(prefix + key) if key.isalpha() else f"number {number} of {path or 'the file'}")
            elif item is not None:
                decoded[key] = _decode(item, schema[key], prefix + key, unknown)
        return decoded
    if isinstance(schema, list) and isinstance(value, list):
        return [_decode(item, schema[0], f"{path}[{index}]", unknown) for index, item in enumerate(value)]
    if isinstance(schema, range):
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        if type(whole) is int and whole in schema:
            return whole
    elif type(value) is schema:
        return value
    is_setting = schema is bool or isinstance(schema, range)  # elsewhere a value may be a URL with a password, or a key
    raise InputError(f"{path}: cannot unmarshal {_described(value, is_setting)} into {_expected(schema)}")


def _described(value: Any, may_quote: bool = False) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if not may_quote:
        return "a string" if isinstance(value, str) else "a number, a boolean or null"
    return f"string {quoted(value)}" if isinstance(value, str) else quoted(value)[:40]


def _expected(schema: Any) -> str:
    if isinstance(schema, dict | list):
        return _described(schema)
    return "a string" if schema is str else "true or false" if schema is bool else f"int{schema.stop.bit_length()}"
