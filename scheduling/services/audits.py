"""Stored audits, as far as the viewer may see them, and how far each can be trusted."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import TypeVar

import msgspec
from django.conf import settings
from django.db.models import Count, Q, QuerySet
from django.utils import timezone
from msgspec import Struct

from scheduling.audit.audit import summary_of
from scheduling.audit.documents import IMPACTS, AuditCounts, Risk, Unchecked
from scheduling.models import AuditFinding, Cluster, Run, StoredAudit
from scheduling.models.visibility import is_limited, is_visible, redact_for_viewer, visible
from scheduling.services.attempts.packing import unpack_text
from scheduling.services.dashboard.freshness import Freshness
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.upkeep import usable_setup
from scheduling.text.words import agreeing, counted

F = TypeVar("F", Risk, Unchecked)
Standing = AuditFinding.Standing
AUDIT_KIND = "audit"
_GRACE = timedelta(hours=2)
_WITHHELD_NOTE = "Something else was not examined. A viewer of every namespace can see what."


class AuditExtent(Struct):
    """What an audit covered. This is stored, so its names are fixed."""

    summary: str
    notes: list[tuple[str, str]]  # each after the namespace that it is about, if any
    setup: int
    whole: dict[str, int]  # workloads, by namespace
    not_whole: dict[str, int]


class FindingCounts(Struct):
    """`workloads` were audited, and `at_risk` of them have `risks`. The last two count entries of their lists."""

    workloads: int
    not_whole: int
    at_risk: int
    risks: int
    new: int
    by_impact: dict[str, int]
    accepted: int
    unchecked: int


class AuditOverview(Struct, kw_only=True):
    """`all_clear` is true only with no risk, `gaps` or `notes`, and with every workload whole and checked.

    `gaps` say why it may not hold for the cluster as it is. `running` is the run of an audit that is under way.
    """

    summary: str
    all_clear: bool = False
    run: int | None = None
    revision: int | None = None
    at: datetime | None = None
    finished_at: datetime | None = None
    running: int | None = None
    counts: FindingCounts | None = None
    gaps: list[str] = []
    notes: list[str] = []


def latest_audit(cluster: Cluster, revision: int | None = None) -> StoredAudit | None:
    """Returns the newest audit, up to that revision. It costs one query, and loads no risk."""
    rows = StoredAudit.objects.filter(cluster=cluster, run__status=Run.Status.SUCCEEDED).defer("unconfirmed")
    return (rows if revision is None else rows.filter(revision__lte=revision)).order_by("revision", "run").last()


def latest_audits(clusters: Iterable[Cluster]) -> dict[int, StoredAudit]:
    """Returns the newest audit of each cluster that has one, by the cluster's id."""
    rows = StoredAudit.objects.filter(cluster__in=list(clusters) or [0], run__status=Run.Status.SUCCEEDED)
    return {row.cluster_id: row for row in rows.defer("unconfirmed", "extent").order_by("revision", "run")}


def last_audit_run(cluster: Cluster) -> Run | None:
    """Returns the newest run that was to become the latest audit, however it went."""
    runs = Run.objects.filter(cluster=cluster, kind=AUDIT_KIND, parameters__is_kept=True)
    return runs.defer("result", "checkpoint").order_by("id").last()


def findings(audit: StoredAudit, standing: Standing | None = Standing.RISK) -> QuerySet[AuditFinding]:
    """Returns the rows that the viewer may see, in the audit's order. Every query for a user starts here."""
    rows = visible(AuditFinding.objects.filter(audit=audit)).order_by("id")
    return rows.filter(standing=standing) if standing else rows


def documents(rows: Iterable[AuditFinding], form: type[F]) -> list[F]:
    return redact_for_viewer([msgspec.json.decode(row.document, type=form, dec_hook=unpack_text) for row in rows])


def is_outdated(cluster: Cluster, audit: StoredAudit, revision: int, time: datetime) -> bool:
    """Returns whether it is too old to speak for that moment. A watched cluster changes all the time."""
    if cluster.watched:
        return time - audit.at > timedelta(hours=settings.AUDIT_HOURS or 24) + _GRACE
    return audit.revision != revision


