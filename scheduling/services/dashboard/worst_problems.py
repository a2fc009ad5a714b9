"""Each cluster's worst problem, for the list of clusters. It takes the same few queries however many there are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from django.db.models import Case, Count, F, When, Window
from django.db.models.functions import RowNumber
from django.utils import timezone
from msgspec import Struct

from scheduling.diagnosis.causes import CATEGORIES
from scheduling.diagnosis.node_outages import nodes_down
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import NodeUsage, NodeVersion, WorkloadVersion
from scheduling.models.history import OPEN
from scheduling.models.visibility import visible
from scheduling.services import backlog, bulk
from scheduling.services.dashboard.freshness import is_stale, why_stale
from scheduling.services.dashboard.overview import NOT_BLOCKED, down_with_pods
from scheduling.services.dashboard.standing import Standing, standings
from scheduling.services.workloads.reading import HEALTH_COUNTS, MOST_HARMED_FIRST, coverage_of, speaks_for
from scheduling.text.words import agreeing, counted

ProblemState = Literal["down", "blocked", "stale", "unknown", "waiting", "ok"]  # the worst first


class WorstProblem(Struct):
    """`state` is `ok` only if nothing waits, the data is not `stale`, and there are no `gaps` in what is known."""

    state: ProblemState
    summary: str
    workload: str | None
    ref: WorkloadRef | None
    blocked_workloads: int
    stale: bool
    gaps: list[str]


class _Finding(NamedTuple):
    state: ProblemState
    summary: str
    ref: WorkloadRef | None = None


def worst_problems(ids: Collection[int]) -> dict[int, WorstProblem]:
    """Returns them by the clusters' ids, from what the viewer may see."""
    current = visible(WorkloadVersion.objects.filter(cluster__in=ids or [0], to_revision=OPEN))
    counts: dict[int, Any] = {row["cluster"]: row for row in current.values("cluster").annotate(**HEALTH_COUNTS)}
    worst, pending = _worst_workloads(current), _pending_by_cause(ids)
    down = down_with_pods(
        NodeVersion.objects.filter(cluster__in=ids or [0], to_revision=OPEN), NodeUsage.objects.filter(to_revision=OPEN)
    )
    found = {}
    for standing in standings(ids):
        cluster, own = standing.cluster, counts.get(standing.cluster.id, Counter())
        is_current = speaks_for(standing.later, cluster.confirmed_at or timezone.now())
        coverage = coverage_of(standing.survey, is_current, own)
        gaps = [*filter(None, [standing.caveats.partial]), *coverage.gaps] if cluster.revision else ["It has no data."]
        gaps += filter(None, [nodes_down(down[cluster.id])])
        stale = is_stale(cluster, standing.watch)
        state, summary, ref = next(_findings(standing, worst.get(cluster.id), pending[cluster.id], stale, gaps))
        found[cluster.id] = WorstProblem(state, summary, str(ref) if ref else None, ref, own["blocked"], stale, gaps)
    return found


def _findings(
    standing: Standing, worst: WorkloadVersion | None, pending: Counter[str], stale: bool, gaps: list[str]
) -> Iterator[_Finding]:
    if worst and (not worst.urgency or worst.category not in NOT_BLOCKED):
        yield _Finding("blocked" if worst.urgency else "down", worst.title, worst.ref)
    for category, pods in pending.most_common():
        if category not in NOT_BLOCKED:
            yield _Finding("blocked", f"{CATEGORIES.get(category, category)}: {counted(pods, 'pending pod')}")
    if stale:
        yield _Finding("stale", why_stale(standing.cluster.watched, standing.watch))
    if gaps:
        yield _Finding("unknown", gaps[0])
    if worst:
        yield _Finding("waiting", worst.title, worst.ref)
    if pods := pending.total():
        yield _Finding("waiting", f"{counted(pods, 'pod')} {agreeing(pods, 'waits', 'wait')}, held back by no filter")
    yield _Finding("ok", "No pod is waiting")


def _worst_workloads(current: Any) -> dict[int, WorkloadVersion]:
    """One that only waits, such as for a node on its way, comes after those that nothing will free."""
    urgency, *others = MOST_HARMED_FIRST
    order: Any = (urgency, Case(When(category__in=list(NOT_BLOCKED), then=1), default=0).asc(), *others)
    ranked = current.filter(health="blocked").annotate(place=Window(RowNumber(), F("cluster"), order))
    return {row.cluster_id: row for row in ranked.filter(place=1).defer("state")}


def _pending_by_cause(ids: Collection[int]) -> defaultdict[int, Counter[str]]:
    found = defaultdict[int, Counter[str]](Counter)
    pending: Any = visible(backlog.pending_now(ids))
    rows = pending.values("cluster", "category").annotate(pods=Count("*"))
    for cluster_id, category, pods in bulk.fetch(rows.order_by("category"), "cluster", "category", "pods"):
        found[cluster_id][category or backlog.UNATTEMPTED] += pods
    return found
