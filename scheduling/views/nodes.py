"""The nodes of a moment, and one node: who holds what, how it differs from its peers, and whom it rejects."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from scheduling.filters import NODE_STATE_CHOICES, NONE
from scheduling.kube.node_states import OUT_OF_SERVICE
from scheduling.kube.taints import CORDON, Taint
from scheduling.models import NodeVersion, PodVersion
from scheduling.services import inventory
from scheduling.services.dashboard import capacity, rejections
from scheduling.services.dashboard.peers import compare_with_peers
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.inventory import NodeSummary
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page
from scheduling.views.scope import scope_of
from scheduling.views.tables import Column, table_of
from scheduling.views.ui.formats import resource_title, unhyphenated

_STATES = tuple(
    (state, unhyphenated(state).capitalize()) for state in ("schedulable", "out-of-service", *OUT_OF_SERVICE, "tainted")
)


@require_safe
def node_list(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    nodes = inventory.node_summaries(scope.cluster, scope.revision)
    resources = capacity.main_resources(nodes)
    columns = [
        Column("Node", "name", lambda node: node.name),
        Column("Pool", "pool", lambda node: node.pool),
        Column("Zone", "zone", lambda node: node.zone),
        *(Column(f"{resource_title(resource)} requested", resource, _fullness(resource)) for resource in resources),
        Column("Pods", "pods", lambda node: node.requested.get("pods", 0), numeric=True),
        Column("Taints"),
    ]
    table = table_of(request, list(filter(_wanted(request, resources), nodes)), columns, "name")
    if table.wants_csv:
        return _as_csv(f"{cluster}-nodes", table.ordered, [*resources, "pods"])
    return page(
        request,
        "nodes/list.html",
        scope,
        "nodes",
        live=True,
        table=table,
        rows=[
            (node, [capacity.share_of(node, name) for name in resources], _listed_taints(node)) for node in table.rows
        ],
        pools=_choices({node.pool for node in nodes}),
        zones=_choices({node.zone for node in nodes}),
        states=_STATES,
    )


@require_safe
def node_detail(request: HttpRequest, cluster: str, name: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    versions = NodeVersion.objects.filter(cluster=scope.cluster, name=name).exclude(from_revision__gt=scope.revision)
    node = versions.defer("manifest").order_by("-to_revision").first()
    if node is None:
        raise scope.no_record(f"a node {name}")
    revision = min(scope.revision, node.to_revision - 1)
    (summary,) = inventory.node_summaries(scope.cluster, revision, [name])
    resources = capacity.main_resources([summary])
    held = inventory.pods(scope.cluster, revision, node_name=name).exclude(phase__in=FINISHED_PHASES)
    columns = [
        Column("Pod", "name", lambda pod: pod.key),
        Column("Priority", "priority", lambda pod: pod.shape.priority, numeric=True),
        *(Column(resource_title(resource), resource, _request(resource), numeric=True) for resource in resources),
    ]
    holders = table_of(request, list(held.select_related("shape").order_by("name")), columns, "-cpu", size=20)
    if holders.wants_csv:
        lines = (
            (pod.key, pod.shape.priority, *(_request(r)(pod) for r in resources), inventory.state_of_row(pod))
            for pod in holders.ordered
        )
        return csv_response(f"{name}-pods", ("pod", "priority", *resources, "state"), lines)
    groups = rejections.waiting_groups(scope.cluster, revision)
    waiting = table_of(
        request, groups, [Column("Pending pod"), Column("Here"), Column("Why not")], size=10, prefix="waiting-"
    )
    offered = dict.fromkeys((*resources, "pods", *(resource for resource, n in node.allocatable.items() if n)))
    return page(
        request,
        "nodes/detail.html",
        scope,
        "nodes",
        live=True,
        node=node,
        gone=revision < scope.revision,
        last_revision=revision,
        summary=summary,
        taints=summary.taints,
        labels=sorted(node.labels.items()),
        shares=[capacity.share_of(summary, resource) for resource in offered],
        holders=holders,
        holdings=[
            (pod, inventory.state_of_row(pod), [(resource, _request(resource)(pod)) for resource in resources])
            for pod in holders.rows
        ],
        peers=compare_with_peers(scope.cluster, revision, node),
        waiting=waiting,
        answers=rejections.verdicts_of(name, waiting.rows),
    )


def _as_csv(name: str, nodes: list[NodeSummary], resources: list[str]) -> HttpResponseBase:
    def line(node: NodeSummary) -> list[object]:
        shares = [capacity.share_of(node, resource) for resource in resources]
        amounts = [amount for share in shares for amount in (share.requested, share.allocatable)]
        return [
            node.name,
            node.pool,
            node.zone,
            node.unschedulable,
            " ".join(map(str, node.taints)),
            *amounts,
            " ".join(node.states),
        ]

    headings = [f"{resource} {side}" for resource in resources for side in ("requested", "allocatable")]
    return csv_response(name, ("node", "pool", "zone", "cordoned", "taints", *headings, "states"), map(line, nodes))


def _wanted(request: HttpRequest, resources: list[str]) -> Callable[[NodeSummary], bool]:
    text, pool, zone, state, size = (
        request.GET.get(name, "").strip() for name in ("q", "pool", "zone", "state", "size")
    )

    def wanted(node: NodeSummary) -> bool:
        return (
            text.lower() in node.name.lower()
            and pool in ("", node.pool or NONE)
            and zone in ("", node.zone or NONE)
            and (not size or size == capacity.size_of(node, resources))
            and (not state or _is_in(state, node))
        )

    return wanted


def _is_in(state: str, node: NodeSummary) -> bool:
    if state == "tainted":
        return bool(_listed_taints(node))
    wanted = NODE_STATE_CHOICES.get("schedulable" if state == "open" else state, ())  # older links say `open`
    return any(own in wanted for own in node.states)


def _listed_taints(node: NodeSummary) -> list[Taint]:
    """Returns the taints but the one that only repeats a cordon."""
    return [taint for taint in node.taints if taint.key != CORDON.key]


def _choices(names: set[str]) -> list[str]:
    return sorted(name or NONE for name in names) if any(names) else []


def _fullness(resource: str) -> Callable[[NodeSummary], float]:
    return lambda node: capacity.share_of(node, resource).fraction


def _request(resource: str) -> Callable[[PodVersion], int]:
    return lambda pod: int(pod.shape.requests.get(resource, 0))
