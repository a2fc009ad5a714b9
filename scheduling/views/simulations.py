"""Starting a stored simulation, and the results of runs that leave attempts."""

from typing import Any

from django import forms
from django.db.models import Count
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_http_methods

from scheduling.engine.seeded_random import MAX_SEED, MIN_SEED
from scheduling.filters import AttemptFilter, filtered
from scheduling.models import Cluster, Import, Run, StoredProfile
from scheduling.profiles import ALGORITHMS
from scheduling.services import attempts, clusters
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.run_basis import AttemptCounts
from scheduling.services.run_kinds.explain import EXPLAIN, ExplanationResult
from scheduling.services.run_kinds.importing import IMPORT, ImportResult
from scheduling.services.run_kinds.simulate import SIMULATE, submit_simulation
from scheduling.services.run_kinds.undo_import import latest_import
from scheduling.text.words import listing
from scheduling.views.attempt_list import OUTCOMES, attempt_table, attempts_as_csv
from scheduling.views.runs import earlier_runs, result_route, sent, start_or_show
from scheduling.views.scope import Scope, scope_of


def _profiles() -> list[tuple[str, str]]:
    names = StoredProfile.objects.order_by("name").values_list("name", "name")
    return [("", "The cluster's own"), *names]


class SimulationForm(forms.Form):
    profile = forms.ChoiceField(required=False, choices=_profiles, help_text="A stored scheduler configuration.")
    algorithm = forms.ChoiceField(
        required=False,
        choices=[("", "kube-scheduler"), *zip(ALGORITHMS, ALGORITHMS, strict=True)],
        help_text="Another one, to compare against.",
    )
    kube_version = forms.CharField(label="Release", required=False, max_length=32, help_text="Such as 1.33 or 1.34.3.")
    seed = forms.IntegerField(initial=0, min_value=MIN_SEED, max_value=MAX_SEED, help_text="It breaks ties.")


@require_http_methods(["GET", "HEAD", "POST"])
def simulate(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    form, revision = SimulationForm(sent(request)), scope.revision if scope.past else None
    form.fields["kube_version"].widget.attrs["placeholder"] = clusters.release_of(scope.cluster).release.version

    def submit(user: str) -> Run:
        return submit_simulation(scope.cluster, revision=revision, user=user, **form.cleaned_data)

    where = "runs/simulate.html", scope, "simulate"
    return start_or_show(request, form, submit, where, earlier=earlier_runs(scope, SIMULATE)[:10])


def _values(
    request: HttpRequest, run: Run, scope: Scope, result: AttemptCounts | ImportResult | None
) -> dict[str, Any] | HttpResponseBase:
    if result is None:
        return {}
    if isinstance(result, ExplanationResult) and result.attempt:
        return redirect(scope.url("attempt", result.attempt))
    made = attempts.stored().filter(cluster=scope.cluster, run=run)
    table = attempt_table(request, filtered(AttemptFilter, request.GET, made), "time")
    if table.wants_csv:
        return attempts_as_csv(f"run-{run.id}", table)
    by_outcome = made.order_by("outcome").values_list("outcome").annotate(Count("id"))
    return {
        "table": table,
        "counts": [("would fit" if outcome == "scheduled" else outcome, count) for outcome, count in by_outcome],
        "outcomes": OUTCOMES,
        "own_caveats": True,
        "caveats": caveats_at(scope.cluster, result.revision).notices,
        **(_import_values(run, scope.cluster, result) if isinstance(result, ImportResult) else {}),
    }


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
    path("clusters/<cluster>/simulate/", simulate, name="simulate"),
    result_route(IMPORT, "imports", "runs/attempts.html", "runs", _values),
    result_route(EXPLAIN, "explanations", "runs/attempts.html", "runs", _values),
    result_route(SIMULATE, "simulations", "runs/attempts.html", "runs", _values),
)
