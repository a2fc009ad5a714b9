"""The kinds that bear on scheduling, and which of them a pod depends on."""

from collections.abc import Container
from types import MappingProxyType
from typing import NamedTuple

from scheduling.kube.shape import Shape


class Kind(NamedTuple):
    name: str
    api_version: str
    plural: str
    namespaced: bool


KINDS = MappingProxyType(
    {
        kind.name: kind
        for kind in (
            Kind("Node", "v1", "nodes", False),
            Kind("Pod", "v1", "pods", True),
            Kind("Namespace", "v1", "namespaces", False),
            Kind("PersistentVolume", "v1", "persistentvolumes", False),
            Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", True),
            Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", False),
            Kind("CSINode", "storage.k8s.io/v1", "csinodes", False),
            Kind("CSIDriver", "storage.k8s.io/v1", "csidrivers", False),
            Kind("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities", True),
            Kind("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", False),
            Kind("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", False),
            Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", True),
            Kind("Service", "v1", "services", True),
            Kind("ReplicationController", "v1", "replicationcontrollers", True),
            Kind("ReplicaSet", "apps/v1", "replicasets", True),
            Kind("StatefulSet", "apps/v1", "statefulsets", True),
            Kind("DaemonSet", "apps/v1", "daemonsets", True),
            Kind("Deployment", "apps/v1", "deployments", True),
            Kind("Job", "batch/v1", "jobs", True),
            Kind("CronJob", "batch/v1", "cronjobs", True),
            Kind("LimitRange", "v1", "limitranges", True),
            Kind("RuntimeClass", "node.k8s.io/v1", "runtimeclasses", False),
            Kind("ResourceClaim", "resource.k8s.io/v1", "resourceclaims", True),
            Kind("ResourceClaimTemplate", "resource.k8s.io/v1", "resourceclaimtemplates", True),
            Kind("ResourceSlice", "resource.k8s.io/v1", "resourceslices", False),
            Kind("DeviceClass", "resource.k8s.io/v1", "deviceclasses", False),
        )
    }
)


def export_command(devices: bool = False) -> str:
    """The kubectl command that exports everything. Clusters before 1.34 do not serve the device kinds."""
    plurals = (kind.plural for kind in KINDS.values() if devices or not kind.api_version.startswith("resource."))
    return f"kubectl get {','.join(plurals)} -A -o json > cluster.json"


def is_full_export(kinds: Container[str]) -> bool:
    """Whether an input with these kinds asked for all of them. No cluster is without these, and few ask for them."""
    return all(kind in kinds for kind in ("Node", "Namespace", "PriorityClass"))


def missing_kinds(shape: Shape, present: Container[str]) -> list[str]:
    """The kinds that a pod refers to and that the input has none of."""
    needed = []
    if shape.claims:
        needed.append("PersistentVolumeClaim")
        if "StorageClass" not in present:
            needed.append("PersistentVolume")
    if shape.spec.get("resourceClaims"):
        needed += ["DeviceClass", "ResourceSlice"]
        if "ResourceClaimTemplate" not in present:
            needed.append("ResourceClaim")
    if any(term.namespace_selector and term.namespace_selector.requirements for term in shape.affinity_terms):
        needed.append("Namespace")
    owner = shape.owner
    if owner and owner.kind in ("ReplicaSet", "StatefulSet", "ReplicationController") and not shape.spread_constraints:
        needed.append(owner.kind)  # its selector drives the default spreading
    return [kind for kind in needed if kind not in present]
