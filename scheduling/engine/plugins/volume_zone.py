"""VolumeZone: volumes that name their zone or region in labels."""

from types import MappingProxyType

from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugin import Check, Cycle, FixedCheck, InTreePlugin
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault, Finding, first_of, where
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.faults import StorageClassNotFound, VolumeInOtherZone, ZoneUnknown, claim_not_found
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduling.kube.selectors import Requirement

REASON = "node(s) had no available volume zone"
# Each label, and the one that can stand in for it on a node.
_LABELS = MappingProxyType({BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION})


class VolumeZone(InTreePlugin):
    points = ("preFilter", "filter")

    def pre_filter(self, cycle: Cycle) -> Check | Fault | None:
        findings = []
        for use in cycle.pod.shape.claims:
            volume = None if use.ephemeral else _volume_of(use.name, cycle.pod.namespace, cycle.snapshot)
            if isinstance(volume, Fault):
                return volume
            if volume:
                findings += [_outside(cycle.snapshot.nodes, use.name, volume, k) for k in _LABELS if k in volume.labels]
        return FixedCheck(first_of(*findings)) if findings else None


def _volume_of(name: str, namespace: str, snapshot: Snapshot) -> Resource | Fault | None:
    claim = snapshot.get(pvc.CLAIM, name, namespace)
    if claim is None:
        return claim_not_found(name)
    volume, class_name = pvc.volume_name(claim), pvc.class_name(claim)
    about: Manifest = {"claim": name, "volume": volume, "storage_class": class_name}
    if volume:
        return snapshot.get(pvc.VOLUME, volume) or ZoneUnknown(f'persistentvolume "{volume}" not found', **about)
    if not class_name:
        return ZoneUnknown("PersistentVolumeClaim had no pv name and storageClass name", **about)
    if (storage_class := pvc.class_of(claim, snapshot)) is None:
        return StorageClassNotFound(f'storageclass.storage.k8s.io "{class_name}" not found', **about)
    return None if pvc.waits_for_consumer(storage_class) else ZoneUnknown("PersistentVolume had no name", **about)


def _outside(table: NodeTable, claim: str, volume: Resource, key: str) -> list[Finding]:
    values = tuple(value.strip() for value in volume.labels[key].split("__"))
    if not all(values):
        return []  # upstream passes over a label that it cannot parse
    zoned = table.topology(ZONE).present | table.topology(REGION).present
    zoned = zoned | table.topology(BETA_ZONE).present | table.topology(BETA_REGION).present
    stands_in = ~table.topology(key).present & table.meeting(Requirement(_LABELS[key], "In", values))
    fault = VolumeInOtherZone(REASON, claim=claim, volume=volume.name, label=key, values=list(values))
    return where(zoned & ~(table.meeting(Requirement(key, "In", values)) | stands_in), fault)
