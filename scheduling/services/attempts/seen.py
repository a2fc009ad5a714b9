"""What an attempt saw: all of it for a worker, or a few nodes for a web request."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from django.db.models import QuerySet
from msgspec.json import decode

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.collector import collector_paused
from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod, PodParser
from scheduling.models import OverlayChange, PodVersion, StoredAttempt
from scheduling.services import bulk, history, inventory
from scheduling.services.attempts.reading import pod_of
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.history.rows import POD_COLUMNS, build_pods, pod_row

_CHANGE_COLUMNS = ("step", "kind", "key", "shape_id", "body")
Latest = dict[tuple[str, str], tuple[int | None, str]]  # by kind and key: the shape's id, and the body


@contextmanager
def state_seen(row: StoredAttempt, cache: dict[str, Any]) -> Iterator[tuple[Snapshot, Pod]]:
    """The snapshot and the pod, exactly as the attempt was given them. The snapshot is valid only inside."""
    snapshot, parser = history.warm_snapshot(cache, row.cluster, row.revision), history.parser_of(cache)
    pod = pod_of(row, parser)
    put, removed = _built(_latest(_changes(row)), parser)
    with snapshot.trial():
        snapshot.update([*put, pod], removed)
        yield snapshot, pod


def overlay_of(row: StoredAttempt, parser: PodParser | None = None) -> tuple[list[KubeObject], list[KubeObject]]:
    """What was put and removed on top of its revision. Of a removed object only the kind and name are known."""
    return _built(_latest(_changes(row)), parser or PodParser())


def nodes_seen(
    row: StoredAttempt, names: Collection[str], with_pods: Collection[str] | None = None
) -> dict[str, tuple[Node, list[Pod]]]:
    """These nodes with the pods on them. `with_pods` names the nodes whose pods are wanted, if not all."""
    nodes = {node.name: node for node in inventory.nodes_named(row.cluster, row.revision, names)}
    changed = _changes_to(row, [("Node", name) for name in names])
    for (_, name), (_, body) in changed.items():
        nodes.pop(name, None)
        if body:
            nodes[name] = Node.parse(decode(body))
    found: dict[str, tuple[Node, list[Pod]]] = {name: (node, []) for name, node in nodes.items()}
    for pod in _pods_on(row, [name for name in nodes if with_pods is None or name in with_pods]):
        found[pod.node_name][1].append(pod)
    return found


def node_summaries_seen(row: StoredAttempt) -> dict[str, tuple[str, str]]:
    """The pool and zone of each node."""
    stored = bulk.fetch(inventory.nodes(row.cluster, row.revision), "name", "pool", "zone")
    groups = {name: (pool, zone) for name, pool, zone in stored}
    put, removed = _built(_latest(_changes(row, kind="Node", node_name="")), PodParser())
    for gone in removed:
        groups.pop(gone.name, None)
    return groups | {node.name: (node.pool, node.zone) for node in cast(list[Node], put)}


def _pods_on(row: StoredAttempt, names: Sequence[str]) -> list[Pod]:
    if not names:
        return []
    placed: QuerySet[PodVersion] = PodVersion.objects.at(row.revision).filter(cluster=row.cluster_id)
    stored = bulk.fetch(
        placed.filter(node_name__in=names).exclude(phase__in=FINISHED_PHASES), "namespace", *POD_COLUMNS
    )
    rows = {f"{namespace}/{values[1]}": values for namespace, *values in stored}
    arrivals = {key for _, _, key, _, _ in _changes(row, node_name__in=names)}
    for (_, key), (shape_id, body) in _changes_to(row, [("Pod", key) for key in arrivals | rows.keys()]).items():
        rows.pop(key, None)
        if shape_id:
            rows[key] = list(pod_row(shape_id, body))
    rows.pop(row.pod, None)
    with collector_paused():
        pods = build_pods([values for _, values in sorted(rows.items())], PodParser())
    wanted = set(names)
    return [pod for pod in pods if pod.node_name in wanted and not pod.shape.finished]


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
