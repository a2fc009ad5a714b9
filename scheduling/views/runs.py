"""Runs: the list, one run with its progress, cancelling, and what the pages of every kind of run share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.db.models import F, QuerySet
from django.db.models.fields.json import KT
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import NoReverseMatch, URLPattern, path, reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from scheduling.filters import RunFilter, filtered
from scheduling.kube.errors import InputError
from scheduling.models import Run
from scheduling.services.access.routes import may
from scheduling.services.run_subjects import subjects_of
from scheduling.services.runs import queue
from scheduling.services.runs.kinds import R, RunKind
from scheduling.views.drafts import saved_as
from scheduling.views.frame import page
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import Column, table_of

_COLUMNS = (
    Column("Run", "id", ("id",)),
    Column("Cluster", "cluster", ("cluster__name",)),
    Column("Status", "status", ("status",)),
    Column("About"),
    Column("Asked by"),
    Column("Submitted", numeric=True),
    Column("Took", numeric=True),
)
_MOST_EARLIER = 10


@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    found = filtered(RunFilter, request.GET, listed_runs().defer("parameters", "result"))
    table = table_of(request, found, _COLUMNS, "-id")
    kinds = listed_runs().order_by("kind").values_list("kind", flat=True).distinct()
    rows, statuses = _with_subjects(table.rows), Run.Status.choices
    return page(request, "runs/list.html", None, "runs", table=table, rows=rows, kinds=kinds, statuses=statuses)


@require_safe
def run_detail(request: HttpRequest, run_id: int) -> HttpResponse:
    """Leads to the kind's own page, if it has one."""
    run, scope = run_in_scope(request, run_id)
    try:
        return redirect(reverse(f"run-{run.kind}", args=[run.id], query=request.GET))
    except NoReverseMatch:
        return page(request, "runs/detail.html", scope, "runs", run=run)


@require_safe
def run_progress(request: HttpRequest, run_id: int) -> HttpResponse:
    run = get_object_or_404(listed_runs().defer("parameters", "result"), id=run_id)
    return HttpResponseClientRefresh() if run.finished else render(request, "ui/run.html", {"run": run})


@require_POST
def run_cancel(request: HttpRequest, run_id: int) -> HttpResponse:
    queue.cancel(get_object_or_404(listed_runs(), id=run_id))
    return redirect("run", run_id)


def start_or_show(
    request: HttpRequest, form: BaseForm, submit: Callable[[str], Run], where: tuple[str, Scope, str], **values: Any
) -> HttpResponse:
    """Starts a run from a valid form, or else shows it. `submit` gets the user's name, and `where` is for `page`."""
    if form.is_valid():
        try:
            run, scope = submit(request.user.get_username()), where[1]
            if "at" in form.fields:  # the answer is shown at the moment that it was asked of
                scope = replace(scope, at=form["at"].value() or "")
            return saved_as(run, redirect(scope.url("run", run.id)))
        except InputError as error:
            form.add_error(None, str(error))
    return page(request, *where, status=400 if form.is_bound else 200, form=form, **values)


def sent(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def result_route(
    kind: RunKind[Any, R],
    prefix: str,
    template: str,
    section: str,
    values_of: Callable[[HttpRequest, Run, Scope, R | None], dict[str, Any] | HttpResponseBase] = lambda *_: {},
) -> URLPattern:
    """Returns the route of a kind's own page. `values_of` adds to its `run` and `result`, or answers in its place."""

    @require_safe
    def view(request: HttpRequest, run_id: int) -> HttpResponseBase:
        run, scope = run_in_scope(request, run_id, kind.name)
        if isinstance(values := values_of(request, run, scope, result := kind.result_of(run)), HttpResponseBase):
            return values
        return page(request, template, scope, section, run=run, result=result, **values)

    return path(f"{prefix}/<int:run_id>/", view, name=f"run-{kind.name}")


def again_url(request: HttpRequest, run: Run, kind: RunKind[Any, Any], argument: object, **query: int) -> str:
    """Returns the address of the run's form as it was filled in, or nothing for someone who may not open that."""
    route = kind.routes[0]
    return reverse(route, args=[argument], query={"from": run.id, **query}) if may(request, route) else ""


def edited_run(request: HttpRequest, scope: Scope, *kinds: RunKind[Any, Any]) -> Run | None:
    """Returns the run that an address from `again_url` names. A form that is being sent needs none."""
    if request.method == "POST" or (number := request.GET.get("from")) is None:
        return None
    is_id = number.isascii() and number.isdigit() and len(number) < 18
    if not (run := _runs_of(scope, kinds).defer("result").filter(id=number).first() if is_id else None):
        messages.warning(request, "That run is no longer kept, so the form is not filled in.")
    return run


def earlier_runs(scope: Scope, *kinds: RunKind[Any, Any]) -> list[tuple[Run, str]]:
    """Returns the latest runs with their subjects. Each has its answer's `summary` or `outcomes`."""
    runs = _runs_of(scope, kinds).defer("parameters", "result").order_by("-id")
    return _with_subjects(runs.annotate(summary=KT("result__summary"), outcomes=F("result__outcomes"))[:_MOST_EARLIER])


def _runs_of(scope: Scope, kinds: Iterable[RunKind[Any, Any]]) -> QuerySet[Run]:
    return listed_runs().filter(cluster=scope.cluster, kind__in=[kind.name for kind in kinds])


def _with_subjects(runs: Iterable[Run]) -> list[tuple[Run, str]]:
    subjects = subjects_of(listed := list(runs))
    return [(run, subjects[run.id]) for run in listed]


def run_in_scope(request: HttpRequest, run_id: int, *kinds: str) -> tuple[Run, Scope]:
    """Returns the run, if it is of one of these kinds or none is named, and its cluster's scope."""
    run = get_object_or_404(listed_runs().filter(kind__in=kinds) if kinds else listed_runs(), id=run_id)
    assert run.cluster
    return run, scope_of(request, run.cluster)


def listed_runs() -> QuerySet[Run]:
    return Run.objects.filter(parent=None, cluster__isnull=False).select_related("cluster").defer("checkpoint")
