"""Objects as rows, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.json import decode

from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod, PodParser, assemble
from scheduling.kube.shape import Shape
from scheduling.models import NodeVersion, ObjectVersion, PodVersion
from scheduling.services.bulk import Row, digest_of, json_text
from scheduling.services.history.shapes import load_shapes, parse_shapes
from scheduling.services.history.version_writer import Key, Values, VersionedTable

# `compared` starts with the uid in all three.
PODS = VersionedTable(
    PodVersion,
    ("namespace", "name"),
    ("uid", "shape_id", "phase", "node_name", "nominated_node", "created", "started", "extras"),
)
NODES = VersionedTable(
    NodeVersion,
    ("name",),
    ("uid", "digest"),
    ("pool", "zone", "unschedulable", "kubelet_version", "allocatable", "taints", "labels", "manifest"),
)
OBJECTS = VersionedTable(
    ObjectVersion, ("kind", "namespace", "name"), ("uid", "digest", "spec_digest"), ("manifest", "edited")
)
POD_COLUMNS = ("shape_id", "name", "uid", "node_name", "nominated_node", "created", "started", "extras")
WHOLE_POD = ("shape__digest", "shape__manifest", *POD_COLUMNS[1:])  # for a row whose shape may be only in the archive


def table_of_kind(kind: str) -> VersionedTable:
    return PODS if kind == "Pod" else NODES if kind == "Node" else OBJECTS


def key_of(obj: KubeObject) -> Key:
    if isinstance(obj, Pod):
        return obj.shape.namespace, obj.name
    return (obj.name,) if isinstance(obj, Node) else (obj.kind, obj.namespace, obj.name)


def scope_of(table: VersionedTable, key: Key) -> tuple[str, str]:
    """Returns the kind and namespace of a row."""
    return ("Pod", key[0]) if table is PODS else ("Node", "") if table is NODES else (key[0], key[1])


def values_of(obj: KubeObject, shape_ids: dict[str, int], stored: Values | None) -> tuple[Values, Values]:
    """Returns the compared columns and the derived ones. `stored` has the former, of the version before."""
    if isinstance(obj, Pod):
        shape, extras = obj.shape, json_text(obj.extras) if obj.extras else ""
        placement = (obj.node_name, obj.nominated_node)
        return (obj.uid, shape_ids[shape.digest], shape.phase, *placement, obj.created, obj.started, extras), ()
    manifest = json_text(obj.manifest)
    compared = (obj.uid, digest_of(manifest.encode()))
    if not isinstance(obj, Node):
        spec_digest = digest_of(json_text(obj.manifest.get("spec")).encode())
        return (*compared, spec_digest), (manifest, not stored or (stored[0], stored[2]) != (obj.uid, spec_digest))
    documents = map(json_text, (obj.allocatable, obj.taints, obj.labels))
    return compared, (obj.pool, obj.zone, obj.unschedulable, obj.kubelet_version, *documents, manifest)


def build_pods(rows: Sequence[Row], parser: PodParser) -> list[Pod]:
    """Builds pods from rows of POD_COLUMNS."""
    return _assembled(rows, load_shapes((row[0] for row in rows), parser))


def build_whole_pods(rows: Sequence[Row], parser: PodParser) -> list[Pod]:
    """Builds pods from rows of WHOLE_POD."""
    shapes = parse_shapes({(row[0], *row[:2]) for row in rows}, parser)
    return _assembled([(row[0], *row[2:]) for row in rows], shapes)


def _assembled(rows: Sequence[Row], shapes: Mapping[Any, Shape]) -> list[Pod]:
    shared: Any = {}.setdefault  # one string for each node, not one for each pod
    return [
        assemble(
            shapes[shape], name, uid, shared(node, node), nominated, created, started, decode(more) if more else None
        )
        for shape, name, uid, node, nominated, created, started, more in rows
    ]


def own_values(pod: Pod) -> str:
    """Encodes all of a pod but its shape, for a table that keeps that in one column."""
    return json_text((pod.name, pod.uid, pod.node_name, pod.nominated_node, pod.created, pod.started, pod.extras))


def pod_row(shape_id: int, values: str) -> Row:
    """Returns a row of POD_COLUMNS, from what `own_values` gave."""
    *plain, extras = decode(values)
    return shape_id, *plain, json_text(extras) if extras else ""
