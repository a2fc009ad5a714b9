"""A cluster's triage, its workloads and its queues, now or at a past moment."""

from datetime import datetime

from django.urls import re_path
from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema
from msgspec import Struct
from rest_framework import viewsets
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import ClusterScoped, MomentQuery
from scheduling.api.paging import PageQuery, number_in, page
from scheduling.api.reading import query
from scheduling.diagnosis.autoscalers.documents import AutoscalerOutlook
from scheduling.diagnosis.causes import stage_of
from scheduling.diagnosis.fixes.report import Fix
from scheduling.diagnosis.workloads.documents import WorkloadState
from scheduling.filters import WorkloadFilter
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import WorkloadVersion
from scheduling.models.cluster import NAME_PATTERN
from scheduling.services import history
from scheduling.services.dashboard.overview import NOT_BLOCKED, CauseEntry, Overview
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.workloads.detail import WorkloadDetail, workload_detail
from scheduling.services.workloads.queues import ClusterQueues, queues_at
from scheduling.services.workloads.reading import WORST_FIRST, states_of, versions_at
from scheduling.text.references import Text, as_json

_CAUSES_LISTED, _WORKLOADS_LISTED = 100, 20
_PARTS = ("kind", "namespace", "name")


class TriageWorkload(Struct):
    """`workload` is null for a namespace's pods that have no controller. `down` is a service with no replica."""

    workload: str | None
    ref: WorkloadRef | None
    namespace: str
    pods: int
    priority: int
    attempt: int | None
    down: bool


class TriageCause(Struct):
    """`cause`, `fix` and `next_step` are those of the first of its `workloads`, which are the 20 that it hurts most."""

    key: str
    category: str
    title: str
    stage: str
    blocked: bool  # false for pods that no filter is holding back, such as gated ones
    pods: int
    priority: int
    since: str | None
    cause: Text | None
    fix: Fix | None
    next_step: Text | None
    autoscaler: AutoscalerOutlook | None
    as_of: datetime | None  # when they were last known to hold; they are null while they are worked out again
    workloads: list[TriageWorkload]


class Triage(Struct):
    """`all_clear` is true only if nothing waits and there are no `gaps`. `causes` has the 100 most harmful."""

    revision: int
    all_clear: bool
    gaps: list[str]
    pending_pods: int
    blocked_workloads: int
    causes: list[TriageCause]


class _AtMoment(ClusterScoped, APIView):
    def _time(self) -> datetime:
        if self.revision == self.cluster.revision:
            return self.cluster.confirmed_at or timezone.now()
        return history.revision(self.cluster, self.revision).at


class TriageView(_AtMoment):
    @extend_schema(parameters=[MomentQuery], responses=Triage)
    def get(self, request: Request, cluster: str) -> Response:
        """Pending pods and blocked workloads by cause, the most harmful first."""
        overview = Overview(self.cluster, self.revision, self._time(), caveats_at(self.cluster, self.revision))
        causes = list(map(_cause, overview.entries(overview.groups[:_CAUSES_LISTED]).values()))
        counts = overview.pending, overview.coverage.blocked
        return Response(as_json(Triage(self.revision, overview.is_all_clear, overview.gaps, *counts, causes)))


class QueuesView(_AtMoment):
    @extend_schema(parameters=[MomentQuery], responses=ClusterQueues)
    def get(self, request: Request, cluster: str) -> Response:
        """Use against quota, and who waits, in Kueue's ClusterQueues and cohorts and in Volcano's Queues."""
        return Response(as_json(queues_at(self.cluster, self.revision, self._time())))


class WorkloadViewSet(ClusterScoped, viewsets.GenericViewSet[WorkloadVersion]):
    queryset = WorkloadVersion.objects.none()
    filterset_class = WorkloadFilter

    @extend_schema(parameters=[MomentQuery, PageQuery], responses=WorkloadState)
    def list(self, request: Request, cluster: str) -> Response:
        """The cluster's workloads, the blocked ones first."""
        asked = query(request, PageQuery)
        start, limit = number_in(asked) or 0, asked["limit"]
        found = self.filter_queryset(versions_at(self.cluster, self.revision)).order_by(*WORST_FIRST)
        rows = list(found[start : start + limit + 1])
        following = start + limit if rows[limit:] else None
        return page(request, states_of(self.cluster, self.revision, rows[:limit]), following)

    @extend_schema(
        parameters=[*(OpenApiParameter(part, str, OpenApiParameter.PATH) for part in _PARTS), MomentQuery],
        responses=WorkloadDetail,
    )
    def retrieve(self, request: Request, cluster: str, kind: str, namespace: str, name: str) -> Response:
        """One workload, with its replicas by zone and node, its time to schedule and its history."""
        ref = WorkloadRef.of(kind, namespace, name)
        if found := workload_detail(self.cluster, ref, self.revision):
            return Response(as_json(found[0]))
        raise NotFound(f"{cluster} has no record of {ref} up to revision {self.revision}.")


def _cause(entry: CauseEntry) -> TriageCause:
    group = entry.group
    workloads = [
        TriageWorkload(
            str(ref) if ref else None, ref, each.namespace, each.pods, each.priority, each.attempt_id, each.down
        )
        for each in group.workloads[:_WORKLOADS_LISTED]
        for ref in [each.ref if each.name else None]
    ]
    return TriageCause(
        key=group.key,
        category=group.category,
        title=group.title,
        stage=group.stage or stage_of(group.category),
        blocked=group.category not in NOT_BLOCKED,
        pods=group.pods,
        priority=group.priority,
        since=group.since or None,
        cause=entry.cause,
        fix=entry.fix,
        next_step=entry.next_step,
        autoscaler=None if entry.is_outdated else entry.autoscaler,
        as_of=entry.as_of,
        workloads=workloads,
    )


_IN_CLUSTER, _ONE = rf"^clusters/(?P<cluster>{NAME_PATTERN})", "/".join(rf"(?P<{part}>[^/\x00]+)" for part in _PARTS)
ROUTES = (
    re_path(rf"{_IN_CLUSTER}/triage/$", TriageView.as_view(), name="triage"),
    re_path(rf"{_IN_CLUSTER}/queues/$", QueuesView.as_view(), name="queues"),
    re_path(rf"{_IN_CLUSTER}/workloads/$", WorkloadViewSet.as_view({"get": "list"}), name="workload-list"),
    re_path(rf"{_IN_CLUSTER}/workloads/{_ONE}/$", WorkloadViewSet.as_view({"get": "retrieve"}), name="workload-detail"),
)
