"""The object that people edit to change a pod."""

from typing import NamedTuple

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.shape import controller_of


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
