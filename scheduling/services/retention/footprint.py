"""Estimates of what a cluster's records take. They read every row, so they are no job for a web request."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db.models import Count, Model, Q, Sum, TextField
from django.db.models.functions import Cast, Length
from django.utils import timezone
from msgspec import Struct, to_builtins

from scheduling import models
from scheduling.models import Cluster, Revision, Run, StoredAttempt
from scheduling.models.history import OPEN, Version
from scheduling.services import history
from scheduling.services.archive.writing import ARCHIVED, archivable
from scheduling.services.retention.records import imported, rows_of

# For each table: about what a row takes with its indexes, and the columns whose length varies much.
_FOOTPRINTS: tuple[tuple[type[Model], int, tuple[str | Cast, ...]], ...] = (
    (StoredAttempt, 800, ("message", "cause_text", "observed_message", "pod_values", "details")),
    (models.StoredMatrix, 60, ("data",)),
    (models.StoredDiagnosis, 40, ("data",)),
    (models.NodeSet, 100, ("data",)),
    (models.OverlayChange, 200, ("body",)),
    (models.ArchiveBlock, 300, ("deleted", "names", "data")),
    (Revision, 240, ()),
    (models.PodVersion, 430, ("extras",)),
    (models.PodShape, 200, ("manifest",)),
    (models.NodeVersion, 800, ("manifest",)),
    (models.NodeUsage, 160, ()),
    (models.ObjectVersion, 300, ("manifest",)),
    (models.WorkloadVersion, 400, ("state",)),
    (models.QueueVersion, 200, ("state",)),
    (models.Survey, 100, ()),
    (models.RootCauseSearch, 100, ("findings",)),
    (models.PodEvent, 300, ("message",)),
    (Run, 300, (Cast("parameters", TextField()), Cast("result", TextField()))),
)
_GROWTH_OVER, _SHORTEST = timedelta(days=1), timedelta(seconds=20)
_SHRINKING = 12  # about how many times smaller a row is in the archive


class Footprint(Struct):
    """It is stored. Only what counts towards the size limit is in it."""

    measured_at: datetime
    size: int  # bytes
    present: int  # of the current state, which no limit removes
    per_day: int | None  # what a watcher adds
    first_revision_at: datetime | None


def stored_bytes(cluster: Cluster, without_imports: bool = False) -> int:
    # By subtraction, since databases find the few imported rows faster than all the others.
    everything = _bytes(cluster, {model: Q() for model, *_ in _FOOTPRINTS})
    return everything - (_bytes(cluster, imported(cluster)) if without_imports else 0)


def measure(cluster: Cluster) -> None:
    """Stores the cluster's footprint."""
    size = stored_bytes(cluster, without_imports=cluster.retention_megabytes is None)
    current = _of_versions(Q(to_revision=OPEN)) | {models.PodShape: Q()}
    first = rows_of(Revision, cluster).order_by("number").values_list("at", flat=True).first()
    found = Footprint(timezone.now(), size, min(size, _bytes(cluster, current)), _growth(cluster), first)
    Cluster.objects.filter(id=cluster.id).update(footprint=to_builtins(found))


def _growth(cluster: Cluster) -> int | None:
    """Returns the bytes a day of the last day's unbroken history. What will be archived counts as if it were."""
    now, watched = timezone.now(), rows_of(Revision, cluster).filter(source="watch").order_by("at", "number")
    resumed = history.resumed_at(cluster, cluster.revision)
    start = watched.filter(at__gte=max(now - _GROWTH_OVER, resumed.at) if resumed else now - _GROWTH_OVER).first()
    if not start:
        return 0 if watched.exists() else None
    if now - start.at < _SHORTEST:
        return None
    attempts = rows_of(StoredAttempt, cluster).filter(revision__gt=start.number, checksum=None)
    ended = Q(to_revision__gt=start.number, to_revision__lt=OPEN)
    recent: dict[type[Model], Q] = {
        **_of_versions(ended),
        **{
            model: Q(id__in=attempts.values(field))
            for model, field in ((models.StoredMatrix, "matrix"), (models.StoredDiagnosis, "diagnosis"))
        },
        StoredAttempt: Q(revision__gt=start.number),
        models.OverlayChange: Q(
            overlay__in=rows_of(StoredAttempt, cluster).filter(revision__gt=start.number).values("overlay")
        ),
        models.ArchiveBlock: Q(max_to__gt=start.number),
        Revision: Q(number__gt=start.number),
        models.PodEvent: Q(recorded_at__gt=start.recorded_at),
    }
    waiting = {model: recent[model] & Q(id__in=archivable(model, cluster, OPEN - 1).values("id")) for model in ARCHIVED}
    waiting[Revision] = Q(number__gt=max(start.number, cluster.archived_through))
    added = _bytes(cluster, recent) - _bytes(cluster, waiting) * (1 - 1 / _SHRINKING)
    return int(added * (timedelta(days=1) / (now - start.at)))


def _of_versions(condition: Q) -> dict[type[Model], Q]:
    return dict.fromkeys(Version.__subclasses__(), condition)


def _bytes(cluster: Cluster, conditions: Mapping[type[Model], Q]) -> int:
    """Adds up the rows of those tables that meet their conditions. Passing copies do not count."""
    total = 0
    for model, overhead, columns in (each for each in _FOOTPRINTS if each[0] in conditions):
        lengths = {f"length_{place}": Sum(Length(column), default=0) for place, column in enumerate(columns)}
        rows = rows_of(model, cluster).filter(conditions[model], Q(copied_at=None) if model in ARCHIVED else Q())
        sums = rows.aggregate(rows=Count("id"), **lengths)
        total += sums.pop("rows") * overhead + sum(sums.values())
    return total
