"""Saved watch streams, put on one time line. Their objects carry whole seconds, and some changes no time at all."""

import heapq
from collections.abc import Sequence
from itertools import accumulate, groupby, takewhile
from typing import NamedTuple

from scheduling.intake import WatchEvent
from scheduling.kube.manifest import epoch_seconds
from scheduling.kube.objects import KubeObject


class MergedStreams(NamedTuple):
    began: float
    opening: list[KubeObject]  # kubectl opens a stream with all that exists
    changes: list[tuple[float, WatchEvent]]


def timeline_of(changes: Sequence[WatchEvent], now: float) -> MergedStreams:
    """Merges the changes by time. kubectl watches one kind at a time, so consecutive streams ran in parallel."""
    streams = [list(run) for _, run in groupby(changes, lambda change: change.object.kind)]
    if len(streams) > len({change.object.kind for change in changes}):
        streams = [list(changes)]  # something has interleaved them already
    earliest = min((epoch_seconds(change.time) for change in changes if change.time), default=now)
    began, opening, later = earliest, [], []
    for stream in streams:
        # A change is no older than any timestamp that its stream has shown.
        times = list(accumulate((epoch_seconds(change.time) if change.time else earliest for change in stream), max))
        existing = [change.object for change in takewhile(lambda change: change.type == "ADDED", stream)]
        began = max([began, *times[: len(existing)]])
        opening += existing
        later.append(list(zip(times, stream, strict=True))[len(existing) :])
    merged = list(heapq.merge(*later, key=lambda timed: timed[0]))
    return MergedStreams(min(began, merged[0][0]) if merged else began, opening, merged)
