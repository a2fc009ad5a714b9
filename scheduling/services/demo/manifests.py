"""The manifests that the demo is made of."""

import hashlib
import uuid
from dataclasses import dataclass, field

from scheduling.kube.manifest import Manifest, merge_patch
from scheduling.kube.node import HOSTNAME, ZONE

POOL = "eks.amazonaws.com/nodegroup"
GPU = "nvidia.com/gpu"
RELEASE = "1.34.3"
STORAGE_CLASS = "gp3"
_DRIVER = "ebs.csi.aws.com"


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    cpu: str
    memory: str
    spec: Manifest = field(default_factory=dict)
    gpus: int = 0
    version: str = "1.0"

    def pods(self, count: int, first: int = 0) -> list[Manifest]:
        return [self._pod(number) for number in range(first, first + count)]

    def _pod(self, number: int) -> Manifest:
        kind, owner, labels = self.kind, self.name, {"app": self.name}
        if kind == "Deployment":
            labels["pod-template-hash"] = _suffix(self.name, self.version, length=9)
            kind, owner = "ReplicaSet", f"{self.name}-{labels['pod-template-hash']}"
        name = f"{owner}-{number if kind == 'StatefulSet' else _suffix(owner, str(number), length=5)}"
        gpus = {GPU: str(self.gpus)} if self.gpus else {}
        container = {
            "name": self.name,
            "image": f"registry.example/{self.namespace}/{self.name}:{self.version}",
            "resources": {"requests": {"cpu": self.cpu, "memory": self.memory, **gpus}, "limits": gpus},
        }
        spec = {"containers": [container], **self.spec}
        if kind == "StatefulSet":
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
        reference = {"kind": kind, "name": owner, "uid": uid_of(kind, owner), "controller": True}
        metadata = {"name": name, "namespace": self.namespace, "labels": labels, "ownerReferences": [reference]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def uid_of(*identity: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(identity)))


def node(name: str, pool: str, zone: str, allocatable: Manifest, taint: str, labels: dict[str, str]) -> Manifest:
    key, _, value = taint.partition("=")
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {HOSTNAME: name, ZONE: zone, POOL: pool, "kubernetes.io/os": "linux", **labels},
        },
        "spec": {"taints": [{"key": key, "value": value, "effect": "NoSchedule"}] if taint else []},
        "status": {"allocatable": {"pods": "110", **allocatable}, "nodeInfo": {"kubeletVersion": f"v{RELEASE}"}},
    }


def on_pool(pool: str, taint: str = "") -> Manifest:
    tolerations = [{"key": taint.partition("=")[0], "operator": "Exists"}] if taint else []
    return {"nodeSelector": {POOL: pool}, "tolerations": tolerations}


def one_per_node(app: str) -> Manifest:
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def across_zones(app: str, otherwise: str) -> Manifest:
    selector = {"matchLabels": {"app": app}}
    constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": otherwise, "labelSelector": selector}
    return {"topologySpreadConstraints": [constraint]}


def cordoned(manifest: Manifest) -> Manifest:
    taints = [*manifest.get("spec", {}).get("taints", ())]
    taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
    return merge_patch(manifest, {"spec": {"unschedulable": True, "taints": taints}})


def priority_class(name: str, value: int) -> Manifest:
    return {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}


def storage_class() -> Manifest:
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": STORAGE_CLASS},
        "provisioner": _DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }


def bound_disk(namespace: str, claim: str, zone: str) -> list[Manifest]:
    """A claim and its volume, which only nodes of one zone can attach."""
    volume = f"pvc-{uid_of(namespace, claim)[:8]}"
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": STORAGE_CLASS}
    in_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    return [
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": volume},
            "spec": {
                **shared,
                "capacity": {"storage": "200Gi"},
                "claimRef": {"namespace": namespace, "name": claim},
                "csi": {"driver": _DRIVER, "volumeHandle": volume},
                "nodeAffinity": {"required": in_zone},
            },
            "status": {"phase": "Bound"},
        },
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": claim, "namespace": namespace, "annotations": bound},
            "spec": {**shared, "resources": {"requests": {"storage": "200Gi"}}, "volumeName": volume},
            "status": {"phase": "Bound"},
        },
    ]


def _suffix(*identity: str, length: int) -> str:
    alphabet = "bcdfghjklmnpqrstvwxz2456789"  # as in the names that controllers generate
    digest = hashlib.blake2b("/".join(identity).encode(), digest_size=length).digest()
    return "".join(alphabet[byte % len(alphabet)] for byte in digest)
