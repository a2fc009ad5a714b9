"""How long pods waited for a node, from the bindings that were recorded."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from msgspec import Struct

from scheduling.models import Cluster, Revision, StoredAttempt
from scheduling.services import attempts
from scheduling.services.archive import Selection

Waits = Counter[float]  # pods by seconds

_LATE = timedelta(minutes=10)  # a decision can land after the changes that followed it


class TimeToSchedule(Struct):
    """Seconds from a pod's creation until it had a node, over so many `pods` that got one."""

    pods: int
    median: float
    p95: float
    longest: float


def first_revision_since(since: datetime) -> Coalesce:
    """Returns, for a query of clusters, a revision before which no attempt of that time or later was made."""
    earlier = Revision.objects.filter(cluster=OuterRef("id"), at__lt=since - _LATE).order_by("-at", "-number")
    return Coalesce(Subquery(earlier.values("number")[:1]), 0)


def is_binding(cluster: Cluster) -> Q:
    """Returns the condition for the attempts in which the real scheduler, or the engine in the demo, placed a pod."""
    return Q(outcome="scheduled", run=None) if cluster.demo else Q(origin="observed") & ~Q(observed_node="")


def attempts_since(cluster: Cluster, first_revision: int, since: datetime) -> QuerySet[StoredAttempt]:
    """The revision is there for its index: no index has the attempts in the order of their times."""
    return attempts.stored().filter(cluster=cluster, revision__gte=first_revision, at__gte=since)


def waits_by(live: QuerySet[StoredAttempt], archived: Selection, *columns: str) -> dict[tuple[Any, ...], Waits]:
    """Counts the bindings' waits by the values of some columns. Tenths of a second keep the distinct waits few."""
    found = defaultdict[tuple[Any, ...], Waits](Counter)
    for at, created, *key in archived.rows("at", "created", *columns, live=live):
        if created:
            found[tuple(key)][max(round((at - datetime.fromisoformat(created)).total_seconds(), 1), 0.0)] += 1
    return dict(found)


def summary_of(waits: Waits) -> TimeToSchedule | None:
    """Each percentile is a wait that a pod really had."""
    if not (seconds := sorted(waits)):
        return None
    within = list(accumulate(waits[each] for each in seconds))
    median, p95 = (seconds[bisect_left(within, -(-within[-1] * percent // 100))] for percent in (50, 95))
    return TimeToSchedule(within[-1], median, p95, seconds[-1])
