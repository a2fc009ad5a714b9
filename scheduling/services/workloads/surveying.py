"""Checks every workload and queue of a revision, and stores the states that have changed."""

from collections.abc import Sequence

from django.db import transaction

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.documents import Advice
from scheduling.diagnosis.workloads.documents import HEALTHS, WorkloadState
from scheduling.diagnosis.workloads.queue_states import QueueState
from scheduling.diagnosis.workloads.queue_survey import queue_states
from scheduling.diagnosis.workloads.survey import WorkloadSurvey
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.gc_pause import collector_paused
from scheduling.models import Cluster, QueueVersion, Setup, Survey, WorkloadVersion
from scheduling.models.history import OPEN
from scheduling.services import attempts, backlog, bulk, clusters
from scheduling.services.bulk import digest_of
from scheduling.services.history.version_writer import Key, VersionedTable, VersionWriter
from scheduling.whatif.workload_fixes import states_with_fixes

_REPEATED = ("health", "category", "title", "desired", "created", "placed", "ready", "stopped", "priority")
_WORKLOADS = VersionedTable(
    WorkloadVersion, ("namespace", "name", "kind"), ("digest",), (*_REPEATED, "urgency", "stage", "state")
)
_QUEUES = VersionedTable(QueueVersion, ("kind", "name"), ("digest",), ("state",))


def survey(cluster: Cluster, revision: int, snapshot: Snapshot, setup: Setup) -> None:
    """Call it once the revision's attempts are stored. One that is older than the last survey is passed over."""
    if _is_outdated(cluster, revision):
        return
    causes, scheduler = _causes(cluster, revision), attempts.scheduler_of(setup)
    with collector_paused():
        found = WorkloadSurvey(snapshot, scheduler.release, lambda pod: causes.get(pod.key), scheduler)
        stops = ((workload, found.stop_of(workload)) for _, workload in sorted(found.workloads.items()))
        states = list(states_with_fixes(found, scheduler, stops, lambda pod: Advice()))
        queues = queue_states(found)
    with transaction.atomic():
        head = clusters.lock(cluster)
        if head.undone_imports == cluster.undone_imports and not _is_outdated(cluster, revision):
            Survey.objects.filter(cluster=cluster, to_revision=OPEN).update(to_revision=revision)
            Survey.objects.create(cluster=cluster, from_revision=revision, unread_kinds=found.unread_kinds())
            _write(cluster, revision, states)
            _write_queues(cluster, revision, queues)


def _is_outdated(cluster: Cluster, revision: int) -> bool:
    return Survey.objects.filter(cluster=cluster, from_revision__gt=revision).exists()


def _causes(cluster: Cluster, revision: int) -> dict[str, Cause]:
    columns = ("namespace", "name", "category", "cause_key", "cause_title", "cause_text", "cause_spans")
    return {
        row.pod: Cause(row.cause, (), row.category, row.cause_key, row.cause_title)
        for row in backlog.latest_attempts(cluster, revision).only(*columns)
    }


def _write(cluster: Cluster, revision: int, states: Sequence[WorkloadState]) -> None:
    writer = VersionWriter(cluster, _WORKLOADS, None)
    gone = set(writer.current)
    for state in states:
        key, text = (state.ref.namespace, state.ref.name, state.ref.qualified_kind), bulk.json_text(state)
        gone.discard(key)
        if (compared := (digest_of(text.encode()),)) != writer.current.get(key):
            urgency = HEALTHS.index(state.health) + (not state.is_down)
            repeated = (getattr(state, name) for name in _REPEATED)
            writer.open(key, revision, compared, (*repeated, urgency, state.stage or "", text))
    for old in gone:
        writer.close(old, revision)
    writer.write()


def _write_queues(cluster: Cluster, revision: int, states: Sequence[QueueState]) -> None:
    writer = VersionWriter(cluster, _QUEUES, None)
    texts: dict[Key, str] = {(state.kind, state.name): bulk.json_text(state) for state in states}
    for old in writer.current.keys() - texts.keys():
        writer.close(old, revision)
    for key, text in texts.items():
        if (compared := (digest_of(text.encode()),)) != writer.current.get(key):
            writer.open(key, revision, compared, (text,))
    writer.write()
