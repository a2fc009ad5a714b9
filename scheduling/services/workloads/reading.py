"""Stored workload states, and how far they can be trusted to be complete."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from types import MappingProxyType
from typing import NamedTuple

import msgspec
from django.db.models import Case, Count, F, Q, When
from msgspec import Struct

from scheduling.diagnosis.workloads.documents import WorkloadState
from scheduling.kube.kinds import KINDS
from scheduling.kube.workloads import SERVICE_KINDS, WorkloadRef
from scheduling.models import Cluster, Revision, Survey, WorkloadVersion
from scheduling.models.history import Versions
from scheduling.models.visibility import redact_for_viewer, visible
from scheduling.services import attempts, backlog, bulk
from scheduling.services.archive import restore, select
from scheduling.services.attempts.outdated import naming_what_is_gone
from scheduling.services.attempts.packing import unpack_text
from scheduling.text.words import agreeing, counted, listing

WORST_FIRST = ("urgency", "namespace", "name", "kind")
# As triage ranks: a service that is down, then priority, services before batch, and size.
MOST_HARMED_FIRST = (
    "urgency",
    "-priority",
    Case(When(kind__in=SERVICE_KINDS, then=0), default=1).asc(),
    "-stopped",
    *WORST_FIRST[1:],
)
HEALTH_COUNTS = MappingProxyType(
    {
        "all": Count("id"),
        "blocked": Count("id", filter=Q(health="blocked")),
        "unknown": Count("id", filter=Q(health="unknown")),
        "short": Count("id", filter=Q(health="progressing", created__lt=F("desired"))),
    }
)
_LAG_ALLOWED = timedelta(seconds=60)  # a watched cluster is surveyed a little behind its newest revision


class LaterRevision(NamedTuple):
    source: str
    at: datetime


class WorkloadCoverage(Struct):
    """`gaps` say why a workload could be short of pods without being listed as blocked."""

    surveyed_revision: int | None
    is_current: bool
    workloads: int
    blocked: int
    gaps: list[str]


def versions(cluster: Cluster) -> Versions[WorkloadVersion]:
    """Returns the rows that the viewer may see, without the archived ones. A blocked workload's are never archived."""
    return visible(WorkloadVersion.objects.filter(cluster=cluster))


def versions_at(cluster: Cluster, revision: int) -> Versions[WorkloadVersion]:
    restore(cluster, select(WorkloadVersion, cluster).at(revision))
    return versions(cluster).at(revision)


def versions_of(cluster: Cluster, ref: WorkloadRef, revision: int, most: int) -> Versions[WorkloadVersion]:
    """Returns one workload's rows up to the revision, the newest first. Past the first `most`, some may be missing."""
    named = {"namespace": ref.namespace, "name": ref.name, "kind": ref.qualified_kind}
    until = revision if revision < cluster.revision else None
    restore(cluster, select(WorkloadVersion, cluster).with_value(**named).between("from_revision", most=until), most)
    own = versions(cluster).filter(**named)
    return own.exclude(Q(from_revision__gt=revision) | Q(from_revision=F("to_revision"))).order_by("-to_revision")


def states_of(cluster: Cluster, revision: int, rows: Sequence[WorkloadVersion]) -> list[WorkloadState]:
    """Returns the rows' states. One whose pods wait for a node gets the fixes of such a pod's latest attempt."""
    states = [msgspec.json.decode(row.state, type=WorkloadState, dec_hook=unpack_text) for row in rows]
    waiting = {state.pod: state for state in states if state.pod and state.stage in ("queue", "scheduling")}
    if waiting:
        pods = backlog.pending_with_attempts(cluster, revision).filter(name__in={key.split("/")[1] for key in waiting})
        ids = [id_ for (id_,) in bulk.fetch(pods, "attempt_id") if id_]
        for row in attempts.stored().filter(id__in=ids or [0]).select_related("diagnosis", "shape"):
            if state := waiting.get(row.pod):
                state.attempt = row.id
                if state.queue is None:  # a queue's fixes are the workload's own, and no pod's
                    advice = attempts.diagnosis_of(row).advice
                    state.fixes, state.next_steps = advice.fixes, advice.next_steps
        if cluster.watched:
            fixes = {place: state.fixes for place, state in enumerate(states)}
            for place in naming_what_is_gone(cluster, revision, fixes):
                states[place].fixes = []  # until they have been worked out again
    return redact_for_viewer(states)


def survey_at(cluster: Cluster, revision: int, time: datetime) -> tuple[Survey | None, bool]:
    """Returns the survey in force, and whether it is recent enough to speak for that moment."""
    survey = Survey.objects.filter(cluster=cluster).at(revision).first()
    if survey is None:
        return None, False
    later = Revision.objects.filter(cluster=cluster, number__range=(survey.from_revision + 1, revision))
    first = later.order_by("number").values_list("source", "at").first()
    return survey, speaks_for(LaterRevision(*first) if first else None, time)


def speaks_for(later: LaterRevision | None, time: datetime) -> bool:
    """Returns whether a survey still holds at that time, given the first revision that it has not seen."""
    return later is None or (later.source != "import" and time - later.at < _LAG_ALLOWED)


def coverage_at(cluster: Cluster, revision: int, time: datetime) -> WorkloadCoverage:
    survey, is_current = survey_at(cluster, revision, time)
    return coverage_of(survey, is_current, versions_at(cluster, revision).aggregate(**HEALTH_COUNTS) if survey else {})


def coverage_of(survey: Survey | None, is_current: bool, counts: Mapping[str, int]) -> WorkloadCoverage:
    """`counts` are the `HEALTH_COUNTS` of the workloads."""
    if survey is None:
        return WorkloadCoverage(None, False, 0, 0, ["The workloads were not checked at this moment."])
    unknown, short, unread = counts["unknown"], counts["short"], [KINDS[kind].plural for kind in survey.unread_kinds]
    gaps = (
        not is_current and f"The workloads were last checked at revision {survey.from_revision}, before this one.",
        unread and f"The data has no {listing(unread, 9, joint='or')}, so pods that those lack would not show.",
        unknown and f"It is not known how many pods {counted(unknown, 'workload')} should have.",
        short and f"{counted(short, 'workload')} {agreeing(short, 'has', 'have')} not made every pod yet.",
    )
    return WorkloadCoverage(survey.from_revision, is_current, counts["all"], counts["blocked"], [g for g in gaps if g])
