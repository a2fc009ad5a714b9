"""Runs: the list, one run with its progress, cancelling, and what the pages of every kind of run share."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import NoReverseMatch, URLPattern, path, reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from scheduling.filters import RunFilter, filtered
from scheduling.kube.errors import InputError
from scheduling.models import Run
from scheduling.services.runs import queue
from scheduling.services.runs.kinds import R, RunKind
from scheduling.views.frame import page
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import Column, table_of

_COLUMNS = (
    Column("Run", "id", ("id",)),
    Column("Cluster", "cluster", ("cluster__name",)),
    Column("Status", "status", ("status",)),
    Column("Detail"),
    Column("Asked by"),
    Column("Submitted", numeric=True),
    Column("Took", numeric=True),
)


@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    found = filtered(RunFilter, request.GET, listed_runs().defer("parameters", "result"))
    table = table_of(request, found, _COLUMNS, "-id")
    kinds = listed_runs().order_by("kind").values_list("kind", flat=True).distinct()
    return page(request, "runs/list.html", None, "runs", table=table, kinds=kinds, statuses=Run.Status.choices)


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
            return redirect(where[1].url("run", submit(request.user.get_username()).id))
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


def earlier_runs(scope: Scope, kind: RunKind[Any, Any]) -> QuerySet[Run]:
    return listed_runs().filter(cluster=scope.cluster, kind=kind.name).order_by("-id")


def run_in_scope(request: HttpRequest, run_id: int, *kinds: str) -> tuple[Run, Scope]:
    """Returns the run, if it is of one of these kinds or none is named, and its cluster's scope."""
    run = get_object_or_404(listed_runs().filter(kind__in=kinds) if kinds else listed_runs(), id=run_id)
    assert run.cluster
    return run, scope_of(request, run.cluster)


def listed_runs() -> QuerySet[Run]:
    return Run.objects.filter(parent=None, cluster__isnull=False).select_related("cluster").defer("checkpoint")
