"""/metrics. Every figure is a gauge read from the database, so all web processes give the same ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import numpy as np
from django.db.models import Count, Min, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduling.models import Cluster, Run, Survey, Watch, WorkloadVersion
from scheduling.models.history import OPEN
from scheduling.models.run import UNFINISHED
from scheduling.services import backlog, bulk
from scheduling.services.dashboard.triage import oldest
from scheduling.services.watching import agreement_rates

RECENT = timedelta(hours=1)
QUANTILES = (0.5, 0.95, 1.0)


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(_Figures()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Figures(Collector):
    def collect(self) -> Iterable[Metric]:
        clusters, now = list(Cluster.objects.filter(revision__gt=0)), timezone.now()
        of_clusters = *_pending(clusters, now), *_workloads(clusters), *_record(clusters, now), *_watches(now)
        return [*of_clusters, *_queue(now), *_recent_runs(now)]


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"schedviz_{name}", meaning, labels=labels)


def _pending(clusters: list[Cluster], now: datetime) -> Iterator[Metric]:
    labels = ("cluster", "namespace", "cause")
    counts = _gauge("pending_pods", "Pending pods, by the cause of their latest attempt.", *labels)
    ages = _gauge("pending_oldest_seconds", "How long the oldest had waited when the data was true.", *labels)
    by_id, groups = {cluster.id: cluster for cluster in clusters}, defaultdict(list)
    pods = backlog.pending_now(by_id)
    for cluster_id, namespace, cause, created in bulk.fetch(pods, "cluster", "namespace", "category", "created"):
        groups[by_id[cluster_id], namespace, cause or backlog.UNATTEMPTED].append(created)
    for (cluster, namespace, cause), times in groups.items():
        counts.add_metric([cluster.name, namespace, cause], len(times))
        if since := oldest(times):
            waited = (cluster.confirmed_at or now) - datetime.fromisoformat(since)
            ages.add_metric([cluster.name, namespace, cause], max(waited.total_seconds(), 0))
    yield from (counts, ages)


def _workloads(clusters: list[Cluster]) -> Iterator[Metric]:
    labels = ("cluster", "namespace", "stage", "cause")
    counts = _gauge("blocked_workloads", "Blocked workloads, by the stage at which their pods stop.", *labels)
    pods = _gauge("blocked_workload_pods", "The pods that stop there, whether they exist or not.", *labels)
    checked = _gauge("workloads_checked", "1 if the last check saw every kind of workload.", "cluster")
    names = {cluster.id: cluster.name for cluster in clusters}
    current = {"cluster__in": names or [0], "to_revision": OPEN}
    blocked = WorkloadVersion.objects.filter(**current, health="blocked")
    groups = blocked.values_list("cluster", "namespace", "stage", "category").annotate(Count("id"), Sum("stopped"))
    for cluster_id, *more, count, stopped in groups:
        counts.add_metric([names[cluster_id], *more], count)
        pods.add_metric([names[cluster_id], *more], stopped)
    unread = dict(Survey.objects.filter(**current).values_list("cluster", "unread_kinds"))
    for cluster_id, name in names.items():
        checked.add_metric([name], unread.get(cluster_id) == [])
    yield from (counts, pods, checked)


def _record(clusters: list[Cluster], now: datetime) -> Iterator[Metric]:
    ages = _gauge("data_age_seconds", "Time since the newest data was known to be true.", "cluster")
    rates = _gauge("agreement_ratio", "The share of recent observed attempts that agree or are tied.", "cluster")
    for cluster in clusters:
        if cluster.confirmed_at:
            ages.add_metric([cluster.name], (now - cluster.confirmed_at).total_seconds())
    for name, rate in agreement_rates().items():
        rates.add_metric([name], rate)
    yield from (ages, rates)


def _watches(now: datetime) -> Iterator[Metric]:
    ups = _gauge("watch_up", "1 while a watcher is following the cluster.", "cluster")
    lags = _gauge("watch_lag_seconds", "How far the record is behind the cluster.", "cluster")
    for watch in Watch.objects.select_related("cluster"):
        following = watch.state == Watch.State.FOLLOWING
        silence = 0 if following or not watch.last_contact else (now - watch.last_contact).total_seconds()
        ups.add_metric([watch.cluster.name], following)
        lags.add_metric([watch.cluster.name], max(watch.lag_seconds, silence))
    yield from (ups, lags)


def _queue(now: datetime) -> Iterator[Metric]:
    depth = _gauge("queue_depth", "Runs, and parts of runs, that wait for a worker.")
    wait = _gauge("queue_oldest_seconds", "How long the first of them has waited.")
    waiting = Run.objects.filter(status__in=UNFINISHED, claim=None, turn_at__isnull=False)
    found = waiting.aggregate(count=Count("id"), since=Min("turn_at"))
    depth.add_metric([], found["count"])
    wait.add_metric([], max((now - (found["since"] or now)).total_seconds(), 0))
    yield from (depth, wait)


def _recent_runs(now: datetime) -> Iterator[Metric]:
    counts = _gauge("recent_runs", "Runs that ended in the last hour.", "kind", "status")
    durations = _gauge("run_duration_seconds", "How long they took, from the start.", "kind", "status", "quantile")
    recent = Run.objects.filter(parent=None, finished_at__gte=now - RECENT)
    groups = defaultdict(list)
    for kind, status, started, finished in recent.values_list("kind", "status", "started_at", "finished_at"):
        groups[kind, status].append(max((finished - started).total_seconds(), 0) if started and finished else 0)
    for key, seconds in groups.items():
        counts.add_metric(key, len(seconds))
        for quantile, value in zip(QUANTILES, np.quantile(seconds, QUANTILES), strict=True):
            durations.add_metric([*key, str(quantile)], float(value))
    yield from (counts, durations)
