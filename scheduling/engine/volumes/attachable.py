"""Which CSI driver attaches each of a pod's volumes, and how many volumes a node's driver allows."""

from collections import Counter
from collections.abc import Iterator
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from scheduling.engine.arrays import Ints
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes import claims as pvc
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.shape import Shape

NO_LIMIT = 2**62


class InTreeSource(NamedTuple):
    plugin: str
    driver: str
    id_field: str


_IN_TREE = MappingProxyType(
    {
        "awsElasticBlockStore": InTreeSource("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "volumeID"),
        "gcePersistentDisk": InTreeSource("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "pdName"),
        "azureDisk": InTreeSource("kubernetes.io/azure-disk", "disk.csi.azure.com", "diskURI"),
        "cinder": InTreeSource("kubernetes.io/cinder", "cinder.csi.openstack.org", "volumeID"),
    }
)


class Attachable(NamedTuple):
    driver: str
    handle: str
    in_tree: bool = False  # it counts under the CSI driver whether or not the CSINode says that it was migrated


def attachables(shape: Shape, snapshot: Snapshot) -> Iterator[Attachable]:
    """Yields the CSI driver and handle of each of the pod's volumes, skipping claims that do not exist."""
    for use in shape.claims:
        if claim := snapshot.get(pvc.CLAIM, use.name, shape.namespace):
            volume = snapshot.get(pvc.VOLUME, pvc.volume_name(claim))
            yield from _of_volume(volume.spec) if volume else _to_provision(claim, snapshot)
    for source, disk in shape.disks:
        yield from _of_volume({source: disk})


def limits_of(driver: str, snapshot: Snapshot) -> Ints:
    def limit(node_name: str) -> int:
        csi_node = snapshot.get("CSINode", node_name)
        for entry in csi_node.spec.get("drivers", ()) if csi_node else ():
            if entry.get("name") == driver:
                return int(section(entry, "allocatable").get("count", NO_LIMIT))
        return NO_LIMIT

    names = snapshot.nodes.names
    return snapshot.memo(
        ("volume limits", driver), ("CSINode", "Node"), lambda: np.fromiter(map(limit, names), np.int64)
    )


def attached_handles(driver: str, snapshot: Snapshot) -> dict[str, set[str]]:
    """Returns the driver's volume handles that have a VolumeAttachment, by node name."""

    def build() -> dict[str, set[str]]:
        handles: dict[str, set[str]] = {}
        for attachment in _attachments(driver, snapshot):
            volume = snapshot.get(pvc.VOLUME, section(attachment.spec, "source").get("persistentVolumeName", ""))
            if volume and "csi" in volume.spec:
                on_node = handles.setdefault(attachment.spec.get("nodeName", ""), set())
                on_node.add(volume.spec["csi"].get("volumeHandle", ""))
        return handles

    return snapshot.memo(("attached", driver), ("VolumeAttachment", pvc.VOLUME), build)


def attachment_counts(driver: str, snapshot: Snapshot) -> Ints:
    """Returns how many VolumeAttachments of the driver each node has."""

    def build() -> Ints:
        counts = Counter(attachment.spec.get("nodeName", "") for attachment in _attachments(driver, snapshot))
        return np.fromiter((counts[name] for name in snapshot.nodes.names), np.int64)

    return snapshot.memo(("attachment counts", driver), ("VolumeAttachment", "Node"), build)


def _attachments(driver: str, snapshot: Snapshot) -> list[Resource]:
    def build() -> list[Resource]:
        return [each for each in snapshot.all("VolumeAttachment") if each.spec.get("attacher") == driver]

    return snapshot.memo(("attachments", driver), ("VolumeAttachment",), build)


def _of_volume(spec: Manifest) -> Iterator[Attachable]:
    if "csi" in spec:
        yield Attachable(spec["csi"].get("driver", ""), spec["csi"].get("volumeHandle", ""))
    for field, source in _IN_TREE.items():
        if field in spec:
            yield Attachable(source.driver, spec[field].get(source.id_field, "").rsplit("/", 1)[-1], in_tree=True)


def _to_provision(claim: Resource, snapshot: Snapshot) -> Iterator[Attachable]:
    if storage_class := pvc.class_of(claim, snapshot):
        provisioner, handle = storage_class.manifest.get("provisioner", ""), f"claim {claim.key}"
        in_tree = next((source for source in _IN_TREE.values() if source.plugin == provisioner), None)
        yield Attachable(in_tree.driver, handle, in_tree=True) if in_tree else Attachable(provisioner, handle)
