"""The backlog by cause over a span of time, with what happened in it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from scheduling.models import Cluster, Gap
from scheduling.services import backlog
from scheduling.services.dashboard.changes import ClusterChange, recent_changes
from scheduling.services.dashboard.trend import BacklogSample, Trend, trend_of
from scheduling.services.replaying.options import Moment, TimeSpan, span_of
from scheduling.services.replaying.preemptions import preemptions_between
from scheduling.services.watching.status import gaps_between
from scheduling.text.words import counted, listing

MOST_MARKS = 200  # of each subject


class Timeline(NamedTuple):
    span: TimeSpan
    trend: Trend
    marks: list[ClusterChange]  # newest first
    gaps: list[Gap]
    complete: bool  # whether no older mark was left out


class BacklogPoint(Struct):
    at: datetime
    pending: int
    causes: dict[str, int]  # pods by category


class GapEntry(Struct):
    started: datetime
    ended: datetime | None
    reason: str


class TimelineResult(Struct):
    """`marks` come newest first. If `complete` is false, older ones were left out: ask for a shorter span."""

    since: datetime
    until: datetime
    backlog: list[BacklogPoint]
    marks: list[ClusterChange]
    complete: bool
    gaps: list[GapEntry]


def timeline_result(cluster: Cluster, since: Moment = None, until: Moment = None) -> TimelineResult:
    span, trend, marks, gaps, complete = timeline_of(cluster, since, until)
    points = [BacklogPoint(sample.time, sample.total, sample.counts) for sample in trend.samples]
    entries = [GapEntry(gap.started, gap.ended, gap.reason) for gap in gaps]
    return TimelineResult(span.since, span.until, points, marks, complete, entries)


def timeline_of(cluster: Cluster, since: Moment = None, until: Moment = None) -> Timeline:
    span = span_of(cluster, since, until)
    just_before = span.since - timedelta.resolution
    changes = [each for each in recent_changes(cluster, just_before, span.last, ()) if each.revision > span.first]
    groups = [[change for change in changes if change.subject == subject] for subject in ("node", "pod")]
    groups.append(
        [
            ClusterChange(
                each.at,
                each.revision,
                "preemption",
                f"{each.pod} preempted {counted(len(each.victims), 'pod')}",
                f"{listing([key for key, _ in each.victims])}, on {each.node}",
                each.attempt,
            )
            for each in preemptions_between(cluster, span.since, span.until, MOST_MARKS + 1)
        ]
    )
    marks = sorted(
        (mark for group in groups for mark in group[:MOST_MARKS]), key=lambda m: astuple(m)[:5], reverse=True
    )
    gaps = list(gaps_between(cluster, span.since, None if until is None else span.until)[:MOST_MARKS])
    return Timeline(span, _trend(cluster, span), marks, gaps, all(len(group) <= MOST_MARKS for group in groups))


def _trend(cluster: Cluster, span: TimeSpan) -> Trend:
    """Returns the backlog's trend. A span in which it was counted only once gets that count throughout."""
    trend = trend_of(cluster, span.since, span.until)
    if trend.samples or not (notes := backlog.over_time(cluster, span.since, span.until, points=1)):
        return trend
    counts = {category: sum(pods.values()) for category, pods in notes[-1].counts.items()}
    return Trend([BacklogSample(time, counts) for time in sorted({max(span.since, notes[-1].at), span.until})])
