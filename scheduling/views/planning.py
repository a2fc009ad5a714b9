"""The answers to what-ifs, counts and scale-up plans."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern

from scheduling.autoscale.choice import show_cost
from scheduling.autoscale.document import ScaleUpResult, group_not_helped, options_table
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Run, Setup
from scheduling.services.history import find_revision
from scheduling.services.run_basis import RunBasis
from scheduling.services.run_kinds.planning import CAPACITY, SCALE_UP, WHAT_IF
from scheduling.services.runs.kinds import RunKind
from scheduling.services.workloads.reading import versions_at
from scheduling.text.references import as_json
from scheduling.views.downloads import csv_response
from scheduling.views.runs import again_url, result_route
from scheduling.views.scope import Scope
from scheduling.views.tables import Column, table_of
from scheduling.whatif.answers import Answer
from scheduling.whatif.capacity import CapacityResult
from scheduling.whatif.comparison import WhatIfResult
from scheduling.whatif.wording import alike, rollout_text, totals_rows

_MOST_SHOWN = 50
_MOST_UNHELPED = 15  # kinds of pod, each with a reason for every group
_PLACED = (
    Column("Pod", "pod", attrgetter("pod")),
    Column("Goes to", "node", attrgetter("node")),
    Column("Was on", "was-on", lambda pod: pod.was_on or ""),
    Column("Why it needed a node", "origin", attrgetter("origin")),
)
_NODES = (Column("Node", "name", attrgetter("name")), Column("Change"), Column("Pods"), Column("CPU"), Column("Memory"))
_ROOM = (
    *(Column(name.title() if name != "name" else "Node", name, attrgetter(name)) for name in ("name", "pool", "zone")),
    Column("More pods", "fit", attrgetter("fit"), numeric=True),
    Column("First of them"),
)


def _what_if_values(request: HttpRequest, result: WhatIfResult) -> dict[str, Any]:
    return {
        "totals": totals_rows(result.before, result.after),
        "rollouts": [(each.complete, rollout_text(each)) for each in result.rollouts],
        "unplaced": alike(result.unplaced)[:_MOST_SHOWN],
        "table": table_of(request, result.placed, _PLACED, size=25),
        "nodes": table_of(request, result.nodes, _NODES, size=25, prefix="nodes-"),
    }


def _capacity_values(request: HttpRequest, result: CapacityResult) -> dict[str, Any]:
    return {"table": table_of(request, result.nodes, _ROOM)}


def _scale_up_values(request: HttpRequest, result: ScaleUpResult) -> dict[str, Any]:
    unhelped = group_not_helped(result.not_helped)[:_MOST_UNHELPED]
    return {
        "additions": [(each, show_cost(each.cost_per_hour)) for each in result.additions],
        "steps": [(step, options_table(step, result.expanders)) for step in result.steps[:_MOST_SHOWN]],
        "cost": show_cost(result.totals.cost_per_hour),
        "unhelped": unhelped,
        "unhelped_not_shown": result.totals.not_helped - sum(len(pods) for pods, _ in unhelped),
    }


def _known_workloads(scope: Scope, result: Answer, values: dict[str, Any]) -> set[WorkloadRef]:
    """Returns those on the page that have a page of their own. One that is only a manifest has none."""
    placed = values["table"].rows if isinstance(result, WhatIfResult) else ()
    entries = (*result.refused[:_MOST_SHOWN], *placed, *(group[0] for group in values.get("unplaced", ())))
    rows = versions_at(scope.cluster, scope.revision).filter(name__in=["", *(e.ref.name for e in entries if e.ref)])
    return {row.ref for row in rows.only("kind", "namespace", "name")}


def answer_route(kind: RunKind[Any, Any], prefix: str, own: Callable[..., Any]) -> URLPattern:
    """Returns the route of a question's answer. `own` adds the values that only its template needs."""

    def values_of(request: HttpRequest, run: Run, scope: Scope, result: Any) -> dict[str, Any] | HttpResponseBase:
        values, asked = own(request, result) if result else {}, kind.parameters_of(run)
        if (table := values.get("table")) and table.wants_csv:
            rows = as_json(list(table.ordered))
            columns = [name for name in rows[0] if name != "ref"] if rows else []
            return csv_response(f"{kind.name}-{run.id}", columns, ([row.get(key) for key in columns] for row in rows))
        return {
            **values,
            "own_caveats": True,
            "known_workloads": _known_workloads(scope, result, values) if result else (),
            "seen": scope.as_of(asked.revision),
            **question_values(request, run, scope, kind),
            "changes": list(map(str, asked.changes)),
            "applied": [f"{each['kind']} {each['metadata']['name']}" for each in asked.manifests],
        }

    return result_route(kind, prefix, f"planning/{kind.name.replace('-', '_')}_result.html", "what-if", values_of)


def question_values(request: HttpRequest, run: Run, scope: Scope, kind: RunKind[Any, Any]) -> dict[str, Any]:
    """Returns the moment and scheduler of a run, and the address of its form: at that moment, once it may be past."""
    basis: RunBasis = kind.parameters_of(run)
    moment = find_revision(scope.cluster, basis.revision)
    at = {"at": basis.revision} if moment and scope.as_of(basis.revision).past else {}
    return {
        "moment": moment,
        "setup": Setup.objects.filter(id=basis.setup).first(),
        "again": again_url(request, run, kind, scope.cluster.name, **at),
    }


ROUTES = (
    answer_route(WHAT_IF, "what-ifs", _what_if_values),
    answer_route(CAPACITY, "counts", _capacity_values),
    answer_route(SCALE_UP, "scale-ups", _scale_up_values),
)
