"""Dates the changes that arrive after a gap by their objects' own timestamps, and puts them in that order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from scheduling.kube.manifest import epoch_seconds
from scheduling.remote.listing import Collection
from scheduling.remote.reflector import Changed, Listed, WatchReport


def backdated(reports: Sequence[WatchReport], gap_began: float) -> list[WatchReport]:
    """A change without a timestamp in the gap takes that of the next one of its kind, or else keeps its arrival's."""
    by_collection: defaultdict[Collection, list[WatchReport]] = defaultdict(list)
    for report in reports:
        by_collection[report.collection] += _itemized(report, gap_began)
    for stream in by_collection.values():
        latest, earliest = gap_began, stream[-1].time
        times = [time_in_gap(each.own_time, gap_began) if isinstance(each, Changed) else None for each in stream]
        for place, time in enumerate(times):
            if time is not None:  # timestamps have whole seconds, and several clocks
                times[place] = latest = max(latest, time)
        for place, report in reversed(list(enumerate(stream))):
            earliest = min(earliest, times[place] or report.time, report.time)
            stream[place] = replace(report, time=earliest)
    return sorted(chain.from_iterable(by_collection.values()), key=lambda report: report.time)


def time_in_gap(timestamp: str, gap_began: float) -> float | None:
    time = epoch_seconds(timestamp) if timestamp else 0
    return max(time, gap_began) if time >= int(gap_began) else None


def _itemized(report: WatchReport, gap_began: float) -> Iterator[WatchReport]:
    """Puts before a list those of its objects that changed in the gap."""
    if isinstance(report, Listed):
        timed = (
            pair for pair in zip(report.own_times, report.objects, strict=False) if time_in_gap(pair[0], gap_began)
        )
        for own_time, obj in sorted(timed, key=lambda pair: pair[0]):
            yield Changed(report.collection, obj, own_time=own_time, is_listed=True, time=report.time)
    yield report
