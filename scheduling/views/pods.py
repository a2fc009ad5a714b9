"""The pods of a moment, and one pod with its attempts over time."""

from itertools import starmap
from types import MappingProxyType
from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from scheduling.filters import NONE, PodFilter, filtered
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import stamp
from scheduling.kube.pod import Pod
from scheduling.kube.pod_states import pod_state
from scheduling.kube.taints import Taint
from scheduling.models import PodShape, PodVersion, StoredAttempt
from scheduling.models.history import POD_INDEX_TAIL
from scheduling.models.watch import Eviction
from scheduling.services import attempts, backlog, inventory, pod_events
from scheduling.services.attempts import AttemptListing
from scheduling.services.dashboard.pod_answer import PodCause, answers_about, causes_of, starting_stop
from scheduling.services.dashboard.pod_history import pod_history
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.run_kinds import explain
from scheduling.views.attempt_list import attempt_table, attempts_as_csv, until_moment
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page, refusal
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import Column, table_of

# Each order but the one by priority is that of an index.
_COLUMNS = (
    Column("Pod", "name", ("namespace", "name", "to_revision", "from_revision", "phase", "shape")),
    Column("State"),
    Column("Node, or why it waits", "node", ("node_name", *POD_INDEX_TAIL)),
    Column("Workload"),
    Column("CPU", numeric=True),
    Column("Memory", numeric=True),
    Column("Priority", "priority", ("shape__priority",), numeric=True),
    Column("Age", "created", ("created", *POD_INDEX_TAIL), numeric=True, shows_age=True),
)
_EXPORTED = ("namespace", "name", "phase", "node_name", "created")
_OF_SHAPE = ("workload_kind", "workload_name", "priority", "requests")
_RULES = ("nodeSelector", "affinity", "topologySpreadConstraints", "schedulingGates", "resourceClaims")
_STATES = (("pending", "Pending"), ("placed", "On a node"), ("finished", "Finished"))
_FINISHED = Q(phase__in=FINISHED_PHASES)
_IN_STATE = MappingProxyType(
    {"pending": inventory.PENDING, "placed": ~Q(node_name="") & ~_FINISHED, "finished": _FINISHED}
)


