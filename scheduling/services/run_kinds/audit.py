"""The audit as a run, and the audits that the server starts by itself.

An import does not start one, so that its triage and the questions that follow have the worker to themselves. The audit
starts once the cluster has been left alone for a moment, or when someone looks for it.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from msgspec import structs, to_builtins

from scheduling.audit.acceptance import unknown_words
from scheduling.audit.audit import Audit
from scheduling.audit.documents import SCENARIOS, AuditResult, Risk, Unchecked
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import AuditFinding, Cluster, Run, Setup, StoredAudit
from scheduling.models.visibility import limited_to
from scheduling.services import attempts, audits, bulk, clusters, history
from scheduling.services.audits import AUDIT_KIND, AuditExtent, Standing
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.run_basis import RunBasis, RunOptions, basis_for
from scheduling.services.run_kinds.planning import MOST_LISTED
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import Nothing, RunKind, run_kinds
from scheduling.services.upkeep import usable_setup
from scheduling.steps import Progress, Steps
from scheduling.text.references import quoted

AUDITS_KEPT = 3  # so that undoing an import finds the audit from before it
_QUIET = timedelta(seconds=30)
_MOST_AT_ONCE = 2  # each holds a snapshot

RiskKey = tuple[str, str]  # a workload and a scenario


class AuditParameters(RunBasis):
    is_kept: bool  # as the latest audit; one of the past, or with another scheduler, is only its run's result


def submit_audit(cluster: Cluster, *, user: str = "", **options: Any) -> Run:
    """Queues an audit, or returns the same one if it is under way. `options` are those of `RunOptions`."""
    basis = basis_for(cluster, RunOptions(**options))
    is_kept = (basis.revision, basis.setup) == (cluster.revision, usable_setup(cluster).id)
    asked = AuditParameters(**structs.asdict(basis), is_kept=is_kept)
    with transaction.atomic():
        last = audits.last_audit_run(clusters.lock(cluster))
        if last and not last.finished and AUDIT.parameters_of(last) == asked:
            return last
        return queue.submit(AUDIT, cluster, asked, user=user)


def audit_if_due(cluster: Cluster) -> Run | None:
    """Starts an audit if one is due. Returns the cluster's last audit run, which may be that one."""
    last = audits.last_audit_run(cluster)
    if not _is_due(cluster, last):
        return last
    with limited_to(None), transaction.atomic():
        cluster = clusters.lock(cluster)  # several workers and requests may have found it due
        writing = [name for name, kind in run_kinds().items() if kind.serial]
        is_changing = cluster.runs.filter(kind__in=writing, finished_at=None).exists()
        if not is_changing and _is_due(cluster, audits.last_audit_run(cluster)):
            submit_own_audit(cluster)
    return audits.last_audit_run(cluster)


def submit_own_audit(cluster: Cluster) -> None:
    if settings.AUDIT_HOURS:
        asked = AuditParameters(cluster.revision, usable_setup(cluster).id, triage=True, is_kept=True)
        queue.submit(AUDIT, cluster, asked, limited=False)


def _is_due(cluster: Cluster, last: Run | None) -> bool:
    """One that failed or was cancelled counts too: it may have run the worker out of memory."""
    if not (settings.AUDIT_HOURS and cluster.revision) or (last and not last.finished):
        return False
    if last is None:
        return True
    asked = AUDIT.parameters_of(last)
    if asked.setup != usable_setup(cluster).id:
        return True
    if cluster.watched:
        return timezone.now() - last.created_at >= timedelta(hours=settings.AUDIT_HOURS)
    return asked.revision != cluster.revision


def _start_due(run: RunContext[Checkpoint], _: Nothing) -> Steps[Nothing]:
    recent = Run.objects.filter(Q(finished_at=None) | Q(finished_at__gt=timezone.now() - _QUIET), cluster__isnull=False)
    for cluster in Cluster.objects.filter(Q(watched=True) | ~Q(id__in=recent.values("cluster"))).order_by("id"):
        if Run.objects.filter(kind=AUDIT_KIND, finished_at=None).count() >= _MOST_AT_ONCE:
            break
        audit_if_due(cluster)
        yield Progress()
    return Nothing()


