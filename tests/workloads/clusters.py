"""Small exports with the statuses that kubelets and controllers write."""

from scheduling.kube.manifest import merge_patch
from tests.engine.manifests import bound_claim, mounting, node, obj, volume
from tests.whatif.workloads import exported, running_deployment, template

NOON = "2025-06-01T12:00:00Z"
BASE = [
    node("a"),
    node("b"),
    obj("v1", "Namespace", "default"),
    obj("scheduling.k8s.io/v1", "PriorityClass", "p", value=1),
]
DISK = [volume("disk", csi={"driver": "ebs", "volumeHandle": "disk"}), bound_claim("data", "disk")]
WITH_DISK = template("web", volumes=mounting("data"))


def cluster(*objects):
    """A full export of two nodes of 4 CPU. A pod with no status of its own is running, if it has a node."""
    dated = [merge_patch({"metadata": {"creationTimestamp": NOON}}, each) for each in (*BASE, *objects)]
    running = {"status": {"phase": "Running"}}
    return exported(*(running | each if each.get("spec", {}).get("nodeName") else each for each in dated))


def with_status(manifest, **status):
    return manifest | {"status": status}


def quota(used, **hard):
    return obj("v1", "ResourceQuota", "team", "default", spec={"hard": hard}, status={"hard": hard, "used": used})


def short_deployment(replicas, running, message="", name="web"):
    """It wants `replicas`, and its ReplicaSet has made only some."""
    deployment, replica_set, *pods = running_deployment(name, ["a"] * running, template(name, "100m"))
    failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "lastTransitionTime": NOON}
    status = {
        "replicas": running,
        "observedGeneration": 1,
        "conditions": [failure | {"message": message}] * bool(message),
    }
    return [
        *(merge_patch(each, {"spec": {"replicas": replicas}, "status": status}) for each in (deployment, replica_set)),
        *pods,
    ]


def event(about, reason, message, time=NOON):
    involved = {"apiVersion": about["apiVersion"], "kind": about["kind"], "name": about["metadata"]["name"]}
    fields = {"involvedObject": involved, "reason": reason, "message": message, "lastTimestamp": time}
    return obj("v1", "Event", f"{reason.lower()}.{time[11:13]}", "default", type="Warning", **fields)
