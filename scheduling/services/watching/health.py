"""Which kinds are being followed, as the reflectors report it, and the gaps that follow from that."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import MappingProxyType

from scheduling.models import Cluster, Gap, Watch
from scheduling.remote.feed import Silence
from scheduling.remote.listing import COLLECTIONS, EXPIRED, FORBIDDEN, NOT_SERVED, Collection
from scheduling.remote.reflector import Following, Listed, PassedOver, WatchInterrupted, WatchReport

log = logging.getLogger(__name__)

VITAL = tuple(collection for collection in COLLECTIONS if collection.kind in ("Node", "Pod"))
REFUSALS = MappingProxyType({FORBIDDEN: "forbidden", NOT_SERVED: "not served"})
_SAME_GAP = timedelta(seconds=5)


class FeedHealth:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._unheard = set(COLLECTIONS)
        self._down: dict[Collection, WatchInterrupted] = {}
        self._passed_over: dict[Collection, str] = {}
        self._silence: Silence | None = None
        self.started = False
        self.gap_began: float | None = None  # of the latest gap, until what was missed in it has been dated

    @property
    def has_heard_all(self) -> bool:
        """Whether every kind has been listed, or has failed in a way that waiting may not cure."""
        return not self._unheard

    @property
    def state(self) -> str:
        if self._outages():
            return Watch.State.INTERRUPTED
        return Watch.State.FOLLOWING if self.started else Watch.State.LISTING

    @property
    def is_reconnecting(self) -> bool:
        return bool(self._silence) or any(report.status not in REFUSALS for report in self._down.values())

    @property
    def problems(self) -> dict[str, str]:
        found = dict(self._passed_over)
        # An unreachable server is said only of the vital kinds.
        for report in (*(each for each in self._down.values() if each.status), *self._outages()):
            found[report.collection] = REFUSALS.get(report.status, report.reason)
        return {c.title: text for c, text in found.items() if not (c.optional and text == REFUSALS[NOT_SERVED])}

    def start(self, time: float) -> None:
        self.started = True
        if not self._outages():
            close_gap(self._cluster, time)

    def note(self, report: WatchReport) -> None:
        with self._tracking_gaps(report.time):
            match report:
                case Listed():
                    self._unheard.discard(report.collection)
                case PassedOver():
                    self._passed_over[report.collection] = report.reason
                case Following():
                    self._down.pop(report.collection, None)
                case WatchInterrupted():
                    self._interrupt(report)

    def note_silence(self, silence: Silence | None, time: float) -> None:
        """Notes whether the server answers at all. A request that hangs would tell of it only minutes later."""
        with self._tracking_gaps(time):
            self._silence = silence

    @contextmanager
    def _tracking_gaps(self, time: float) -> Iterator[None]:
        """Opens or closes a gap if the change that it wraps begins or ends an outage."""
        had_outage = bool(self._outages())
        yield
        if self.started and had_outage != bool(outages := self._outages()):
            if outages:
                # After a broken connection, the next watch opens and only then says that its version has expired.
                began = outages[0].last_contact or time
                self.gap_began = open_gap(self._cluster, began, outages[0].reason, outages[0].status == EXPIRED)
            else:
                log.info("Following %s again", self._cluster.name)
                close_gap(self._cluster, time)

    def _interrupt(self, report: WatchInterrupted) -> None:
        collection, last = report.collection, self._down.get(report.collection)
        vital = collection in VITAL
        if report.status in REFUSALS or (report.status and not vital):
            self._unheard.discard(collection)
        expected = collection.optional and report.status == NOT_SERVED
        if (last is None or last.status != report.status) and (vital or report.status in REFUSALS) and not expected:
            log.warning("Cannot follow %s of %s: %s", collection.title, self._cluster.name, report.reason)
        self._down[collection] = report

    def _outages(self) -> list[WatchInterrupted]:
        if self._silence:
            return [WatchInterrupted(each, self._silence.reason, 0, self._silence.since) for each in VITAL]
        return [report for collection, report in self._down.items() if collection in VITAL]


def open_gap(cluster: Cluster, time: float, reason: str, may_extend: bool = False) -> float:
    """Opens a gap, and returns the time from which changes may have been missed.

    It joins one that is still open, or with `may_extend` one that just ended. No two gaps overlap.
    """
    started = datetime.fromtimestamp(time, UTC)
    last = Gap.objects.filter(cluster=cluster).order_by("id").last()
    if last and (last.ended is None or (may_extend and started - last.ended < _SAME_GAP)):
        started = min(started, last.started)
        Gap.objects.filter(id=last.id).update(started=started, ended=None)
    else:
        earliest = last.ended if last and last.ended else started
        Gap.objects.create(cluster=cluster, started=max(started, earliest), reason=reason)
    return started.timestamp()


def close_gap(cluster: Cluster, time: float) -> None:
    Gap.objects.filter(cluster=cluster, ended=None).update(ended=datetime.fromtimestamp(time, UTC))
