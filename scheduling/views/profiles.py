"""Stored profiles: what each runs, editing it, its versions, and the clusters that are evaluated with it."""

from difflib import unified_diff
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from scheduling.engine.release import LATEST_PATCHES, release_for
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.models import Cluster, ProfileVersion
from scheduling.profiles import ALGORITHMS, SchedulerSpec
from scheduling.profiles.outline import ConfigurationOutline
from scheduling.services import clusters, profile_edits, profiles
from scheduling.views.drafts import record_name, saved_as
from scheduling.views.frame import page
from scheduling.views.scope import last_scope
from scheduling.views.tables import Column, table_of

_STARTER = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: LeastAllocated  # MostAllocated packs pods onto fewer nodes
"""
_COLUMNS = (
    Column("Profile", "name", ("profile__name",)),
    Column("Kind"),
    Column("Clusters"),
    Column("Version", numeric=True),
    Column("Saved", "saved", ("created_at",), numeric=True, shows_age=True),
)
_VERSION_COLUMNS = (Column("Version", "number", ("number",)), Column("Note"), Column("Saved", numeric=True))


class ProfileForm(forms.Form):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"autocomplete": "off"}))
    text = forms.CharField(
        label="Configuration",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 22, "spellcheck": "false", "wrap": "off"}),
        help_text="A KubeSchedulerConfiguration or a Policy, or the ConfigMap that holds it. "
        "Comments are not stored: only this tab remembers them.",
    )
    algorithm = forms.ChoiceField(
        required=False,
        choices=[("", "As configured"), *((name, name) for name in ALGORITHMS)],
        help_text="A baseline to compare with. It needs no configuration.",
    )
    note = forms.CharField(label="What changed", required=False, max_length=200)
    ignore_unknown_plugins = forms.BooleanField(
        required=False, help_text="Run without plugins that are not installed here, and mark them as not evaluated."
    )
    based_on = forms.IntegerField(widget=forms.HiddenInput, min_value=0)

    def draft(self) -> profile_edits.ProfileDraft:
        data = self.cleaned_data
        text = data["text"].replace("\r\n", "\n")
        return profile_edits.ProfileDraft(text, data["algorithm"], data["ignore_unknown_plugins"], data["note"])


@require_safe
def profile_list(request: HttpRequest) -> HttpResponse:
    table = table_of(request, profiles.current_versions(), _COLUMNS, "name")
    running = profiles.clusters_by_profile()
    rows = [(version, _kind(version), running.get(version.profile_id, [])) for version in table.rows]
    scope = last_scope(request)
    release = clusters.release_of(scope.cluster if scope else Cluster()).release
    default = profiles.resolved(SchedulerSpec(), release)
    return page(request, "profiles/list.html", None, "profiles", table=table, rows=rows, resolved=default)


@require_safe
def profile_detail(request: HttpRequest, name: str) -> HttpResponse:
    version = _version(request, name)
    running = profiles.clusters_by_profile().get(version.profile_id, [])
    others = Cluster.objects.exclude(name__in=running).order_by("name").values_list("name", flat=True)
    values: dict[str, Any] = {"version": version, "kind": _kind(version), "running": running, "others": others}
    try:
        values["resolved"] = _resolved(version, request.GET.get("release", ""), running)
    except InputError as error:
        values["refusal"] = str(error)
    values["releases"] = [f"1.{minor}.{patch}" for minor, patch in LATEST_PATCHES.items()]
    values["table"] = table_of(
        request, version.profile.versions.defer("text", "spec"), _VERSION_COLUMNS, "-number", size=10
    )
    return page(request, "profiles/detail.html", None, "profiles", changes=_changes(version), **values)


@require_http_methods(["GET", "HEAD", "POST"])
def edit_profile(request: HttpRequest, name: str = "") -> HttpResponse:
    """Edits a profile, or without a name makes a new one."""
    version = _version(request, name) if name else None
    form = ProfileForm(request.POST.copy() if request.method == "POST" else None, initial=_initial(version))
    if version:
        form.fields["name"].disabled, form.fields["name"].widget = True, forms.HiddenInput()
    checking, resolved = "check" in request.POST, None
    form.fields["name"].required = not checking
    try:
        if form.is_valid() and checking:
            resolved = profiles.resolved(*profile_edits.check(form.draft(), name))
        elif form.is_valid():
            name, based_on = form.cleaned_data["name"], form.cleaned_data["based_on"]
            saved = profile_edits.save(name, form.draft(), based_on=based_on, user=request.user.get_username())
            changed = saved.number != based_on
            messages.success(request, f"Saved as version {saved.number}." if changed else "Nothing had changed.")
            return saved_as(saved, redirect("profile", name))
    except profile_edits.StaleEditError as error:
        form.data["based_on"] = str(error.current)  # type: ignore[index]
        form.add_error(None, f"{error} Save again to put yours on top of it.")
    except InputError as error:
        form.add_error(None, str(error))
    status = 400 if form.errors else 200
    values = {"form": form, "version": version, "resolved": resolved, "made": record_name(version) if version else ""}
    return page(request, "profiles/edit.html", None, "profiles", status=status, **values)


@require_POST
def assign_profile(request: HttpRequest, name: str) -> HttpResponse:
    removing = "remove" in request.POST
    wanted = request.POST.get("remove" if removing else "cluster", "").replace("\0", "")
    cluster = get_object_or_404(Cluster, name=wanted)
    try:
        profile_edits.assign(cluster, None if removing else name, user=request.user.get_username())
        messages.success(
            request, f"{cluster.name} is now evaluated with {'the default profile' if removing else name}."
        )
    except InputError as error:
        messages.error(request, str(error))
    return redirect("profile", name)


@require_POST
def delete_profile(request: HttpRequest, name: str) -> HttpResponse:
    try:
        profile_edits.delete(_version(request, name).profile.name)
    except InputError as error:
        messages.error(request, str(error))
        return redirect("profile", name)
    messages.success(request, f"{name} was deleted. Its attempts are kept.")
    return redirect("profiles")


def _version(request: HttpRequest, name: str) -> ProfileVersion:
    number = request.GET.get("version", "0")
    possible = number.isdecimal() and len(number) < 10 and "\0" not in name
    version = profiles.version_of(name, int(number)) if possible else None
    if version is None:
        raise Http404("There is no such profile, or no such version of it.")
    return version


def _initial(version: ProfileVersion | None) -> Manifest:
    if version is None:
        return {"text": _STARTER, "based_on": 0}
    options = {key: version.spec[key] for key in ("algorithm", "ignore_unknown_plugins")}
    return {"name": version.profile.name, "text": version.text, "based_on": version.profile.version, **options}


def _kind(version: ProfileVersion) -> str:
    spec = SchedulerSpec.from_json(version.spec)
    return SchedulerSpec(spec.document, spec.algorithm).title


def _resolved(version: ProfileVersion, wanted: str, running: list[str]) -> ConfigurationOutline:
    spec = SchedulerSpec.from_json(version.spec)
    if wanted:
        release = release_for(wanted)
    elif running:
        release = clusters.release_of(Cluster.objects.get(name=running[0])).release
    else:
        release = profile_edits.newest_release_accepting(spec)
    return profiles.resolved(spec, release)


def _changes(version: ProfileVersion) -> str:
    before = profiles.version_of(version.profile.name, version.number - 1) if version.number > 1 else None
    if before is None:
        return ""

    def lines(of: ProfileVersion) -> list[str]:
        options = [f"# {key}: {of.spec[key]}" for key in ("algorithm", "ignore_unknown_plugins") if of.spec[key]]
        return options + of.text.splitlines()

    return "\n".join(list(unified_diff(lines(before), lines(version), n=2, lineterm=""))[2:])
