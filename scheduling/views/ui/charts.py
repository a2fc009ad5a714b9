"""Bars and a chart over time. Everything is placed in per cent, so that it fits any width without a script."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django import template
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

register = template.Library()

COLOURS = 8
_TICKS = 5


class Bucket(NamedTuple):
    time: datetime
    values: Sequence[int]  # one for each series
    url: str = ""


@dataclass(frozen=True)
class TimeChart:
    """Stacked columns, one for each of some evenly spaced buckets, oldest first."""

    series: Sequence[str]
    buckets: Sequence[Bucket]
    events: Sequence[tuple[datetime, str, str]] = ()  # each with its text and its link
    missing: Sequence[tuple[datetime, datetime]] = ()  # spans with no record
    least_top: int = 0  # gives several charts one scale

    @property
    def top(self) -> int:
        """A round, even number that no column exceeds."""
        highest = max([self.least_top, *(sum(bucket.values) for bucket in self.buckets)])
        scale = 10 ** max(0, len(str(highest)) - 2)
        return int(next(n * scale for n in (2, 4, 6, 10, 16, 20, 30, 40, 50, 60, 80, 100) if n * scale >= highest))

    @property
    def levels(self) -> list[tuple[str, int]]:
        return [("0%", self.top), ("50%", self.top // 2), ("100%", 0)]

    @property
    def columns(self) -> SafeString:
        """Drawn here, since a template takes ten times as long over these hundreds of shapes."""
        top = self.top
        return SafeString("".join(self._column(position, bucket, top) for position, bucket in enumerate(self.buckets)))

    @property
    def ticks(self) -> list[tuple[str, str]]:
        if not self.buckets:
            return []
        start, span = self.buckets[0].time, self.buckets[-1].time - self.buckets[0].time
        style = "%d %b %H:%M" if span.days else "%H:%M" if span.seconds > 600 else "%H:%M:%S"
        shares = [tick / (_TICKS - 1) for tick in range(_TICKS)]
        return [(_percent(share, 1), f"{start + span * share:{style}}") for share in shares]

    @property
    def markers(self) -> list[tuple[str, str, str]]:
        return [
            (_percent(self._share(time), 1), f"{time:%H:%M:%S} UTC\n{text}", url) for time, text, url in self.events
        ]

    @property
    def gaps(self) -> list[dict[str, str]]:
        return [
            {
                "x": _percent(self._share(start), 1),
                "width": _percent(self._share(end) - self._share(start), 1),
                "title": f"No record from {start:%H:%M:%S} to {end:%H:%M:%S} UTC",
            }
            for start, end in self.missing
        ]

    def _column(self, position: int, bucket: Bucket, top: int) -> SafeString:
        x, pitch, width = (_percent(part, len(self.buckets)) for part in (position, 1, 0.8))
        shapes = [f'<rect class="reach" x="{x}" width="{pitch}" height="100%"/>']
        lines, height = [], 0
        for series, (name, value) in enumerate(zip(self.series, bucket.values, strict=True)):
            if value:
                height += value
                place = f'x="{x}" width="{width}" y="{_percent(top - height, top)}" height="{_percent(value, top)}"'
                shapes.append(f'<rect class="series-{series % COLOURS}" {place}/>')
                lines.append(f"{name}: {value:,}")
        title = "\n".join([f"{bucket.time:%Y-%m-%d %H:%M:%S} UTC", *(lines or ["None"])])
        drawn = SafeString("".join(shapes))  # it holds only numbers
        if not bucket.url:
            return format_html('<g class="column"><title>{}</title>{}</g>', title, drawn)
        linked = '<a class="column" href="{0}" tabindex="-1" aria-label="{1}"><title>{1}</title>{2}</a>'
        return format_html(linked, bucket.url, title, drawn)

    def _share(self, time: datetime) -> float:
        start, end, count = self.buckets[0].time, self.buckets[-1].time, len(self.buckets)
        return min(1, max(0, (time - start) / (end - start))) * (count - 1) / count if end > start else 0


@register.simple_tag
def time_chart(chart: TimeChart, label: str, height: int = 120) -> SafeString:
    return render_to_string("ui/chart.html", {"chart": chart, "label": label, "height": height})


@register.simple_tag
def bar(value: float, whole: float, tone: str = "") -> SafeString:
    """Renders a bar. Screen readers skip it, so put the number beside it."""
    width = _percent(max(value, whole / 100) if value > 0 else 0, whole)
    return format_html('<svg class="bar {}" aria-hidden="true"><rect width="{}" height="100%"/></svg>', tone, width)


@register.simple_tag
def gauge(used: int, whole: int, note: str = "", tone: str = "", meaning: str = "") -> SafeString | str:
    """Renders a bar with its percentage, which is rounded down: 100% means full."""
    if not whole:
        return "–"
    share = 100 * used // whole
    return format_html(
        '<div class="gauge">{}<span class="num">{}</span>{}</div>',
        bar(used, whole, tone or ("bad" if share >= 95 else "warn" if share >= 85 else "")),
        f"{share}% {meaning}".rstrip(),
        format_html('<span class="sub">{}</span>', note) if note else "",
    )


@register.simple_tag
def stacked_bar(parts: Iterable[tuple[str, int]], whole: int) -> SafeString:
    """Renders a stacked bar. The nth part has the colour of the legend's nth name."""
    blocks, start = [], 0
    for series, (name, value) in enumerate(parts):
        if value > 0:
            blocks.append((series % COLOURS, _percent(start, whole), _percent(value, whole), f"{name}: {value:,}"))
            start += value
    return format_html(
        '<svg class="stacked" role="img" aria-label="{}">{}</svg>',
        ", ".join(title for *_, title in blocks) or "Nothing",
        format_html_join(
            "", '<rect class="series-{}" x="{}" width="{}" height="100%"><title>{}</title></rect>', blocks
        ),
    )


@register.simple_tag
def swatch(series: int) -> SafeString:
    return format_html(
        '<svg class="swatch" aria-hidden="true"><rect class="series-{}" width="9" height="9"/></svg>', series % COLOURS
    )


@register.simple_tag
def legend(names: Iterable[str]) -> SafeString:
    entries = ((swatch(series), name) for series, name in enumerate(names))
    return format_html('<ul class="legend">{}</ul>', format_html_join("", "<li>{}{}</li>", entries))


def _percent(part: float, whole: float) -> str:
    return f"{min(100, 100 * part / whole) if whole else 0:.2f}%"
