"""Pod shapes, stored once for each cluster and found by digest."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Raw
from msgspec.json import Decoder, decode

from scheduling.diagnosis import workload_of
from scheduling.engine.demand import demand_of
from scheduling.engine.release import release_for
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.shape import Shape
from scheduling.models import Cluster, PodShape
from scheduling.services import bulk

# One rule for all time, so that what is added to a node's usage can be taken off again after an upgrade. Older
# releases drop the fields that they would count differently.
_ACCOUNTING = release_for("1.36").accounting
_COLUMNS = ("cluster_id", "digest", "workload_kind", "workload_name", "priority", "requests", "manifest")
_LARGEST = 2**63 - 1
_TEXTS_REMEMBERED = 10_000
_decode_fields = Decoder(dict[str, Raw]).decode


def store_shapes(cluster: Cluster, pods: Iterable[Pod]) -> dict[str, int]:
    """The id of each pod's shape, by digest. The caller holds the cluster's lock."""
    examples = {pod.shape.digest: pod for pod in pods}
    keys = ((digest,) for digest in examples)
    ids = dict(bulk.fetch_by_key(PodShape, {"cluster_id": cluster.id}, ["digest"], keys, ["digest", "id"]))
    new = [digest for digest in examples if digest not in ids]
    rows = [(cluster.id, digest, *_described(examples[digest])) for digest in new]
    return ids | dict(zip(new, bulk.insert_for_ids(PodShape, _COLUMNS, rows), strict=True))


def load_shapes(ids: Iterable[int], parser: PodParser) -> dict[int, Shape]:
    """Unlike shapes still have most fields in common, and many their whole spec. Those are decoded once."""
    value_of = lru_cache(_TEXTS_REMEMBERED)(decode)
    shapes: dict[int, Shape] = {}
    alike: dict[tuple[str, bytes, bytes], Shape] = {}

    def section(text: Raw) -> Manifest:
        return {key: value_of(bytes(value)) for key, value in _decode_fields(text).items()}

    for id_, digest, manifest in _by_id(ids, "digest", "manifest"):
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


def _described(pod: Pod) -> tuple[str, str, int, str, str]:
    shape, workload = pod.shape, workload_of(pod)
    kind, name = (workload.kind, workload.name) if workload else ("", "")
    requests = {resource: min(value, _LARGEST) for resource, value in demand_of(shape, _ACCOUNTING).requests.items()}
    return kind, name, shape.priority, bulk.json_text(requests), bulk.json_text(shape.manifest)
