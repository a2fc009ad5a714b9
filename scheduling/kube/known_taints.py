"""The taints that are not reservations: who sets and clears each, and what to check.

Tolerating or removing one of these only puts pods on a node that cannot run them.
"""

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple

from scheduling.kube.taints import CORDON


class KnownTaint(NamedTuple):
    patterns: tuple[str, ...]  # of its key
    phase: Literal["condition", "start-up", "shut-down", "virtual"]
    state: str  # completes "the node is ..."
    owner: str  # who clears it; on a virtual node, who sends pods there
    advice: str
    agents: tuple[str, ...] = ()  # words in the name of the owner's pod on the node


def _condition(name: str, state: str, advice: str) -> KnownTaint:
    return KnownTaint((f"node.kubernetes.io/{name}",), "condition", state, "the node controller", advice)


_AGENT = "Read its logs, check that it may patch nodes, and restart it"
_REPLACED = "Check that a replacement is coming"
_CLUSTER_AUTOSCALER = "-taint.cluster-autoscaler.kubernetes.io/*"
# The first that matches a key counts.
KNOWN_TAINTS = (
    KnownTaint((CORDON.key,), "condition", "cordoned", "whoever cordoned it", "Find out why"),
    _condition("not-ready", "not ready", "Check its kubelet, container runtime and network plugin"),
    _condition(
        "unreachable", "unreachable", "Check that the machine is up, and that its kubelet reaches the API server"
    ),
    _condition("memory-pressure", "under memory pressure", "Find the pods that use more memory than they request"),
    _condition("disk-pressure", "under disk pressure", "Free space on its disk: images, logs and emptyDir volumes"),
    _condition("pid-pressure", "under PID pressure", "Find the pod that leaks processes"),
    _condition("network-unavailable", "without a network", "Check its network plugin and the cloud's routes"),
    KnownTaint(
        ("node.kubernetes.io/out-of-service",),
        "shut-down",
        "marked out of service",
        "whoever marked it",
        "Check that the machine has recovered",
    ),
    _condition("*", "unhealthy", "Read its conditions"),
    KnownTaint(
        ("ebs.csi.aws.com/agent-not-ready",),
        "start-up",
        "waiting for the EBS CSI driver",
        "the driver's node pod",
        _AGENT,
        ("ebs-csi-node",),
    ),
    KnownTaint(
        ("efs.csi.aws.com/agent-not-ready",),
        "start-up",
        "waiting for the EFS CSI driver",
        "the driver's node pod",
        _AGENT,
        ("efs-csi-node",),
    ),
    KnownTaint(
        ("*csi*/agent-not-ready",), "start-up", "waiting for a CSI driver", "the driver's node pod", _AGENT, ("csi",)
    ),
    KnownTaint(
        ("node.cilium.io/agent-not-ready", "*/cilium-agent-not-ready"),
        "start-up",
        "waiting for Cilium",
        "cilium-operator, once the node's Cilium agent is ready",
        "Read the logs of both, and restart the agent",
        ("cilium",),
    ),
    KnownTaint(
        ("cni.istio.io/not-ready",),
        "start-up",
        "waiting for Istio's CNI",
        "istiod, once the node's istio-cni pod is ready",
        "Read the logs of both, and restart the istio-cni pod",
        ("istio-cni",),
    ),
    KnownTaint(
        ("karpenter.sh/unregistered",),
        "start-up",
        "not yet registered by Karpenter",
        "Karpenter",
        "Read its logs, and the conditions of the node's NodeClaim",
    ),
    KnownTaint(
        ("node.cloudprovider.kubernetes.io/uninitialized",),
        "start-up",
        "not yet initialised",
        "the cloud controller manager",
        "Check that it runs, and read its logs for the node's provider ID",
    ),
    KnownTaint(
        ("node.cluster.x-k8s.io/uninitialized",),
        "start-up",
        "not yet initialised",
        "Cluster API",
        "Read the conditions of the node's Machine",
    ),
    KnownTaint(
        (
            "*/agent-not-ready",
            "*/not-ready",
            "readiness.k8s.io/*",
            f"startup{_CLUSTER_AUTOSCALER}",
            f"ignore{_CLUSTER_AUTOSCALER}",
        ),
        "start-up",
        "still starting",
        "the agent that its key names",
        _AGENT,
    ),
    KnownTaint(
        (f"status{_CLUSTER_AUTOSCALER}", "NodeWithImpairedVolumes"),
        "condition",
        "set aside for now",
        "whatever set it",
        "Read the node's events",
    ),
    KnownTaint(
        ("karpenter.sh/disrupted", "karpenter.sh/disruption"),
        "shut-down",
        "being removed by Karpenter",
        "Karpenter",
        f"{_REPLACED}, among its NodeClaims",
    ),
    KnownTaint(
        ("ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"),
        "shut-down",
        "being scaled down",
        "cluster-autoscaler",
        "Check in its status that it is running and can scale up",
    ),
    KnownTaint(
        ("node.cloudprovider.kubernetes.io/*",),
        "shut-down",
        "shut down",
        "the cloud controller manager",
        "Start the machine, or replace it",
    ),
    KnownTaint(
        ("cloud.google.com/impending-node-termination", "aws-node-termination-handler/*"),
        "shut-down",
        "about to be terminated",
        "the cloud's termination handler",
        _REPLACED,
    ),
    KnownTaint(
        ("eks.amazonaws.com/compute-type",),
        "virtual",
        "a Fargate node, made for one pod",
        "EKS, for pods that match a Fargate profile when they are created",
        "To run it on Fargate, add a profile for its namespace and labels, and then re-create the pod",
    ),
    KnownTaint(
        ("virtual-kubelet.io/*",),
        "virtual",
        "a virtual node",
        "its virtual kubelet's provider",
        "Check in the provider's docs whether it can run this pod",
    ),
)


@lru_cache(maxsize=1024)
def known_taint(key: str) -> KnownTaint | None:
    """Returns what is known of a taint, or None for one that reserves its node for some pods."""
    return next((known for known in KNOWN_TAINTS if any(fnmatchcase(key, each) for each in known.patterns)), None)


def is_passing_taint(key: str) -> bool:
    """Returns whether a taint tells of what one node is going through, so that a new node would not keep it."""
    return (known := known_taint(key)) is not None and known.phase != "virtual"
