"""What pages, the API and metrics say about a cluster's record."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils.text import capfirst
from msgspec import Struct, structs

from scheduling.engine.attempt import APPROXIMATION
from scheduling.models import ArchiveBlock, Cluster, Eviction, Gap, Setup, StoredAttempt, Watch
from scheduling.models.visibility import visible
from scheduling.remote.listing import FORBIDDEN
from scheduling.services import bulk
from scheduling.services.archive import select
from scheduling.services.profiles import spec_for
from scheduling.services.watching.health import REFUSALS, VITAL
from scheduling.text.words import listing

_COUNTED = ("id", "setup_id", "agreement", "by_sampling")
_NEWEST_ATTEMPTS = 10_000
_FEWEST_ATTEMPTS, _LOW_RATE = 20, 0.9


class ProfileAgreement(Struct):
    """`rate` is the share that agrees or is tied, from 0 to 1. `by_sampling` are outranked as node sampling can be."""

    profile: str
    attempts: int = 0
    agrees: int = 0
    tied: int = 0
    outranked: int = 0
    disagrees: int = 0
    by_sampling: int = 0
    rate: float | None = None


class AgreementRate(ProfileAgreement, kw_only=True):
    """Under the profile version that is in force. `profiles` has each version among the newest 10,000 attempts."""

    low: bool  # lower than node sampling accounts for
    advice: str
    profiles: list[ProfileAgreement]


class WatchStatus(Struct):
    """`lag_seconds` is the age of the oldest change that is not stored yet. `problems` are by kind.

    `outage` says why the cluster is not being followed, and is empty while it is.
    """

    state: str
    server: str
    last_contact: datetime | None
    lag_seconds: float
    problems: dict[str, str]
    outage: str


def watch_status(cluster: Cluster) -> WatchStatus | None:
    """Returns the watcher's status, or None for a cluster that was never watched."""
    watch = Watch.objects.filter(cluster=cluster).first()
    if watch is None:
        return None
    lag = round(watch.lag_seconds, 3)
    return WatchStatus(watch.state, watch.server, watch.last_contact, lag, watch.problems, outage_of(watch))


def outage_of(watch: Watch | None) -> str:
    """Returns one sentence on why a watched cluster is not being followed, or nothing if it is."""
    if watch is None or watch.state == Watch.State.STOPPED:
        return "No watcher is running."
    if watch.state != Watch.State.INTERRUPTED:
        return "The watcher is still listing the cluster." if watch.state == Watch.State.LISTING else ""
    reasons = {each.title: watch.problems[each.title] for each in VITAL if each.title in watch.problems}
    if forbidden := sorted(kind for kind, reason in reasons.items() if reason == REFUSALS[FORBIDDEN]):
        return f"The API server does not allow the watcher to read {listing(forbidden)}."
    reason = next(iter(reasons.values()), "the API server cannot be followed")
    if reason in REFUSALS.values():
        return f"The server at {watch.server} does not serve {listing(sorted(reasons))}."
    return f"{capfirst(reason).removesuffix('.')}."


def _compared() -> QuerySet[StoredAttempt]:
    """Returns the observed attempts that tell how well the real scheduler is modelled. An approximation does not."""
    return StoredAttempt.objects.filter(origin=StoredAttempt.Origin.OBSERVED).exclude(profile=APPROXIMATION)


def _by_profile(newest: Iterable[bulk.Row], titles: Mapping[int, str]) -> dict[str, ProfileAgreement]:
    """Takes rows of `_COUNTED`, and returns their agreement by the title of their profile, the latest first."""
    found: dict[str, ProfileAgreement] = {}
    for (setup, agreement, by_sampling), count in Counter(row[1:] for row in newest).items():
        own = found.setdefault(titles[setup], ProfileAgreement(titles[setup]))
        setattr(own, agreement, getattr(own, agreement) + count)
        own.attempts, own.by_sampling = own.attempts + count, own.by_sampling + count * by_sampling
        own.rate = (own.agrees + own.tied) / own.attempts
    return found


def _newest(cluster: Cluster, until: datetime | None = None) -> list[bulk.Row]:
    observed = visible(_compared().filter(cluster=cluster))
    archived = select(StoredAttempt, cluster).visible().between("at", most=until)
    return archived.newest(_NEWEST_ATTEMPTS, *_COUNTED, live=observed.filter(at__lte=until) if until else observed)


def agreement_of(cluster: Cluster, until: datetime | None = None) -> AgreementRate:
    found = _by_profile(_newest(cluster, until), dict(Setup.objects.filter(cluster=cluster).values_list("id", "title")))
    title = next(iter(found), "") if until or not cluster.watched else spec_for(cluster).title
    own = found.get(title) or ProfileAgreement(title)
    low = own.attempts >= _FEWEST_ATTEMPTS and own.agrees + own.tied + own.by_sampling < _LOW_RATE * own.attempts
    advice = ""
    if low:
        advice = (
            "The real scheduler often decides otherwise, so it probably runs another profile. "
            "Learn that from its decisions, or store its configuration if you have it."
        )
    elif own.by_sampling:
        advice = f"The real scheduler scores only a sample of the nodes, which accounts for {own.by_sampling:,} more."
    return AgreementRate(*structs.astuple(own), low=low, advice=advice, profiles=list(found.values()))


def agreement_rates() -> dict[str, float]:
    """Returns each cluster's `rate` under the profile version of its newest observed attempt.

    One query serves all the clusters that have no archive.
    """
    newest_first = _compared().filter(cluster=OuterRef("id")).order_by("-id").values("id")
    clusters: Any = Cluster.objects.annotate(
        too_old=Coalesce(Subquery(newest_first[_NEWEST_ATTEMPTS : _NEWEST_ATTEMPTS + 1]), 0),
        has_archive=Exists(ArchiveBlock.objects.filter(cluster=OuterRef("id"))),
    )
    rows = {cluster.id: _newest(cluster) if cluster.has_archive else [] for cluster in clusters}
    recent = reduce(or_, (Q(cluster=each, id__gt=each.too_old) for each in clusters if not each.has_archive), Q(id=0))
    for row in bulk.fetch(_compared().filter(recent).order_by("-id"), "cluster", *_COUNTED):
        rows[row[0]].append(row[1:])
    titles = dict(Setup.objects.values_list("id", "title"))
    latest = {each.name: next(iter(_by_profile(rows[each.id], titles).values()), None) for each in clusters}
    return {name: own.rate for name, own in latest.items() if own and own.rate is not None}


def gaps_between(cluster: Cluster, since: datetime | None = None, until: datetime | None = None) -> QuerySet[Gap]:
    """Returns the gaps that overlap a span of time, newest first."""
    gaps = Gap.objects.filter(cluster=cluster).order_by("-id")
    gaps = gaps.filter(Q(ended=None) | Q(ended__gte=since)) if since else gaps
    return gaps.filter(started__lte=until) if until else gaps


def evictions(cluster: Cluster) -> QuerySet[Eviction]:
    """Returns the evictions, newest first, each with its preemptor's attempt."""
    return Eviction.objects.filter(cluster=cluster).select_related("attempt").order_by("-id")
