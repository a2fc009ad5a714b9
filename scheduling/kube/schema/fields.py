"""The parts that schemas are made of. A schema says which fields are kept, and what each must hold.

`conform` fully validates a decoded value: it drops nulls, converts loosely typed values and reports the bad field.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from scheduling.kube.manifest import Manifest

FieldPath = tuple[str | int, ...]
OnUnknownField = Callable[[FieldPath, str, Any, "Record"], None]  # called with each dropped field and its value


class FieldError(Exception):
    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = path

    def under(self, *path: str | int) -> "FieldError":
        self.path = (*path, *self.path)
        return self

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.args[0]}" if self.path else str(self.args[0])


class Field(Protocol):
    def conform(self, value: Any, path: FieldPath, unknown: OnUnknownField) -> Any: ...


Fields = Mapping[str, Field]


class Scalar:
    def __init__(self, convert: Callable[[Any], Any]) -> None:
        self.convert = convert

    def conform(self, value: Any, path: FieldPath, unknown: OnUnknownField) -> Any:
        try:
            return self.convert(value)
        except FieldError as error:
            raise error.under(*path) from None


class ListOf:
    def __init__(self, item: Field) -> None:
        self.item = item

    def conform(self, value: Any, path: FieldPath, unknown: OnUnknownField) -> list[Any]:
        if not isinstance(value, list):
            if value == {}:  # Helm's usual empty value
                return []
            raise FieldError(f"must be a list, not {form_of(value)}; start each entry with '- '", *path)
        conform = self.item.conform
        return [conform(item, (*path, index), unknown) for index, item in enumerate(value) if item is not None]


class MapOf:
    def __init__(self, key: Scalar, value: Field, null: str | None = None) -> None:
        self.key, self.value, self.null = key, value, null

    def conform(self, value: Any, path: FieldPath, unknown: OnUnknownField) -> Manifest:
        conformed = {}
        for key, item in _mapping(value, path).items():
            if item is not None or self.null is not None:
                name = self.key.conform(key, path, unknown)
                conformed[name] = self.null if item is None else self.value.conform(item, (*path, name), unknown)
        return _in_order(conformed)


class Record:
    """A mapping with named fields. Those in `needs` must not be empty, and `check` validates across fields.
    With `free_keys`, as in annotations, an unknown key is never reported as a typo."""

    def __init__(
        self,
        fields: Fields | None = None,
        /,
        *,
        needs: tuple[str, ...] = (),
        check: Callable[[Manifest], None] | None = None,
        free_keys: bool = False,
        **named: Field,
    ) -> None:
        self.fields = {**(fields or {}), **named}
        self.needs, self.check, self.free_keys = needs, check, free_keys

    def conform(self, value: Any, path: FieldPath, unknown: OnUnknownField) -> Manifest:
        conformed, fields = {}, self.fields
        for key, item in _mapping(value, path).items():
            if field := fields.get(key):
                if item is not None:
                    conformed[key] = field.conform(item, (*path, key), unknown)
            elif isinstance(key, str):
                unknown(path, key, item, self)
        for key in self.needs:
            if conformed.get(key, "") in ("", []):
                alike = next((k for k in value if k != key and str(k).lower() in (key.lower(), key[:-1])), None)
                raise FieldError(
                    f"is required; correct the spelling of {alike!r}" if alike else "is required", *path, key
                )
        if self.check:
            try:
                self.check(conformed)
            except FieldError as error:
                raise error.under(*path) from None
        return _in_order(conformed)


def dotted(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in path).removeprefix(".")


def form_of(value: Any) -> str:
    """Names the type of a value for an error message. It does not quote the value, which may be a secret."""
    return "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else "a single value"


def described(value: Any) -> str:
    """Formats a kept field's value for an error message: a scalar is quoted, anything else is named by type."""
    if isinstance(value, str):
        return repr(value[:60])
    return str(value).lower()[:60] if isinstance(value, int | float) else form_of(value)


def _in_order(mapping: Manifest) -> Manifest:
    """Returns the mapping sorted by key, so that output does not depend on the order in the input file."""
    return dict(sorted(mapping.items())) if len(mapping) > 1 else mapping


def _mapping(value: Any, path: FieldPath) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if value == []:
        return {}
    if isinstance(value, str) and value.startswith(("@{", "System.")):
        raise FieldError("was flattened to text by PowerShell; give ConvertTo-Json the option -Depth 100", *path)
    raise FieldError(f"must be a mapping of 'key: value', not {form_of(value)}", *path)
