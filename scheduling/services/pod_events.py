"""The Events about a pod, kept after the cluster has let them expire."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet

from scheduling.intake import SchedulerEvent
from scheduling.models import Cluster, PodEvent
from scheduling.services import clusters


def store(cluster: Cluster, events: Iterable[SchedulerEvent]) -> None:
    """Stores events. One that is already stored takes its new count, message and time."""
    rows = {}
    for event in events:
        fields = event._asdict() | {"message": event.message.replace("\0", "")}
        rows[event.key, event.uid] = PodEvent(cluster=cluster, name=fields.pop("pod"), **fields)
    if rows:
        with transaction.atomic():
            clusters.lock(cluster)
            PodEvent.objects.bulk_create(
                rows.values(),
                batch_size=1000,
                update_conflicts=True,
                unique_fields=["cluster", "namespace", "name", "uid"],
                update_fields=["message", "last_seen", "count", "recorded_at"],
            )


def of_pod(cluster: Cluster, namespace: str, name: str) -> QuerySet[PodEvent]:
    return PodEvent.objects.filter(cluster=cluster, namespace=namespace, name=name).order_by("-last_seen", "-id")
