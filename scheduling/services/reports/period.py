"""A cluster's report for a period: time to schedule, causes, preemptions and agreement, by namespace and workload."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, F, Max, Q, QuerySet
from django.db.models.functions import Concat
from django.utils import timezone
from msgspec import Struct

from scheduling.diagnosis.causes import stage_of
from scheduling.engine.attempt import APPROXIMATION
from scheduling.kube.errors import InputError
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, Eviction, PodVersion, StoredAttempt
from scheduling.models.visibility import visible
from scheduling.services import attempts, backlog, bulk, history
from scheduling.services.archive import select
from scheduling.services.dashboard.triage import TOLD_BY_PODS, is_observed
from scheduling.services.reports.waits import (
    TimeToSchedule,
    Waits,
    attempts_since,
    first_revision_since,
    is_binding,
    summary_of,
    waits_by,
)
from scheduling.services.watching.status import gaps_between
from scheduling.services.workloads.reading import versions
from scheduling.text.words import counted

DEFAULT_PERIOD = timedelta(days=1)
_VICTIMS_AT_ONCE = 10_000
_WORKLOAD = ("namespace", "shape__workload_kind", "shape__workload_name")
_POD = Concat("name", "uid")  # a StatefulSet's pods reuse their names, and a manifest's pod has no uid

_Key = tuple[str, ...]  # a namespace, and a workload's kind and name, which are empty for pods without a controller


class CausePods(Struct):
    """`pods` were held up by that cause at some time in the period. A pod counts under each cause that it had."""

    stage: str
    category: str
    pods: int


class PreemptionCounts(Struct):
    """`made` counts the preemptions by its pods, and `evicted` its pods that were victims."""

    made: int
    evicted: int


class AgreementCounts(Struct):
    """`rate` is the share of the observed attempts that agree or are tied, from 0 to 1."""

    attempts: int
    agrees: int
    tied: int
    outranked: int
    disagrees: int
    rate: float


class PeriodFigures(Struct):
    """`time_to_schedule` covers the pods that were bound in the period. It and `agreement` are null without any."""

    time_to_schedule: TimeToSchedule | None
    causes: list[CausePods]
    preemptions: PreemptionCounts
    agreement: AgreementCounts | None


class NamespaceFigures(PeriodFigures):
    namespace: str


class WorkloadFigures(NamespaceFigures):
    """`workload` and `ref` are null for a namespace's pods that have no controller."""

    workload: str | None
    ref: WorkloadRef | None


class PeriodReport(Struct):
    """Rows with the most pods held up come first, then the slowest. `caveats` say what the record lacks."""

    since: datetime
    until: datetime
    caveats: list[str]
    total: PeriodFigures
    namespaces: list[NamespaceFigures]
    workloads: list[WorkloadFigures]
    workloads_left_out: int


@dataclass
class _Sums:
    waits: Waits = field(default_factory=Counter)
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)
    preemptions: Counter[str] = field(default_factory=Counter)
    agreements: Counter[str] = field(default_factory=Counter)

    def add(self, other: "_Sums") -> None:
        for name, counts in vars(other).items():
            getattr(self, name).update(counts)

    @property
    def figures(self) -> tuple[TimeToSchedule | None, list[CausePods], PreemptionCounts, AgreementCounts | None]:
        causes = [CausePods(*cause, pods) for cause, pods in sorted(self.causes.items(), key=lambda c: (-c[1], c[0]))]
        agreement, kinds = None, self.agreements
        if total := kinds.total():
            counts = kinds["agrees"], kinds["tied"], kinds["outranked"], kinds["disagrees"]
            agreement = AgreementCounts(total, *counts, (kinds["agrees"] + kinds["tied"]) / total)
        preemptions = PreemptionCounts(self.preemptions["made"], self.preemptions["evicted"])
        return summary_of(self.waits), causes, preemptions, agreement


def period_report(
    cluster: Cluster, limit: int, since: datetime | None = None, until: datetime | None = None, namespace: str = ""
) -> PeriodReport:
    """By default the period is the day up to the newest data. Both of its ends belong to it."""
    until = until or max(filter(None, (cluster.confirmed_at or timezone.now(), since)))
    try:
        since = since or until - DEFAULT_PERIOD
        period = _Period(cluster, since, until, namespace)
    except OverflowError:
        raise InputError("That time is out of range.") from None
    if since > until:
        raise InputError("`since` is after `until`.")
    workloads, namespaces, total = period.by_workload(), defaultdict[_Key, _Sums](_Sums), _Sums()
    for key, sums in workloads.items():
        namespaces[key[:1]].add(sums)
        total.add(sums)
    return PeriodReport(
        since,
        until,
        list(period.caveats()),
        PeriodFigures(*total.figures),
        [NamespaceFigures(*sums.figures, key[0]) for key, sums in _worst_first(namespaces)],
        [_workload_figures(key, sums) for key, sums in _worst_first(workloads)[:limit]],
        max(len(workloads) - limit, 0),
    )


def _worst_first(rows: dict[_Key, _Sums]) -> list[tuple[_Key, _Sums]]:
    return sorted(rows.items(), key=lambda row: (-row[1].causes.total(), -max(row[1].waits, default=0), row[0]))


