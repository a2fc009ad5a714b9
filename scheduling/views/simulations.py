"""Starting a stored simulation, and the results of runs that leave attempts."""

from typing import Any

from django import forms
from django.db.models import Count
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_safe

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Import, Run, StoredProfile
from scheduling.profiles import ALGORITHMS
from scheduling.services import attempts, clusters, simulating
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.imports.undoing import latest_import
from scheduling.text.words import listing
from scheduling.views.attempt_list import OUTCOMES, attempt_table, attempts_as_csv
from scheduling.views.frame import page
from scheduling.views.narrowing import named, narrowed
from scheduling.views.runs import listed_runs, run_in_scope
from scheduling.views.scope import scope_of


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
    seed = forms.IntegerField(initial=0, min_value=0, max_value=2**31 - 1, help_text="It breaks ties.")


@require_http_methods(["GET", "HEAD", "POST"])
def simulate(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    form = SimulationForm(request.POST if request.method == "POST" else None)
    form.fields["kube_version"].widget.attrs["placeholder"] = clusters.release_of(scope.cluster).release.version
    if form.is_valid():
        try:
            user, revision = request.user.get_username(), scope.revision if scope.past else None
            run = simulating.submit_simulation(scope.cluster, revision=revision, user=user, **form.cleaned_data)
        except InputError as error:
            form.add_error(None, str(error))
        else:
            return redirect(scope.url("run", run.id))
    earlier = listed_runs().filter(cluster=scope.cluster, kind="simulate").order_by("-id")[:10]
    status = 400 if form.errors else 200
    return page(request, "runs/simulate.html", scope, "simulate", status=status, form=form, earlier=earlier)


@require_safe
def run_attempts(request: HttpRequest, run_id: int) -> HttpResponseBase:
    run, scope = run_in_scope(request, run_id, "import", "explain", "simulate")
    made = attempts.stored().filter(cluster=scope.cluster, run=run)
    if run.status != Run.Status.SUCCEEDED:
        return page(request, "runs/attempts.html", scope, "runs", run=run)
    if run.kind == "explain" and run.result.get("attempt"):
        return redirect(scope.url("attempt", run.result["attempt"]))
    table = attempt_table(request, named(narrowed(made, request, "outcome"), request.GET.get("q", "")), "time")
    if table.wants_csv:
        return attempts_as_csv(f"run-{run.id}", table)
    by_outcome = made.order_by("outcome").values_list("outcome").annotate(Count("id"))
    counts = [("would fit" if outcome == "scheduled" else outcome, count) for outcome, count in by_outcome]
    return page(
        request,
        "runs/attempts.html",
        scope,
        "runs",
        run=run,
        table=table,
        counts=counts,
        outcomes=OUTCOMES,
        own_caveats=True,
        caveats=caveats_at(scope.cluster, run.result["revision"]).notices,
        **(_import_summary(run, scope.cluster) if run.kind == "import" else {}),
    )


def _import_summary(run: Run, cluster: Cluster) -> dict[str, Any]:
    result, latest = run.result, latest_import(cluster)

    def named_some(side: str, kind: str, count: int) -> str:
        return listing(keys, len(keys), max(count, len(keys))) if (keys := result.get(side, {}).get(kind)) else ""

    changes = [
        (
            kind,
            counts,
            named_some("added", kind, counts.get("added", 0)),
            named_some("closed", kind, counts.get("removed", 0)),
        )
        for kind, counts in sorted(result["changes"].items(), key=lambda entry: entry[0] not in ("Node", "Pod"))
    ]
    undone = "closed" in result and not Import.objects.filter(run=run).exists()
    return {"changes": changes, "undone": undone, "can_undo": latest is not None and latest.run_id == run.id}
