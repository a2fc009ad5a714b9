"""The workloads of a moment, and one workload from its desired replicas to its ready ones."""

from bisect import bisect
from datetime import datetime, timedelta
from types import MappingProxyType

from django.http import HttpRequest, HttpResponseBase
from django.urls import path
from django.views.decorators.http import require_safe

from scheduling.diagnosis.workloads.documents import HEALTHS, STAGE_WORDS, WorkloadState
from scheduling.filters import WorkloadFilter, filtered
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import StoredAttempt, WorkloadVersion
from scheduling.services import attempts, inventory
from scheduling.services.dashboard.root_causes import root_causes_at
from scheduling.services.workloads.detail import workload_detail
from scheduling.services.workloads.reading import WORST_FIRST, coverage_at, versions_at
from scheduling.services.workloads.replicas import Wait, archived_of_workload, of_workload
from scheduling.views.attempt_list import attempt_table, attempts_as_csv, until_moment
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page
from scheduling.views.risks import workload_risks
from scheduling.views.scope import scope_of
from scheduling.views.tables import Column, table_of
from scheduling.views.ui.charts import Bucket, TimeChart

_COUNTS = ("desired", "created", "placed", "ready")
_COLUMNS = (
    Column("Workload", "name", WORST_FIRST[1:]),
    Column("Kind", "kind", ("kind", "namespace", "name")),
    Column("State", "state", WORST_FIRST),
    Column("Why"),
    *(Column(name.title(), name, (name,), numeric=True, optional=name == "desired") for name in _COUNTS),
)
_EXPORTED = ("namespace", "kind", "name", "health", "stage", "title", *_COUNTS, "category")
_STEP_OF_STAGE = MappingProxyType(
    {"admission": "created", "queue": "admitted", "scheduling": "placed", "starting": "ready"}
)
_STEPS = MappingProxyType(
    {
        "desired": "By its spec",
        "created": "By the API server",
        "admitted": "Past gates and queues",
        "placed": "On a node",
        "ready": "And serving",
    }
)
_WAITS = MappingProxyType({"Under 10s": 10, "Under 1m": 60, "Under 10m": 600, "Longer": float("inf")})
_COLUMNS_CHARTED, _NODES_SHOWN = 48, 12


@require_safe
def workload_list(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    found = filtered(WorkloadFilter, request.GET, versions_at(scope.cluster, scope.revision))
    table = table_of(request, found, _COLUMNS, "state", whole=WorkloadVersion.objects.defer("state"))
    if table.wants_csv:
        return csv_response(f"{cluster}-workloads", _EXPORTED, table.ordered.values_list(*_EXPORTED).iterator())
    return page(
        request,
        "workloads/list.html",
        scope,
        "workloads",
        live=True,
        table=table,
        coverage=coverage_at(scope.cluster, scope.revision, scope.time),
        healths=[(each, each.title()) for each in HEALTHS],
        kinds=WORKLOAD_KINDS,
        namespaces=inventory.namespaces(scope.cluster),
    )


@require_safe
def workload_page(request: HttpRequest, cluster: str, target: str) -> HttpResponseBase:
    scope, (kind, namespace, name) = scope_of(request, cluster), (*target.split("/", 2), "", "")[:3]
    ref = WorkloadRef.of(kind, namespace, name)
    if not (found := workload_detail(scope.cluster, ref, scope.revision)):
        raise scope.no_record(str(ref))
    detail, waits = found
    own = attempts.listed().filter(of_workload(scope.cluster, ref))
    tried = attempts.AttemptListing(own, archived_of_workload(StoredAttempt, scope.cluster, ref))
    table = attempt_table(request, until_moment(tried, scope), size=10)
    if table.wants_csv:
        return attempts_as_csv(f"{name}-attempts", table)
    is_blocked = detail.state and detail.state.health == "blocked" and not detail.gone
    seconds = (timing.median, timing.p95, timing.longest) if (timing := detail.time_to_schedule) else ()
    return page(
        request,
        "workloads/detail.html",
        scope,
        "workloads",
        live=True,
        ref=ref,
        detail=detail,
        state=detail.state,
        root_causes=root_causes_at(scope.cluster, scope.revision, ref) if is_blocked else None,
        audited=None if detail.gone else workload_risks(scope, ref),
        stage_words=STAGE_WORDS.get(detail.state.stage, "") if detail.state and detail.state.stage else "",
        funnel=_funnel(detail.state) if detail.state else [],
        coverage=coverage_at(scope.cluster, scope.revision, scope.time),
        zones=[(zone, list(zone.nodes.items())[:_NODES_SHOWN]) for zone in detail.zones],
        fullest=max((zone.pods for zone in detail.zones), default=0),
        table=table,
        waits=[timedelta(seconds=max(each, 1)) for each in seconds],  # timestamps have whole seconds
        chart=_wait_chart(waits, scope.time),
        can_count=ref.qualified_kind in WORKLOAD_KINDS and ref.kind != "DaemonSet" and not detail.gone,
    )


def _funnel(state: WorkloadState) -> list[tuple[str, str, int, int, bool]]:
    """Returns each step's name, meaning and count, the largest count, and whether pods stop there."""
    most, stop = max(count for _, count in state.funnel), _STEP_OF_STAGE.get(state.stage or "")
    return [(name, _STEPS[name], count, most, name == stop) for name, count in state.funnel]


def _wait_chart(waits: list[Wait], end: datetime) -> TimeChart | None:
    """Returns the pods by the time of their creation and by how long they waited."""
    if not waits or (span := max(end, waits[-1].created) - waits[0].created) < timedelta(minutes=1):
        return None
    step, counts = span / (_COLUMNS_CHARTED - 1), [[0] * len(_WAITS) for _ in range(_COLUMNS_CHARTED)]
    for wait in waits:
        counts[(wait.created - waits[0].created) // step][bisect(list(_WAITS.values()), wait.took.total_seconds())] += 1
    return TimeChart(list(_WAITS), [Bucket(waits[0].created + at * step, each) for at, each in enumerate(counts)])


ROUTES = (
    path("clusters/<cluster>/workloads/", workload_list, name="workloads"),
    path("clusters/<cluster>/workloads/<path:target>/", workload_page, name="workload"),
)
