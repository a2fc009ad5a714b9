"""One pod as it was at a revision, or as it was last seen, with the steps of its life."""

from datetime import datetime
from typing import NamedTuple

from scheduling.kube.pod import Pod
from scheduling.models import Cluster, PodShape, PodVersion
from scheduling.services import inventory
from scheduling.services.history.revisions import known_times


class PodHistoryEntry(NamedTuple):
    at: datetime | None  # unknown once retention has dropped the revision
    revision: int
    text: str


class PodHistory(NamedTuple):
    pod: Pod
    shape: PodShape
    revision: int  # the last one, up to that asked for, in which it existed
    gone: bool
    steps: list[PodHistoryEntry]


def pod_history(cluster: Cluster, revision: int, namespace: str, name: str) -> PodHistory | None:
    """Returns the history of the last pod to have had this name, up to that revision."""
    versions = list(inventory.versions_of_pod(cluster, namespace, name, until=revision).select_related("shape"))
    if not versions:
        return None
    last = versions[0]
    own = [version for version in reversed(versions) if version.uid == last.uid]
    told = [(new.from_revision, text) for old, new in zip([None, *own], own, strict=False) if (text := _step(old, new))]
    gone = last.to_revision <= revision
    if gone:
        told.append((last.to_revision, "Deleted"))
    time_of = known_times(cluster, (number for number, _ in told))
    (pod,) = inventory.pods_of(PodVersion.objects.filter(id=last.id))
    steps = [PodHistoryEntry(time_of.get(number), number, text) for number, text in told]
    return PodHistory(pod, last.shape, min(revision, last.to_revision - 1), gone, steps)


def _step(old: PodVersion | None, new: PodVersion) -> str:
    if old is None:
        return f"First seen, on {new.node_name}" if new.node_name else "First seen, pending"
    if new.node_name != old.node_name:
        return f"Bound to {new.node_name}" if new.node_name else "Pending again"
    if new.nominated_node and new.nominated_node != old.nominated_node:
        return f"Nominated to {new.nominated_node}"
    return new.phase if new.phase != old.phase else ""
