"""Replaying an attempt or a window of time, and downloading an attempt's state."""

from datetime import datetime
from types import MappingProxyType
from typing import Any

from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_http_methods

from scheduling.models import Run, StoredAttempt
from scheduling.replay.difference import ReplayResult
from scheduling.replay.window import WindowResult
from scheduling.replay.wording import CHANGES, attempt_rows, headline, node_rows, pod_rows, window_rows
from scheduling.services import attempts
from scheduling.services.replaying.options import span_of
from scheduling.services.run_kinds.replay import REPLAY, submit_replay
from scheduling.services.run_kinds.state import STATE, submit_state
from scheduling.services.run_kinds.window import WINDOW, submit_window
from scheduling.text.references import as_json
from scheduling.views.replay_forms import ReplayForm, WindowForm
from scheduling.views.runs import earlier_runs, result_route, sent, start_or_show
from scheduling.views.scope import Scope, scope_of
from scheduling.views.ui.charts import Bucket, TimeChart

_MEASURES = MappingProxyType({"pending": "Pending pods", "nodes_used": "Nodes in use"})


@require_http_methods(["GET", "HEAD", "POST"])
def replay_attempt(request: HttpRequest, attempt_id: int) -> HttpResponse:
    record, form = _attempt(attempt_id), ReplayForm(sent(request), unchanged="As recorded")

    def submit(user: str) -> Run:
        return submit_replay(record, form.variation, form.cleaned_data["moment"], user=user)

    where = "replay/form.html", scope_of(request, record.cluster), "attempts"
    return start_or_show(request, form, submit, where, record=record)


def _replay_values(request: HttpRequest, run: Run, scope: Scope, result: ReplayResult | None) -> dict[str, Any]:
    if result is None:
        return {}
    changes = next((each.changes for each in result.differences if each.changes), {})
    return {
        "headline": headline(result),
        "rows": attempt_rows(result),
        "nodes": node_rows(result),
        "changes": [(CHANGES[kind], changes[kind]) for kind in CHANGES if kind in changes],
        "form": ReplayForm(unchanged="As recorded"),
    }


@require_http_methods(["GET", "HEAD", "POST"])
def attempt_state(request: HttpRequest, attempt_id: int) -> HttpResponse:
    record, anonymize, form = _attempt(attempt_id), "anonymize" in request.POST, Form(sent(request))
    where = "replay/state_form.html", scope_of(request, record.cluster), "attempts"
    return start_or_show(request, form, lambda user: submit_state(record, anonymize, user=user), where, record=record)


@require_http_methods(["GET", "HEAD", "POST"])
def replay_window(request: HttpRequest, cluster: str) -> HttpResponse:
    scope = scope_of(request, cluster)
    initial: dict[str, Any] = span_of(scope.cluster, None, scope.time)._asdict() if scope.revision else {}
    form = WindowForm(sent(request), initial=initial | request.GET.dict(), unchanged="The cluster's own")

    def submit(user: str) -> Run:
        span = form.cleaned_data["since"], form.cleaned_data["until"]
        return submit_window(scope.cluster, *span, form.variation, user=user)

    where = "replay/window_form.html", scope, "timeline"
    return start_or_show(request, form, submit, where, earlier=earlier_runs(scope, WINDOW)[:10])


def _window_values(request: HttpRequest, run: Run, scope: Scope, result: WindowResult | None) -> dict[str, Any]:
    return {"rows": window_rows(result), "pods": pod_rows(result), "charts": _charts(result)} if result else {}


def _charts(result: WindowResult) -> list[tuple[str, TimeChart]]:
    """Returns a chart for each side of each measure. The sides share a scale, so that they can be compared by eye."""
    series, sides = as_json(result.series), ("recorded", "replayed")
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


ROUTES = (
    path("attempts/<int:attempt_id>/replay/", replay_attempt, name="replay"),
    path("attempts/<int:attempt_id>/state/", attempt_state, name="state"),
    path("clusters/<cluster>/replay/", replay_window, name="replay-window"),
    result_route(REPLAY, "replays", "replay/result.html", "attempts", _replay_values),
    result_route(STATE, "states", "replay/state.html", "attempts"),
    result_route(WINDOW, "windows", "replay/window.html", "timeline", _window_values),
)
