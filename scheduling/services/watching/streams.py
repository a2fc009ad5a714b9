"""A saved `kubectl get --watch --output-watch-events` stream, recorded as if it were being watched."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from scheduling.intake import Export
from scheduling.kube.objects import KubeObject
from scheduling.observation import BufferTiming
from scheduling.observation.saved_streams import timeline_of
from scheduling.observation.steps import identity_of
from scheduling.services import backlog, history
from scheduling.services.history.recording import Covers
from scheduling.services.runs.context import RunContext
from scheduling.services.watching.recorder import ObservationRecorder

_PACE = BufferTiming(hold=2, patience=4, margin=1)  # for times in whole seconds
_BACKLOG_NOTES = 120


def import_stream(run: RunContext[Any], export: Export, covers: Covers) -> None:
    """Records a stream, inside a transaction. It starts from what is stored, plus the rest of the export."""
    cluster = run.cluster
    began, opening, changes = timeline_of(export.changes, datetime.now(UTC).timestamp())
    put, remove = _setting(export, history.objects_at(cluster, cluster.revision))
    at = datetime.fromtimestamp(began, UTC)
    history.record(cluster, put + opening, remove, source="import", at=at, covers=covers)
    if not changes:
        return

    recorder = ObservationRecorder(cluster, history.objects_at(cluster, cluster.revision), _PACE, "import")
    if all(change.object.kind == "Pod" for change in export.changes):
        recorder.caveat = "The stream holds only pods, so nodes and volumes are as exported, and may have differed."
    ended, noted = changes[-1][0], began
    for event in export.events:
        if event.reason == "Preempted":
            recorder.window.add_event(event, None, ended)
    for number, (time, change) in enumerate(changes, 1):
        run.report(stage=f"Explaining change {number:,} of {len(changes):,}")
        recorder.window.change(change.object, time, deleted=change.type == "DELETED")
        while recorder.settle(time):
            if time - noted >= (ended - began) / _BACKLOG_NOTES:
                backlog.note(cluster, cluster.revision)
                noted = time
    while recorder.settle(float("inf")):
        run.report()


def _setting(export: Export, stored: Sequence[KubeObject]) -> tuple[list[KubeObject], list[KubeObject]]:
    """Returns what to put and remove before the stream. An object that it adds did not exist until then."""
    first_change = {identity_of(change.object): change.type for change in reversed(export.changes)}
    put = [obj for obj in export.objects if identity_of(obj) not in first_change]
    return put, [obj for obj in stored if first_change.get(identity_of(obj)) == "ADDED"]
