"""Runs: the list, one run with its progress, and cancelling."""

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import NoReverseMatch, reverse
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRefresh

from scheduling.models import Run
from scheduling.services import runs
from scheduling.views.frame import page
from scheduling.views.narrowing import narrowed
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
    found = narrowed(listed_runs().defer("parameters", "result"), request, "kind", "status", cluster="cluster__name")
    table = table_of(request, found, _COLUMNS, "-id")
    kinds = listed_runs().order_by("kind").values_list("kind", flat=True).distinct()
    return page(request, "runs/list.html", None, "runs", table=table, kinds=kinds, statuses=Run.Status.choices)


@require_safe
def run_detail(request: HttpRequest, run_id: int) -> HttpResponse:
    """A kind of run that has a page of its own names its route `run-KIND`."""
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
    runs.cancel(get_object_or_404(listed_runs(), id=run_id))
    return redirect("run", run_id)


def run_in_scope(request: HttpRequest, run_id: int, *kinds: str) -> tuple[Run, Scope]:
    """The run, if it is of one of these kinds or none is named, and its cluster's scope."""
    run = get_object_or_404(listed_runs().filter(kind__in=kinds) if kinds else listed_runs(), id=run_id)
    assert run.cluster
    return run, scope_of(request, run.cluster)


def listed_runs() -> QuerySet[Run]:
    return Run.objects.filter(parent=None, cluster__isnull=False).select_related("cluster").defer("checkpoint")
