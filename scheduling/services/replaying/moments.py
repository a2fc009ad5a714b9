"""Two moments of a cluster side by side: nodes, taints, pods, backlog and capacity. It builds no snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from scheduling.kube.collector import collector_paused
from scheduling.kube.manifest import Manifest
from scheduling.kube.taints import CORDON, Taint
from scheduling.models import Cluster, NodeVersion, Revision
from scheduling.services import bulk, inventory
from scheduling.services.dashboard.capacity import NodeGroup, main_resources
from scheduling.services.dashboard.triage import counts_by_cause
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.inventory import NodeSummary

MOST_LISTED = 100
_POD_CHANGES = ("arrived", "left", "placed", "moved")
_EXAMPLES = 3


class _Place(NamedTuple):
    node: str
    workload: tuple[str, str, str]  # namespace, kind and name


def compare_moments(cluster: Cluster, before: Revision, after: Revision) -> Manifest:
    """Either may be the earlier one. The lists are cut short, and the counts are whole."""
    numbers = before.number, after.number
    nodes = inventory.node_summaries_at(cluster, numbers)
    changed = list(_node_changes(cluster, *numbers))
    return {
        "before": _figures(before, nodes[0]),
        "after": _figures(after, nodes[1]),
        "nodes": {
            **{kind: sum(node["change"] == kind for node in changed) for kind in ("added", "removed", "changed")},
            "items": changed[:MOST_LISTED],
        },
        "taints": _taints(nodes),
        "pods": _pods(cluster, *numbers),
        "backlog": _backlog(cluster, numbers),
        "capacity": _capacity(nodes),
    }


def _figures(revision: Revision, nodes: list[NodeSummary]) -> Manifest:
    return {
        "revision": revision.number,
        "at": revision.at.isoformat(),
        "nodes": len(nodes),
        "cordoned": sum(node.unschedulable for node in nodes),
        "pods": revision.pods,
        "pending": revision.pending,
    }


def _node_changes(cluster: Cluster, before: int, after: int) -> Iterator[Manifest]:
    old, new = (
        {
            node.name: node
            for node in inventory.nodes(cluster, here).exclude(from_revision__lte=there, to_revision__gt=there)
        }
        for here, there in ((before, after), (after, before))
    )
    for change, names in (("removed", old.keys() - new.keys()), ("added", new.keys() - old.keys())):
        for node in (old.get(name) or new[name] for name in sorted(names)):
            yield {"name": node.name, "pool": node.pool, "zone": node.zone, "change": change, "details": []}
    for node in (new[name] for name in sorted(old.keys() & new.keys())):
        if details := list(_details(old[node.name], node)):
            yield {"name": node.name, "pool": node.pool, "zone": node.zone, "change": "changed", "details": details}


def _details(old: NodeVersion, new: NodeVersion) -> Iterator[Manifest]:
    def aspects(node: NodeVersion) -> dict[tuple[str, str], object]:
        taints = {Taint.parse(taint) for taint in node.taints} - {CORDON}
        return {
            ("cordon", ""): node.unschedulable or None,
            **{("taint", str(taint)): True for taint in taints},
            **{("allocatable", resource): amount for resource, amount in node.allocatable.items()},
            **{("label", key): value for key, value in node.labels.items()},
            ("kubelet", ""): node.kubelet_version,
        }

    had, has = aspects(old), aspects(new)
    for aspect, name in sorted(had.keys() | has.keys()):
        if (was := had.get((aspect, name))) != (now := has.get((aspect, name))):
            yield {"aspect": aspect, "name": name, "before": was, "after": now}


def _taints(nodes: list[list[NodeSummary]]) -> list[Manifest]:
    """How many nodes bear each taint, where that differs."""
    old, new = (Counter(str(taint) for node in side for taint in node.taints) for side in nodes)
    changed = sorted(
        (taint for taint in old | new if old[taint] != new[taint]), key=lambda t: (-abs(old[t] - new[t]), t)
    )
    return [{"taint": taint, "before": old[taint], "after": new[taint]} for taint in changed[:MOST_LISTED]]


def _pods(cluster: Cluster, before: int, after: int) -> Manifest:
    old, new = _only_at(cluster, before, after), _only_at(cluster, after, before)
    workloads: dict[tuple[str, str, str], dict[str, list[str]]] = defaultdict(
        lambda: {kind: [] for kind in _POD_CHANGES}
    )
    for pod in sorted(old.keys() | new.keys()):
        was, now = old.get(pod), new.get(pod)
        if was is None or now is None:
            workloads[(was or new[pod]).workload]["left" if was else "arrived"].append(pod[0])
        elif was.node != now.node:
            workloads[now.workload]["moved" if was.node else "placed"].append(pod[0])
    busiest = sorted(workloads.items(), key=lambda each: -sum(map(len, each[1].values())))[:MOST_LISTED]
    return {
        **{kind: sum(len(pods[kind]) for pods in workloads.values()) for kind in _POD_CHANGES},
        "workload_count": len(workloads),
        "workloads": [
            dict(zip(("namespace", "kind", "name"), workload, strict=True))
            | {kind: len(keys) for kind, keys in pods.items()}
            | {"examples": [{"pod": key, "change": kind} for kind, keys in pods.items() for key in keys[:_EXAMPLES]]}
            for workload, pods in busiest
        ],
    }


def _only_at(cluster: Cluster, here: int, there: int) -> dict[tuple[str, str], _Place]:
    """By key and uid, the pods that are in another form at the other revision, or not in it."""
    span = (min(here, there) + 1, max(here, there))
    changed = {"from_revision__range" if here > there else "to_revision__range": span}
    rows = inventory.pod_versions(cluster).filter(**changed).exclude(phase__in=FINISHED_PHASES)
    rows = rows.exclude(to_revision__lte=here).exclude(from_revision__gt=here)
    columns = ("namespace", "name", "uid", "node_name", "shape__workload_kind", "shape__workload_name")
    with collector_paused():
        return {
            (f"{namespace}/{name}", uid): _Place(node, (namespace, kind, workload))
            for namespace, name, uid, node, kind, workload in bulk.fetch(rows, *columns)
        }


def _backlog(cluster: Cluster, numbers: tuple[int, int]) -> list[Manifest]:
    causes: dict[str, Manifest] = {}
    for side, number in zip(("before", "after"), numbers, strict=True):
        for key, category, title, pods in counts_by_cause(cluster, number):
            blank = {"key": key, "category": category, "title": title, "before": 0, "after": 0}
            causes.setdefault(key, blank)[side] = pods
    return sorted(causes.values(), key=lambda cause: -abs(cause["after"] - cause["before"]))[:MOST_LISTED]


def _capacity(nodes: list[list[NodeSummary]]) -> list[Manifest]:
    resources = [*main_resources([*nodes[0], *nodes[1]]), "pods"]
    old, new = (
        [
            {"allocatable": s.allocatable, "requested": s.requested, "free": s.free}
            for s in NodeGroup((), side, resources).shares
        ]
        for side in nodes
    )
    return [{"resource": name, "before": was, "after": now} for name, was, now in zip(resources, old, new, strict=True)]
