"""What pages, the API and metrics say about a cluster's record."""

from collections import Counter
from datetime import datetime

from django.db.models import Avg, Case, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Coalesce
from django.utils.text import capfirst
from msgspec import Struct, structs

from scheduling.engine.attempt import APPROXIMATION
from scheduling.models import Cluster, Eviction, Gap, Setup, StoredAttempt, Watch
from scheduling.models.visibility import visible
from scheduling.remote.listing import FORBIDDEN
from scheduling.services import bulk
from scheduling.services.profiles import spec_for
from scheduling.services.watching.health import REFUSALS, VITAL
from scheduling.text.words import listing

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


def agreement_of(cluster: Cluster, until: datetime | None = None) -> AgreementRate:
    observed = visible(_compared().filter(cluster=cluster))
    newest = (observed.filter(at__lte=until) if until else observed).order_by("-id")[:_NEWEST_ATTEMPTS]
    titles = dict(Setup.objects.filter(cluster=cluster).values_list("id", "title"))
    found: dict[str, ProfileAgreement] = {}  # the latest first
    for (setup, agreement, by_sampling), count in Counter(
        bulk.fetch(newest, "setup", "agreement", "by_sampling")
    ).items():
        own = found.setdefault(titles[setup], ProfileAgreement(titles[setup]))
        setattr(own, agreement, getattr(own, agreement) + count)
        own.attempts, own.by_sampling = own.attempts + count, own.by_sampling + count * by_sampling
        own.rate = (own.agrees + own.tied) / own.attempts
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
    """Returns each cluster's `rate` under the profile version of its newest observed attempt, in one query."""
    observed = _compared()
    newest_first = observed.filter(cluster=OuterRef(OuterRef("id"))).order_by("-id")
    too_old = Coalesce(Subquery(newest_first.values("id")[_NEWEST_ATTEMPTS : _NEWEST_ATTEMPTS + 1]), 0)
    title = Subquery(newest_first.values("setup__title")[:1])
    counted = observed.filter(cluster=OuterRef("id"), id__gt=too_old, setup__title=title).values("cluster")
    share = counted.annotate(share=Avg(Case(When(agreement__in=("agrees", "tied"), then=1.0), default=0.0)))
    rates = Cluster.objects.annotate(rate=Subquery(share.values("share"))).values_list("name", "rate")
    return {name: rate for name, rate in rates if rate is not None}


def gaps_between(cluster: Cluster, since: datetime | None = None, until: datetime | None = None) -> QuerySet[Gap]:
    """Returns the gaps that overlap a span of time, newest first."""
    gaps = Gap.objects.filter(cluster=cluster).order_by("-id")
    gaps = gaps.filter(Q(ended=None) | Q(ended__gte=since)) if since else gaps
    return gaps.filter(started__lte=until) if until else gaps


def evictions(cluster: Cluster) -> QuerySet[Eviction]:
    """Returns the evictions, newest first, each with its preemptor's attempt."""
    return Eviction.objects.filter(cluster=cluster).select_related("attempt").order_by("-id")
