"""Which kinds are being followed, as the reflectors report it, and the gaps that follow from that."""

import logging
from datetime import UTC, datetime, timedelta

from scheduling.models import Cluster, Gap, Watch
from scheduling.remote.listing import COLLECTIONS, EXPIRED, FORBIDDEN, NOT_SERVED, Collection
from scheduling.remote.reflector import Following, Listed, PassedOver, WatchInterrupted, WatchReport

log = logging.getLogger(__name__)

_VITAL_KINDS = ("Node", "Pod")
_REFUSALS = {FORBIDDEN: "forbidden", NOT_SERVED: "not served"}
_SAME_GAP = timedelta(seconds=5)


class FeedHealth:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._unheard = set(COLLECTIONS)
        self._down: dict[Collection, WatchInterrupted] = {}
        self._passed_over: dict[Collection, str] = {}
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
        return any(report.status not in _REFUSALS for report in self._down.values())

    @property
    def problems(self) -> dict[str, str]:
        found = dict(self._passed_over)
        for collection, report in self._down.items():
            if report.status or collection.kind in _VITAL_KINDS:  # an unreachable server is said once or twice
                found[collection] = _REFUSALS.get(report.status, report.reason)
        return {c.title: text for c, text in found.items() if not (c.optional and text == _REFUSALS[NOT_SERVED])}

    def start(self, time: float) -> None:
        self.started = True
        if not self._outages():
            close_gap(self._cluster, time)

    def note(self, report: WatchReport) -> None:
        collection, had_outage = report.collection, bool(self._outages())
        match report:
            case Listed():
                self._unheard.discard(collection)
            case PassedOver():
                self._passed_over[collection] = report.reason
            case Following():
                self._down.pop(collection, None)
            case WatchInterrupted():
                self._interrupt(report)
        if self.started and had_outage != bool(outages := self._outages()):
            if outages:
                # After a broken connection, the next watch opens and only then says that its version has expired.
                began = outages[0].last_contact or report.time
                self.gap_began = open_gap(self._cluster, began, outages[0].reason, outages[0].status == EXPIRED)
            else:
                log.info("Following %s again", self._cluster.name)
                close_gap(self._cluster, report.time)

    def _interrupt(self, report: WatchInterrupted) -> None:
        collection, last = report.collection, self._down.get(report.collection)
        vital = collection.kind in _VITAL_KINDS
        if report.status in _REFUSALS or (report.status and not vital):
            self._unheard.discard(collection)
        expected = collection.optional and report.status == NOT_SERVED
        if (last is None or last.status != report.status) and (vital or report.status in _REFUSALS) and not expected:
            log.warning("Cannot follow %s of %s: %s", collection.title, self._cluster.name, report.reason)
        self._down[collection] = report

    def _outages(self) -> list[WatchInterrupted]:
        return [report for collection, report in self._down.items() if collection.kind in _VITAL_KINDS]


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
