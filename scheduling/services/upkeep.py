"""Runs that keep what is worked out from a cluster current. They belong to no cluster, and so stay out of the lists."""

from typing import Any

from django.utils import timezone
from msgspec import Struct

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Run, Setup
from scheduling.profiles import SchedulerSpec
from scheduling.services import attempts
from scheduling.services.runs import queue
from scheduling.services.runs.kinds import RunKind

_REST = 3  # times as long as the last one took, so that those of a large cluster leave a worker some time


class UpkeepParameters(Struct, omit_defaults=True):
    cluster: int
    at_revision: int | None = None  # the newest by default

    def find_cluster(self) -> Cluster | None:
        return Cluster.objects.filter(id=self.cluster, revision__gt=0).first()


def request_upkeep(kind: RunKind[Any, Any], cluster: Cluster, revision: int | None = None) -> bool:
    """Returns whether a run was queued. None is while the last one goes on, or for a while after."""
    earlier = Run.objects.filter(kind=kind.name, parameters__cluster=cluster.id)
    rest = 0 if revision else _REST  # someone is waiting for that moment
    for started, finished in earlier.values_list("started_at", "finished_at"):
        if finished is None or timezone.now() < finished + rest * (finished - (started or finished)):
            return False
    earlier.exclude(finished_at=None).delete()
    queue.submit(kind, None, UpkeepParameters(cluster.id, revision), limited=False)
    return True


def usable_setup(cluster: Cluster) -> Setup:
    """Returns the cluster's scheduler, or as the watcher does the default one if its profile cannot be used."""
    try:
        return attempts.setup_for(cluster)
    except InputError:
        return attempts.setup_for(cluster, spec=SchedulerSpec())
