"""The pages of what-ifs, counts and scale-up plans: asking, and the answers."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import yaml
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods

from scheduling.autoscale.choice import show_cost
from scheduling.autoscale.document import ScaleUpResult, group_not_helped, options_table
from scheduling.autoscale.expanders.chain import BUILT_IN
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import ObjectVersion, Revision, Run, Setup
from scheduling.services import inventory
from scheduling.services.run_kinds.planning import (
    CAPACITY,
    SCALE_UP,
    WHAT_IF,
    submit_capacity,
    submit_scale_up,
    submit_what_if,
)
from scheduling.services.runs.kinds import RunKind
from scheduling.services.workloads.reading import versions
from scheduling.text.references import as_json
from scheduling.views.downloads import csv_response
from scheduling.views.planning_forms import ChangeRows, HowManyForm, QuestionForm, ScaleUpForm
from scheduling.views.runs import earlier_runs, result_route, sent, start_or_show
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import Column, table_of
from scheduling.whatif.answers import Answer
from scheduling.whatif.capacity import CapacityResult
from scheduling.whatif.changes import ACTIONS, Change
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
_MOST_SUGGESTED = 300
_LINKED = (*Change._fields, "pod", "workload", "nodes", "gpus", "resource")  # the fields that a link can fill in


@require_http_methods(["GET", "HEAD", "POST"])
def _ask(
    request: HttpRequest, cluster: str, kind: RunKind[Any, Any], asking: type[QuestionForm], submit: Callable[..., Run]
) -> HttpResponse:
    scope, data = scope_of(request, cluster), sent(request)
    earlier = earlier_runs(scope, kind)
    initial = _initial(request, earlier.filter(id=_earlier_id(request)).first())
    rows = ChangeRows(data, initial=None if data else initial["changes"], prefix="change")
    form = asking(data, initial=initial, rows=rows)
    return start_or_show(
        request,
        form,
        lambda user: submit(scope.cluster, revision=scope.revision or None, user=user, **form.question()),
        (_template(kind, "form"), scope, _section(kind)),
        rows=rows,
        actions={name: action._asdict() for name, action in ACTIONS.items()},
        suggestions=_suggestions(scope) | ({"EXPANDER": list(BUILT_IN)} if kind is SCALE_UP else {}),
        earlier=earlier.values("id", "status", "created_at", "error", "result__summary", "parameters__changes")[:10],
    )


def _earlier_id(request: HttpRequest) -> int:
    asked = request.GET.get("from", "")
    return int(asked) if asked.isascii() and asked.isdigit() and len(asked) < 18 else 0


def _initial(request: HttpRequest, earlier: Run | None) -> dict[str, Any]:
    """Returns the form's values from an earlier run, or from the link that led here."""
    if earlier is None:
        linked = {name: request.GET[name] for name in _LINKED if name in request.GET}
        return linked | {"changes": [linked] if "action" in linked else []}
    asked = earlier.parameters
    return {
        **asked,
        **asked.get("options", {}),
        **{name: value or None for name, value in asked.get("limits", {}).items()},
        "changes": [Change(*change)._asdict() for change in asked["changes"]],
        "manifests": yaml.safe_dump_all(asked["manifests"]),
        "expanders": ",".join(asked.get("expanders", ())),
    }


def _suggestions(scope: Scope) -> dict[str, list[str]]:
    """Returns names to suggest for each kind of target."""
    nodes = inventory.nodes(scope.cluster, scope.revision)

    def distinct(column: str) -> list[str]:
        return [
            value
            for value in nodes.order_by(column).values_list(column, flat=True).distinct()[:_MOST_SUGGESTED]
            if value
        ]

    workloads = (
        ObjectVersion.objects.at(scope.revision)
        .filter(cluster=scope.cluster, kind__in=("Deployment", "StatefulSet", "DaemonSet"))
        .order_by("kind", "namespace", "name")
        .values_list("kind", "namespace", "name")[:_MOST_SUGGESTED]
    )
    return {
        "NODES": [*distinct("pool"), *distinct("name")],
        "ZONE": distinct("zone"),
        "WORKLOAD": [f"{kind.lower()}/{namespace}/{name}" for kind, namespace, name in workloads],
    }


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
    rows = versions(scope.cluster).at(scope.revision).filter(name__in=["", *(e.ref.name for e in entries if e.ref)])
    return {row.ref for row in rows.only("kind", "namespace", "name")}


def question_routes(
    kind: RunKind[Any, Any], form: type[QuestionForm], submit: Callable[..., Run], prefix: str, own: Callable[..., Any]
) -> tuple[URLPattern, URLPattern]:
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
            "form_route": name,
            "seen": scope.as_of(asked.revision),
            "moment": Revision.objects.filter(cluster=run.cluster, number=asked.revision).first(),
            "setup": Setup.objects.filter(id=asked.setup).first(),
            "changes": list(map(str, asked.changes)),
            "applied": [f"{each['kind']} {each['metadata']['name']}" for each in asked.manifests],
        }

    name = kind.routes[0]
    asking = path(f"clusters/<cluster>/{name}/", partial(_ask, kind=kind, asking=form, submit=submit), name=name)
    return asking, result_route(kind, prefix, _template(kind, "result"), _section(kind), values_of)


def _template(kind: RunKind[Any, Any], part: str) -> str:
    return f"planning/{kind.name.replace('-', '_')}_{part}.html"


def _section(kind: RunKind[Any, Any]) -> str:
    return "scale-up" if kind is SCALE_UP else "what-if"


ROUTES = (
    *question_routes(WHAT_IF, QuestionForm, submit_what_if, "what-ifs", _what_if_values),
    *question_routes(CAPACITY, HowManyForm, submit_capacity, "counts", _capacity_values),
    *question_routes(SCALE_UP, ScaleUpForm, submit_scale_up, "scale-ups", _scale_up_values),
)
