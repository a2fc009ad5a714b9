"""The results of what-ifs, counts and scale-up plans."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from scheduling.autoscale.document import alike_unhelped, show_cost, working_of
from scheduling.kube.manifest import Manifest
from scheduling.models import Revision, Run, Setup
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page
from scheduling.views.runs import run_in_scope
from scheduling.views.tables import Column, Table, table_of
from scheduling.whatif.changes import Change
from scheduling.whatif.wording import alike, rollout_text, totals_rows

_MOST_SHOWN = 50
_MOST_UNHELPED = 15  # kinds of pod, each with a reason for every group
_PLACED = (
    Column("Pod", "pod", itemgetter("pod")),
    Column("Goes to", "node", itemgetter("node")),
    Column("Was on", "was-on", lambda pod: pod["was_on"] or ""),
    Column("Why it needed a node", "origin", itemgetter("origin")),
)
_NODES = (Column("Node", "name", itemgetter("name")), Column("Change"), Column("Pods"), Column("CPU"), Column("Memory"))
_ROOM = (
    *(Column(name.title() if name != "name" else "Node", name, itemgetter(name)) for name in ("name", "pool", "zone")),
    Column("More pods", "fit", itemgetter("fit"), numeric=True),
    Column("First of them"),
)


@require_safe
def what_if_result(request: HttpRequest, run_id: int) -> HttpResponseBase:
    def values(result: Manifest) -> dict[str, Any]:
        return {
            "totals": totals_rows(result["before"], result["after"]),
            "rollouts": [(each["complete"], rollout_text(each)) for each in result["rollouts"]],
            "unplaced": alike(result["unplaced"])[:_MOST_SHOWN],
            "table": table_of(request, result["placed"], _PLACED, size=25),
            "nodes": table_of(request, result["nodes"], _NODES, size=25, prefix="nodes-"),
        }

    return _result(request, run_id, "what-if", "what-if", values)


@require_safe
def capacity_result(request: HttpRequest, run_id: int) -> HttpResponseBase:
    def values(result: Manifest) -> dict[str, Any]:
        return {"table": table_of(request, result["nodes"], _ROOM)}

    return _result(request, run_id, "capacity", "how-many", values)


@require_safe
def scale_up_result(request: HttpRequest, run_id: int) -> HttpResponseBase:
    def values(result: Manifest) -> dict[str, Any]:
        unhelped = alike_unhelped(result["not_helped"])[:_MOST_UNHELPED]
        return {
            "additions": [each | {"cost": show_cost(each["cost_per_hour"])} for each in result["additions"]],
            "steps": [(step["group"], working_of(step, result["expanders"])) for step in result["steps"][:_MOST_SHOWN]],
            "cost": show_cost(result["totals"]["cost_per_hour"]),
            "unhelped": unhelped,
            "unhelped_not_shown": result["totals"]["not_helped"] - sum(len(entry["pods"]) for entry in unhelped),
        }

    return _result(request, run_id, "scale-up", "scale-up", values)


def _result(
    request: HttpRequest, run_id: int, kind: str, form_route: str, values_of: Callable[[Manifest], dict[str, Any]]
) -> HttpResponseBase:
    run, scope = run_in_scope(request, run_id, kind)
    values = values_of(run.result) if run.status == Run.Status.SUCCEEDED else {}
    table: Table[Manifest] | None = values.get("table")
    if table and table.wants_csv:
        columns = list(table.ordered[0]) if table.ordered else []
        return csv_response(f"{kind}-{run.id}", columns, ([row[name] for name in columns] for row in table.ordered))
    asked = run.parameters
    return page(
        request,
        f"planning/{kind.replace('-', '_')}_result.html",
        scope,
        "scale-up" if kind == "scale-up" else "what-if",
        run=run,
        own_caveats=True,
        result=run.result,
        form_route=form_route,
        moment=Revision.objects.filter(cluster=run.cluster, number=asked["revision"]).first(),
        setup=Setup.objects.filter(id=asked["setup"]).first(),
        changes=[str(Change(*change)) for change in asked["changes"]],
        applied=[f"{each['kind']} {each['metadata']['name']}" for each in asked["manifests"]],
        **values,
    )
