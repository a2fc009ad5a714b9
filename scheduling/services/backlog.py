"""The pending pods of a revision, each with its latest attempt, and how their causes change over time."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from scheduling.models import Backlog, Cluster, PodVersion, StoredAttempt
from scheduling.models.history import OPEN
from scheduling.services import attempts, bulk, clusters, inventory
from scheduling.services.archive import restore, select
from scheduling.services.history.revisions import times_of

UNATTEMPTED = "unattempted"


def pending_with_attempts(cluster: Cluster, revision: int | None = None) -> QuerySet[PodVersion]:
    """Returns the pending pods, annotated with their latest `attempt_id`, or None."""
    if revision and revision < cluster.revision:  # a binding is the latest attempt for the one revision that it saw
        restore(cluster, select(StoredAttempt, cluster).with_value(revision=revision))
    return inventory.pending_pods(cluster, revision).annotate(attempt_id=latest(cluster, revision, "id"))


def latest_attempts(cluster: Cluster, revision: int | None = None) -> QuerySet[StoredAttempt]:
    """Returns the latest attempt of each pending pod that has had one."""
    return attempts.stored().filter(bulk.Among(pending_with_attempts(cluster, revision).values_list("attempt_id")))  # type: ignore[misc]


def latest(cluster: Cluster, revision: int | None, column: str) -> Subquery:
    """Returns a subquery, for a query of pods, of a column of each one's latest attempt up to that revision."""
    known = _newest_first().filter(revision__lte=cluster.revision if revision is None else revision)
    return Subquery(known.values(column)[:1])


def pending_now(cluster_ids: Collection[int]) -> QuerySet[PodVersion]:
    """Returns the pods that wait in these clusters. Annotated with `category`, which is None without an attempt."""
    current = PodVersion.objects.filter(cluster__in=cluster_ids or [0], to_revision=OPEN)
    return current.filter(inventory.PENDING).annotate(category=Subquery(_newest_first().values("category")[:1]))


def _newest_first() -> QuerySet[StoredAttempt]:
    """Returns the attempts that count in triage for the pod of an outer query, newest first."""
    same_pod = {field: OuterRef(field) for field in ("cluster", "namespace", "name", "uid")}
    return StoredAttempt.objects.filter(**same_pod, triage=True).order_by("-revision", "-id")


def note(cluster: Cluster, revision: int) -> None:
    """Counts the backlog for the timeline. Call it once the revision's attempts are stored."""
    pending = inventory.pending_pods(cluster, revision).annotate(category=latest(cluster, revision, "category"))
    counts: dict[str, dict[str, int]] = {}
    for namespace, category in bulk.fetch(pending, "namespace", "category"):
        by_namespace = counts.setdefault(category or UNATTEMPTED, {})
        by_namespace[namespace] = by_namespace.get(namespace, 0) + 1
    with transaction.atomic():
        at = times_of(clusters.lock(cluster), [revision])[revision]
        Backlog.objects.update_or_create(cluster=cluster, revision=revision, defaults={"at": at, "counts": counts})


def over_time(
    cluster: Cluster, since: datetime | None = None, until: datetime | None = None, points: int = 120
) -> list[Backlog]:
    """Returns about `points` evenly picked counts, oldest first, starting with the one in force at `since`."""
    rows = Backlog.objects.filter(cluster=cluster).order_by("revision")
    if until:
        rows = rows.filter(at__lte=until)
    if since and (first := rows.filter(at__lte=since).values_list("revision", flat=True).last()):
        rows = rows.filter(revision__gte=first)
    numbers = [number for (number,) in bulk.fetch(rows, "revision")]
    picked = {*numbers[:: max(1, -(-len(numbers) // points))], *numbers[-1:]}
    return list(rows.filter(revision__in=picked))
