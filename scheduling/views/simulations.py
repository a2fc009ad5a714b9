"""The results of runs that leave attempts: imports, explanations and stored simulations."""

from typing import Any

from django.db.models import Count
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from scheduling.filters import AttemptFilter, filtered
from scheduling.models import Cluster, Import, Run
from scheduling.services import attempts
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.run_basis import AttemptCounts
from scheduling.services.run_kinds.explain import EXPLAIN, ExplanationResult
from scheduling.services.run_kinds.importing import IMPORT, ImportResult
from scheduling.services.run_kinds.simulate import SIMULATE, SimulationResult
from scheduling.services.run_kinds.undo_import import latest_import
from scheduling.text.words import listing
from scheduling.views.attempt_list import OUTCOMES, attempt_table, attempts_as_csv
from scheduling.views.planning import question_values
from scheduling.views.runs import result_route
from scheduling.views.scope import Scope
from scheduling.views.ui.marks import tone


def _values(
    request: HttpRequest, run: Run, scope: Scope, result: AttemptCounts | ImportResult | None
) -> dict[str, Any] | HttpResponseBase:
    if result is None:
        return {}
    if isinstance(result, ExplanationResult) and result.attempt:
        return redirect(scope.url("attempt", result.attempt))
    made = attempts.stored().filter(cluster=scope.cluster, run=run)
    table = attempt_table(
        request, attempts.AttemptListing.unarchived(filtered(AttemptFilter, request.GET, made)), "time"
    )
    if table.wants_csv:
        return attempts_as_csv(f"run-{run.id}", table)
    by_outcome = made.order_by("outcome").values_list("outcome").annotate(Count("id"))
    return {
        "table": table,
        "counts": [
            ("would fit", count, "") if outcome == "scheduled" else (outcome, count, tone(outcome))
            for outcome, count in by_outcome
        ],
        "outcomes": OUTCOMES,
        "own_caveats": True,
        "caveats": caveats_at(scope.cluster, result.revision).notices,
        **(_import_values(run, scope.cluster, result) if isinstance(result, ImportResult) else {}),
    }


def _simulation_values(
    request: HttpRequest, run: Run, scope: Scope, result: SimulationResult | None
) -> dict[str, Any] | HttpResponseBase:
    if isinstance(values := _values(request, run, scope, result), HttpResponseBase):
        return values
    return values | question_values(request, run, scope, SIMULATE)


def _import_values(run: Run, cluster: Cluster, result: ImportResult) -> dict[str, Any]:
    def some(keys: list[str] | None, count: int) -> str:
        return listing(keys, len(keys), max(count, len(keys))) if keys else ""

    added, closed, latest = result.added, result.closed or {}, latest_import(cluster)
    changes = [
        (kind, counts, some(added.get(kind), counts.get("added", 0)), some(closed.get(kind), counts.get("removed", 0)))
        for kind, counts in sorted(result.changes.items(), key=lambda entry: entry[0] not in ("Node", "Pod"))
    ]
    undone = result.closed is not None and not Import.objects.filter(run=run).exists()
    return {"changes": changes, "undone": undone, "can_undo": latest is not None and latest.run_id == run.id}


ROUTES = (
    result_route(IMPORT, "imports", "runs/attempts.html", "runs", _values),
    result_route(EXPLAIN, "explanations", "runs/attempts.html", "runs", _values),
    result_route(SIMULATE, "simulations", "runs/simulation.html", "what-if", _simulation_values),
)
