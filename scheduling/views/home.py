"""Triage: pending pods and blocked workloads by cause, the backlog's trend, and what changed just before."""

from datetime import timedelta
from types import MappingProxyType
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from scheduling.diagnosis.causes import CATEGORIES
from scheduling.kube.manifest import stamp
from scheduling.models.run import UNFINISHED
from scheduling.services import history
from scheduling.services.dashboard import triage
from scheduling.services.dashboard.changes import ClusterChange, recent_changes
from scheduling.services.dashboard.overview import NOT_BLOCKED, Overview
from scheduling.services.dashboard.root_causes import root_causes_at
from scheduling.services.dashboard.trend import Trend, trend_of
from scheduling.services.watching.status import agreement_of, gaps_between
from scheduling.views.downloads import csv_response, markdown_response, wants_markdown
from scheduling.views.frame import page
from scheduling.views.scope import Scope, last_scope, scope_of
from scheduling.views.ui.charts import COLOURS, Bucket, TimeChart

_CAUSES_SHOWN = 10
_CHANGES_SHOWN = 8
_WINDOWS = MappingProxyType({"1h": 1, "6h": 6, "24h": 24, "7d": 168})


@require_safe
def home(request: HttpRequest) -> HttpResponseBase:
    scope = last_scope(request, with_moment=True)
    return _triage(request, scope) if scope else page(request, "triage/welcome.html", None, "triage")


@require_safe
def cluster_home(request: HttpRequest, cluster: str) -> HttpResponseBase:
    return _triage(request, scope_of(request, cluster))


def _triage(request: HttpRequest, scope: Scope) -> HttpResponseBase:
    cluster = scope.cluster
    loading = (
        cluster.runs.filter(kind__in=("demo", "import"), status__in=UNFINISHED, parent=None).order_by("id").first()
    )
    if not scope.revision or (loading and cluster.demo):
        return page(request, "triage/no_data.html", scope, "triage", run=loading, live=True)

    overview = Overview(cluster, scope.revision, scope.time, scope.caveats)
    groups = overview.groups
    if request.GET.get("format") == "csv":
        return _as_csv(scope, groups)
    blocked = [group for group in groups if group.category not in NOT_BLOCKED]
    apart = {heading: [g for g in groups if NOT_BLOCKED.get(g.category) == heading] for heading in NOT_BLOCKED.values()}
    shown = [*blocked[:_CAUSES_SHOWN], *(group for some in apart.values() for group in some[:_CAUSES_SHOWN])]
    entry_of = overview.entries(shown)
    waiting = [workload for group in groups for workload in group.workloads]

    window = request.GET["window"] if request.GET.get("window") in _WINDOWS else "6h"
    since = scope.time - timedelta(hours=_WINDOWS[window])
    if resumed := history.resumed_at(cluster, scope.revision):
        since = max(since, resumed.at)
    trend = trend_of(cluster, since, scope.time)
    changes = recent_changes(cluster, since, scope.revision, {workload[:3] for workload in waiting})
    changes = _most_relevant(changes)
    values: dict[str, Any] = {
        "causes": [entry_of[group.key] for group in blocked[:_CAUSES_SHOWN]],
        "other_causes": blocked[_CAUSES_SHOWN:],
        "blocked": sum(group.pods for group in blocked),
        "apart": [(title, [entry_of[g.key] for g in some[:_CAUSES_SHOWN]]) for title, some in apart.items() if some],
        "pending": overview.pending,
        "overview": overview,
        "can_plan": any(not group.stage for group in blocked),
        "down": sorted({f"{workload.namespace}/{workload.name}" for workload in waiting if workload.down}),
        "oldest": triage.oldest(workload.since for workload in waiting),
        "turn": trend.turning_point,
        "changes": changes,
        "root_causes": root_causes_at(cluster, scope.revision) if blocked else None,
    }
    if wants_markdown(request):
        permalink = request.build_absolute_uri(scope.url("triage", at=scope.at or scope.revision))
        return markdown_response(request, "triage/summary.md", {"scope": scope, "permalink": permalink, **values})
    observed = triage.is_observed(cluster)
    return page(
        request,
        "triage/home.html",
        scope,
        "triage",
        **values,
        live=True,
        has_history=scope.revision > 1,
        run=loading,
        window=window,
        windows=list(_WINDOWS),
        chart=backlog_chart(scope, trend, changes),
        last_binding=triage.last_binding(cluster, scope.revision) if observed or cluster.demo else None,
        agreement=agreement_of(cluster, scope.time if scope.past else None) if observed else None,
    )


def _most_relevant(changes: list[ClusterChange]) -> list[ClusterChange]:
    """Returns the newest changes. A stream of new pods never pushes out the changes to nodes."""
    of_nodes = [change for change in changes if change.subject == "node"][: _CHANGES_SHOWN // 2 + 1]
    rest = [change for change in changes if change not in of_nodes]
    return sorted(of_nodes + rest[: _CHANGES_SHOWN - len(of_nodes)], reverse=True)


def backlog_chart(scope: Scope, trend: Trend, changes: list[ClusterChange]) -> TimeChart | None:
    if not trend.samples:
        return None
    named = trend.categories[: COLOURS - 1]
    series = [CATEGORIES.get(category, "Not attempted yet") for category in named]
    if len(trend.categories) > len(named):
        series.append("Other")
    buckets = []
    for sample in trend.samples:
        values = [sample.counts.get(category, 0) for category in named]
        values = [*values, sample.total - sum(values)][: len(series)]
        buckets.append(Bucket(sample.time, values, scope.url("triage", at=stamp(sample.time))))
    gaps = gaps_between(scope.cluster, trend.samples[0].time, scope.time)[:50]
    missing = [(gap.started, gap.ended or scope.time) for gap in gaps]
    events = [(c.at, f"{c.text}: {c.detail}", scope.url("triage", at=c.revision)) for c in changes]
    return TimeChart(series, buckets, events, missing)


def _as_csv(scope: Scope, groups: list[triage.CauseGroup]) -> HttpResponseBase:
    header = ("cause", "namespace", "kind", "workload", "pods", "priority", "oldest", "attempt", "no_replica_running")
    return csv_response(f"{scope.cluster.name}-triage", header, ((g.title, *w) for g in groups for w in g.workloads))
