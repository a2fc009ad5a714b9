"""Schemas of single values. Each converts what people type to the type that the API uses."""

import re
from datetime import UTC, date, datetime
from typing import Any

from scheduling.kube.errors import unrendered
from scheduling.kube.quantity import QuantityError, thousandths
from scheduling.kube.schema.fields import FieldError, ListOf, MapOf, Scalar, described

INT32, INT64 = 2**31 - 1, 2**63 - 1
_TEMPLATE = re.compile(r"\{\{-?\s*(?:\$?\.[A-Z]|include |template ).*")
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,20})(?:\.0*)?", re.A)
NAME_PATTERN = r"\A(?!\.\.?\Z)[^/\x00-\x1f]{1,253}\Z"
_PERCENTAGE = r"\A[0-9]{1,9}%\Z"
_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
USUAL_TIME = re.compile(rf"\A[12][0-9]{{3}}-(?:{_DAY})T(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z\Z")
_TRUE, _FALSE = ("true", "yes", "y", "on"), ("false", "no", "n", "off")


def prose(value: Any) -> str:
    """Converts free text, replacing NUL characters because databases cannot store them."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else text(value)


def text(value: Any) -> str:
    if isinstance(value, str):
        if "\0" in value:
            raise FieldError("holds a NUL character")
        if "{{" in value and (template := _TEMPLATE.search(value)):
            raise FieldError(unrendered(template[0]))
        return value
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    raise FieldError(f"must be text, not {described(value)}")


def timestamp(value: Any) -> str:
    """Converts a time to RFC 3339 in UTC and whole seconds, so that the strings sort in time order."""
    if isinstance(value, str) and USUAL_TIME.match(value):
        return value
    try:
        moment = datetime.fromisoformat(text(value))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise FieldError(f"{described(value)} is not a time; write it as 2025-01-31T14:05:00Z") from None
    return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


def whole(least: int = -INT32 - 1, most: int = INT32) -> Scalar:
    def convert(value: Any) -> int:
        if type(value) is not int:
            spelt = _WHOLE_NUMBER.fullmatch(str(value).strip()) if isinstance(value, str | float) else None
            if not spelt:
                raise FieldError(f"must be a whole number, not {described(value)}")
            value = int(spelt[1])
        if not least <= value <= most:
            raise FieldError(f"must be from {least} to {most}, not {described(value)}")
        return int(value)

    return Scalar(convert)


def one_of(*choices: str) -> Scalar:
    def convert(value: Any) -> str:
        if value not in choices:
            *others, last = filter(None, choices)
            raise FieldError(f"must be {', '.join(others)} or {last}, not {described(value)}")
        return str(value)

    return Scalar(convert)


def _name(value: Any) -> str:
    name = text(value)
    if name and not re.match(NAME_PATTERN, name):
        raise FieldError(
            f"{described(name)} is not a name: it may have 253 characters, but no '/' and no control character"
        )
    return name


def _flag(value: Any) -> bool:
    if isinstance(value, bool | str) and (word := str(value).lower()) in _TRUE + _FALSE:
        return word in _TRUE
    raise FieldError(f"must be true or false, not {described(value)}")


def _quantity(value: Any) -> str:
    spelt = text(value).strip()
    try:
        if thousandths(spelt) < 0 or (spelt.startswith("-") and thousandths(spelt[1:])):
            raise FieldError(f"must not be negative, but is {spelt}")
    except QuantityError as error:
        raise FieldError(str(error)) from None
    return spelt


def _count_or_percentage(value: Any) -> int | str:
    if isinstance(value, str) and re.match(_PERCENTAGE, value):
        return value
    try:
        return int(COUNT.convert(value))
    except FieldError:
        raise FieldError(f"must be a count or a percentage such as 25%, not {described(value)}") from None


def _condition_status(value: Any) -> str:
    status = text(value)
    return status.capitalize() if status in ("true", "false") else status


TEXT = Scalar(text)
PROSE = Scalar(prose)
NAME = Scalar(_name)
FLAG = Scalar(_flag)
COUNT = whole(0)
TIME = Scalar(timestamp)
QUANTITY = Scalar(_quantity)
COUNT_OR_PERCENTAGE = Scalar(_count_or_percentage)
CONDITION_STATUS = Scalar(_condition_status)
TEXTS = ListOf(TEXT)
LABELS = MapOf(TEXT, TEXT, null="")
QUANTITIES = MapOf(TEXT, QUANTITY)