def overview_of(
    cluster: Cluster,
    audit: StoredAudit | None,
    last: Run | None,
    freshness: Freshness,
    moment: tuple[int, datetime] | None,
) -> AuditOverview:
    """`moment` is a past revision with its time, or None for the present. `last` is from `last_audit_run`."""
    running = last.id if last and not last.finished else None
    gaps = list(_troubles(audit, last))
    if audit is None:
        summary = "No audit of that moment is kept." if moment else "The cluster has not been audited yet."
        return AuditOverview(summary=summary, running=running, gaps=gaps)
    extent = msgspec.convert(audit.extent, AuditExtent)
    counts, notes = _counts(audit, extent), _notes(extent.notes)
    if is_outdated(cluster, audit, *(moment or (cluster.revision, timezone.now()))):
        gaps.append(f"The audit is out of date: it is of revision {audit.revision}, {audit.at:%Y-%m-%d %H:%M} UTC.")
    if not moment:
        gaps += _doubts(cluster, extent, freshness)
    gaps += caveats_at(cluster, audit.revision).notices
    is_short = counts.risks or counts.unchecked or counts.not_whole
    return AuditOverview(
        summary=_own_summary(audit, counts) if is_limited() else extent.summary,
        all_clear=bool(counts.workloads) and not (is_short or gaps or notes),
        run=audit.run_id,
        revision=audit.revision,
        at=audit.at,
        finished_at=audit.finished_at,
        running=running,
        counts=counts,
        gaps=gaps,
        notes=notes,
    )


def _troubles(audit: StoredAudit | None, last: Run | None) -> Iterator[str]:
    if last and last.id > (audit.run_id if audit else 0):
        if last.status == Run.Status.FAILED:
            yield "The last audit failed." + ("" if is_limited() else f" {last.error}")
        elif last.status == Run.Status.CANCELLED:
            yield "The last audit was cancelled."


def _doubts(cluster: Cluster, extent: AuditExtent, freshness: Freshness) -> Iterator[str]:
    if extent.setup != usable_setup(cluster).id:
        yield "The cluster's profile, its release or schedviz itself has changed since the audit."
    if freshness.stale:
        yield f"The data is not current. {freshness.why_stale}" if cluster.watched else "The export is old."
    if freshness.watch and not freshness.is_cut_off and (unread := len(freshness.watch.problems)):
        yield f"{counted(unread, 'kind')} of object {agreeing(unread, 'is', 'are')} not recorded."


def _counts(audit: StoredAudit, extent: AuditExtent) -> FindingCounts:
    def count(standing: Standing, **more: object) -> Count:
        return Count("id", filter=Q(standing=standing, **more))

    found = findings(audit, None).aggregate(
        new=count(Standing.RISK, is_new=True),
        accepted=count(Standing.ACCEPTED),
        unchecked=count(Standing.UNCHECKED),
        **{impact: count(Standing.RISK, impact=impact) for impact in IMPACTS},
    )
    by_impact: dict[str, int] = {impact: found.pop(impact) for impact in IMPACTS}
    whole, not_whole = (
        sum(number for namespace, number in each.items() if is_visible(namespace))
        for each in (extent.whole, extent.not_whole)
    )
    at_risk = findings(audit).order_by().values("namespace", "name", "kind").distinct().count()
    return FindingCounts(whole, not_whole, at_risk, sum(by_impact.values()), by_impact=by_impact, **found)


def _own_summary(audit: StoredAudit, counts: FindingCounts) -> str:
    risks, unchecked = documents(findings(audit), Risk), documents(findings(audit, Standing.UNCHECKED), Unchecked)
    return summary_of(risks, AuditCounts(counts.workloads, counts.not_whole), unchecked)


def _notes(notes: list[tuple[str, str]]) -> list[str]:
    """A note that is about no one workload may tell of any namespace's pods."""
    shown = [note for namespace, note in notes if is_visible(namespace)]
    return shown + [_WITHHELD_NOTE] * (is_limited() and any(not namespace for namespace, _ in notes))
