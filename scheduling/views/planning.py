"""Asking a what-if, how many more fit, or for a scale-up plan."""

from collections.abc import Callable
from typing import Any

import yaml
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods

from scheduling.autoscale.expanders.chain import BUILT_IN
from scheduling.kube.errors import InputError
from scheduling.models import ObjectVersion, Run
from scheduling.services import inventory, planning
from scheduling.views.frame import page
from scheduling.views.planning_forms import ChangeRows, HowManyForm, QuestionForm, ScaleUpForm
from scheduling.views.runs import listed_runs
from scheduling.views.scope import Scope, scope_of
from scheduling.whatif.changes import ACTIONS, Change

_METHODS = ["GET", "HEAD", "POST"]
_MOST_SUGGESTED = 300


@require_http_methods(_METHODS)
def what_if(request: HttpRequest, cluster: str) -> HttpResponse:
    return _ask(request, cluster, "what-if", QuestionForm, planning.submit_what_if)


@require_http_methods(_METHODS)
def how_many(request: HttpRequest, cluster: str) -> HttpResponse:
    return _ask(request, cluster, "capacity", HowManyForm, planning.submit_capacity)


@require_http_methods(_METHODS)
def scale_up(request: HttpRequest, cluster: str) -> HttpResponse:
    return _ask(request, cluster, "scale-up", ScaleUpForm, planning.submit_scale_up)


def _ask(
    request: HttpRequest, cluster: str, kind: str, form_class: type[QuestionForm], submit: Callable[..., Run]
) -> HttpResponse:
    scope, sent = scope_of(request, cluster), request.POST if request.method == "POST" else None
    runs = listed_runs().filter(cluster=scope.cluster, kind=kind)
    initial = _initial(request, runs.filter(id=_earlier_id(request)).first())
    form = form_class(sent, initial=initial)
    rows = (
        None if kind == "scale-up" else ChangeRows(sent, initial=None if sent else initial["changes"], prefix="change")
    )
    if form.is_valid() and (rows is None or rows.is_valid()):
        asked = form.question()
        if rows is not None:
            asked["changes"] = [row["change"] for row in rows.cleaned_data if "change" in row]
        try:
            run = submit(scope.cluster, revision=scope.revision or None, user=request.user.get_username(), **asked)
        except InputError as error:
            form.add_error(None, str(error))
        else:
            return redirect(scope.url("run", run.id))
    return page(
        request,
        f"planning/{kind.replace('-', '_')}_form.html",
        scope,
        "scale-up" if rows is None else "what-if",
        status=400 if sent is not None else 200,
        form=form,
        rows=rows,
        actions={name: action._asdict() for name, action in ACTIONS.items()},
        suggestions={"EXPANDER": BUILT_IN} if rows is None else _suggestions(scope),
        earlier=runs.order_by("-id").values(
            "id", "status", "created_at", "error", "result__summary", "parameters__changes"
        )[:10],
    )


def _earlier_id(request: HttpRequest) -> int:
    asked = request.GET.get("from", "")
    return int(asked) if asked.isascii() and asked.isdigit() and len(asked) < 18 else 0


def _initial(request: HttpRequest, earlier: Run | None) -> dict[str, Any]:
    """From an earlier run, or from the link that led here."""
    if earlier is None:
        linked = {name: request.GET[name] for name in (*Change._fields, "pod", "workload") if name in request.GET}
        return linked | {"changes": [linked] if "action" in linked else []}
    asked = earlier.parameters
    return {
        **asked,
        **{name: value or None for name, value in asked.get("limits", {}).items()},
        "changes": [Change(*change)._asdict() for change in asked["changes"]],
        "manifests": yaml.safe_dump_all(asked["manifests"]),
        "expanders": ",".join(asked.get("expanders", ())),
    }


def _suggestions(scope: Scope) -> dict[str, list[str]]:
    """For each kind of target."""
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
