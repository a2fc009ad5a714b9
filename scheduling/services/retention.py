"""Removes a cluster's oldest records, by age and by size.

Attempts go first, then the revisions that no kept attempt saw, then the rows that no kept revision holds. So at
every moment, whatever is left can be replayed.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Count, Exists, Model, OuterRef, QuerySet, Sum
from django.db.models.functions import Length
from django.utils import timezone

from scheduling import models
from scheduling.models import Cluster, Revision, Run, StoredAttempt
from scheduling.models.history import Version
from scheduling.models.run import UNFINISHED
from scheduling.services import backlog, clusters, runs

KIND = "retention"
ALWAYS_KEPT = timedelta(minutes=10)
_BATCH = 2000
_OWN_RUN_KINDS = ("import", "explain", "simulate", "diagnose", "replay", "state")
# For each table: about what a row takes with its indexes, and the columns whose length varies much.
_FOOTPRINTS: tuple[tuple[type[Model], int, tuple[str, ...]], ...] = (
    (StoredAttempt, 800, ("message", "cause", "observed_message", "pod_values", "details")),
    (models.StoredMatrix, 60, ("data",)),
    (models.StoredDiagnosis, 40, ("data",)),
    (models.NodeSet, 100, ("data",)),
    (models.OverlayChange, 200, ("body",)),
    (Revision, 200, ()),
    (models.PodVersion, 430, ("extras",)),
    (models.PodShape, 200, ("manifest",)),
    (models.NodeVersion, 800, ("manifest",)),
    (models.NodeUsage, 160, ()),
    (models.ObjectVersion, 300, ("manifest",)),
    (models.PodEvent, 300, ("message",)),
)


class Policy(NamedTuple):
    """0 is no limit."""

    days: int
    megabytes: int


def policy_of(cluster: Cluster) -> Policy:
    default = Policy(settings.RETENTION_DAYS, settings.RETENTION_MEGABYTES) if cluster.watched else Policy(0, 0)
    return Policy(
        default.days if cluster.retention_days is None else cluster.retention_days,
        default.megabytes if cluster.retention_megabytes is None else cluster.retention_megabytes,
    )


def stored_bytes(cluster: Cluster) -> int:
    """An estimate. It reads every row, so it is no job for a web request."""
    total = 0
    for model, overhead, columns in _FOOTPRINTS:
        lengths = {f"{column}_bytes": Sum(Length(column), default=0) for column in columns}
        sums = _rows(model, cluster).aggregate(rows=Count("id"), **lengths)
        total += sums.pop("rows") * overhead + sum(sums.values())
    return total


def start_due() -> None:
    """The hourly chore. Its runs belong to no cluster, so that they stay out of the lists."""
    earlier = Run.objects.filter(kind=KIND)
    earlier.exclude(status__in=UNFINISHED).delete()
    going = {parameters["cluster"] for parameters in earlier.values_list("parameters", flat=True)}
    for cluster in Cluster.objects.exclude(id__in=going).order_by("id"):
        if any(policy_of(cluster)):
            runs.submit(KIND, None, {"cluster": cluster.id}, limited=False)


def run_retention(work: runs.Work) -> runs.Outcome:
    state = work.checkpoint
    cluster = Cluster.objects.filter(id=work.parameters["cluster"]).first()
    while cluster and not _is_in_use(cluster):
        horizon = datetime.fromisoformat(state["horizon"]) if "horizon" in state else None
        if horizon and state["step"] < len(_STEPS):
            state["step"] += not _STEPS[state["step"]](work, cluster, horizon)
        elif horizon := _next_horizon(cluster, horizon):
            state.update(horizon=horizon.isoformat(), step=0)
        else:
            break
        if work.out_of_time:
            return runs.Again()
    return {"removed_before": state.get("horizon")}


def _is_in_use(cluster: Cluster) -> bool:
    """A run may be reading an old revision, in which case retention waits for its next turn."""
    return cluster.runs.filter(status__in=UNFINISHED).exclude(kind="diagnose").exists()


def _next_horizon(cluster: Cluster, reached: datetime | None) -> datetime | None:
    """The time before which records go next: first for age, then further for as long as the size is too large."""
    policy, now = policy_of(cluster), timezone.now()
    if policy.days and reached is None:
        return now - timedelta(days=policy.days)
    limit = policy.megabytes << 20
    if not limit or (size := stored_bytes(cluster)) <= limit:
        return None
    share = max(0.05, (1 - limit / size) / 2)  # half of the excess at a time, since records differ in size
    times: list[datetime] = []
    for model in (StoredAttempt, Revision):
        rows = _rows(model, cluster).filter(recorded_at__lt=now - ALWAYS_KEPT)
        rows = rows.filter(recorded_at__gte=reached) if reached else rows
        place = int(rows.count() * share)
        times += rows.order_by("id").values_list("recorded_at", flat=True)[place : place + 1]
    return min(times) + timedelta(microseconds=1) if times else None


def _remove_attempts(work: runs.Work, cluster: Cluster, horizon: datetime) -> bool:
    current = backlog.latest_attempts(cluster).values("id")  # without them, pods would look never attempted
    old = _rows(StoredAttempt, cluster).filter(recorded_at__lt=horizon, pinned=False).exclude(id__in=current)
    found = list(old.order_by("id").values_list("id", "matrix", "diagnosis", "overlay", "revision")[:_BATCH])
    if not found:
        return False
    ids, matrices, diagnoses, _, _ = zip(*found, strict=True)
    with work.transaction():
        clusters.lock(cluster)
        StoredAttempt.objects.filter(id__in=ids, pinned=False).only("id").delete()
        _unused(models.StoredMatrix.objects.filter(id__in=matrices), (StoredAttempt, "matrix")).delete()
        _unused(models.StoredDiagnosis.objects.filter(id__in=diagnoses), (StoredAttempt, "diagnosis")).delete()
        for overlay, revision in {row[3:] for row in found if row[3]}:
            if not _rows(StoredAttempt, cluster).filter(revision=revision, overlay=overlay).exists():
                _rows(models.OverlayChange, cluster).filter(overlay=overlay).delete()
    return True


def _remove_revisions(work: runs.Work, cluster: Cluster, horizon: datetime) -> bool:
    oldest = _in_force(cluster, horizon)
    if oldest is None:
        return False
    Cluster.objects.filter(id=cluster.id, history_from__lt=oldest.at).update(history_from=oldest.at)
    seen = _rows(StoredAttempt, cluster).filter(revision=OuterRef("number"))
    return _remove(work, cluster, _rows(Revision, cluster).filter(~Exists(seen), number__lt=oldest.number))


def _remove_versions(work: runs.Work, cluster: Cluster, horizon: datetime) -> bool:
    oldest = _in_force(cluster, horizon)
    holding = _rows(Revision, cluster).filter(number__gte=OuterRef("from_revision"), number__lt=OuterRef("to_revision"))
    return oldest is not None and any(
        _remove(work, cluster, _rows(model, cluster).filter(~Exists(holding), to_revision__lte=oldest.number))
        for model in Version.__subclasses__()
    )


def _remove_leftovers(work: runs.Work, cluster: Cluster, horizon: datetime) -> bool:
    oldest, counts = _in_force(cluster, horizon), _rows(models.Backlog, cluster)
    first_count = counts.filter(revision__lte=oldest.number if oldest else 0).order_by("revision").last()
    old_runs = cluster.runs.filter(kind__in=_OWN_RUN_KINDS, parent=None, finished_at__lt=horizon)
    shape_users = ((model, "shape") for model in (models.PodVersion, StoredAttempt, models.OverlayChange))
    leftovers = (
        _unused(_rows(models.PodShape, cluster), *shape_users),
        _unused(_rows(models.NodeSet, cluster), (models.StoredMatrix, "node_set")),
        _unused(old_runs, (StoredAttempt, "run")),
        _rows(models.PodEvent, cluster).filter(recorded_at__lt=horizon),
        _rows(models.Gap, cluster).filter(ended__lt=oldest.at if oldest else cluster.history_from or horizon),
        counts.filter(revision__lt=first_count.revision if first_count else 0),
    )
    return any(_remove(work, cluster, rows) for rows in leftovers)


# Each does a bounded amount, and says whether it found anything to do.
_STEPS: tuple[Callable[[runs.Work, Cluster, datetime], bool], ...] = (
    _remove_attempts,
    _remove_revisions,
    _remove_versions,
    _remove_leftovers,
)


def _remove(work: runs.Work, cluster: Cluster, rows: QuerySet[Any]) -> bool:
    """Searches without the lock, so that writers do not wait, and tests what it found again with it."""
    ids = list(rows.values_list("id", flat=True)[:_BATCH])
    if ids:
        with work.transaction():
            clusters.lock(cluster)
            rows.filter(id__in=ids).only("id").delete()
    return bool(ids)


def _in_force(cluster: Cluster, horizon: datetime) -> Revision | None:
    """The oldest revision to keep."""
    found: Revision | None = _rows(Revision, cluster).filter(recorded_at__lt=horizon).order_by("number").last()
    return found


def _unused(rows: QuerySet[Any], *users: tuple[type[Model], str]) -> QuerySet[Any]:
    return rows.filter(*(~Exists(model._default_manager.filter(**{field: OuterRef("id")})) for model, field in users))


def _rows(model: type[Model], cluster: Cluster) -> QuerySet[Any]:
    return model._default_manager.filter(cluster=cluster)
