"""What an attempt saw: all of it for a worker, or a few nodes for a web request."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from msgspec.json import decode

from scheduling.diagnosis.node_with_pods import HOLDERS_SHOWN
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod, PodParser
from scheduling.models import OverlayChange, PodVersion, StoredAttempt
from scheduling.services import bulk, history, inventory
from scheduling.services.archive import restore, select
from scheduling.services.attempts.reading import pod_of
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.history.rows import POD_COLUMNS, build_pods, pod_row
from scheduling.services.history.shapes import load_requests

_CHANGE_COLUMNS = ("step", "kind", "key", "shape_id", "body")
Latest = dict[tuple[str, str], tuple[int | None, str]]  # by kind and key: the shape's id, and the body


class SeenNode(NamedTuple):
    node: Node
    pods: list[Pod]
    unlisted: dict[str, int]  # by resource, the holders that are not among `pods`


class _Resident(NamedTuple):
    key: str
    id: int
    shape_id: int


@contextmanager
def state_seen(row: StoredAttempt, cache: dict[str, Any]) -> Iterator[tuple[Snapshot, Pod]]:
    """Gives the snapshot and the pod exactly as the attempt saw them. The snapshot is valid only inside the block."""
    snapshot, parser = history.warm_snapshot(cache, row.cluster, row.revision), history.parser_of(cache)
    pod = pod_of(row, parser)
    put, removed = _built(_latest(_changes(row)), parser)
    with snapshot.trial():
        snapshot.update([*put, pod], removed)
        yield snapshot, pod


def nodes_seen(
    row: StoredAttempt, names: Collection[str], holders_of: Mapping[str, Collection[str]] | None = None
) -> dict[str, SeenNode]:
    """Returns these nodes, with the pods on them, as the attempt saw them.

    Of a node in `holders_of`, only the largest holders of those resources are read: parsing every pod on a page of
    nodes takes longer than all the rest of the page.
    """
    nodes = {node.name: node for node in inventory.nodes_named(row.cluster, row.revision, names)}
    for (_, name), (_, body) in _changes_to(row, [("Node", name) for name in names]).items():
        nodes.pop(name, None)
        if body:
            nodes[name] = Node.parse(decode(body))
    found = {name: SeenNode(node, [], {}) for name, node in nodes.items()}
    if found:
        _add_pods(row, found, holders_of or {})
    return found


def node_summaries_seen(row: StoredAttempt) -> dict[str, tuple[str, str]]:
    """Returns the pool and zone of each node."""
    stored = bulk.fetch(inventory.nodes(row.cluster, row.revision), "name", "pool", "zone")
    groups = {name: (pool, zone) for name, pool, zone in stored}
    put, removed = _built(_latest(_changes(row, kind="Node", node_name="")), PodParser())
    for gone in removed:
        groups.pop(gone.name, None)
    return groups | {node.name: (node.pool, node.zone) for node in cast(list[Node], put)}


def _add_pods(row: StoredAttempt, nodes: dict[str, SeenNode], holders_of: Mapping[str, Collection[str]]) -> None:
    stored, from_overlay = _residents(row, list(nodes))
    requests = load_requests(pod.shape_id for pods in stored.values() for pod in pods)
    ids: set[int] = set()
    for name, pods in stored.items():
        if name not in holders_of:
            ids.update(pod.id for pod in pods)
        holding = {resource: _holders(pods, resource, requests) for resource in holders_of.get(name, ())}
        ids.update(pod_id for holders in holding.values() for pod_id in holders[:HOLDERS_SHOWN])
        nodes[name].unlisted.update({resource: len(set(holders) - ids) for resource, holders in holding.items()})
    rows = [(row_id,) for row_id in ids] or [(0,)]
    with collector_paused():
        built = build_pods([*bulk.fetch_by_key(PodVersion, {}, ["id"], rows, POD_COLUMNS), *from_overlay], PodParser())
    for pod in sorted(built, key=lambda pod: pod.key):
        if pod.node_name in nodes and not pod.shape.finished:
            nodes[pod.node_name].pods.append(pod)


def _residents(row: StoredAttempt, names: list[str]) -> tuple[dict[str, list[_Resident]], list[bulk.Row]]:
    """Returns, by node, the stored pods that the overlay left alone, and then the rows of those that it changed."""
    restore(row.cluster, select(PodVersion, row.cluster).at(row.revision).among(node_name=names))
    placed = PodVersion.objects.at(row.revision).filter(cluster=row.cluster_id, node_name__in=names)
    found = bulk.fetch(placed.exclude(phase__in=FINISHED_PHASES), "node_name", "namespace", "name", "id", "shape_id")
    pods = [(node, _Resident(f"{namespace}/{name}", *ids)) for node, namespace, name, *ids in found]
    keys = {key for _, _, key, _, _ in _changes(row, node_name__in=names)} | {pod.key for _, pod in pods}
    changed = {key: change for (_, key), change in _changes_to(row, [("Pod", key) for key in keys]).items()}
    changed[row.pod] = (None, "")  # it does not count against itself
    stored = defaultdict(list)
    for node, pod in pods:
        if pod.key not in changed:
            stored[node].append(pod)
    return stored, [pod_row(shape_id, body) for shape_id, body in changed.values() if shape_id]


def _holders(pods: list[_Resident], resource: str, requests: Mapping[int, Mapping[str, int]]) -> list[int]:
    """Returns the ids of the pods that request the resource, in the order of `NodeWithPods.holders`."""
    held = [(-amount, pod.key, pod.id) for pod in pods if (amount := requests[pod.shape_id].get(resource))]
    return [pod_id for _, _, pod_id in sorted(held)]


def _changes(row: StoredAttempt, **conditions: Any) -> list[Any]:
    if row.overlay is None:
        return []
    changes = OverlayChange.objects.filter(cluster=row.cluster_id, overlay=row.overlay, step__lte=row.step)
    return bulk.fetch(changes.filter(**conditions), *_CHANGE_COLUMNS)


def _changes_to(row: StoredAttempt, objects: Sequence[tuple[str, str]]) -> Latest:
    if row.overlay is None:
        return {}
    fixed = {"cluster_id": row.cluster_id, "overlay": row.overlay}
    found = bulk.fetch_by_key(OverlayChange, fixed, ("kind", "key"), objects, _CHANGE_COLUMNS)
    return _latest([change for change in found if change[0] <= row.step])


def _latest(changes: list[Any]) -> Latest:
    ordered = sorted(changes, key=lambda change: change[0])
    return {(kind, key): (shape_id, body) for _, kind, key, shape_id, body in ordered}


def _built(latest: Latest, parser: PodParser) -> tuple[list[KubeObject], list[KubeObject]]:
    put: list[KubeObject] = [parse_object(decode(body)) for shape, body in latest.values() if body and not shape]
    put += build_pods([pod_row(shape, body) for shape, body in latest.values() if shape], parser)
    return put, [_named(kind, key, parser) for (kind, key), (_, body) in latest.items() if not body]


def _named(kind: str, key: str, parser: PodParser) -> Node | Pod | Resource:
    namespace, _, name = key.rpartition("/")
    return parse_object({"kind": kind, "metadata": {"namespace": namespace, "name": name}}, parser)
