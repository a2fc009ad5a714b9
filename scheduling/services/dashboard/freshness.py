"""How far the data on a page can be trusted to be current."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.db.models import Max
from django.utils import timezone

from scheduling.models import Cluster, RootCauseSearch, StoredAttempt, Survey
from scheduling.models.history import OPEN
from scheduling.models.visibility import visible
from scheduling.models.watch import Gap, Watch
from scheduling.services.watching.status import outage_of

_WATCH_STALE_AFTER = timedelta(seconds=60)
_EXPORT_STALE_AFTER = timedelta(hours=1)
_GAP_IS_RECENT = timedelta(hours=1)


class Freshness(NamedTuple):
    source: Literal["none", "demo", "watch", "export"]
    stale: bool
    watch: Watch | None
    gap: Gap | None  # the one that a past moment lies in, or else a recent one
    stamp: str  # changes whenever there is something new to show

    @property
    def is_cut_off(self) -> bool:
        """Whether a watched cluster is not being followed. Its open gap and its problems then have that one cause."""
        return self.source == "watch" and bool(outage_of(self.watch))

    @property
    def why_stale(self) -> str:
        return why_stale(self.source == "watch", self.watch)


def freshness_of(cluster: Cluster, moment: datetime | None = None) -> Freshness:
    now = timezone.now()
    newest = visible(StoredAttempt.objects.filter(cluster=cluster)).aggregate(id=Max("id"))["id"]
    surveys = Survey.objects.filter(cluster=cluster, to_revision=OPEN).values_list("from_revision", flat=True)
    searched = RootCauseSearch.objects.filter(cluster=cluster).values_list("from_revision", flat=True).last()
    stamp = f"{cluster.revision}.{cluster.undone_imports}-{newest or 0}.{max(surveys, default=0)}.{searched or 0}"
    if cluster.demo:
        return Freshness("demo", False, None, None, stamp)
    if not cluster.watched:
        return Freshness("export" if cluster.revision else "none", is_stale(cluster, None), None, None, stamp)
    watch = Watch.objects.filter(cluster=cluster).first()
    gaps = Gap.objects.filter(cluster=cluster, started__lte=moment or now)
    gap = gaps.exclude(ended__lte=moment or now - _GAP_IS_RECENT).order_by("-started").first()
    return Freshness("watch", is_stale(cluster, watch), watch, gap, stamp)


def why_stale(is_watched: bool, watch: Watch | None) -> str:
    if not is_watched:
        return "The latest export is over an hour old"
    return outage_of(watch) or "The watcher is behind."


def is_stale(cluster: Cluster, watch: Watch | None) -> bool:
    age = timezone.now() - cluster.confirmed_at if cluster.confirmed_at else timedelta()
    if cluster.demo or not cluster.watched:
        return not cluster.demo and age > _EXPORT_STALE_AFTER
    if watch is None or watch.state != Watch.State.FOLLOWING:
        return True
    return max(age, timedelta(seconds=watch.lag_seconds)) > _WATCH_STALE_AFTER
