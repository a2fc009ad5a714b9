"""Times, amounts and Markdown text."""

import itertools
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

import msgspec
import yaml
from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from scheduling.diagnosis.markdown import inline
from scheduling.kube.quantity import is_bytes
from scheduling.text.references import Text
from scheduling.text.words import amount_of, counted, resource_name, show_amount

register = template.Library()
register.filter(counted)

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


@register.filter
def duration(span: timedelta | None) -> str:
    """Formats a duration in kubectl's style: 45s, 12m, 3h 20m, 14d."""
    if span is None:
        return "–"
    seconds = max(0, int(span.total_seconds()))
    for (unit, size), (lesser, lesser_size) in itertools.pairwise(_UNITS):
        if seconds >= size:
            whole, rest = seconds // size, seconds % size // lesser_size
            return f"{whole}{unit} {rest}{lesser}" if whole < 10 and rest and unit != "m" else f"{whole}{unit}"
    return f"{seconds}s"


@register.filter
def until(start: datetime | None, end: datetime | None) -> str:
    return duration(end - start if start and end else None)


@register.filter
def ago(time: datetime | None) -> SafeString | str:
    return _time(time, f"{until(time, timezone.now())} ago") if time else "–"


@register.filter
def when(time: datetime | None) -> SafeString | str:
    """Formats the time of day in UTC, with the date unless it is today."""
    if not time:
        return "–"
    today = timezone.now().date()
    day = "" if time.date() == today else f"{time.day} {time:%b} " if time.year == today.year else f"{time:%Y-%m-%d} "
    return _time(time, f"{day}{time:%H:%M:%S}")


@register.filter
def amount(value: int, resource: str) -> str:
    return show_amount(resource, value or 0)


@register.filter
def amounts(values: Mapping[str, int]) -> str:
    return ", ".join(amount_of(resource, value) for resource, value in values.items())


@register.filter
def rough(value: int, resource: str) -> str:
    """Formats a sum over nodes, rounded down, since its last millicore or byte is noise."""
    if resource == "cpu":
        return f"{value // 100 / 10:,.1f}".removesuffix(".0") if value >= 1000 else show_amount(resource, value)
    for suffix, size in (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20)) if is_bytes(resource) else ():
        if value >= size:
            return f"{value * 10 // size / 10:.1f}".removesuffix(".0") + suffix
    return f"{value:,}"


@register.filter
def resource_title(resource: str) -> str:
    return resource.capitalize() if resource in ("memory", "pods") else resource_name(resource)


@register.filter
def unhyphenated(state: str) -> str:
    return state.replace("-", " ")


@register.filter
def instant(text: str) -> datetime | None:
    """Parses the RFC 3339 text of a manifest, which may be empty."""
    try:
        time = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@register.filter
def lines(texts: Iterable[str]) -> str:
    return "\n".join(texts)


@register.filter
def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


@register.filter
def as_yaml(value: object) -> str:
    return yaml.safe_dump(value)


@register.filter
def md(text: object) -> str:
    return inline(text if isinstance(text, Text) else str(text))


def _time(time: datetime, text: str) -> SafeString:
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', time.isoformat(), f"{time:%Y-%m-%d %H:%M:%S} UTC", text
    )
