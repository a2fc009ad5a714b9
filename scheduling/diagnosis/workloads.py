"""The object that people edit to change a pod."""

from typing import NamedTuple

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.shape import controller_of

_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash", "version", "app.kubernetes.io/version")


class Workload(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def workload_of(pod: Pod, snapshot: Snapshot | None = None) -> Workload | None:
    """A Deployment rather than its ReplicaSet, and a CronJob rather than its Job."""
    owner = pod.shape.owner
    if owner is None:
        return None
    if owner.kind in ("ReplicaSet", "Job"):
        if snapshot and (known := snapshot.get(owner.kind, owner.name, pod.namespace)):
            owner = controller_of(known.metadata) or owner
        elif owner.kind == "ReplicaSet" and owner.name.endswith(suffix := f"-{pod.labels.get('pod-template-hash')}"):
            return Workload("Deployment", pod.namespace, owner.name.removesuffix(suffix))
    return Workload(owner.kind, pod.namespace, owner.name)


def is_tied_to_node(pod: Pod) -> bool:
    """Whether it would come straight back to its node if it were deleted."""
    owner = pod.shape.owner
    mirrored = "kubernetes.io/config.mirror" in pod.shape.manifest["metadata"].get("annotations", ())
    return mirrored or (owner is not None and owner.kind in ("DaemonSet", "Node"))


def can_evict(pod: Pod) -> bool:
    return bool(pod.node_name) and (pod.shape.terminating or not is_tied_to_node(pod))


def is_replica(other: Pod, pod: Pod) -> bool:
    """Whether both belong to one workload. Pods without an owner are told by their labels."""
    if other.namespace != pod.namespace:
        return False
    if pod.shape.owner or other.shape.owner:
        return workload_of(other) == workload_of(pod)
    return bool(labels := _lasting_labels(pod)) and labels == _lasting_labels(other)


def is_older_replica(other: Pod, pod: Pod) -> bool:
    """A pending pod is taken to be of the newest revision."""
    return is_replica(other, pod) and _revision(other) != _revision(pod)


def _lasting_labels(pod: Pod) -> dict[str, str]:
    labels = pod.shape.manifest["metadata"].get("labels", {})
    return {key: value for key, value in labels.items() if key not in _REVISION_LABELS}


def _revision(pod: Pod) -> list[str | None]:
    return [*map(pod.labels.get, _REVISION_LABELS), *(container.image for container in pod.shape.containers)]
