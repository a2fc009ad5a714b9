"""How well each profile version agrees with a cluster's scheduler, and learning a better one."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST, require_safe

from scheduling.kube.errors import InputError
from scheduling.services import profile_edits
from scheduling.services.run_kinds.profile_inference import INFERENCE, submit_inference
from scheduling.services.watching.status import agreement_of
from scheduling.views.frame import page, refusal
from scheduling.views.runs import result_route, run_in_scope
from scheduling.views.scope import scope_of


@require_safe
def agreement_page(request: HttpRequest, cluster: str) -> HttpResponse:
    scope = scope_of(request, cluster)
    agreement = agreement_of(scope.cluster, scope.time if scope.past else None)
    return page(request, "agreement/profiles.html", scope, "attempts", live=True, agreement=agreement)


@require_POST
def infer_profile(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    try:
        return redirect(scope.url("run", submit_inference(scope.cluster, user=request.user.get_username()).id))
    except InputError as error:
        return refusal(request, scope, error)


@require_POST
def use_inferred_profile(request: HttpRequest, run_id: int) -> HttpResponseBase:
    """Stores the configuration, as a new version if the cluster has had a learnt one, and assigns it."""
    run, scope = run_in_scope(request, run_id, INFERENCE.name)
    if not ((result := INFERENCE.result_of(run)) and result.text):
        raise Http404("That run found no configuration.")
    name, user = f"{scope.cluster.name[:90]}-learnt", request.user.get_username()
    try:
        profile_edits.save(name, profile_edits.ProfileDraft(result.text, note=f"Learnt in run {run.id}"), user=user)
        profile_edits.assign(scope.cluster, name, user=user)
    except InputError as error:
        return refusal(request, scope, error)
    messages.success(request, f"{scope.cluster.name} is now evaluated with {name}.")
    return redirect("profile", name)


ROUTES = (
    path("clusters/<cluster>/agreement/", agreement_page, name="agreement"),
    path("clusters/<cluster>/infer-profile/", infer_profile, name="infer"),
    path("inferences/<int:run_id>/use/", use_inferred_profile, name="use-inferred-profile"),
    result_route(INFERENCE, "inferences", "agreement/inference.html", "attempts"),
)
