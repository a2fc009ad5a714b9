"""An export of a large cluster whose pods are as bulky as real ones, about 4.7 KB each."""

import json
import random
import uuid
from itertools import chain

from benchmarks.workloads import APPS, constraints, is_pending, pod_spec, replica_set, workload

CREATED = "2026-01-01T00:00:00Z"


def write_export(path, nodes, placed, pending, ways=()):
    """No two pending pods are alike, and none fits: each is short of CPU or memory, or has a selector with a slip.

    Placed pods are replicas, unless `ways` from `own_values` are given: each workload's then differ in one of them.
    """
    rng = random.Random(1)
    with path.open("w") as file:
        file.write('{"apiVersion":"v1","items":[')
        for number, obj in enumerate(
            chain(workload("mixed", nodes, placed, pending, seed=1), podless_workloads(nodes))
        ):
            obj["metadata"] |= {
                "uid": str(uuid.UUID(int=rng.getrandbits(128))),
                "creationTimestamp": CREATED,
                "resourceVersion": str(number),
            }
            if is_pending(obj):
                make_unschedulable(obj, number)
            written = bulky(obj, rng) if obj["kind"] == "Pod" else obj
            if ways and obj["kind"] == "Pod" and not is_pending(obj):
                ways[app_of(obj) % len(ways)](written, number)
            file.write("," * bool(number) + json.dumps(written, separators=(",", ":")))
        file.write('],"kind":"List"}')


def podless_workloads(count):
    """Deployments that make the list of workloads long. A quota refuses one in fifty, and the others want no pods."""
    hard = {"hard": {"pods": "0"}}
    metadata, status = {"name": "team", "namespace": "locked"}, hard | {"used": {"pods": "0"}}
    yield {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": hard, "status": status}
    for app in range(APPS, APPS + count):
        deployment = replica_set(app, pod_spec(app, 100, 128)) | {"kind": "Deployment"}
        deployment["spec"]["replicas"] = 0 if app % 50 else 10
        if deployment["spec"]["replicas"]:
            deployment["metadata"]["namespace"] = "locked"
        yield deployment


def app_of(pod):
    return int(pod["metadata"]["labels"]["app"].split("-")[1])


def make_unschedulable(pod, number):
    spec, app = pod["spec"], app_of(pod)
    requests = spec["containers"][0]["resources"]["requests"]
    spec["tolerations"] = constraints("mixed", 0)["tolerations"]
    if app % 3 == 0:
        spec["nodeSelector"] = {"disk": "NVMe"}
    elif app % 3 == 1:
        requests["cpu"] = f"{30_000 + number % 1999}m"
    else:
        requests["memory"] = f"{125_000 + number % 4999}Mi"


def bulky(pod, rng):
    name, spec = pod["metadata"]["name"], pod["spec"]
    token = f"kube-api-access-{rng.getrandbits(20):05x}"
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1}
    mounts = [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}]
    container = spec["containers"][0] | {
        "args": ["--listen=:8080", "--log-format=json", "--config=/etc/service/config.yaml"],
        "env": [{"name": f"SETTING_NUMBER_{n}", "value": f"value-of-setting-{n}-for-this-service"} for n in range(20)],
        "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": mounts,
    }
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
    ]
    defaults = [
        {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for state in ("not-ready", "unreachable")
    ]
    pod["metadata"]["annotations"] = {"checksum/config": f"{rng.getrandbits(256):064x}", "prometheus.io/scrape": "true"}
    spec |= {"containers": [container], "volumes": [{"name": token, "projected": {"sources": sources}}], "priority": 0}
    spec |= {
        "tolerations": spec.get("tolerations", []) + defaults,
        "schedulerName": "default-scheduler",
        "dnsPolicy": "ClusterFirst",
    }
    if "nodeName" not in spec:
        return pod | {"status": {"phase": "Pending"}}
    started = f"2026-01-01T{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}Z"
    kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    running = {
        "name": "main",
        "containerID": f"containerd://{rng.getrandbits(256):064x}",
        "image": container["image"],
        "imageID": f"{container['image']}@sha256:{'0' * 64}",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": started}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
        "volumeMounts": mounts,
    }
    conditions = [
        {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": started} for kind in kinds
    ]
    status = {
        "phase": "Running",
        "startTime": started,
        "conditions": conditions,
        "containerStatuses": [running],
        "qosClass": "Burstable",
    }
    return pod | {"metadata": pod["metadata"] | {"generateName": name[:-5]}, "status": status}
