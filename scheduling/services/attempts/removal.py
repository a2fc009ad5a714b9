"""Removes attempts, with the shared rows that nothing else uses. The caller holds the cluster's lock."""

from typing import Any

from django.db.models import Exists, Model, OuterRef, QuerySet

from scheduling.models import (
    Cluster,
    NodeSet,
    OverlayChange,
    PodShape,
    PodVersion,
    StoredAttempt,
    StoredDiagnosis,
    StoredMatrix,
)
from scheduling.services.bulk import chunks


def remove_attempts(cluster: Cluster, rows: QuerySet[Any]) -> int:
    """Removes and counts the attempts, with the matrices, diagnoses and overlays that only they used."""
    found = list(rows.values_list("id", "matrix", "diagnosis", "overlay", "revision"))
    for chunk in chunks(found):
        ids, matrices, diagnoses = ([row[place] for row in chunk] for place in range(3))
        StoredAttempt.objects.filter(id__in=ids).only("id").delete()
        unused(StoredMatrix.objects.filter(id__in=matrices), (StoredAttempt, "matrix")).delete()
        unused(StoredDiagnosis.objects.filter(id__in=diagnoses), (StoredAttempt, "diagnosis")).delete()
    for overlay, revision in {row[3:] for row in found if row[3]}:
        if not StoredAttempt.objects.filter(cluster=cluster, revision=revision, overlay=overlay).exists():
            OverlayChange.objects.filter(cluster=cluster, overlay=overlay).delete()
    return len(found)


def unused_shapes_and_names(cluster: Cluster) -> list[QuerySet[Any]]:
    return [
        unused_shapes(PodShape.objects.filter(cluster=cluster)),
        unused(NodeSet.objects.filter(cluster=cluster), (StoredMatrix, "node_set")),
    ]


def unused_shapes(shapes: QuerySet[PodShape]) -> QuerySet[PodShape]:
    return unused(shapes, *((model, "shape") for model in (PodVersion, StoredAttempt, OverlayChange)))


def unused(rows: QuerySet[Any], *users: tuple[type[Model], str]) -> QuerySet[Any]:
    """Returns the rows to which none of these fields refers."""
    return rows.filter(*(~Exists(model._default_manager.filter(**{field: OuterRef("id")})) for model, field in users))
