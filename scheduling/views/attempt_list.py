"""A cluster's attempts, newest first."""

from dataclasses import replace

from django.db.models import Q
from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from scheduling.filters import AttemptFilter
from scheduling.models import StoredAttempt
from scheduling.services import attempts
from scheduling.services.archive import select
from scheduling.services.attempts import AttemptListing
from scheduling.text.references import Text
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import PAGE_SIZE, Column, Table, table_of

OUTCOMES = (("scheduled", "Fits"), *StoredAttempt.Outcome.choices[1:])
_COLUMNS = (
    Column("Time (UTC)", "time", ("at",)),
    Column("Pod", "pod", ("namespace", "name")),
    Column("Outcome", "outcome", ("outcome",)),
    Column("Why"),
    Column("Nodes that fit", numeric=True),
    Column("Origin"),
)
_EXPORTED = ("id", "at", "namespace", "name", "origin", "outcome", "node", "observed_node", "agreement")
_AFTER_CAUSE = ("cause_title", "placed_on", "nominated_node", "feasible_count", "node_count")
_SHOWN = (*_EXPORTED, *_AFTER_CAUSE, "cause_text", "cause_spans", "cause_key", "category", "run")


@require_safe
def attempt_list(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    found, asked = attempts.listed().filter(cluster=scope.cluster), request.GET.dict()
    archived = select(StoredAttempt, scope.cluster)
    if asked.get("outcome") == "preempting":
        found, archived, asked["outcome"] = found.exclude(nominated_node=""), archived.none(), ""
    if node := asked.pop("node", ""):  # a node's page also leads to the pods that would preempt on it
        found = found.filter(Q(node=node) | Q(observed_node=node) | Q(nominated_node=node))
        archived = archived.with_value_in_any(("node", "observed_node"), node)
    table = attempt_table(request, until_moment(AttemptFilter(asked, found).listing(archived), scope))
    if table.wants_csv:
        return attempts_as_csv(f"{cluster}-attempts", table)
    return page(
        request,
        "attempts/list.html",
        scope,
        "attempts",
        live=True,
        table=table,
        outcomes=[*OUTCOMES, ("preempting", "Preempting")],
        origins=StoredAttempt.Origin.choices,
        agreements=StoredAttempt.Agreement.choices,
    )


def until_moment(found: AttemptListing, scope: Scope) -> AttemptListing:
    return found.between("revision", most=scope.revision).between("at", most=scope.time) if scope.past else found


def attempt_table(
    request: HttpRequest, found: AttemptListing, sort: str = "-time", one_pod: bool = False, size: int = PAGE_SIZE
) -> Table[StoredAttempt]:
    columns = [column for column in _COLUMNS if not (one_pod and column.key == "pod")]
    shown = replace(found, whole=attempts.stored().only(*_SHOWN))
    return table_of(request, shown, columns, sort, size=10 if one_pod else size)


def attempts_as_csv(name: str, table: Table[StoredAttempt]) -> HttpResponseBase:
    rows, at = table.ordered.values("cause_text", "cause_spans", *_EXPORTED, *_AFTER_CAUSE), 2 + len(_EXPORTED)
    lines = ((*row[2:at], Text.from_spans(*row[:2]), *row[at:]) for row in rows)
    return csv_response(name, (*_EXPORTED, "cause", *_AFTER_CAUSE), lines)
