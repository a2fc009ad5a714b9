"""What a new node looks like: a cleaned copy of a sample, with the pods and objects that come with every such node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from msgspec import structs

from scheduling.controllers.pod_making import PodMaker, renamed
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource, merge_patch, section
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_daemon, is_tied_to_node

_CONDITIONS = ("not-ready", "unreachable", "unschedulable", "network-unavailable")
_TRANSIENT_TAINTS = frozenset(
    {
        "ToBeDeletedByClusterAutoscaler",
        "DeletionCandidateOfClusterAutoscaler",
        *(f"node.kubernetes.io/{name}" for name in (*_CONDITIONS, "memory-pressure", "disk-pressure", "pid-pressure")),
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cloudprovider.kubernetes.io/shutdown",
        "cloud.google.com/impending-node-termination",
        "NodeWithImpairedVolumes",
    }
)
_PASSING_PREFIXES = tuple(f"{use}-taint.cluster-autoscaler.kubernetes.io/" for use in ("ignore", "startup", "status"))
_NAMING = ("node", "nodename", "node-name", "nodeid", "hostname")


@dataclass(frozen=True, slots=True, eq=False)
class NodeTemplate:
    node: Node
    pods: Sequence[Pod] = ()  # DaemonSet and mirror pods
    attachments: Sequence[Resource] = ()  # its CSINode and ResourceSlices

    def copy(self, name: str) -> list[KubeObject]:
        """Returns a new node with this name, followed by its CSINode, ResourceSlices and pods."""
        old = self.node
        labels = old.labels | dict.fromkeys(own_labels(old), name)
        manifest = old.manifest | {"metadata": old.manifest["metadata"] | {"name": name, "labels": labels}}
        pods = [_placed_copy(pod, old.name, name) for pod in self.pods]
        return [Node.parse(manifest), *(_attached(each, name) for each in self.attachments), *pods]


def own_labels(node: Node) -> list[str]:
    """Returns the keys of the labels that name this node: the hostname, and similar ones from storage drivers."""
    names = (node.name, node.labels.get(HOSTNAME))
    return [HOSTNAME, *(key for key, value in node.labels.items() if value in names and key.lower().endswith(_NAMING))]


def is_own_domain(key: str, node: Node) -> bool:
    """Returns whether a copy of the node would be a new domain of this topology key."""
    return key in node.labels and key in own_labels(node)


def is_passing_taint(key: str) -> bool:
    """Returns whether a taint tells of what one node is going through, so that a new node would not keep it."""
    return key in _TRANSIENT_TAINTS or key.startswith(_PASSING_PREFIXES)


def cleaned(node: Node) -> Node:
    """Returns the node as a new one would start: ready, uncordoned, without transient taints or pulled images."""
    taints = [taint for taint in section(node.manifest, "spec").get("taints", ()) if not is_passing_taint(taint["key"])]
    patch: Manifest = {
        "metadata": dict.fromkeys(("uid", "creationTimestamp", "deletionTimestamp")),
        "spec": {"unschedulable": None, "taints": taints or None},
        "status": {"images": None, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    return Node.parse(merge_patch(node.manifest, patch))


def template_from(snapshot: Snapshot, sample: Node) -> NodeTemplate:
    maker = PodMaker(snapshot)
    pods = [
        maker.successor(pod)
        for pod in sorted(snapshot.pods_on(sample.name), key=lambda pod: pod.key)
        if (is_tied_to_node(pod)) and not pod.shape.terminating
    ]
    slices = [each for each in snapshot.all("ResourceSlice") if each.spec.get("nodeName") == sample.name]
    return NodeTemplate(cleaned(sample), pods, [*filter(None, [snapshot.get("CSINode", sample.name)]), *slices])


def best_sample(nodes: Sequence[Node]) -> Node:
    """Returns the first node that is ready, uncordoned and not being deleted, or else the first node."""
    return next(filter(_is_sound, nodes), nodes[0])


def _is_sound(node: Node) -> bool:
    conditions = section(node.manifest, "status").get("conditions", ())
    return (
        all(each.get("status") == "True" for each in conditions if each.get("type") == "Ready")
        and not node.unschedulable
        and "deletionTimestamp" not in node.manifest["metadata"]
        and not any(taint.key == "ToBeDeletedByClusterAutoscaler" for taint in node.taints)
    )


def free_names(snapshot: Snapshot, stem: str) -> Iterator[str]:
    names = (f"{stem[:50].rstrip('.-')}-new-{number}" for number in count(1))
    return (name for name in names if name not in snapshot.nodes.row_of and not snapshot.pods_on(name))


def _placed_copy(pod: Pod, old_node: str, node: str) -> Pod:
    owner = pod.shape.owner
    stem = owner.name if owner and is_daemon(pod) else pod.name.removesuffix(f"-{old_node}")
    copy = renamed(pod, f"{stem}-{node}"[-253:]).bound_to(node)
    return structs.replace(copy, extras=copy.extras | {"pin": node}) if copy.extras and "pin" in copy.extras else copy


def _attached(attachment: Resource, node: str) -> Resource:
    if attachment.kind == "CSINode":
        return attachment.patched({"metadata": {"name": node, "uid": None, "ownerReferences": None}})
    pool = f"{node}-{section(attachment.spec, 'pool').get('name', '')}"[:253]
    metadata = {"name": f"{node}-{attachment.name}"[:253], "uid": None, "ownerReferences": None}
    return attachment.patched({"metadata": metadata, "spec": {"nodeName": node, "pool": {"name": pool}}})
