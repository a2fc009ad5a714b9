"""Making, locking and deleting clusters, and the release that each is evaluated by."""

from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q

from scheduling.engine.release import ReleaseChoice, choose_release
from scheduling.kube.errors import InputError
from scheduling.kube.node import Node
from scheduling.models import Cluster, Revision, StoredAttempt
from scheduling.models.run import UNFINISHED
from scheduling.services.runs import queue


def ensure(name: str, *, provisional: bool = False, **defaults: Any) -> Cluster:
    """Gets or creates the cluster of that name. A provisional one lasts only if it gets data."""
    try:
        Cluster._meta.get_field("name").clean(name, None)
    except ValidationError as error:
        raise InputError(f"{name[:60]!r} cannot name a cluster. {error.messages[0]}") from None
    if not provisional:
        Cluster.every.filter(name=name, provisional=True, revision=0).update(provisional=False, **defaults)
    return Cluster.every.get_or_create(name=name, defaults={"provisional": provisional, **defaults})[0]


def lock(cluster: Cluster) -> Cluster:
    """Locks the cluster's records until this transaction ends, and returns a fresh copy of its row."""
    locked = Cluster.every.select_for_update(no_key=True).filter(id=cluster.id).first()
    if locked is None:
        raise InputError(f"The cluster {cluster.name} was deleted.")
    return locked


def delete(cluster: Cluster) -> None:
    for run in cluster.runs.filter(parent=None, status__in=UNFINISHED):
        queue.cancel(run)  # which also discards its uploads
    with transaction.atomic():
        locked = Cluster.every.select_for_update().filter(id=cluster.id)
        if locked.first():
            StoredAttempt.objects.filter(cluster=cluster).only("id").delete()
            locked.delete()


def confirm(cluster: Cluster, at: datetime) -> None:
    """Notes that the newest revision was still true at that time."""
    if Cluster.objects.filter(Q(confirmed_at=None) | Q(confirmed_at__lt=at), id=cluster.id).update(confirmed_at=at):
        cluster.confirmed_at = at


def release_of(cluster: Cluster, requested: str = "", revision: Revision | None = None) -> ReleaseChoice:
    """Returns the release to evaluate by: now, or at a past revision, since the cluster may have been upgraded."""
    seen = revision if revision and revision.number != cluster.revision else cluster
    newest = Node.parse({"metadata": {"name": ""}, "status": {"nodeInfo": {"kubeletVersion": seen.kubelet_version}}})
    return choose_release(requested or cluster.kube_version, seen.server_version, [newest])
