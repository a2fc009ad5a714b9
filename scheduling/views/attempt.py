"""One attempt: the cause and its fixes first, then ever more of the evidence."""

from django.http import Http404, HttpRequest, HttpResponseBase
from django.urls import reverse
from django.views.decorators.http import require_safe

from scheduling.diagnosis.comparison import NodeComparison, compare, rivals
from scheduling.diagnosis.documents import Diagnosis, RealOutcome
from scheduling.diagnosis.funnel import funnel
from scheduling.diagnosis.markdown import markdown
from scheduling.engine.attempt import Attempt
from scheduling.kube.errors import InputError
from scheduling.models import StoredAttempt
from scheduling.models.visibility import redact_for_viewer
from scheduling.services import attempts
from scheduling.services.attempts.outdated import aftermath_of
from scheduling.views import attempt_tables
from scheduling.views.downloads import text_response, wants_markdown
from scheduling.views.frame import page
from scheduling.views.scope import scope_of
from scheduling.views.tables import Column, Table, table_of

_NAMES_OFFERED = 300


@require_safe
def attempt_detail(request: HttpRequest, attempt_id: int) -> HttpResponseBase:
    record = attempt_or_404(attempt_id)
    scope = scope_of(request, record.cluster)
    try:
        attempt, diagnosis = attempts.load(record).attempt, attempts.diagnosis_of(record)
    except InputError as error:
        return page(request, "attempts/damaged.html", scope, "attempts", record=record, error=error)
    real_message = record.observed_message or attempt.pod.condition("PodScheduled").get("message", "")
    node, against = record.observed_node or record.placed_on or record.node, request.GET.get("against", "").strip()
    observed = attempts.details_of(record).observed
    comparison = None if observed and observed.uncertain else _comparison(attempt, node, against)
    if wants_markdown(request):
        text = _as_markdown(record, attempt, diagnosis, real_message, comparison)
        address = reverse("attempt", args=[record.id], query={"against": against} if against else None)
        return text_response(f"{text}\n<{request.build_absolute_uri(address)}>\n")

    places = attempts.node_summaries_seen(record)
    in_order = [places.get(name, ("", "")) for name in attempt.matrix.names]
    pools, zones = [pool for pool, _ in in_order], [zone for _, zone in in_order]
    named = {node, against, record.node, record.nominated_node, attempt.pod.nominated_node}
    named.update(record.cause.names_of("Node"), rivals(attempt.matrix, node), rivals(attempt.matrix, record.node))
    verdicts = attempt_tables.VerdictTable(request, record, attempt, named, pools, zones)
    scores = attempt_tables.ScoreTable(request, attempt.matrix, node)
    for section in (verdicts, scores):
        if section.table.wants_csv:
            return section.as_csv(f"attempt-{record.id}")
    by = "zone" if request.GET.get("by") == "zone" or len(set(pools)) < 2 else "pool"
    return page(
        request,
        "attempts/detail.html",
        scope,
        "attempts",
        record=record,
        own_caveats=True,
        caveats=attempts.caveats_of(record, attempt),
        attempt=attempt,
        advice=diagnosis.advice,
        facts=diagnosis.advice.facts,
        real_message=real_message,
        observed=observed,
        node=node,
        by=by,
        can_regroup=len(set(pools)) > 1 and len(set(zones)) > 1,
        funnel=_funnel(attempt, zones if by == "zone" else pools),
        verdicts=verdicts,
        scores=scores,
        bars=scores.bars(),
        comparison=comparison,
        against=against,
        against_keeps=[(name, value) for name, value in request.GET.items() if value and name != "against"],
        seen=scope.as_of(record.revision),
        node_names=[attempt.matrix.names[row] for row in verdicts.ranked[:_NAMES_OFFERED]],
        candidates=_candidates(request, attempt),
        old=aftermath_of(record),
    )


def attempt_or_404(number: int) -> StoredAttempt:
    if (record := attempts.numbered(number)) is None:
        raise Http404(f"There is no attempt {number}. Retention may have removed it.")
    return record


def _funnel(attempt: Attempt, group_of_node: list[str]) -> dict[str, object] | None:
    """Returns a row for each stage, and a column for each pool or zone."""
    total, steps, groups = funnel(attempt.matrix, group_of_node if len(set(group_of_node)) > 1 else None)
    stages = [("were evaluated", total, [group.total for group in groups])]
    stages += [(step.label, step.left, [group.left[at] for group in groups]) for at, step in enumerate(steps)]
    return {"groups": [group.name for group in groups], "stages": stages} if steps else None


def _comparison(attempt: Attempt, node: str, other: str) -> NodeComparison | str | None:
    """Returns the comparison, or why the one that was asked for cannot be made."""
    if not node or (len(attempt.matrix.names) < 2 and not other):
        return None
    try:
        return redact_for_viewer(compare(attempt.matrix, node, other or None))
    except InputError as error:
        return str(error)


def _candidates(request: HttpRequest, attempt: Attempt) -> Table[tuple[str, list[str], int]] | None:
    if (preemption := attempt.preemption) is None:
        return None
    rows = zip(
        preemption.candidates, preemption.candidates.values(), preemption.budget_violations.tolist(), strict=True
    )
    ordered = sorted(rows, key=lambda row: (row[0] != preemption.node, row[2], len(row[1]), row[0]))
    columns = (Column("Candidate node"), Column("Victims"), Column("Budgets broken", numeric=True))
    return table_of(request, ordered, columns, size=5, prefix="candidate-")


def _as_markdown(
    record: StoredAttempt,
    attempt: Attempt,
    diagnosis: Diagnosis,
    real_message: str,
    comparison: NodeComparison | str | None,
) -> str:
    basis = {
        "Cluster": f"{record.cluster.name} (demo)" if record.cluster.demo else record.cluster.name,
        "Data from": f"{record.at:%Y-%m-%d %H:%M:%S} UTC",
        "Release": f"{record.setup.release} ({record.setup.release_why})",
        "Profile": f"{record.profile} ({record.setup.title})",
    }
    real = RealOutcome(record.placed_on or record.observed_node, real_message)
    caveats = attempts.caveats_of(record, attempt)
    if old := aftermath_of(record):
        caveats = [f"This attempt is old. {old.summary}", *caveats]
    return markdown(attempt, diagnosis, basis, real, caveats, comparison)