@require_safe
def pod_list(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    found = filtered(PodFilter, request.GET, _of_workload(request, scope, _in_state(request, scope)))
    whole = PodVersion.objects.select_related("shape").defer("shape__manifest")
    table = table_of(request, found, _COLUMNS, "node", whole=whole)
    pending = backlog.pending_with_attempts(scope.cluster, scope.revision)
    if table.wants_csv:
        return _as_csv(scope, table.ordered, causes_of(pending))
    causes = causes_of(pending.filter(id__in=[pod.id for pod in table.rows] or [0]))
    total = inventory.pod_count(scope.cluster, scope.revision)
    return page(
        request,
        "pods/list.html",
        scope,
        "pods",
        live=True,
        table=table,
        rows=[(pod, inventory.state_of_row(pod), causes.get(pod.id)) for pod in table.rows],
        total=total,
        finished=total - (scope.state.pods or 0) if scope.state else 0,
        states=_STATES,
        namespaces=inventory.namespaces(scope.cluster),
    )


@require_safe
def pod_detail(request: HttpRequest, cluster: str, key: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    namespace, _, name = key.partition("/")
    life = pod_history(scope.cluster, scope.revision, namespace, name)
    tried = until_moment(AttemptListing.unarchived(attempts.of_pod(scope.cluster, namespace, name)), scope)
    table = attempt_table(request, tried, one_pod=True)
    if life is None and not table.rows:
        raise scope.no_record(f"a pod {key}")
    if table.wants_csv:
        return attempts_as_csv(f"{name}-attempts", table)
    answer, events = None, pod_events.of_pod(scope.cluster, namespace, name).filter(first_seen__lte=stamp(scope.time))
    stop, state = None, "deleted"
    if life:
        answer = answers_about(life.pod, tried.live).select_related("diagnosis", "shape").first()
        if not life.gone:
            state = pod_state(life.pod.shape.phase, life.pod.node_name, life.pod.created, life.pod.extras or {})
            stop = starting_stop(scope.cluster, scope.revision, life.pod, life.shape.workload(namespace))
    return page(
        request,
        "pods/detail.html",
        scope,
        "pods",
        live=True,
        namespace=namespace,
        name=name,
        key=key,
        life=life,
        state=state,
        table=table,
        answer=answer,
        stop=stop,
        labels=sorted(life.pod.labels.items()) if life else [],
        rules={name: rule for name, rule in life.pod.manifest["spec"].items() if name in _RULES} if life else {},
        events=(events.filter(pod_uid__in=("", life.pod.uid)) if life and life.pod.uid else events)[:10],
        evictions=_evictions(scope, life.pod) if life else (),
        advice=attempts.diagnosis_of(answer).advice if answer else None,
        tolerations=[Taint(t.key or "*", t.value, t.effect or "*") for t in life.pod.shape.tolerations] if life else [],
    )


@require_POST
def explain_pod(request: HttpRequest, cluster: str) -> HttpResponseBase:
    """Evaluates one pod, or with no `pod` every pending one, at the page's moment."""
    scope = scope_of(request, cluster)
    try:
        run = explain.submit_explanation(
            scope.cluster, pod=request.POST.get("pod", ""), revision=scope.revision, user=request.user.get_username()
        )
    except InputError as error:
        return refusal(request, scope, error)
    return redirect(scope.url("run", run.id))


def _evictions(scope: Scope, pod: Pod) -> QuerySet[StoredAttempt]:
    """Returns the attempts of the pods that preempted this one."""
    evictions = Eviction.objects.filter(cluster=scope.cluster, namespace=pod.namespace, name=pod.name, uid=pod.uid)
    preemptors = attempts.listed().filter(cluster=scope.cluster, id__in=evictions.values("attempt"))
    return until_moment(AttemptListing.unarchived(preemptors), scope).live[:3]


def _in_state(request: HttpRequest, scope: Scope) -> QuerySet[PodVersion]:
    moment, state, cause = (scope.cluster, scope.revision), request.GET.get("state", ""), request.GET.get("cause")
    if cause == backlog.UNATTEMPTED:
        pods = backlog.pending_with_attempts(*moment).filter(Q(attempt_id=None))
    elif cause:
        with_cause = backlog.latest_attempts(*moment).filter(cause_key=cause).values("id")
        pods = backlog.pending_with_attempts(*moment).filter(Q(attempt_id__in=with_cause))
    else:
        pods = (inventory.pods if state == "pending" else inventory.pods_to_list)(*moment)
    if not state:
        return pods
    return pods.filter(_IN_STATE[state]) if state in _IN_STATE else pods.none()


def _of_workload(request: HttpRequest, scope: Scope, pods: QuerySet[PodVersion]) -> QuerySet[PodVersion]:
    asked = {"workload_name": request.GET.get("workload"), "workload_kind": request.GET.get("kind")}
    wanted = {field: "" if value == NONE else value for field, value in asked.items() if value}
    return pods.filter(shape__in=PodShape.objects.filter(cluster=scope.cluster, **wanted)) if wanted else pods


def _as_csv(scope: Scope, pods: QuerySet[PodVersion], causes: dict[int, PodCause]) -> HttpResponseBase:
    """Gives each resource that these pods request a column, so that a spreadsheet can add it up."""
    shapes = PodShape.objects.filter(cluster=scope.cluster, id__in=pods.order_by().values("shape"))
    others = {resource for requests in shapes.values_list("requests", flat=True) for resource in requests}
    resources = ["cpu", "memory", *sorted(others - {"cpu", "memory", "pods"})]

    def line(id_: int, extras: str, *columns: Any) -> list[object]:
        _, _, phase, node, created, *_, requests = columns
        cause = causes.get(id_)
        why = (cause.title, cause.text, cause.attempt) if cause else ("", "", "")
        state = inventory.state_of(phase, node, created, extras)
        return [*columns, *(requests.get(resource, 0) for resource in resources), state, *why]

    amounts = (f"{resource} requested" for resource in resources)
    header = (*_EXPORTED, *_OF_SHAPE, *amounts, "state", "cause_title", "cause", "attempt")
    rows = pods.values_list("id", "extras", *_EXPORTED, *(f"shape__{name}" for name in _OF_SHAPE))
    return csv_response(f"{scope.cluster.name}-pods", header, starmap(line, rows.iterator()))
