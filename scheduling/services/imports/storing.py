"""The run that stores an export and then explains its pending pods."""

import heapq
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

from django.db.models import Max
from django.utils import timezone
from msgspec import to_builtins

from scheduling.diagnosis.partial_input import omissions_in
from scheduling.engine.release import choose_release
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Coverage, Export, Source, load
from scheduling.kube.errors import InputError, printable
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.models import Cluster, Import, PodEvent, Revision, Run, Watch
from scheduling.services import clusters, history, inventory, pod_events, runs
from scheduling.services.explaining import explain_pending
from scheduling.services.history.recording import Covers
from scheduling.services.imports.caveats import Caveats, carried_over, caveats_at
from scheduling.services.imports.choices import MODES, Mode, modes_for, refusal
from scheduling.services.imports.screening import Doubt, ExportAge, Screening
from scheduling.services.imports.undoing import Before
from scheduling.services.judging import Account, Options, freeze
from scheduling.services.runs.uploads import Readable
from scheduling.services.watching import import_stream
from scheduling.text.words import listing

_READ, _STORED = 0.45, 0.6  # the run's progress after each step
_KEYS_LISTED = 10
_LARGEST = 2**63 - 1


def submit_import(
    cluster: Cluster,
    files: Iterable[Readable],
    *,
    user: str = "",
    at: datetime | None = None,
    mode: Mode | None = None,
    limited: bool = True,
) -> Run:
    """`at` is when the export was taken, by default its newest timestamp. A doubtful export needs a `mode`."""
    files = list(files)
    bundled = [getattr(file, "bundled", False) for file in files]
    parameters = {"at": at and at.isoformat(), "mode": mode, "bundled": bundled}
    return runs.submit("import", cluster, parameters, user=user, files=files, limited=limited)


def run_import(work: runs.Work) -> runs.Outcome:
    state = work.checkpoint
    if "stored" not in state:
        _store(work)
    if work.run.uploads:
        work.discard_uploads()
    if "plan" not in state:
        state["plan"] = _plan(work.cluster, state["stored"]["revision"])
    outcome = explain_pending(work, state["plan"], _STORED)
    return outcome if isinstance(outcome, runs.Again | runs.Split) else {**state["stored"], **outcome}


def _plan(cluster: Cluster, revision: int) -> dict[str, Any]:
    try:
        return freeze(cluster, Options(revision=revision))
    except InputError as error:
        raise InputError(f"The export was stored, but its pods cannot be explained: {error}") from None


def _store(work: runs.Work) -> None:
    cluster, account, mode = work.cluster, Account(work.checkpoint), work.parameters.get("mode")
    _refuse_if_watched(cluster, mode)
    with account.timing("reading"):
        export = _read(work)
    stored = history.objects_at(cluster, cluster.revision) if cluster.revision else []
    if mode == "replace" or not any(obj.kind == "Node" for obj in stored):
        export.require_nodes()
    time, stored_age = work.parameters.get("at") or export.newest, _age_of_stored(cluster)
    age = ExportAge(min(datetime.fromisoformat(time), timezone.now()) if time else None, export.resource_version)
    doubt = Screening(export, stored).doubt(age, stored_age, time_given=bool(work.parameters.get("at")))
    if doubt and mode not in modes_for(doubt):
        raise refusal(doubt, cluster.name, modes_for(doubt, export.has_nodes))

    covers = _covers(export, mode)
    given = {(obj.kind, obj.key) for obj in export.objects}
    kept = [obj for obj in stored if (obj.kind, obj.key) not in given and not covers(obj.kind, obj.namespace)]
    steps_back = bool(
        doubt and doubt.looks != "filtered" and age.time and stored_age.time and age.time < stored_age.time
    )
    caveats = _caveats(cluster, export, kept, stored_age.time, steps_back)
    warnings = [printable(text) for text in (*export.gaps({obj.kind for obj in kept}), *export.warnings)]
    if not (steps_back or (doubt and doubt.looks == "foreign")):
        age = _later(age, stored_age)
    added, closed = _keys_only_in(export.objects, stored), _keys_only_in(stored, [*export.objects, *kept])
    del stored, given, kept
    work.report(_READ, f"Storing {len(export.objects):,} objects")
    with work.transaction():
        with account.timing("recording"):
            before = _before(clusters.lock(cluster))
            _refuse_if_watched(Cluster.every.get(id=cluster.id), mode)  # a watcher may have started meanwhile
            if export.changes:
                import_stream(work, export, covers)
            else:
                # History runs forward, so an older export that is made the present becomes so now.
                at = None if steps_back or not time else age.time
                history.record(cluster, export.objects, source="import", at=at, covers=covers)
            pod_events.store(cluster, export.events)
        confirmed_at = age.time if steps_back else cluster.confirmed_at
        Cluster.every.filter(id=cluster.id).update(warnings=warnings, confirmed_at=confirmed_at)
        Import.objects.create(
            cluster=cluster,
            run=work.run,
            files=printable(listing([file["name"].rpartition("/")[2] for file in work.run.uploads], 2))[:200],
            revision=cluster.revision,
            exported_at=age.time,
            resource_version=min(age.resource_version, _LARGEST),
            caveats=to_builtins(caveats),
            before=to_builtins(before),
        )
        revision = history.revision(cluster)
        work.checkpoint["stored"] = {
            "revision": revision.number,
            "nodes": revision.nodes,
            "pods": revision.pods,
            "pending": revision.pending,
            "finished_pods": export.finished_pods,
            "changes": _changes_since(cluster, before.revision),
            "added": added,
            "closed": closed,
            "caveats": caveats.notices,
            "warnings": warnings,
        }


