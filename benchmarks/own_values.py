"""The ways in which the pods of one workload differ in real clusters. Each function edits a placed pod in place."""

from scheduling.kube.placement import REQUIRED
from scheduling.kube.pod import node_pin

INDEX = "batch.kubernetes.io/job-completion-index"


def stateful(pod, number):
    metadata, spec = pod["metadata"], pod["spec"]
    metadata["ownerReferences"][0]["kind"] = "StatefulSet"
    metadata["labels"] |= {
        "statefulset.kubernetes.io/pod-name": metadata["name"],
        "apps.kubernetes.io/pod-index": str(number),
    }
    spec |= {"hostname": metadata["name"], "subdomain": metadata["labels"]["app"]}
    spec["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": f"data-{metadata['name']}"}})


def indexed(pod, number):
    metadata = pod["metadata"]
    metadata["ownerReferences"][0] |= {"apiVersion": "batch/v1", "kind": "Job"}
    metadata["labels"][INDEX] = metadata["annotations"][INDEX] = str(number)
    pod["spec"]["hostname"] = metadata["name"]


def daemon(pod, number):
    pod["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet"
    pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: node_pin(pod["spec"]["nodeName"])}


def configured(pod, number):
    pod["metadata"]["annotations"]["cni.example/podIP"] = f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}/32"
    pod["spec"]["containers"][0]["env"][0]["value"] = f"shard-{number}"


def runner(pod, number):
    """A CI job's pod has an owner and labels of its own."""
    metadata, job = pod["metadata"], f"job-{number}"
    metadata["ownerReferences"][0] |= {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": metadata["uid"]}
    metadata["labels"] |= {"job-name": job, "batch.kubernetes.io/controller-uid": metadata["uid"]}
    configured(pod, number)


def autoscaled(pod, number):
    """A vertical autoscaler sets memory to the byte. The pod's status shares this mapping, and so follows."""
    requests = pod["spec"]["containers"][0]["resources"]["requests"]
    requests["memory"] = str((int(requests["memory"].removesuffix("Mi")) << 20) - number)
    pod["metadata"]["annotations"]["vpaUpdates"] = "Pod resources updated: container 0: cpu request, memory request"


SIX_WAYS = (stateful, indexed, daemon, configured, runner, autoscaled)
OWN_SHAPES = (runner, autoscaled)  # these differ in what a scheduler reads, so each pod is parsed and stored in full
