"""How another pod stands to a pending one: whether it is a replica of it, and whether it can be evicted."""

from scheduling.kube.pod import Pod
from scheduling.kube.workloads import Find, is_tied_to_node, workload_of

_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash", "version", "app.kubernetes.io/version")


def can_evict(pod: Pod) -> bool:
    return bool(pod.node_name) and (pod.shape.terminating or not is_tied_to_node(pod))


def is_replica(other: Pod, pod: Pod, find: Find) -> bool:
    """Returns whether both belong to one workload. Pods without an owner are told by their labels."""
    if other.namespace != pod.namespace:
        return False
    if pod.shape.owner or other.shape.owner:
        return workload_of(other, find) == workload_of(pod, find)
    return bool(labels := _lasting_labels(pod)) and labels == _lasting_labels(other)


def is_older_replica(other: Pod, pod: Pod, find: Find) -> bool:
    """Returns whether it is a replica of an older revision. A pending pod is taken to be of the newest."""
    return is_replica(other, pod, find) and _revision(other) != _revision(pod)


def _lasting_labels(pod: Pod) -> dict[str, str]:
    labels = pod.shape.manifest["metadata"].get("labels", {})
    return {key: value for key, value in labels.items() if key not in _REVISION_LABELS}


def _revision(pod: Pod) -> list[str | None]:
    return [*map(pod.labels.get, _REVISION_LABELS), *(container.image for container in pod.shape.containers)]
