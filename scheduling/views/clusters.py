"""The clusters, and getting an export into one."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from scheduling.kube.errors import InputError
from scheduling.kube.kinds import export_command
from scheduling.models import Cluster, Revision, Run
from scheduling.models.visibility import is_limited
from scheduling.services import clusters
from scheduling.services.dashboard.worst_problems import worst_problems
from scheduling.services.imports.choices import MEANINGS
from scheduling.services.retention.reach import reach_of
from scheduling.services.run_kinds.importing import submit_import
from scheduling.services.run_kinds.undo_import import submit_undo
from scheduling.views.frame import page, refusal
from scheduling.views.runs import run_in_scope
from scheduling.views.scope import scope_of
from scheduling.views.tables import Column, table_of

_COUNTS = ("nodes", "pods", "pending")
_COLUMNS = (
    Column("Cluster", "name", ("name",)),
    Column("Worst problem"),
    Column("History"),
    Column("Release"),
    *(Column(count.capitalize(), count, (count,), numeric=True, optional=True) for count in _COUNTS),
    Column("Data from", "data", ("confirmed_at",), numeric=True, shows_age=True, optional=True),
    Column("Actions", numeric=True),
)


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class _FilesField(forms.FileField):
    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile[bytes]]:
        return [forms.FileField.clean(self, file) for file in data or [None]]


class UploadForm(forms.Form):
    exports = _FilesField(label="Export files", widget=_FilesInput, error_messages={"required": "Choose a file."})
    cluster = forms.CharField(
        max_length=253,
        widget=forms.TextInput({"list": "cluster-names", "autocomplete": "off"}),
        help_text="A new name makes a cluster. A later export of a known one adds to its history.",
    )
    mode = forms.ChoiceField(
        label="If it looks filtered, foreign or older",
        required=False,
        choices=[
            ("", "Store nothing, and ask"),
            *((mode, f"{mode.title()}: {text}") for mode, text in MEANINGS.items()),
        ],
    )

    def clean_cluster(self) -> str:
        name: str = self.cleaned_data["cluster"]
        if Cluster.objects.filter(name=name, demo=True).exists():
            raise forms.ValidationError("That is the demo. Choose another name.")
        return name


@require_safe
def cluster_list(request: HttpRequest) -> HttpResponse:
    newest = Revision.objects.filter(cluster=OuterRef("id"), number=OuterRef("revision"))
    found = Cluster.objects.annotate(**{count: Subquery(newest.values(count)) for count in _COUNTS})
    columns = [column for column in _COLUMNS if not (is_limited() and column.key in Revision.withheld_fields)]
    table = table_of(request, found, columns, "name")
    problems = worst_problems([cluster.id for cluster in table.rows])
    rows = [(cluster, clusters.release_of(cluster), problems[cluster.id], reach_of(cluster)) for cluster in table.rows]
    return page(request, "clusters/list.html", None, "clusters", table=table, rows=rows)


@require_POST
def delete_cluster(request: HttpRequest, cluster: str) -> HttpResponse:
    clusters.delete(scope_of(request, cluster).cluster)
    messages.success(request, f"The record of {cluster} was deleted.")
    return redirect("clusters")


@require_http_methods(["GET", "HEAD", "POST"])
def upload(request: HttpRequest) -> HttpResponse:
    scripted = "HX-Request" in request.headers
    if request.method != "POST":
        form = UploadForm(initial={"cluster": request.GET.get("cluster", "default"), "mode": request.GET.get("mode")})
    elif run := _submit(request, form := UploadForm(request.POST, request.FILES)):
        url = reverse("run-import", args=[run.id])
        return HttpResponseClientRedirect(url) if scripted else redirect(url)
    # htmx shows only a successful answer.
    status = 400 if form.errors and not scripted else 200
    limit = filesizeformat(settings.MAX_UPLOAD_BYTES)
    return page(
        request,
        "clusters/upload.html",
        None,
        "clusters",
        status=status,
        form=form,
        command=export_command(),
        limit=limit,
    )


@require_POST
def undo_import(request: HttpRequest, run_id: int) -> HttpResponse:
    run, scope = run_in_scope(request, run_id, "import")
    try:
        return redirect("run", submit_undo(scope.cluster, run=run.id, user=request.user.get_username()).id)
    except InputError as error:
        return refusal(request, scope, error)


def _submit(request: HttpRequest, form: UploadForm) -> Run | None:
    if not form.is_valid():
        return None
    try:
        cluster, mode = clusters.ensure(form.cleaned_data["cluster"], provisional=True), form.cleaned_data["mode"]
        return submit_import(cluster, form.cleaned_data["exports"], user=request.user.get_username(), mode=mode or None)
    except InputError as error:
        form.add_error(None, str(error))
        return None
