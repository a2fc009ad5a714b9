"""Replaying an attempt or a window of time, and downloading an attempt's state."""

from datetime import datetime
from types import MappingProxyType
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_safe

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.models import StoredAttempt
from scheduling.replay.wording import CHANGES, attempt_rows, headline, node_rows, pod_rows, window_rows
from scheduling.services import attempts
from scheduling.services.replaying.attempt import submit_replay
from scheduling.services.replaying.options import span_of
from scheduling.services.replaying.state import submit_state
from scheduling.services.replaying.window import submit_window
from scheduling.views.frame import page
from scheduling.views.replay_forms import ReplayForm, WindowForm
from scheduling.views.runs import listed_runs, run_in_scope
from scheduling.views.scope import scope_of
from scheduling.views.ui.charts import Bucket, TimeChart

_MEASURES = MappingProxyType({"pending": "Pending pods", "nodes_used": "Nodes in use"})


@require_http_methods(["GET", "HEAD", "POST"])
def replay_attempt(request: HttpRequest, attempt_id: int) -> HttpResponse:
    record = _attempt(attempt_id)
    scope = scope_of(request, record.cluster)
    form = ReplayForm(request.POST if request.method == "POST" else None, unchanged="As recorded")
    if form.is_valid():
        try:
            run = submit_replay(record, form.variation, form.cleaned_data["moment"], user=request.user.get_username())
            return redirect("run-replay", run.id)
        except InputError as error:
            form.add_error(None, str(error))
    status = 400 if form.errors else 200
    return page(request, "replay/form.html", scope, "attempts", status=status, record=record, form=form)


@require_safe
def replay_result(request: HttpRequest, run_id: int) -> HttpResponse:
    run, scope = run_in_scope(request, run_id, "replay")
    values: dict[str, Any] = {}
    if result := run.result:
        changes: Manifest = next((each["changes"] for each in result["differences"] if each["field"] == "nodes"), {})
        values = {
            "headline": headline(result),
            "rows": attempt_rows(result),
            "nodes": node_rows(result),
            "changes": [(CHANGES[kind], changes[kind]) for kind in CHANGES if kind in changes],
            "form": ReplayForm(unchanged="As recorded"),
        }
    return page(request, "replay/result.html", scope, "attempts", run=run, result=run.result, **values)


@require_http_methods(["GET", "HEAD", "POST"])
def attempt_state(request: HttpRequest, attempt_id: int) -> HttpResponse:
    record = _attempt(attempt_id)
    if request.method == "POST":
        return redirect(
            "run-state", submit_state(record, "anonymize" in request.POST, user=request.user.get_username()).id
        )
    return page(request, "replay/state_form.html", scope_of(request, record.cluster), "attempts", record=record)


@require_safe
def state_result(request: HttpRequest, run_id: int) -> HttpResponse:
    run, scope = run_in_scope(request, run_id, "state")
    return page(request, "replay/state.html", scope, "attempts", run=run, result=run.result)


@require_http_methods(["GET", "HEAD", "POST"])
def replay_window(request: HttpRequest, cluster: str) -> HttpResponse:
    scope = scope_of(request, cluster)
    initial: dict[str, Any] = span_of(scope.cluster, None, scope.time)._asdict() if scope.revision else {}
    initial |= request.GET.dict()
    form = WindowForm(
        request.POST if request.method == "POST" else None, initial=initial, unchanged="The cluster's own"
    )
    if form.is_valid():
        since, until = form.cleaned_data["since"], form.cleaned_data["until"]
        try:
            run = submit_window(scope.cluster, since, until, form.variation, user=request.user.get_username())
            return redirect("run-replay-window", run.id)
        except InputError as error:
            form.add_error(None, str(error))
    earlier = listed_runs().filter(cluster=scope.cluster, kind="replay-window").order_by("-id")[:10]
    status = 400 if form.errors else 200
    return page(request, "replay/window_form.html", scope, "timeline", status=status, form=form, earlier=earlier)


@require_safe
def window_result(request: HttpRequest, run_id: int) -> HttpResponse:
    run, scope = run_in_scope(request, run_id, "replay-window")
    values: dict[str, Any] = {}
    if result := run.result:
        values = {"rows": window_rows(result), "pods": pod_rows(result), "charts": _charts(result["series"])}
    return page(request, "replay/window.html", scope, "timeline", run=run, result=run.result, **values)


def _charts(series: list[Manifest]) -> list[tuple[str, TimeChart]]:
    """The two sides of each measure share a scale, so that they can be compared by eye."""
    sides = ("recorded", "replayed")
    return [
        (
            f"{title}, {side}",
            TimeChart(
                [title],
                [Bucket(datetime.fromisoformat(sample["at"]), [sample[side][measure]]) for sample in series],
                least_top=max(sample[each][measure] for sample in series for each in sides),
            ),
        )
        for measure, title in _MEASURES.items()
        for side in sides
    ]


def _attempt(attempt_id: int) -> StoredAttempt:
    return get_object_or_404(attempts.stored().select_related("cluster", "setup"), id=attempt_id)
