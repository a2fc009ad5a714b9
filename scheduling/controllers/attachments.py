"""Volumes that only one node at a time can attach."""

from collections.abc import Iterator

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.shape import DISK_SOURCES


def claims_of(pod: Pod, snapshot: Snapshot) -> Iterator[Resource]:
    return filter(None, (snapshot.get("PersistentVolumeClaim", use.name, pod.namespace) for use in pod.shape.claims))


def is_for_one_node(claim: Resource, snapshot: Snapshot) -> bool:
    volume = snapshot.get("PersistentVolume", claim.spec.get("volumeName", ""))
    return {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint((volume or claim).spec.get("accessModes", ()))


def needs_attaching(claim: Resource, snapshot: Snapshot) -> bool:
    if (volume := snapshot.get("PersistentVolume", claim.spec.get("volumeName", ""))) is None:
        return False
    if "csi" not in volume.spec:
        return any(source in volume.spec for source in DISK_SOURCES)
    driver = snapshot.get("CSIDriver", volume.spec["csi"]["driver"])
    return driver is None or bool(driver.spec.get("attachRequired", True))


def waits_for_volume_of(pod: Pod, holder: Pod, snapshot: Snapshot) -> bool:
    """Returns whether a placed pod cannot start while a pod of its namespace runs on another node."""
    if not pod.node_name or holder.node_name in ("", pod.node_name) or holder.is_starting:
        return False
    shared = (claim for claim in claims_of(pod, snapshot) if any(use.name == claim.name for use in holder.shape.claims))
    return any(is_for_one_node(claim, snapshot) and needs_attaching(claim, snapshot) for claim in shared)
