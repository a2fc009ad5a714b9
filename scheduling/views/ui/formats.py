"""Times, amounts and Markdown text."""

import itertools
import re
from datetime import datetime, timedelta

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from scheduling.kube.errors import printable
from scheduling.kube.quantity import format_amount

register = template.Library()

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#@$]|:(?=//)|(?<=www)\.|^[-+=]")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


@register.filter
def duration(span: timedelta | None) -> str:
    """In kubectl's style: 45s, 12m, 3h 20m, 14d."""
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
    """The time of day in UTC, with the date unless it is today."""
    if not time:
        return "–"
    today = timezone.now().date()
    day = "" if time.date() == today else f"{time.day} {time:%b} " if time.year == today.year else f"{time:%Y-%m-%d} "
    return _time(time, f"{day}{time:%H:%M:%S}")


@register.filter
def amount(value: int, resource: str) -> str:
    return format_amount(resource, value)


@register.filter
def md(text: object) -> str:
    """One line of Markdown that shows as the text itself: no markup, link or mention."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(str(text)).split()))


@register.filter
def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, *map(printable, text.splitlines()), fence])


def _time(time: datetime, text: str) -> SafeString:
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', time.isoformat(), f"{time:%Y-%m-%d %H:%M:%S} UTC", text
    )
