"""What the scenarios are made of."""

from typing import NamedTuple

from tests.engine.manifests import REQUIRED, ZONE, container, device_claim, node, obj, pod, term, volume

GPU = "nvidia.com/gpu"
DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


class Scenario(NamedTuple):
    objects: list
    key: str
    cause: list  # phrases
    first_fix: str  # empty if there is none
    next_step: str = ""


def offering(name, extra, **options):
    room = {"cpu": "4", "memory": "16Gi", "pods": "110", **extra}
    return node(name, status={"allocatable": room, "capacity": room}, **options)


def gpu_pod(name, count, **spec):
    resources = {"requests": {GPU: str(count)}, "limits": {GPU: str(count)}}
    return pod(name, containers=[{"name": "main", "image": "app:1", "resources": resources}], **spec)


def listening(name, **spec):
    return pod(name, containers=[container() | {"ports": [{"containerPort": 80, "hostPort": 8080}]}], **spec)


def spreading(name, key=ZONE, constraint=None, **spec):
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(key, app="web"), **(constraint or {})}
    return pod(name, labels={"app": "web"}, topologySpreadConstraints=[rule], **spec)


def avoiding(name, rule, **spec):
    return pod(name, affinity={"podAntiAffinity": {REQUIRED: [rule]}}, **spec)


def zonal_volume(zone):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    return csi_volume("disk", nodeAffinity={"required": {"nodeSelectorTerms": terms}})


def csi_volume(name, **spec):
    return volume(name, csi={"driver": "csi.example.com", "volumeHandle": name}, **spec)


def owned(manifest, kind="ReplicaSet", name="owner"):
    uid = "0b0e7a36-0000-4000-8000-000000000002"
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def priority_class(name, value, **fields):
    return obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def held_device():
    result = {"request": "r", "driver": "gpu.example.com", "pool": "a", "device": "d0"}
    user = {"resource": "pods", "name": "old", "uid": "0b0e7a36-0000-4000-8000-000000000001"}
    return device_claim("held") | {"status": {"allocation": {"devices": {"results": [result]}}, "reservedFor": [user]}}
