"""A cluster's limits, and the records that they cover."""

from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import BigIntegerField, Exists, Model, OuterRef, Q, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce

from scheduling import models
from scheduling.models import Cluster, Revision, Run, StoredAttempt
from scheduling.models.history import Version


class RetentionLimits(NamedTuple):
    """0 is no limit."""

    days: int
    megabytes: int


def policy_of(cluster: Cluster) -> RetentionLimits:
    """Returns the limits in force. One that is only the default covers nothing that was imported."""
    default = (
        RetentionLimits(settings.RETENTION_DAYS, settings.RETENTION_MEGABYTES)
        if cluster.watched
        else RetentionLimits(0, 0)
    )
    return RetentionLimits(
        default.days if cluster.retention_days is None else cluster.retention_days,
        default.megabytes if cluster.retention_megabytes is None else cluster.retention_megabytes,
    )


def imported(cluster: Cluster) -> dict[type[Model], Q]:
    """Returns, for each table, the condition for rows that came with an import or were worked out from one."""

    def among(model: type[Model], condition: Q, column: str) -> QuerySet[Any]:
        return rows_of(model, cluster).filter(condition).values(column)

    revision = ~Q(source="watch")
    numbers, imports = among(Revision, revision, "number"), cluster.runs.filter(kind="import")
    attempt, version = Q(revision__in=numbers) | Q(run__in=imports), Q(from_revision__in=numbers)
    matrix = Q(id__in=among(StoredAttempt, attempt, "matrix"))
    about_one = Q(kind="import") | Q(first__in=numbers) | Q(attempt__in=among(StoredAttempt, attempt, "id"))
    # A watcher that sees an imported event again gives it a new `recorded_at`.
    its_pod = rows_of(models.PodVersion, cluster).filter(
        version, namespace=OuterRef("namespace"), name=OuterRef("name")
    )
    its_import = imports.filter(created_at__lte=OuterRef("recorded_at"), finished_at__gte=OuterRef("recorded_at"))
    return {
        **dict.fromkeys(Version.__subclasses__(), version),
        Revision: revision,
        StoredAttempt: attempt,
        Run: Q(id__in=runs_of(cluster).filter(about_one).values("id")),
        models.ArchiveBlock: Q(id=0),
        models.Backlog: Q(revision__in=numbers),
        models.PodEvent: Q(Exists(its_pod)) | Q(Exists(its_import)),
        models.StoredMatrix: matrix,
        models.StoredDiagnosis: Q(id__in=among(StoredAttempt, attempt, "diagnosis")),
        models.NodeSet: Q(id__in=among(models.StoredMatrix, matrix, "node_set")),
        models.OverlayChange: Q(overlay__in=among(StoredAttempt, attempt, "overlay")),
        models.PodShape: Q(id__in=among(models.PodVersion, version, "shape")),
    }


def runs_of(cluster: Cluster) -> QuerySet[Any]:
    """Returns the cluster's runs, with the `first` and `last` revision and the `attempt` that their parameters name."""

    def named(parameter: str) -> Cast:
        return Cast(KT(f"parameters__{parameter}"), BigIntegerField())

    first = Coalesce(named("first"), named("revision"))
    found: QuerySet[Any] = rows_of(Run, cluster).annotate(first=first, last=named("last"), attempt=named("attempt"))
    return found


def removable(model: type[Model], cluster: Cluster, keeps_imports: bool) -> QuerySet[Any]:
    return rows_of(model, cluster).exclude(imported(cluster)[model] if keeps_imports else Q())


def rows_of(model: type[Model], cluster: Cluster) -> QuerySet[Any]:
    return model._default_manager.filter(cluster=cluster)
