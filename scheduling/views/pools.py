"""Capacity by pool and zone, with the largest pod that still fits."""

from collections.abc import Callable
from operator import attrgetter
from types import MappingProxyType

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from scheduling.filters import NONE
from scheduling.services import inventory
from scheduling.services.dashboard import capacity
from scheduling.services.dashboard.capacity import CapacityGroup
from scheduling.services.inventory import NodeSummary
from scheduling.text.words import show_amount
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page
from scheduling.views.scope import scope_of
from scheduling.views.tables import Column, table_of
from scheduling.views.ui.formats import resource_title
from scheduling.whatif.gpu_slots import gpu_slots

_GROUPINGS = MappingProxyType({"pool": ("pool",), "zone": ("zone",), "both": ("pool", "zone"), "size": ("size",)})


@require_safe
def capacity_by_group(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    nodes = inventory.node_summaries(scope.cluster, scope.revision)
    resources = capacity.main_resources(nodes)
    usual = "pool" if any(node.pool for node in nodes) else "size"
    by = request.GET["by"] if request.GET.get("by") in _GROUPINGS else usual
    fields = _GROUPINGS[by]

    def names_of(node: NodeSummary) -> tuple[str, ...]:
        return (capacity.size_of(node, resources),) if by == "size" else tuple(getattr(node, name) for name in fields)

    groups = capacity.grouped(nodes, names_of, resources)
    columns = [
        Column(" and ".join(fields).capitalize(), "name", _size if by == "size" else attrgetter("names")),
        Column("Nodes", "nodes", lambda group: len(group.nodes), numeric=True),
        *(Column(f"{resource_title(name)} requested", name, _fullness(at)) for at, name in enumerate(resources)),
        Column("Largest pod that still fits"),
    ]
    table = table_of(request, groups, columns, "-nodes" if by == "size" else "name")
    if table.wants_csv:
        amounts = [f"{resource} {side}" for resource in resources for side in ("requested", "allocatable")]
        header = (*fields, "nodes", "cordoned", *amounts, "largest pods", "out of service")
        return csv_response(f"{cluster}-capacity", header, map(_line, table.ordered))
    return page(
        request,
        "nodes/capacity.html",
        scope,
        "capacity",
        live=True,
        by=by,
        table=table,
        rows=[
            (
                group,
                scope.url("nodes", **{field: name or NONE for field, name in zip(fields, group.names, strict=True)}),
            )
            for group in table.rows
        ],
        whole=CapacityGroup((), nodes, resources),
        slots=[("", kind) for kind in gpu_slots(nodes)],
    )


def _size(group: CapacityGroup) -> list[int]:
    return [group.nodes[0].allocatable.get(resource, 0) for resource in group.resources]


def _fullness(position: int) -> Callable[[CapacityGroup], float]:
    return lambda group: group.shares[position].fraction


def _line(group: CapacityGroup) -> list[object]:
    largest = (
        f"{opening.node}: " + ", ".join(f"{name} {show_amount(name, free)}" for name, free in opening.free)
        for opening in group.largest
    )
    amounts = (amount for share in group.shares for amount in share[1:])
    return [
        *group.names,
        len(group.nodes),
        group.cordoned,
        *amounts,
        "; ".join(largest),
        len(group.nodes) - len(group.open_nodes),
    ]