def _refuse_if_watched(cluster: Cluster, mode: Mode | None) -> None:
    """A running watcher records only changes, so it would never put right what an import had overwritten."""
    watch = Watch.objects.filter(cluster=cluster).first()
    if watch and watch.state != Watch.State.STOPPED:
        raise refusal(Doubt("watched", "a watcher is recording it now"), cluster.name, ())
    if cluster.watched and not mode:
        raise refusal(Doubt("watched", "its state comes from a watcher, which is stopped now"), cluster.name, MODES)


def _covers(export: Export, mode: Mode | None) -> Covers:
    if mode in ("merge", "replace"):
        return lambda kind, namespace: mode == "replace"
    return export.coverage.covers


def _caveats(
    cluster: Cluster, export: Export, kept: list[KubeObject], stored_time: datetime | None, steps_back: bool
) -> Caveats:
    """Judges the state that the import leaves, which is the export together with what is kept."""
    earlier, coverage = caveats_at(cluster, cluster.revision), export.coverage
    kept_pods = {obj.namespace for obj in kept if obj.kind == "Pod"}
    snapshot = Snapshot([*kept, *export.objects])
    if kept_pods or (kept and "Pod" not in export.kinds):
        lacked_pods = any(omission.lacks == "pods" for omission in earlier.omissions)
        coverage = Coverage(coverage.namespaces | ({} if lacked_pods else {"Pod": None}), full=not earlier.omissions)
    release = choose_release(cluster.kube_version, cluster.server_version, snapshot.nodes.nodes).release
    return Caveats(
        omissions_in(snapshot, coverage, Scheduler(release)),
        carried_over(kept, earlier, stored_time or cluster.confirmed_at or timezone.now()),
        stored_time if steps_back else None,
    )


def _age_of_stored(cluster: Cluster) -> ExportAge:
    if latest := cluster.imports.filter(revision=cluster.revision).order_by("id").last():
        return ExportAge(latest.exported_at, latest.resource_version)
    return ExportAge(cluster.confirmed_at)


def _later(one: ExportAge, other: ExportAge) -> ExportAge:
    time = max(filter(None, (one.time, other.time)), default=None)
    return ExportAge(time, max(one.resource_version, other.resource_version))


def _before(cluster: Cluster) -> Before:
    last_event = PodEvent.objects.filter(cluster=cluster).aggregate(id=Max("id", default=0))["id"]
    return Before(
        cluster.revision,
        cluster.confirmed_at,
        cluster.history_from,
        cluster.kubelet_version,
        cluster.warnings,
        last_event,
    )


def _keys_only_in(objects: Sequence[KubeObject], others: Sequence[KubeObject]) -> dict[str, list[str]]:
    """By kind, the first few. An object that reuses a name is another object."""
    uids, keys = {(obj.kind, obj.key): obj.uid for obj in others}, defaultdict(list)
    for obj in objects:
        uid = uids.get((obj.kind, obj.key))
        if uid is None or (uid and obj.uid and uid != obj.uid):
            keys[obj.kind].append(obj.key)
    return {kind: heapq.nsmallest(_KEYS_LISTED, found) for kind, found in keys.items()}


def _changes_since(cluster: Cluster, revision: int) -> dict[str, dict[str, int]]:
    """A saved watch stream makes many revisions."""
    total: dict[str, dict[str, int]] = {}
    for changes in Revision.objects.filter(cluster=cluster, number__gt=revision).values_list("changes", flat=True):
        for kind, counts in changes.items():
            for how, count in counts.items():
                total[kind][how] = total.setdefault(kind, {}).get(how, 0) + count
    return total


def _read(work: runs.Work) -> Export:
    uploads = work.uploads()
    total = 0
    for upload in uploads:
        with upload.open() as file:
            total += file.seek(0, os.SEEK_END)

    def progress(size: int, objects: int) -> None:
        work.report(_READ * size / max(total, 1), f"Reading: {objects:,} objects so far")

    work.report(0, "Reading")
    bundled = work.parameters.get("bundled") or [False] * len(uploads)
    sources = [Source(name, opener, flag) for (name, opener), flag in zip(uploads, bundled, strict=True)]
    known = cache(partial(inventory.resources, work.cluster, None))
    return load(sources, progress=progress, known=known, label_keys=partial(_has_label_keys, work.cluster))


def _has_label_keys(cluster: Cluster, nodes: Sequence[Node]) -> bool:
    chosen = (
        choose_release(cluster.kube_version, cluster.server_version, nodes) if nodes else clusters.release_of(cluster)
    )
    return chosen.release.affinity_label_keys
