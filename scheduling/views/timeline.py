"""The timeline, and two moments side by side."""

from datetime import timedelta
from types import MappingProxyType
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.http import require_safe
from msgspec.structs import astuple

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import stamp
from scheduling.models import Revision
from scheduling.services.dashboard.changes import ClusterChange
from scheduling.services.replaying.moments import MOST_LISTED, compare_moments
from scheduling.services.replaying.options import parse_moment, revision_in_force, span_of
from scheduling.services.replaying.timeline import timeline_of
from scheduling.services.retention.reach import reach_of
from scheduling.services.retention.records import policy_of
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page
from scheduling.views.home import backlog_chart
from scheduling.views.replay_forms import SpanForm
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import Column, table_of

_WINDOWS = MappingProxyType({"1h": 1, "6h": 6, "24h": 24, "7d": 168, "all": None})
_SUBJECTS = (("node", "Nodes and taints"), ("preemption", "Preemptions"), ("pod", "Rollouts"))
_COLUMNS = (
    Column("Time (UTC)", "time", lambda mark: (mark.at, mark.revision)),
    Column("What happened"),
    Column("Open"),
)
_MARKS_DRAWN = 60


@require_safe
def timeline(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope, form = scope_of(request, cluster), SpanForm(request.GET)
    if not scope.revision:
        return page(request, "timeline/timeline.html", scope, "timeline")
    asked = form.cleaned_data if form.is_valid() else {}
    window = "" if any(asked.values()) else request.GET.get("window", "all")
    until = asked.get("until") or (scope.time if scope.past else None)
    if hours := _WINDOWS.get(window):
        asked["since"] = scope.time - timedelta(hours=hours)
    try:
        found = timeline_of(scope.cluster, asked.get("since"), until)
    except InputError as error:
        form.add_error(None, str(error))
        found = timeline_of(scope.cluster)
    marks = [mark for mark in found.marks if request.GET.get("subject", "") in ("", mark.subject)]
    table = table_of(request, marks, _COLUMNS, "-time")
    if table.wants_csv:
        return csv_response(
            f"{scope.cluster.name}-timeline", ClusterChange.__struct_fields__, map(astuple, table.ordered)
        )
    drawn = marks[:_MARKS_DRAWN]
    return page(
        request,
        "timeline/timeline.html",
        scope,
        "timeline",
        status=400 if form.errors else 200,
        timeline=found,
        reach=reach_of(scope.cluster),
        limits=policy_of(scope.cluster),
        chart=backlog_chart(Scope(scope.cluster, found.span.last, found.span.until), found.trend, drawn),
        table=table,
        subjects=_SUBJECTS,
        window=window,
        windows=list(_WINDOWS),
        form=form if form.errors else SpanForm(initial=found.span._asdict()),
        span={end: stamp(getattr(found.span, end)).removesuffix("Z") for end in ("since", "until")},
    )


@require_safe
def moments(request: HttpRequest, cluster: str) -> HttpResponse:
    scope = scope_of(request, cluster)
    try:
        before = _revision(scope, request.GET.get("before") or str(span_of(scope.cluster, None, None).first))
        after = _revision(scope, request.GET.get("after") or str(scope.revision))
    except InputError as error:
        typed = {side: request.GET.get(side, "") for side in ("before", "after")}
        return page(request, "timeline/moments.html", scope, "timeline", status=400, error=error, typed=typed)
    found = compare_moments(scope.cluster, before, after)
    values: dict[str, Any] = {
        "found": found,
        "most_listed": MOST_LISTED,
        "typed": {
            side: revision.number if scope.imports else stamp(revision.at).removesuffix("Z")
            for side, revision in (("before", before), ("after", after))
        },
        "figures": [
            (name.capitalize(), getattr(found.before, name), getattr(found.after, name))
            for name in ("nodes", "cordoned", "pods", "pending")
        ],
        "nodes": [(node, str(node)) for node in found.nodes.items],
    }
    return page(request, "timeline/moments.html", scope, "timeline", before=before, after=after, **values)


def _revision(scope: Scope, text: str) -> Revision:
    return revision_in_force(scope.cluster, parse_moment(text))
