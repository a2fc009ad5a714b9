"""Stand-in groups for a cluster whose nodes do not say which group they are in."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from scheduling.controllers.node_cloning import cleaned, own_labels
from scheduling.engine.demand import is_extended
from scheduling.kube.node import Node

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_MOST_GROUPS = 100


def similar_groups(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    """Groups nodes by size, zone, labels and taints, or by size, taints, zone and pool if that makes too many."""
    workers = [node for node in nodes if node.labels.keys().isdisjoint(_CONTROL_PLANE)] or list(nodes)
    groups = _grouped(workers, _shared_labels)
    if len(groups) > _MOST_GROUPS:
        groups = _grouped(workers, lambda node: (node.pool, node.zone))
    short = Counter(_name(members[0], with_size=False) for members in groups)
    named: dict[str, list[Node]] = {}
    for members in groups:
        name = stem = _name(members[0], with_size=short[_name(members[0], with_size=False)] > 1)
        number = 1
        while name in named:
            number += 1
            name = f"{stem}-{number}"
        named[name] = members
    return named


def _grouped(nodes: Sequence[Node], labels: Callable[[Node], Hashable]) -> list[list[Node]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[_size(node), frozenset(cleaned(node).taints if node.taints else ()), labels(node)].append(node)
    return list(groups.values())


def _shared_labels(node: Node) -> Hashable:
    return frozenset((key, node.labels[key]) for key in node.labels.keys() - own_labels(node))


def _size(node: Node) -> str:
    """Returns a size such as `4cpu-16Gi`. Memory is rounded, as machines of one type differ by a few pages."""
    capacity = node.capacity
    extended = [
        f"{amount}{name.rpartition('/')[2]}"
        for name, amount in sorted(capacity.items())
        if amount and is_extended(name)
    ]
    return "-".join(
        (f"{capacity.get('cpu', 0) / 1000:g}cpu", f"{round(capacity.get('memory', 0) / 2**30)}Gi", *extended)
    )


def _name(node: Node, with_size: bool) -> str:
    size = (_size(node), node.labels.get("nvidia.com/gpu.product", "")) if with_size or not node.pool else ()
    return "-".join(filter(None, (node.pool, *size, node.zone)))
