"""A cluster's nodes and pods, now or at a past moment."""

from typing import Any

from django.db.models import Q, QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import Struct, structs
from rest_framework import viewsets
from rest_framework.exceptions import NotFound
from rest_framework.fields import BooleanField
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.clusters import ClusterScoped, MomentQuery
from scheduling.api.paging import PageQuery, page
from scheduling.api.reading import query
from scheduling.diagnosis.workloads.documents import WorkloadState
from scheduling.filters import NodeFilter, PodFilter
from scheduling.kube.manifest import Manifest
from scheduling.kube.node_states import NodeState, node_states
from scheduling.kube.pod_states import PodState
from scheduling.kube.taints import Taint
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import NodeVersion, PodVersion
from scheduling.services import attempts, inventory
from scheduling.services.dashboard.pod_answer import answers_about, starting_stop
from scheduling.text.references import as_json

_NAME, _NAMESPACE = (OpenApiParameter(name, str, OpenApiParameter.PATH) for name in ("name", "namespace"))


class StoredNode(Struct):
    """Amounts are millicores of CPU, and whole units of everything else. In `requested`, `pods` counts its pods.

    `unschedulable` says only whether it is cordoned. `states` has each reason why it takes no new pods, the worst
    first, or else `schedulable`.
    """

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
    states: tuple[NodeState, ...]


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
    state: PodState


class PodDetail(StoredPod):
    """The manifest has only the fields that bear on scheduling.

    `attempt` says why it waits, or why it is on its node. `not_starting` is its workload, if its pods do not start.
    """

    manifest: Manifest
    attempt: int | None
    not_starting: WorkloadState | None


class NodeViewSet(ClusterScoped, viewsets.GenericViewSet[NodeVersion]):
    queryset = NodeVersion.objects.none()
    filterset_class = NodeFilter
    lookup_field = "name"
    lookup_value_regex = r"[^/\x00]+"

    @extend_schema(parameters=[MomentQuery, PageQuery], responses=StoredNode)
    def list(self, request: Request, cluster: str) -> Response:
        """The cluster's nodes, in name order."""
        asked, nodes = query(request, PageQuery), self.filter_queryset(inventory.nodes(self.cluster, self.revision))
        found = nodes.filter(name__gt=asked.get("cursor", "")).order_by("name")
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
    filterset_class = PodFilter

    @extend_schema(parameters=[MomentQuery, PageQuery], responses=StoredPod)
    def list(self, request: Request, cluster: str) -> Response:
        """The cluster's pods, by namespace and name."""
        asked, given = query(request, PageQuery), request.query_params
        few = given.get("node") or given.get("pending", "").lower() in BooleanField.TRUE_VALUES
        pods = self.filter_queryset((inventory.pods if few else inventory.pods_to_list)(self.cluster, self.revision))
        if "cursor" in asked:
            namespace, _, name = asked["cursor"].partition("/")
            pods = pods.filter(Q(namespace__gt=namespace) | Q(name__gt=name), namespace__gte=namespace)
        rows, last = _cut(_with_shapes(pods).order_by("namespace", "name"), asked["limit"])
        return page(request, [_pod(row) for row in rows], last and last.key)

    @extend_schema(parameters=[_NAMESPACE, _NAME, MomentQuery], responses=PodDetail)
    def retrieve(self, request: Request, cluster: str, namespace: str, name: str) -> Response:
        """One pod, with its manifest. Its attempts are at `attempts/?pod=`."""
        rows = inventory.pods(self.cluster, self.revision, namespace=namespace, name=name)
        found, pods = list(_with_shapes(rows)), inventory.pods_of(rows)
        if not found or not pods:
            raise NotFound(f"{cluster} has no pod {namespace}/{name} at revision {self.revision}.")
        row, pod = _pod(found[0]), pods[0]
        tried = attempts.of_pod(self.cluster, namespace, name).filter(revision__lte=self.revision)
        attempt = answers_about(pod, tried).values_list("id", flat=True).first()
        stop = starting_stop(self.cluster, self.revision, pod, row.workload)
        detail = PodDetail(**structs.asdict(row), manifest=pod.manifest, attempt=attempt, not_starting=stop)
        return Response(as_json(detail))


def _cut(rows: QuerySet[Any], limit: int) -> tuple[list[Any], Any]:
    """Returns a page, and its last row if more follow."""
    found = list(rows[: limit + 1])
    return found[:limit], found[limit - 1] if len(found) > limit else None


def _with_shapes(pods: QuerySet[PodVersion]) -> QuerySet[PodVersion]:
    return pods.select_related("shape").defer("shape__manifest")


def _node(row: NodeVersion, usage: dict[str, dict[str, int]]) -> StoredNode:
    columns = {name: getattr(row, name) for name in StoredNode.__struct_fields__[:-2]}
    states = node_states(row.unschedulable, map(Taint.parse, row.taints))
    return StoredNode(**columns, requested=usage.get(row.name, {}), states=states)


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
        inventory.state_of_row(row),
    )
