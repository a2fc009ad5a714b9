"""How the backlog has moved."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduling.models import Cluster
from scheduling.models.visibility import is_limited, is_visible
from scheduling.services import backlog

_SAMPLES = 72


class BacklogSample(NamedTuple):
    time: datetime
    counts: dict[str, int]  # by category of cause

    @property
    def total(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Trend:
    """Evenly spaced samples, or none when the record holds a single moment."""

    samples: list[BacklogSample]

    @property
    def categories(self) -> list[str]:
        """The largest first."""
        totals = sum((Counter(sample.counts) for sample in self.samples), Counter[str]())
        return [category for category, _ in totals.most_common()]

    @property
    def turning_point(self) -> BacklogSample | None:
        """The last sample before the backlog began to move the way that it last moved."""
        start, direction = None, 0
        for earlier, later in reversed(list(zip(self.samples, self.samples[1:], strict=False))):
            if step := later.total - earlier.total:
                if step * direction < 0:
                    break
                start, direction = earlier, step
        return start


def trend_of(cluster: Cluster, since: datetime, until: datetime) -> Trend:
    notes = backlog.over_time(cluster, since, until, points=2 * _SAMPLES)
    if len(notes) < 2 or until - notes[0].at < timedelta(seconds=1):
        return Trend([])
    start, times = max(since, notes[0].at), [note.at for note in notes]
    counts = [{category: _visible_sum(pods) for category, pods in note.counts.items()} for note in notes]
    moments = [start + (until - start) * step / (_SAMPLES - 1) for step in range(_SAMPLES)]
    return Trend([BacklogSample(time, counts[bisect_right(times, time) - 1]) for time in moments])


def _visible_sum(by_namespace: dict[str, int]) -> int:
    if not is_limited():
        return sum(by_namespace.values())
    return sum(count for namespace, count in by_namespace.items() if is_visible(namespace))
