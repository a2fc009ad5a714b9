"""The Risks page, starting an audit, and the page of an audit's run."""

from collections.abc import Iterable
from types import MappingProxyType
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST, require_safe

from scheduling.audit.documents import IMPACT_WORDS, AuditResult, Risk, Unchecked
from scheduling.filters import FindingFilter, filtered
from scheduling.kube.errors import InputError
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import AuditFinding, Run, StoredAudit
from scheduling.services import audits
from scheduling.services.audits import Standing
from scheduling.services.history import find_revision
from scheduling.services.run_kinds.audit import AUDIT, audit_if_due, submit_audit
from scheduling.text.references import as_json
from scheduling.views.downloads import csv_response
from scheduling.views.frame import page, refusal
from scheduling.views.runs import result_route
from scheduling.views.scope import Scope, scope_of
from scheduling.views.tables import Column, table_of

_RISKS_SHOWN, _OTHERS_SHOWN, _TARGETS_SHOWN = 20, 10, 6
_SCENARIOS = MappingProxyType(
    {
        "recreate": "A pod is deleted",
        "rollout": "Its next rollout",
        "drain": "A node is drained",
        "node-loss": "A node fails",
        "zone-loss": "A zone fails",
    }
)
_TONES = MappingProxyType({"outage": "bad", "degraded": "warn", "stalled": "warn", "rescued": "info"})
_ACCEPTED = (Column("Workload"), Column("Scenario"), Column("Impact"), Column("Cause"))
_UNCHECKED = (Column("Workload"), Column("Scenarios"), Column("Why"))
_EXPORTED = ("workload", "scenario", "impact", "is_new", "pods", "short", "cause")


class ShownRisk(NamedTuple):
    risk: Risk
    scenario: str
    impact: str
    tone: str
    targets: list[str]
    more_targets: int
    what_if: str  # where its change is posted


@require_safe
def risk_list(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    last = None if scope.past else audit_if_due(scope.cluster)
    audit = audits.latest_audit(scope.cluster, scope.revision)
    rows = audits.findings(audit, None) if audit else AuditFinding.objects.none()
    found = filtered(FindingFilter, request.GET, rows.filter(standing=Standing.RISK))
    table = table_of(request, found, (), size=_RISKS_SHOWN)
    if table.wants_csv:
        return csv_response(f"{cluster}-risks", (*_EXPORTED, "targets"), map(_exported, found.iterator()))
    accepted, unchecked = (
        table_of(request, rows.filter(standing=standing), columns, size=_OTHERS_SHOWN, prefix=f"{standing}-")
        for standing, columns in ((Standing.ACCEPTED, _ACCEPTED), (Standing.UNCHECKED, _UNCHECKED))
    )
    moment = (scope.revision, scope.time) if scope.past else None
    overview = audits.overview_of(scope.cluster, audit, last, scope.freshness, moment)
    by_impact = overview.counts.by_impact if overview.counts else {}
    return page(
        request,
        "risks/list.html",
        scope,
        "risks",
        own_caveats=audit is not None,
        overview=overview,
        run=last if overview.running else None,
        figures=[(impact, count, IMPACT_WORDS[impact], _TONES[impact]) for impact, count in by_impact.items()],
        table=table,
        risks=_shown(scope, audit, audits.documents(table.rows, Risk)),
        accepted=accepted,
        accepted_risks=_shown(scope, None, audits.documents(accepted.rows, Risk)),
        unchecked=unchecked,
        unchecked_workloads=audits.documents(unchecked.rows, Unchecked),
        namespaces=rows.filter(standing=Standing.RISK)
        .order_by("namespace")
        .values_list("namespace", flat=True)
        .distinct(),
        scenarios=_SCENARIOS.items(),
        impacts=[(impact, impact.title()) for impact in IMPACT_WORDS],
        ages=[("true", "New"), ("false", "Not new")],
    )


@require_POST
def start_audit(request: HttpRequest, cluster: str) -> HttpResponseBase:
    scope = scope_of(request, cluster)
    try:
        submit_audit(scope.cluster, user=request.user.get_username())
    except InputError as error:
        return refusal(request, scope, error)
    return redirect("risks", cluster)


def workload_risks(scope: Scope, ref: WorkloadRef) -> dict[str, Any] | None:
    """Returns what a workload's page shows of the latest audit, if that has anything on it."""
    if not (audit := audits.latest_audit(scope.cluster, scope.revision)):
        return None
    rows = list(audits.findings(audit, None).filter(namespace=ref.namespace, name=ref.name, kind=ref.qualified_kind))
    if not rows:
        return None
    risks, accepted, unchecked = ([row for row in rows if row.standing == each] for each in Standing)
    return {
        "audit": audit,
        "is_outdated": audits.is_outdated(scope.cluster, audit, scope.revision, scope.time),
        "risks": _shown(scope, audit, audits.documents(risks, Risk)),
        "accepted": _shown(scope, None, audits.documents(accepted, Risk)),
        "unchecked": audits.documents(unchecked, Unchecked),
    }


def _shown(scope: Scope, audit: StoredAudit | None, risks: Iterable[Risk]) -> list[ShownRisk]:
    """A what-if is asked of the audited revision while that is kept, since its pod or node may have gone since."""
    revision = audit.revision if audit else scope.cluster.revision
    moment = {"at": revision} if revision != scope.cluster.revision and find_revision(scope.cluster, revision) else None
    return [
        ShownRisk(
            risk,
            _SCENARIOS[risk.scenario],
            IMPACT_WORDS[risk.impact],
            _TONES[risk.impact],
            risk.targets[:_TARGETS_SHOWN],
            len(risk.targets[_TARGETS_SHOWN:]),
            reverse("what-if", args=[scope.cluster.name], query=moment),
        )
        for risk in risks
    ]


def _exported(row: AuditFinding) -> list[object]:
    (risk,) = audits.documents([row], Risk)
    return [*(as_json(getattr(risk, name)) for name in _EXPORTED), " ".join(risk.targets)]


def _run_values(request: HttpRequest, run: Run, scope: Scope, result: AuditResult | None) -> dict[str, Any]:
    latest = audits.latest_audit(scope.cluster)
    risks = [(risk, _TONES[risk.impact]) for risk in result.risks[:100]] if result else []
    return {"own_caveats": True, "is_latest": latest and latest.run_id == run.id, "risks": risks}


ROUTES = (
    path("clusters/<cluster>/risks/", risk_list, name="risks"),
    path("clusters/<cluster>/audit/", start_audit, name="audit"),
    result_route(AUDIT, "audits", "risks/run.html", "risks", _run_values),
)