def _workload_figures(key: _Key, sums: _Sums) -> WorkloadFigures:
    namespace, kind, name = key
    ref = WorkloadRef.of(kind, namespace, name) if kind else None
    return WorkloadFigures(*sums.figures, namespace, str(ref) if ref else None, ref)


class _Period:
    def __init__(self, cluster: Cluster, since: datetime, until: datetime, namespace: str) -> None:
        self._cluster, self._since, self._until = cluster, since, until
        self._asked = Q(namespace=namespace) if namespace else Q()
        floors = Cluster.every.filter(id=cluster.id).values_list(first_revision_since(since), flat=True)
        self._first = history.revision_at(cluster, since)
        self._last = last.number if (last := history.last_revision(cluster, until)) else 0
        self._attempts = attempts_since(cluster, floors.first() or 0, since).filter(self._asked, at__lte=until)
        archived = select(StoredAttempt, cluster).visible().between("at", since, until)
        self._archived = archived.with_value(namespace=namespace) if namespace else archived

    def by_workload(self) -> dict[_Key, _Sums]:
        found = defaultdict[_Key, _Sums](_Sums)
        for key, waits in waits_by(
            self._attempts.filter(is_binding(self._cluster)), self._archived, *_WORKLOAD
        ).items():
            found[key].waits = waits
        for *workload, category, pods in _counts(self._failures(), _POD, *_WORKLOAD, "category"):
            found[tuple(workload)].causes[stage_of(category), category] += pods
        for *workload, stage, category, pods in self._stopped_elsewhere():
            found[tuple(workload)].causes[stage, category] += pods
        compared = self._attempts.filter(origin=StoredAttempt.Origin.OBSERVED).exclude(profile=APPROXIMATION)
        for (*workload, agreement), count in Counter(
            self._archived.rows(*_WORKLOAD, "agreement", live=compared)
        ).items():
            found[tuple(workload)].agreements[agreement] = count
        for side, key, count in self._preemptions():
            found[key].preemptions[side] += count
        return found

    def caveats(self) -> Iterator[str]:
        cluster = self._cluster
        if self._first is None:
            yield f"The record does not cover the start of the period. {history.why_unknown(cluster, self._since)}"
        if cluster.confirmed_at and cluster.confirmed_at < self._until:
            yield f"The record ends at {cluster.confirmed_at.isoformat()}, before the period does."
        if gaps := gaps_between(cluster, self._since, self._until).count():
            yield f"Decisions may have gone unrecorded in {counted(gaps, 'gap')}."
        if not (cluster.watched or cluster.demo or is_observed(cluster)):
            yield "No decision was observed. Exports show causes, but no binding, preemption or agreement."
        elif cluster.demo:
            yield "The demo has no real scheduler, so no preemption or agreement was observed."

    def _failures(self) -> QuerySet[StoredAttempt]:
        """A pod that was already waiting counts too: the scheduler says nothing new while its cause stays the same."""
        ids: Any = self._attempts.filter(triage=True, placed_on="").values("id")
        if self._first:
            waiting: Any = backlog.pending_with_attempts(self._cluster, self._first.number).filter(self._asked)
            ids = ids.union(waiting.values("attempt_id"))
        found = attempts.stored().filter(bulk.Among(ids), placed_on="", at__lte=self._until)
        return found.exclude(category="scheduled")

    def _stopped_elsewhere(self) -> list[Any]:
        """Returns the most pods of each workload that stopped at one time before or after scheduling, by cause."""
        rows = versions(self._cluster).filter(self._asked, health="blocked", from_revision__lte=self._last)
        rows = rows.filter(to_revision__gt=self._first.number if self._first else 0)
        rows = rows.exclude(TOLD_BY_PODS | Q(from_revision=F("to_revision")))
        return list(rows.values_list("namespace", "kind", "name", "stage", "category").annotate(Max("stopped")))

    def _preemptions(self) -> Iterator[tuple[str, _Key, int]]:
        evictions = Eviction.objects.filter(cluster=self._cluster, attempt__at__range=(self._since, self._until))
        preemptors = attempts.stored().filter(self._asked, bulk.Among(evictions.values("attempt_id")))
        for *workload, count in _counts(preemptors, None, *_WORKLOAD):
            yield "made", tuple(workload), count
        victims = set(bulk.fetch(visible(evictions).filter(self._asked), "namespace", "name", "uid"))
        later = select(PodVersion, self._cluster).between("to_revision", self._first.number if self._first else None)
        owners: dict[Any, _Key] = {}
        for some in bulk.chunks(victims, _VICTIMS_AT_ONCE):
            named = later.among(namespace={pod[0] for pod in some}, name={pod[1] for pod in some})
            owners |= {row[:3]: row[3:] for row in named.rows("namespace", "name", "uid", *_WORKLOAD)}
        for key, count in Counter(owners.get(pod, (pod[0], "", "")) for pod in victims).items():
            yield "evicted", key, count


def _counts(rows: QuerySet[Any], distinct: Concat | None, *columns: str) -> list[Any]:
    """Returns the columns' values, each with its number of rows, or of distinct values among them."""
    count = Count("*") if distinct is None else Count(distinct, distinct=True)
    return bulk.fetch(rows.values(*columns).annotate(count=count), *columns, "count")
