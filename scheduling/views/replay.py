"""Replaying an attempt or a window of time, and downloading an attempt's state."""

from datetime import datetime
from types import MappingProxyType
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_http_methods

from scheduling.models import Run, Setup, StoredAttempt
from scheduling.replay.difference import ReplayResult
from scheduling.replay.window import WindowResult
from scheduling.replay.wording import CHANGES, attempt_rows, headline, node_rows, pod_rows, window_rows
from scheduling.services import attempts
from scheduling.services.profiles import spec_for
from scheduling.services.replaying.options import Variation, span_of, variation_of
from scheduling.services.run_kinds.replay import REPLAY, submit_replay
from scheduling.services.run_kinds.state import STATE, StateResult, submit_state
from scheduling.services.run_kinds.window import WINDOW, submit_window
from scheduling.text.references import as_json
from scheduling.views.attempt import attempt_or_404
from scheduling.views.replay_forms import ReplayForm, StateForm, WindowForm
from scheduling.views.runs import again_url, earlier_runs, edited_run, result_route, sent, start_or_show
from scheduling.views.scope import Scope, scope_of
from scheduling.views.ui.charts import Bucket, TimeChart

_MEASURES = MappingProxyType({"pending": "Pending pods", "nodes_used": "Nodes in use"})


@require_http_methods(["GET", "HEAD", "POST"])
def replay_attempt(request: HttpRequest, attempt_id: int) -> HttpResponse:
    record = attempt_or_404(attempt_id)
    scope = scope_of(request, record.cluster)
    form = _replay_form(request, record, edited_run(request, scope, REPLAY))

    def submit(user: str) -> Run:
        return submit_replay(record, form.variation, form.cleaned_data["moment"], user=user)

    return start_or_show(request, form, submit, ("replay/form.html", scope, "attempts"), record=record)


def _replay_form(request: HttpRequest, record: StoredAttempt | None, edited: Run | None) -> ReplayForm:
    initial = {}
    if edited and record and (setup := Setup.objects.filter(id=(asked := REPLAY.parameters_of(edited)).setup).first()):
        variation = variation_of(setup, attempts.spec_of(record.setup), record.setup.release, record.setup.seed)
        initial = variation._asdict() | {"moment": asked.revision}
    return ReplayForm(sent(request), initial=initial, unchanged="As recorded")


def _replay_values(request: HttpRequest, run: Run, scope: Scope, result: ReplayResult | None) -> dict[str, Any]:
    attempt = REPLAY.parameters_of(run).attempt
    if result is None:
        return {"again": again_url(request, run, REPLAY, attempt)}
    record = attempts.numbered(attempt)
    changes = next((each.changes for each in result.differences if each.changes), {})
    return {
        "headline": headline(result),
        "rows": attempt_rows(result),
        "nodes": node_rows(result),
        "changes": [(CHANGES[kind], changes[kind]) for kind in CHANGES if kind in changes],
        "form": _replay_form(request, record, run),
    }


@require_http_methods(["GET", "HEAD", "POST"])
def attempt_state(request: HttpRequest, attempt_id: int) -> HttpResponse:
    record = attempt_or_404(attempt_id)
    scope = scope_of(request, record.cluster)
    edited = edited_run(request, scope, STATE)
    form = StateForm(sent(request), initial=edited.parameters if edited else None)

    def submit(user: str) -> Run:
        return submit_state(record, form.cleaned_data["anonymize"], user=user)

    return start_or_show(request, form, submit, ("replay/state_form.html", scope, "attempts"), record=record)


def _state_values(request: HttpRequest, run: Run, scope: Scope, result: StateResult | None) -> dict[str, Any]:
    return {"again": again_url(request, run, STATE, STATE.parameters_of(run).attempt)}


@require_http_methods(["GET", "HEAD", "POST"])
def replay_window(request: HttpRequest, cluster: str) -> HttpResponse:
    scope = scope_of(request, cluster)
    initial: dict[str, Any] = span_of(scope.cluster, None, scope.time)._asdict() if scope.revision else {}
    initial |= _window_asked(scope, edited) if (edited := edited_run(request, scope, WINDOW)) else request.GET.dict()
    form = WindowForm(sent(request), initial=initial, unchanged="The cluster's own")

    def submit(user: str) -> Run:
        span = form.cleaned_data["since"], form.cleaned_data["until"]
        return submit_window(scope.cluster, *span, form.variation, user=user)

    where = "replay/window_form.html", scope, "timeline"
    return start_or_show(request, form, submit, where, earlier=earlier_runs(scope, WINDOW))


def _window_asked(scope: Scope, run: Run) -> dict[str, Any]:
    asked = WINDOW.parameters_of(run)
    setup = Setup.objects.filter(id=asked.setup).first()
    variation = variation_of(setup, spec_for(scope.cluster)) if setup else Variation()
    return variation._asdict() | {"since": asked.since, "until": asked.until}


def _window_values(request: HttpRequest, run: Run, scope: Scope, result: WindowResult | None) -> dict[str, Any]:
    values = {"rows": window_rows(result), "pods": pod_rows(result), "charts": _charts(result)} if result else {}
    return {**values, "again": again_url(request, run, WINDOW, scope.cluster.name)}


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


ROUTES = (
    path("attempts/<int:attempt_id>/replay/", replay_attempt, name="replay"),
    path("attempts/<int:attempt_id>/state/", attempt_state, name="state"),
    path("clusters/<cluster>/replay/", replay_window, name="replay-window"),
    result_route(REPLAY, "replays", "replay/result.html", "attempts", _replay_values),
    result_route(STATE, "states", "replay/state.html", "attempts", _state_values),
    result_route(WINDOW, "windows", "replay/window.html", "timeline", _window_values),
)
