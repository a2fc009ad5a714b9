"""Pod shapes, stored once for each cluster and found by digest."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder, decode

from scheduling.engine.demand import demand_of
from scheduling.engine.release import release_for
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.shape import Shape, controller_of
from scheduling.kube.workloads import INTERMEDIATE_KINDS, Find, WorkloadRef, workload_of
from scheduling.models import Cluster, ObjectVersion, PodShape
from scheduling.models.history import OPEN
from scheduling.services import bulk

# One rule for all time, so that what is added to a node's usage can be taken off again after an upgrade. Older
# releases drop the fields that they would count differently.
_ACCOUNTING = release_for("1.36").accounting
_COLUMNS = ("cluster_id", "digest", "workload_kind", "workload_name", "priority", "requests", "manifest")
_LARGEST = 2**63 - 1
_TEXTS_REMEMBERED = 10_000
_decode_fields = Decoder(dict[str, Raw]).decode


def store_shapes(cluster: Cluster, pods: Iterable[Pod], beside: Iterable[KubeObject] = ()) -> dict[str, int]:
    """Stores the pods' new shapes, and returns every shape's id by digest. The caller holds the cluster's lock.

    A new shape's workload is found through the ReplicaSets and Jobs in `beside`, and then through the stored ones.
    """
    examples = {pod.shape.digest: pod for pod in pods}
    keys = ((digest,) for digest in examples)
    ids = dict(bulk.fetch_by_key(PodShape, {"cluster_id": cluster.id}, ["digest"], keys, ["digest", "id"]))
    new = {digest: pod for digest, pod in examples.items() if digest not in ids}
    find = _owner_finder(cluster, new.values(), beside)
    rows = [(cluster.id, digest, *_columns(pod, workload_of(pod, find))) for digest, pod in new.items()]
    return ids | dict(zip(new, bulk.insert_for_ids(PodShape, _COLUMNS, rows), strict=True))


def adopt_shapes(cluster: Cluster, objects: Iterable[KubeObject]) -> None:
    """Moves the shapes that were stored before their ReplicaSet or Job was known up to its controller."""
    controllers = {key: above for key, obj in _intermediates(objects).items() if (above := controller_of(obj.metadata))}
    keys = {(name, kind) for kind, name, _ in controllers}
    columns = ("workload_name", "workload_kind")
    for name, kind, id_, manifest in bulk.fetch_by_key(
        PodShape, {"cluster_id": cluster.id}, columns, keys, (*columns, "id", "manifest")
    ):
        if above := controllers.get((kind, name, decode(manifest)["metadata"]["namespace"])):
            PodShape.objects.filter(id=id_).update(workload_kind=above.kind, workload_name=above.name)


def load_shapes(ids: Iterable[int], parser: PodParser) -> dict[int, Shape]:
    return parse_shapes(_by_id(ids, "digest", "manifest"), parser)


def parse_shapes(rows: Iterable[bulk.Row], parser: PodParser) -> dict[Any, Shape]:
    """Takes (key, digest, manifest). Different shapes still share most fields, and each such field is decoded once."""
    value_of = lru_cache(_TEXTS_REMEMBERED)(decode)
    shapes: dict[Any, Shape] = {}
    alike: dict[tuple[str, bytes, bytes], Shape] = {}

    def section(text: Raw) -> Manifest:
        return {key: value_of(bytes(value)) for key, value in _decode_fields(text).items()}

    for id_, digest, manifest in rows:
        texts = _decode_fields(manifest)
        metadata = section(texts["metadata"])
        body = metadata.get("namespace", ""), bytes(texts["spec"]), bytes(texts["status"])
        if like := alike.get(body):
            shapes[id_] = parser.shape(digest, like.manifest | {"metadata": metadata}, like)
            continue
        shared = {"metadata": metadata, "spec": section(texts["spec"]), "status": section(texts["status"])}
        if len(alike) == _TEXTS_REMEMBERED:
            alike.clear()
        shapes[id_] = alike[body] = parser.shape(digest, shared)
    return shapes


def load_requests(ids: Iterable[int]) -> dict[int, dict[str, int]]:
    return {id_: decode(requests) for id_, requests in _by_id(ids, "requests")}


def _by_id(ids: Iterable[int], *columns: str) -> Iterable[bulk.Row]:
    for chunk in bulk.chunks(sorted(set(ids))):
        yield from bulk.fetch(PodShape.objects.filter(id__in=chunk), "id", *columns)


def _intermediates(objects: Iterable[KubeObject]) -> dict[tuple[str, str, str], Resource]:
    resources = (obj for obj in objects if isinstance(obj, Resource))
    return {(obj.kind, obj.name, obj.namespace): obj for obj in resources if obj.kind in INTERMEDIATE_KINDS}


def _owner_finder(cluster: Cluster, pods: Iterable[Pod], beside: Iterable[KubeObject]) -> Find:
    known = _intermediates(beside)
    owners = {(owner.kind, owner.name, pod.namespace) for pod in pods if (owner := pod.shape.owner)}
    wanted = [key for key in owners if key[0] in INTERMEDIATE_KINDS and key not in known]
    current = {"cluster_id": cluster.id, "to_revision": OPEN}
    stored = bulk.fetch_by_key(ObjectVersion, current, ("kind", "name", "namespace"), wanted, ["manifest"])
    known |= _intermediates(Resource.parse(decode(manifest)) for (manifest,) in stored)
    return lambda *key: known.get(key)


def _columns(pod: Pod, workload: WorkloadRef | None) -> tuple[str, str, int, str, str]:
    shape = pod.shape
    kind, name = (workload.qualified_kind, workload.name) if workload else ("", "")
    requests = {resource: min(value, _LARGEST) for resource, value in demand_of(shape, _ACCOUNTING).requests.items()}
    return kind, name, shape.priority, bulk.json_text(requests), bulk.json_text(shape.manifest)
