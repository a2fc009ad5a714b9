"""Time to schedule, over the pods that were bound in the last hour."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from prometheus_client.core import Metric

from scheduling.models import Cluster, StoredAttempt
from scheduling.services.archive import select
from scheduling.services.reports.waits import (
    Waits,
    attempts_since,
    first_revision_since,
    is_binding,
    summary_of,
    waits_by,
)
from schedviz.metrics.series import Quantiles, SeriesLimit, gauge

_RECENT = timedelta(hours=1)


def with_first_revision(clusters: QuerySet[Cluster], now: datetime) -> QuerySet[Cluster]:
    return clusters.annotate(first_revision=first_revision_since(now - _RECENT))


def figures(clusters: Sequence[Any], now: datetime, limit: SeriesLimit) -> Iterator[Metric]:
    """The clusters come from `with_first_revision`."""
    meaning = "From creation to binding, of the pods that were bound in the last hour."
    overall = Quantiles("time_to_schedule_seconds", meaning, "cluster")
    each = Quantiles("namespace_time_to_schedule_seconds", meaning, "cluster", "namespace")
    bound = gauge("recent_bindings", "Pods that were bound in the last hour.", "cluster")
    bindings = StoredAttempt.objects.filter(id=0)
    for cluster in clusters:
        bindings |= attempts_since(cluster, cluster.first_revision, now - _RECENT).filter(is_binding(cluster))
    by_cluster: dict[int, dict[str, Waits]] = {cluster.id: {} for cluster in clusters}
    archived = select(StoredAttempt, *clusters).visible().between("at", now - _RECENT)
    for (cluster_id, namespace), waits in waits_by(bindings, archived, "cluster_id", "namespace").items():
        by_cluster[cluster_id][namespace] = waits
    for cluster in clusters:
        whole: Waits = Counter()
        for waits in by_cluster[cluster.id].values():
            whole.update(waits)
        if whole or cluster.watched:  # exports show no binding, so 0 would be no measurement
            bound.add_metric([cluster.name], whole.total())
        _add(overall, [cluster.name], whole)
        slowest = sorted(by_cluster[cluster.id].items(), key=lambda item: (-max(item[1]), item[0]))
        for namespace, waits in limit.kept(cluster.name, slowest, each):
            _add(each, [cluster.name, namespace], waits)
    yield from (overall, each, bound)


def _add(family: Quantiles, labels: list[str], waits: Waits) -> None:
    if summary := summary_of(waits):
        family.add(labels, summary.median, summary.p95, summary.longest)
