"""Short ways to write manifests that both a real API server and the engine accept."""

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import parse_object
from scheduling.kube.pod import PodParser

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def obj(api_version, kind, name, namespace=None, metadata=None, **body):
    named = {"name": name, **({"namespace": namespace} if namespace else {}), **(metadata or {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": named, **body}


def node(name, cpu="4", memory="16Gi", labels=None, status=None, **spec):
    room = {"cpu": cpu, "memory": memory, "pods": "110"}
    metadata = {"labels": {HOST: name, **(labels or {})}}
    return obj(
        "v1", "Node", name, None, metadata, spec=spec, status={"allocatable": room, "capacity": room, **(status or {})}
    )


def container(name="main", image="app:1", **requests):
    return {"name": name, "image": image, "resources": {"requests": requests}}


def pod(name, cpu="100m", memory="64Mi", labels=None, namespace="default", status=None, **spec):
    spec.setdefault("containers", [container(cpu=cpu, memory=memory)])
    return obj(
        "v1", "Pod", name, namespace, {"labels": labels or {}}, spec=spec, **({"status": status} if status else {})
    )


def term(key=HOST, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}}


def claim(name, storage_class="", size="1Gi", metadata=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    return obj(
        "v1", "PersistentVolumeClaim", name, "default", metadata, spec={"storageClassName": storage_class, **spec}
    )


def bound_claim(name, volume_name, **spec):
    return claim(
        name, metadata={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, volumeName=volume_name, **spec
    )


def volume(name, size="1Gi", phase="Bound", **spec):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], **spec}
    return obj("v1", "PersistentVolume", name, spec=spec, status={"phase": phase})


def local_volume(name, host, size="1Gi"):
    here = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]}]}
    return volume(
        name, size, "Available", storageClassName="local", local={"path": "/d"}, nodeAffinity={"required": here}
    )


def waiting_class(name, provisioner="kubernetes.io/no-provisioner"):
    return obj(
        "storage.k8s.io/v1", "StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
    )


def mounting(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def device_class(name="gpu", **spec):
    return obj("resource.k8s.io/v1", "DeviceClass", name, spec=spec)


def device_slice(host, *devices):
    pool = {"name": host, "generation": 1, "resourceSliceCount": 1}
    named = [{"name": f"d{number}", **device} for number, device in enumerate(devices)]
    spec = {"driver": "gpu.example.com", "nodeName": host, "pool": pool, "devices": named}
    return obj("resource.k8s.io/v1", "ResourceSlice", host, spec=spec)


def device_claim(name, expression=None, constraints=(), **exactly):
    selectors = [{"cel": {"expression": expression}}] if expression else []
    request = {"name": "r", "exactly": {"deviceClassName": "gpu", "selectors": selectors, **exactly}}
    spec = {"devices": {"requests": [request], "constraints": list(constraints)}}
    return obj("resource.k8s.io/v1", "ResourceClaim", name, "default", spec=spec)


def device_of_model(model):
    return {"attributes": {"model": {"string": model}}}


def choosing(name, *choices):
    """A claim with one `firstAvailable` request. A choice may name the `model` that it selects."""

    def written(number, model=None, **amount):
        expression = f'device.attributes["gpu.example.com"].model == "{model}"'
        selectors = [{"cel": {"expression": expression}}] if model else []
        return {"name": f"choice-{number}", "deviceClassName": "gpu", "selectors": selectors, **amount}

    request = {"name": "r", "firstAvailable": [written(number, **choice) for number, choice in enumerate(choices)]}
    return obj("resource.k8s.io/v1", "ResourceClaim", name, "default", spec={"devices": {"requests": [request]}})


def claiming(*claims):
    return [{"name": name, "resourceClaimName": name} for name in claims]


def snapshot_of(*manifests):
    parser = PodParser()
    return Snapshot(parse_object(manifest, parser) for manifest in manifests)


def attempt_of(pending, *manifests, version="1.34"):
    return Scheduler(release_for(version)).schedule(parse_object(pending), snapshot_of(*manifests))


def scores_of(attempt, plugin):
    column = next(column for column in attempt.matrix.scores if column.plugin == plugin)
    return column.normalized.tolist()