def _steps(run: RunContext[Checkpoint], asked: AuditParameters) -> Steps[AuditResult]:
    cluster, scheduler = run.cluster, attempts.scheduler_of(Setup.objects.get(id=asked.setup))
    yield Progress(0, "Loading the cluster")
    with history.borrowed_snapshot(run.cache, cluster, asked.revision) as snapshot:
        audit = Audit(scheduler, snapshot)
        result = yield from audit.steps()
    if asked.is_kept:
        run.report(stage="Storing the risks")
        with run.transaction():
            _store(run.run, clusters.lock(cluster), asked, result, audit)
    if any(each[MOST_LISTED:] for each in (result.risks, result.accepted, result.unchecked)):
        del result.risks[MOST_LISTED:], result.accepted[MOST_LISTED:], result.unchecked[MOST_LISTED:]
        whole = "the cluster's latest audit has" if asked.is_kept else "the command schedviz audit gives"
        result.notes.append(f"Each list is cut at {MOST_LISTED:,} entries; {whole} them all.")
    return structs.replace(result, revision=asked.revision, caveats=caveats_at(cluster, asked.revision).notices)


def _store(run: Run, cluster: Cluster, asked: AuditParameters, result: AuditResult, done: Audit) -> None:
    """Stores it as the latest audit, and marks the new risks in `result`."""
    stored = StoredAudit.objects.filter(cluster=cluster)
    stored.filter(run=run).delete()  # a worker may have stopped between this and the run's end
    before = audits.latest_audit(cluster, asked.revision)
    known = _risks_known_to(before) if before else set()
    for risk in result.risks:
        risk.is_new = before is not None and (risk.workload, risk.scenario) not in known
    for rescue in filter(None, (risk.autoscaler for risk in (*result.risks, *result.accepted))):
        rescue.summary = quoted(str(rescue.summary))  # a plan's reasons have no references, and may name any pod
    left_out = set(map(str, done.not_whole))
    unchecked = {(each.workload, scenario) for each in result.unchecked for scenario in each.scenarios}
    unreadable = {each.ref for each in result.unchecked if len(each.scenarios) == len(SCENARIOS)}
    whole, not_whole = (
        Counter(ref.namespace for ref in refs) for refs in (done.workloads.keys() - unreadable, done.not_whole)
    )
    namespace_of = {note: ref.namespace for ref, each in done.workloads.items() for note in unknown_words(each)}
    notes = [(namespace_of.get(note, ""), note) for note in result.notes]
    audit = stored.create(
        cluster=cluster,
        run=run,
        revision=asked.revision,
        at=_true_at(cluster, asked.revision, run),
        finished_at=timezone.now(),
        extent=to_builtins(AuditExtent(result.summary, notes, asked.setup, dict(whole), dict(not_whole))),
        unconfirmed=sorted(key for key in known if key[0] in left_out or key in unchecked),
    )
    AuditFinding.objects.bulk_create(_rows(audit, result), batch_size=500)
    stored.filter(id__in=list(stored.order_by("-revision", "-run").values_list("id", flat=True)[AUDITS_KEPT:])).delete()


def _true_at(cluster: Cluster, revision: int, run: Run) -> datetime:
    """Returns the last time at which the revision is known to have held. It was the newest when the run was made."""
    if cluster.confirmed_at and (cluster.watched or cluster.revision == revision):
        return min(cluster.confirmed_at, run.created_at)
    return history.revision(cluster, revision).at


def _risks_known_to(audit: StoredAudit) -> set[RiskKey]:
    rows = AuditFinding.objects.filter(audit=audit).exclude(standing=Standing.UNCHECKED)
    found = rows.values_list("kind", "namespace", "name", "scenario")
    listed = {(str(WorkloadRef.of(kind, namespace, name)), scenario) for kind, namespace, name, scenario in found}
    return listed | {(workload, scenario) for workload, scenario in audit.unconfirmed}


def _rows(audit: StoredAudit, result: AuditResult) -> Iterator[AuditFinding]:
    def row(standing: Standing, found: Risk | Unchecked, **columns: object) -> AuditFinding:
        names = {"kind": found.ref.qualified_kind, "namespace": found.ref.namespace, "name": found.ref.name}
        return AuditFinding(audit=audit, standing=standing, document=bulk.json_text(found), **names, **columns)

    for standing, risks in ((Standing.RISK, result.risks), (Standing.ACCEPTED, result.accepted)):
        yield from (
            row(standing, risk, scenario=risk.scenario, impact=risk.impact, is_new=risk.is_new) for risk in risks
        )
    yield from (row(Standing.UNCHECKED, each, is_new=False) for each in result.unchecked)


AUDIT = RunKind(AUDIT_KIND, AuditParameters, AuditResult, _steps, routes=("audit", "api:audits"))
DUE_AUDITS = RunKind("due-audits", Nothing, Nothing, _start_due, every=timedelta(minutes=1))
