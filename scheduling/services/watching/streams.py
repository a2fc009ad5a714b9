"""A saved `kubectl get --watch --output-watch-events` stream, recorded as if it were being watched."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate, takewhile

from scheduling.kube.intake import Change, Export
from scheduling.kube.manifest import epoch_seconds
from scheduling.kube.objects import KubeObject
from scheduling.observation import Pace
from scheduling.observation.steps import Identity, identity_of
from scheduling.services import backlog, history, runs
from scheduling.services.watching.recorder import Recorder

# Objects carry whole seconds, and some changes none at all.
_PACE = Pace(hold=2, patience=4, margin=1)
_BACKLOG_NOTES = 120


def import_stream(work: runs.Work, export: Export) -> None:
    """Call it inside a transaction. The rest of the export, on top of what is stored, is the stream's setting."""
    cluster, changes = work.cluster, export.changes
    times = _times(changes)
    opening = len(list(takewhile(lambda change: change.type == "ADDED", changes)))
    put, remove = _opening_state(export, opening, history.objects_at(cluster, cluster.revision))
    began = datetime.fromtimestamp(times[max(opening - 1, 0)], UTC)
    history.record(cluster, put, remove, source="import", at=began, covers=export.covers)

    recorder = Recorder(cluster, history.objects_at(cluster, cluster.revision), _PACE, "import")
    if all(change.object.kind == "Pod" for change in changes):
        recorder.caveat = (
            "The stream holds only pods, so nodes and volumes are as exported, and may have differed then."
        )
    for event in export.events:
        if event.reason == "Preempted":
            recorder.window.tell(event, None, times[-1])
    noted = times[0]
    for index, (change, time) in enumerate(zip(changes[opening:], times[opening:], strict=True)):
        work.report(stage=f"Explaining change {opening + index + 1:,} of {len(changes):,}")
        recorder.window.change(change.object, time, deleted=change.type == "DELETED")
        while recorder.settle(time):
            if time - noted >= (times[-1] - times[0]) / _BACKLOG_NOTES:
                backlog.note(cluster, cluster.revision)
                noted = time
    while recorder.settle(float("inf")):
        work.report()


def _times(changes: Sequence[Change]) -> list[float]:
    """A change is no older than any timestamp seen so far."""
    stamps = [epoch_seconds(change.time) if change.time else None for change in changes]
    first = next(filter(None, stamps), datetime.now(UTC).timestamp())
    return list(accumulate((stamp or first for stamp in stamps), max))


def _opening_state(
    export: Export, opening: int, stored: Sequence[KubeObject]
) -> tuple[list[KubeObject], list[KubeObject]]:
    """What to put and remove. kubectl opens a stream with all that exists, and what it adds later did not exist yet."""
    first: dict[Identity, Change] = {}
    for change in export.changes:
        first.setdefault(identity_of(change.object), change)
    put = [obj for obj in export.objects if identity_of(obj) not in first]
    put += [change.object for change in export.changes[:opening]]
    unborn = {identity for identity, change in first.items() if change.type == "ADDED"}
    return put, [obj for obj in stored if identity_of(obj) in unborn]
