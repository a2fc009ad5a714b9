"""What pages, the API and metrics say about a cluster's record."""

from datetime import datetime

from django.db.models import Avg, Case, Count, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.functions import Coalesce
from msgspec import Struct

from scheduling.models import Cluster, Eviction, Gap, StoredAttempt, Watch
from scheduling.models.visibility import visible
from scheduling.observation.ordering import UNSAMPLED_NODES

_NEWEST_ATTEMPTS = 10_000
_FEWEST_ATTEMPTS, _LOW_RATE = 20, 0.9


class AgreementRate(Struct):
    """Over the newest 10,000 observed attempts. `rate` is the share that agrees or is tied, from 0 to 1."""

    attempts: int
    agrees: int
    tied: int
    outranked: int
    disagrees: int
    rate: float | None
    low: bool  # lower than node sampling accounts for
    advice: str


class WatchStatus(Struct):
    """`lag_seconds` is the age of the oldest change that is not stored yet. `problems` are by kind."""

    state: str
    server: str
    last_contact: datetime | None
    lag_seconds: float
    problems: dict[str, str]


def watch_status(cluster: Cluster) -> WatchStatus | None:
    """Returns the watcher's status, or None for a cluster that was never watched."""
    watch = Watch.objects.filter(cluster=cluster).first()
    if watch is None:
        return None
    return WatchStatus(watch.state, watch.server, watch.last_contact, round(watch.lag_seconds, 3), watch.problems)


def agreement_of(cluster: Cluster, until: datetime | None = None) -> AgreementRate:
    observed = visible(StoredAttempt.objects.filter(cluster=cluster, origin=StoredAttempt.Origin.OBSERVED))
    newest = (observed.filter(at__lte=until) if until else observed).order_by("-id")[:_NEWEST_ATTEMPTS]
    counts = newest.aggregate(
        attempts=Count("id"),
        sampled=Count("id", filter=Q(agreement="outranked", node_count__gt=UNSAMPLED_NODES)),
        **{name: Count("id", filter=Q(agreement=name)) for name in StoredAttempt.Agreement.values},
    )
    total, matching = counts["attempts"], counts["agrees"] + counts["tied"]
    low = total >= _FEWEST_ATTEMPTS and matching + counts["sampled"] < _LOW_RATE * total
    advice = ""
    if low:
        advice = (
            "The real scheduler often decides otherwise. It may run another profile or a plugin of its own: "
            "store its configuration as a profile, and assign that to this cluster."
        )
    elif counts["sampled"]:
        advice = f"Above {UNSAMPLED_NODES} nodes the real scheduler scores a sample, so being outranked is normal."
    by_agreement = {name: counts[name] for name in StoredAttempt.Agreement.values}
    return AgreementRate(total, **by_agreement, rate=matching / total if total else None, low=low, advice=advice)


def agreement_rates() -> dict[str, float]:
    """Returns the `rate` of `agreement_of`, by the name of each cluster that has observed attempts, in one query."""
    observed = StoredAttempt.objects.filter(origin=StoredAttempt.Origin.OBSERVED)
    newest_first = observed.filter(cluster=OuterRef(OuterRef("id"))).order_by("-id").values("id")
    too_old = Coalesce(Subquery(newest_first[_NEWEST_ATTEMPTS : _NEWEST_ATTEMPTS + 1]), 0)
    counted = observed.filter(cluster=OuterRef("id"), id__gt=too_old).values("cluster")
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
