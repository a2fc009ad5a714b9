"""What a new node looks like: a cleaned copy of a sample, with the pods and objects that come with every such node."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice

from msgspec import structs

from scheduling.controllers.pod_making import PodMaker, renamed
from scheduling.engine.demand import demand_of
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.known_taints import is_passing_taint, known_taint
from scheduling.kube.manifest import Manifest, Resource, merge_patch, section
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_daemon, is_tied_to_node

MAX_NODES = 5_000
_NAMING = ("node", "nodename", "node-name", "nodeid", "hostname")


@dataclass(frozen=True, slots=True, eq=False)
class NodeTemplate:
    node: Node
    pods: Sequence[Pod] = ()  # DaemonSet and mirror pods
    attachments: Sequence[Resource] = ()  # its CSINode and ResourceSlices

    def room(self, release: Release) -> dict[str, int]:
        """Returns what the node offers beside the pods that it starts with."""
        left = Counter(self.node.allocatable)
        for pod in self.pods:
            left.subtract(demand_of(pod.shape, release.accounting).requests | {"pods": 1})
        return {resource: max(amount, 0) for resource, amount in left.items()}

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
    """Returns a sound node of the most common kind, or of the smallest of those. Names decide only among equals."""
    sound = list(filter(_is_sound, nodes)) or nodes
    sound = [node for node in sound if not any(is_passing_taint(taint.key) for taint in node.taints)] or sound
    kinds = [kind_of_node(node) for node in sound]
    counts = Counter(kinds)
    return sound[kinds.index(min(counts, key=lambda kind: (-counts[kind], kind)))]


def samples_by_zone(nodes: Sequence[Node]) -> list[Node]:
    """Returns the best sample in each zone, the zone with the fewest nodes first."""
    by_zone = defaultdict(list)
    for node in nodes:
        by_zone[node.zone].append(node)
    return [best_sample(by_zone[zone]) for zone in sorted(by_zone, key=lambda zone: (len(by_zone[zone]), zone))]


def kind_of_node(node: Node) -> tuple[object, ...]:
    """Returns what a copy of the node would offer, in a form that sorts by size."""
    room, own = node.allocatable, own_labels(node)
    labels = tuple(sorted(item for item in node.labels.items() if item[0] not in own))
    taints = tuple(sorted(taint for taint in node.taints if not is_passing_taint(taint.key)))
    return room.get("cpu", 0), room.get("memory", 0), tuple(sorted(room.items())), taints, labels


def _is_sound(node: Node) -> bool:
    conditions = section(node.manifest, "status").get("conditions", ())
    return (
        all(each.get("status") == "True" for each in conditions if each.get("type") == "Ready")
        and not node.unschedulable
        and "deletionTimestamp" not in node.manifest["metadata"]
        and not any(t.blocks and (known := known_taint(t.key)) and known.phase == "shut-down" for t in node.taints)
    )


def free_names(snapshot: Snapshot, stem: str, start: int = 1) -> Iterator[str]:
    """Yields the unused names that end in a number from `start` on."""
    prefix = f"{_stem(stem)}-new-"
    names = (f"{prefix}{number}" for number in count(start))
    return (name for name in names if name not in snapshot.nodes.row_of and not snapshot.pods_on(name))


def copies_of(templates: Sequence[NodeTemplate], count: int, snapshot: Snapshot) -> list[tuple[NodeTemplate, str]]:
    """Names so many new nodes, taking the templates in turn."""
    names = {_stem(each.node.name): free_names(snapshot, each.node.name) for each in templates}
    return [(each, next(names[_stem(each.node.name)])) for each in islice(cycle(templates), count)]


def _stem(name: str) -> str:
    return name[:50].rstrip(".-")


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
