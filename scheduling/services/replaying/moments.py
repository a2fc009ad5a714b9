"""Two moments of a cluster side by side: nodes, taints, pods, backlog and capacity. It builds no snapshot."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.taints import CORDON, Taint
from scheduling.models import Cluster, NodeVersion, PodVersion, Revision
from scheduling.services import inventory
from scheduling.services.archive import select
from scheduling.services.dashboard.capacity import CapacityGroup, main_resources
from scheduling.services.dashboard.triage import counts_by_cause
from scheduling.services.history.reading import only_at
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.inventory import NodeSummary
from scheduling.text.words import show_amount

MOST_LISTED = 100
_POD_CHANGES = ("arrived", "left", "placed", "moved")
_EXAMPLES = 3


class MomentFigures(Struct):
    revision: int
    at: str
    nodes: int
    cordoned: int
    pods: int
    pending: int


class NodeDetailChange(Struct):
    aspect: str
    name: str
    before: Any
    after: Any


class NodeChange(Struct):
    name: str
    pool: str
    zone: str
    change: str
    details: list[NodeDetailChange]

    def __str__(self) -> str:
        return "; ".join(map(_in_words, self.details)) or self.change


class ChangedNodes(Struct):
    added: int
    removed: int
    changed: int
    items: list[NodeChange]


class TaintCount(Struct):
    taint: str
    before: int
    after: int


class PodCounts(Struct):
    arrived: int
    left: int
    placed: int
    moved: int


class WorkloadChanges(PodCounts):
    namespace: str
    kind: str
    name: str
    examples: list[dict[str, str]]


class PodChanges(PodCounts):
    workload_count: int
    workloads: list[WorkloadChanges]


class CauseCount(Struct):
    key: str
    category: str
    title: str
    before: int = 0
    after: int = 0


class CapacityChange(Struct):
    """What is `allocatable`, `requested` and `free` on the nodes in service."""

    resource: str
    before: dict[str, int]
    after: dict[str, int]


class Moments(Struct):
    """What differs between two moments. The lists are cut short, and the counts are whole."""

    before: MomentFigures
    after: MomentFigures
    nodes: ChangedNodes
    taints: list[TaintCount]
    pods: PodChanges
    backlog: list[CauseCount]
    capacity: list[CapacityChange]


class _Place(NamedTuple):
    node: str
    workload: tuple[str, str, str]  # namespace, kind and name


def compare_moments(cluster: Cluster, before: Revision, after: Revision) -> Moments:
    """Compares two revisions, either of which may be the earlier."""
    numbers = before.number, after.number
    nodes, changed = inventory.node_summaries_at(cluster, numbers), list(_node_changes(cluster, *numbers))
    counts = Counter(node.change for node in changed)
    node_changes = ChangedNodes(counts["added"], counts["removed"], counts["changed"], changed[:MOST_LISTED])
    figures, pods = (_figures(before, nodes[0]), _figures(after, nodes[1])), _pods(cluster, *numbers)
    return Moments(*figures, node_changes, _taints(nodes), pods, _backlog(cluster, numbers), _capacity(nodes))


def _figures(row: Revision, nodes: list[NodeSummary]) -> MomentFigures:
    cordoned = sum(node.unschedulable for node in nodes)
    return MomentFigures(row.number, row.at.isoformat(), len(nodes), cordoned, row.pods, row.pending)


def _node_changes(cluster: Cluster, before: int, after: int) -> Iterator[NodeChange]:
    old, new = (
        {
            node.name: node
            for node in inventory.nodes(cluster, here).exclude(from_revision__lte=there, to_revision__gt=there)
        }
        for here, there in ((before, after), (after, before))
    )
    for change, names in (("removed", old.keys() - new.keys()), ("added", new.keys() - old.keys())):
        for node in (old.get(name) or new[name] for name in sorted(names)):
            yield NodeChange(node.name, node.pool, node.zone, change, [])
    for node in (new[name] for name in sorted(old.keys() & new.keys())):
        if details := list(_details(old[node.name], node)):
            yield NodeChange(node.name, node.pool, node.zone, "changed", details)


def _details(old: NodeVersion, new: NodeVersion) -> Iterator[NodeDetailChange]:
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
            yield NodeDetailChange(aspect, name, was, now)


def _taints(nodes: list[list[NodeSummary]]) -> list[TaintCount]:
    """Counts the nodes that bear each taint, where that differs."""
    old, new = (Counter(str(taint) for node in side for taint in node.taints) for side in nodes)
    changed = sorted(
        (taint for taint in old | new if old[taint] != new[taint]), key=lambda t: (-abs(old[t] - new[t]), t)
    )
    return [TaintCount(taint, old[taint], new[taint]) for taint in changed[:MOST_LISTED]]


def _pods(cluster: Cluster, before: int, after: int) -> PodChanges:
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
    entries = []
    for (namespace, kind, name), pods in busiest:
        examples = [{"pod": key, "change": how} for how, keys in pods.items() for key in keys[:_EXAMPLES]]
        counts = {how: len(keys) for how, keys in pods.items()}
        entries.append(WorkloadChanges(**counts, namespace=namespace, kind=kind, name=name, examples=examples))
    totals = {how: sum(len(pods[how]) for pods in workloads.values()) for how in _POD_CHANGES}
    return PodChanges(**totals, workload_count=len(workloads), workloads=entries)


def _only_at(cluster: Cluster, here: int, there: int) -> dict[tuple[str, str], _Place]:
    """Returns, by key and uid, the pods that are in another form at the other revision, or not in it."""
    rows = only_at(select(PodVersion, cluster).visible(), here, there)
    columns = ("namespace", "name", "uid", "node_name", "shape__workload_kind", "shape__workload_name")
    with collector_paused():
        return {
            (f"{namespace}/{name}", uid): _Place(node, (namespace, kind, workload))
            for namespace, name, uid, node, kind, workload, phase in rows.rows(*columns, "phase")
            if phase not in FINISHED_PHASES
        }


def _backlog(cluster: Cluster, numbers: tuple[int, int]) -> list[CauseCount]:
    causes: dict[str, CauseCount] = {}
    for side, number in zip(("before", "after"), numbers, strict=True):
        for key, category, title, pods in counts_by_cause(cluster, number):
            setattr(causes.setdefault(key, CauseCount(key, category, title)), side, pods)
    return sorted(causes.values(), key=lambda cause: -abs(cause.after - cause.before))[:MOST_LISTED]


def _capacity(nodes: list[list[NodeSummary]]) -> list[CapacityChange]:
    resources = [*main_resources([*nodes[0], *nodes[1]]), "pods"]
    old, new = (
        [
            {"allocatable": s.allocatable, "requested": s.requested, "free": s.free}
            for s in CapacityGroup((), side, resources).shares
        ]
        for side in nodes
    )
    return [CapacityChange(*each) for each in zip(resources, old, new, strict=True)]


def _in_words(detail: NodeDetailChange) -> str:
    name, was, now = detail.name, detail.before, detail.after
    match detail.aspect:
        case "cordon":
            return "cordoned" if now else "uncordoned"
        case "taint":
            return f"tainted {name}" if now else f"cleared of taint {name}"
        case "allocatable":
            return f"{name} {show_amount(name, was or 0)} → {show_amount(name, now or 0)}"
        case "label" if was is None or now is None:
            return f"labelled {name}={now}" if was is None else f"lost label {name}={was}"
    return f"{name or detail.aspect} {was} → {now}"
