"""A cluster's nodes and pods, now or at a past moment."""

from typing import Any

from django.db.models import Q, QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import Struct, structs
from rest_framework import serializers, viewsets
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.clusters import ClusterScoped, MomentQuery
from scheduling.api.paging import PageQuery, page, page_of
from scheduling.api.reading import query
from scheduling.kube.manifest import Manifest
from scheduling.kube.taints import Taint
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import NodeVersion, PodVersion
from scheduling.services import inventory
from scheduling.text.references import as_json

_NAME, _NAMESPACE = (OpenApiParameter(name, str, OpenApiParameter.PATH) for name in ("name", "namespace"))


class StoredNode(Struct):
    """Amounts are millicores of CPU, and whole units of everything else. In `requested`, `pods` counts its pods."""

    name: str
    uid: str
    pool: str
    zone: str
    kubelet_version: str
    unschedulable: bool
    labels: dict[str, str]
    taints: list[Taint]
    allocatable: dict[str, int]
    requested: dict[str, int]


class NodeDetail(StoredNode):
    """The manifest has only the fields that bear on scheduling."""

    manifest: Manifest


class StoredPod(Struct):
    """Requests are in millicores of CPU, and whole units of everything else."""

    namespace: str
    name: str
    uid: str
    phase: str
    node: str | None
    nominated_node: str | None
    created: str | None
    priority: int
    workload: WorkloadRef | None
    requests: dict[str, int]


class PodDetail(StoredPod):
    """The manifest has only the fields that bear on scheduling."""

    manifest: Manifest


class NodeQuery(MomentQuery, PageQuery):
    search = serializers.CharField(required=False, max_length=253, help_text="A part of the name.")
    pool = serializers.CharField(required=False)
    zone = serializers.CharField(required=False)
    unschedulable = serializers.BooleanField(required=False)


class PodQuery(MomentQuery, PageQuery):
    search = serializers.CharField(required=False, max_length=253, help_text="A part of the name.")
    namespace = serializers.CharField(required=False)
    node = serializers.CharField(required=False)
    phase = serializers.CharField(required=False)
    pending = serializers.BooleanField(required=False, help_text="Whether it still waits for a node.")


class NodeViewSet(ClusterScoped, viewsets.GenericViewSet[NodeVersion]):
    queryset = NodeVersion.objects.none()
    lookup_field = "name"
    lookup_value_regex = r"[^/\x00]+"

    @extend_schema(parameters=[NodeQuery], responses=page_of(StoredNode))
    def list(self, request: Request, cluster: str) -> Response:
        """The cluster's nodes, in name order."""
        asked = query(request, NodeQuery)
        lookups = {"search": "name__icontains", "cursor": "name__gt"}
        lookups |= {"pool": "pool", "zone": "zone", "unschedulable": "unschedulable"}
        found = _narrowed(inventory.nodes(self.cluster, self.revision), asked, lookups).order_by("name")
        rows, last = _cut(found, asked["limit"])
        usage = inventory.usage(self.cluster, self.revision, [row.name for row in rows])
        return page(request, [_node(row, usage) for row in rows], last and last.name)

    @extend_schema(parameters=[_NAME, MomentQuery], responses=NodeDetail)
    def retrieve(self, request: Request, cluster: str, name: str) -> Response:
        """One node, with its manifest."""
        row = inventory.nodes(self.cluster, self.revision).filter(name=name).first()
        node = inventory.node(self.cluster, self.revision, name)
        if row is None or node is None:
            raise NotFound(f"{cluster} has no node {name} at revision {self.revision}.")
        fields = structs.asdict(_node(row, inventory.usage(self.cluster, self.revision, [name])))
        return Response(as_json(NodeDetail(**fields, manifest=node.manifest)))


class PodViewSet(ClusterScoped, viewsets.GenericViewSet[PodVersion]):
    queryset = PodVersion.objects.none()

    @extend_schema(parameters=[PodQuery], responses=page_of(StoredPod))
    def list(self, request: Request, cluster: str) -> Response:
        """The cluster's pods, by namespace and name."""
        asked = query(request, PodQuery)
        few = "node" in asked or asked.get("pending")
        pods = (inventory.pods if few else inventory.pods_to_list)(self.cluster, self.revision)
        if "pending" in asked:
            pods = pods.filter(inventory.PENDING if asked["pending"] else ~inventory.PENDING)
        if "cursor" in asked:
            namespace, _, name = asked["cursor"].partition("/")
            pods = pods.filter(Q(namespace__gt=namespace) | Q(name__gt=name), namespace__gte=namespace)
        lookups = {"search": "name__icontains", "node": "node_name", "namespace": "namespace", "phase": "phase"}
        rows, last = _cut(_with_shapes(_narrowed(pods, asked, lookups)).order_by("namespace", "name"), asked["limit"])
        return page(request, [_pod(row) for row in rows], last and last.key)

    @extend_schema(parameters=[_NAMESPACE, _NAME, MomentQuery], responses=PodDetail)
    def retrieve(self, request: Request, cluster: str, namespace: str, name: str) -> Response:
        """One pod, with its manifest. Its attempts are at `attempts/?pod=`."""
        rows = inventory.pods(self.cluster, self.revision).filter(namespace=namespace, name=name)
        found, pods = list(_with_shapes(rows)), inventory.pods_of(rows)
        if not found or not pods:
            raise NotFound(f"{cluster} has no pod {namespace}/{name} at revision {self.revision}.")
        return Response(as_json(PodDetail(**structs.asdict(_pod(found[0])), manifest=pods[0].manifest)))


def _narrowed(rows: QuerySet[Any], asked: dict[str, Any], lookups: dict[str, str]) -> QuerySet[Any]:
    return rows.filter(**{lookup: asked[name] for name, lookup in lookups.items() if name in asked})


def _cut(rows: QuerySet[Any], limit: int) -> tuple[list[Any], Any]:
    """A page, and its last row if more follow."""
    found = list(rows[: limit + 1])
    return found[:limit], found[limit - 1] if len(found) > limit else None


def _with_shapes(pods: QuerySet[PodVersion]) -> QuerySet[PodVersion]:
    return pods.select_related("shape").defer("extras", "shape__manifest")


def _node(row: NodeVersion, usage: dict[str, dict[str, int]]) -> StoredNode:
    columns = {name: getattr(row, name) for name in StoredNode.__struct_fields__[:-1]}
    return StoredNode(**columns, requested=usage.get(row.name, {}))


def _pod(row: PodVersion) -> StoredPod:
    shape, place = row.shape, (row.node_name or None, row.nominated_node or None, row.created or None)
    return StoredPod(
        row.namespace,
        row.name,
        row.uid,
        row.phase,
        *place,
        shape.priority,
        shape.workload(row.namespace),
        shape.requests,
    )
