"""The What-if page: one form for every question, filled in from a link or from an earlier run."""

from functools import partial
from typing import Any

import yaml
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_http_methods
from msgspec import convert

from scheduling.autoscale.expanders.chain import BUILT_IN
from scheduling.autoscale.limits import Limits
from scheduling.models import ObjectVersion, Run, Setup
from scheduling.services import inventory
from scheduling.services.access.routes import may
from scheduling.services.archive import select
from scheduling.services.history import find_revision
from scheduling.services.profiles import spec_for
from scheduling.services.replaying.options import Variation, revision_in_force, variation_of
from scheduling.services.run_basis import RunBasis
from scheduling.services.run_kinds.simulate import SIMULATE
from scheduling.views.drafts import record_name
from scheduling.views.question_form import QuestionForm
from scheduling.views.questions import QUESTIONS, QuestionKind
from scheduling.views.runs import earlier_runs, edited_run, sent, start_or_show
from scheduling.views.scope import Scope, scope_of
from scheduling.whatif.changes import ACTIONS, Change

_MOST_SUGGESTED = 300
_LINKED = (*Change._fields, "pod", "workload", "nodes", "gpus", "resource")  # the fields that a link can fill in
_KINDS = (SIMULATE, *(question.kind for question in QUESTIONS.values()))


@require_http_methods(["GET", "HEAD", "POST"])
def ask(request: HttpRequest, cluster: str, question: QuestionKind) -> HttpResponse:
    scope, data = scope_of(request, cluster), sent(request)
    if data is not None and "at" not in data:  # a button on another page gives the moment in the address
        data = data.copy()
        data["at"] = scope.at
    edited = edited_run(request, scope, *_KINDS)
    initial = {} if data is not None else _asked_in(edited, scope) if edited else _linked(request)
    form = QuestionForm(data, opened_as=question, initial=initial | {"at": scope.at})
    if not may(request, form.chosen.name):
        raise PermissionDenied

    def submit(user: str) -> Run:
        moment = form.cleaned_data["at"]
        revision = None if moment is None else revision_in_force(scope.cluster, moment).number
        return form.chosen.submit(scope.cluster, revision=revision, user=user, **form.arguments())

    return start_or_show(
        request,
        form,
        submit,
        ("planning/form.html", scope, "what-if"),
        questions=[each for each in QUESTIONS.values() if may(request, each.name)],
        actions={name: action._asdict() for name, action in ACTIONS.items()},
        suggestions=_suggestions(scope),
        earlier=earlier_runs(scope, *_KINDS),
        **(_edit_values(edited, scope) if edited else {}),
    )


def _linked(request: HttpRequest) -> dict[str, Any]:
    linked = {name: request.GET[name] for name in _LINKED if name in request.GET}
    return linked | {"changes": [linked] if "action" in linked else []}


def _asked_in(run: Run, scope: Scope) -> dict[str, Any]:
    """Returns the form's values for an earlier run."""
    asked, basis, usual = run.parameters, convert(run.parameters, RunBasis), Limits()
    setup = Setup.objects.filter(id=basis.setup).first()
    variation = variation_of(setup, spec_for(scope.cluster)) if setup else Variation()
    return {
        **asked,
        **asked.get("options", {}),
        **{name: value for name, value in asked.get("limits", {}).items() if value != getattr(usual, name)},
        **(Variation(seed=variation.seed) if basis.triage else variation)._asdict(),
        "changes": [Change(*change)._asdict() for change in asked.get("changes", ())],
        "manifests": yaml.safe_dump_all(asked.get("manifests", ())),
        "expanders": ",".join(asked.get("expanders", ())),
    }


def _edit_values(run: Run, scope: Scope) -> dict[str, Any]:
    revision = run.parameters["revision"]
    return {
        "edited": run,
        "made": record_name(run),
        "is_trimmed": any(run.parameters.get(name) for name in ("manifests", "node_groups")),
        "has_its_moment": revision == scope.revision,
        "is_moment_kept": bool(revision and find_revision(scope.cluster, revision)),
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

    services = (
        select(ObjectVersion, scope.cluster).at(scope.revision).among(kind=("Deployment", "StatefulSet", "DaemonSet"))
    )
    workloads = sorted(services.rows("kind", "namespace", "name"))[:_MOST_SUGGESTED]
    return {
        "NODES": [*distinct("pool"), *distinct("name")],
        "ZONE": distinct("zone"),
        "WORKLOAD": [f"{kind.lower()}/{namespace}/{name}" for kind, namespace, name in workloads],
        "EXPANDER": list(BUILT_IN),
    }


ROUTES = tuple(
    path(f"clusters/<cluster>/{name}/", partial(ask, question=question), name=name)
    for name, question in QUESTIONS.items()
)
