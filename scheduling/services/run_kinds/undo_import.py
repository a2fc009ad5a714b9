"""Undoes a cluster's latest import: its revisions go, with all that was worked out from them."""

from datetime import datetime

from django.db.models import F, Q
from msgspec import Struct, convert, structs

from scheduling import models
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Import, Run, StoredAttempt
from scheduling.models.history import OPEN, Version
from scheduling.services import clusters
from scheduling.services.attempts.removal import remove_attempts, unused_shapes_and_names
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.steps import Progress, Steps
from scheduling.text.words import counted


class ClusterBeforeImport(Struct, frozen=True):
    """What an import overwrites outside the history. This is stored, so its names are fixed."""

    revision: int
    confirmed_at: datetime | None
    history_from: datetime | None
    kubelet_version: str
    warnings: list[str]
    last_event: int


class UndoParameters(Struct):
    import_id: int


class UndoResult(Struct):
    revision: int
    files: str


class UndoCheckpoint(Checkpoint, kw_only=True):
    result: UndoResult | None = None


def latest_import(cluster: Cluster) -> Import | None:
    """Returns the import that can be undone, if any. One that a watcher has recorded on top of cannot."""
    latest = cluster.imports.order_by("id").last()
    return latest if latest and latest.revision == cluster.revision else None


def submit_undo(cluster: Cluster, *, run: int | None = None, user: str = "") -> Run:
    """Queues the undoing. `run` is the import that the user means, so that a second click undoes no other."""
    latest = _undoable(cluster)
    if run is not None and run != latest.run_id:
        raise InputError(f"Import {run} is not the latest import of {cluster.name}, so it cannot be undone.")
    return queue.submit(UNDO, cluster, UndoParameters(latest.id), user=user)


def _steps(run: RunContext[UndoCheckpoint], asked: UndoParameters) -> Steps[UndoResult]:
    yield Progress(0, "Undoing the import")
    if run.checkpoint.result is None:
        with run.transaction():
            cluster = clusters.lock(run.cluster)
            latest = _undoable(cluster)
            if latest.id != asked.import_id:
                raise InputError("That import was undone already, or another has followed it.")
            before = convert(latest.before, ClusterBeforeImport)
            _remove_after(cluster, before, latest)
            fields = {name: value for name, value in structs.asdict(before).items() if name != "last_event"}
            Cluster.every.filter(id=cluster.id).update(**fields, undone_imports=F("undone_imports") + 1)
            run.checkpoint.result = UndoResult(before.revision, latest.files)
            latest.delete()
    return run.checkpoint.result


def _undoable(cluster: Cluster) -> Import:
    latest = latest_import(cluster)
    if latest is None:
        raise InputError(f"The present state of {cluster.name} comes from no import that can be undone.")
    watch = models.Watch.objects.filter(cluster=cluster).first()
    if watch and watch.state != models.Watch.State.STOPPED:
        raise InputError(f"A watcher is recording {cluster.name}, so its imports cannot be undone.")
    before = convert(latest.before, ClusterBeforeImport).revision
    if before and not models.Revision.objects.filter(cluster=cluster, number=before).exists():
        raise InputError(f"Retention has removed the state of {cluster.name} from before that import.")
    if pinned := StoredAttempt.objects.filter(cluster=cluster, revision__gt=before, pinned=True).count():
        raise InputError(f"That import has {counted(pinned, 'pinned attempt')}. Unpin them to undo it.")
    return latest


def _remove_after(cluster: Cluster, before: ClusterBeforeImport, latest: Import) -> None:
    for run in cluster.runs.filter(parent=None, finished_at=None).exclude(kind__in=(UNDO.name, "import")):
        queue.cancel(run)  # it may be reading what goes
    attempts = StoredAttempt.objects.filter(
        Q(revision__gt=before.revision) | Q(run=latest.run_id or 0), cluster=cluster
    )
    remove_attempts(cluster, attempts.filter(pinned=False))
    cluster.runs.filter(parameters__revision__gt=before.revision).delete()
    for model in Version.__subclasses__():
        rows = model._default_manager.filter(cluster=cluster)
        rows.filter(from_revision__gt=before.revision).delete()
        rows.filter(to_revision__gt=before.revision, to_revision__lt=OPEN).update(to_revision=OPEN)
    for leftovers in unused_shapes_and_names(cluster):
        leftovers.delete()
    models.Revision.objects.filter(cluster=cluster, number__gt=before.revision).delete()
    models.Revision.objects.filter(cluster=cluster, number=before.revision).update(valid_until=None)
    models.Backlog.objects.filter(cluster=cluster, revision__gt=before.revision).delete()
    models.PodEvent.objects.filter(cluster=cluster, id__gt=before.last_event).delete()


_ROUTES = ("undo-import", "api:cluster-undo-import")
UNDO = RunKind(
    "undo-import", UndoParameters, UndoResult, _steps, checkpoint=UndoCheckpoint, serial=True, routes=_ROUTES
)
