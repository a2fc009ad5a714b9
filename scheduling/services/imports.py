"""Importing an export: it is stored as one revision, whole or not at all, and then its pending pods are explained."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Any

from django.utils import timezone

from scheduling.engine.release import choose_release
from scheduling.kube.errors import InputError, printable
from scheduling.kube.intake import Export, Source, load
from scheduling.kube.node import Node
from scheduling.models import Cluster, ObjectVersion, Revision, Run
from scheduling.models.history import OPEN
from scheduling.services import clusters, history, inventory, pod_events, runs
from scheduling.services.explaining import explain_pending
from scheduling.services.judging import Account, Options, freeze
from scheduling.services.runs.uploads import Readable
from scheduling.services.watching import import_stream

_READ, _STORED = 0.45, 0.6  # the run's progress after each step


def submit_import(
    cluster: Cluster, files: Iterable[Readable], *, user: str = "", at: datetime | None = None, limited: bool = True
) -> Run:
    """`at` is when the export was taken. By default that is the newest timestamp in it."""
    files = list(files)
    parameters = {"at": at and at.isoformat(), "bundled": [getattr(file, "bundled", False) for file in files]}
    return runs.submit("import", cluster, parameters, user=user, files=files, limited=limited)


def import_into(name: str, sources: Sequence[Source]) -> Run:
    return submit_import(clusters.ensure(name), sources, limited=False)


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
    cluster, account = work.cluster, Account(work.checkpoint)
    with account.timing("reading"):
        export = _read(work)
    last = Revision.objects.filter(cluster=cluster, number=cluster.revision).first()
    if not (last and last.nodes):
        export.require_nodes()
    at = _moment(work.parameters.get("at") or export.newest)
    warnings = _warnings(cluster, export, at, last)
    work.report(_READ, f"Storing {len(export.objects):,} objects")
    with work.transaction():
        with account.timing("recording"):
            before = clusters.lock(cluster).revision
            if export.changes:
                import_stream(work, export)
            else:
                history.record(cluster, export.objects, source="import", at=at, covers=export.covers)
            pod_events.store(cluster, export.events)
        Cluster.objects.filter(id=cluster.id).update(warnings=warnings)
        work.checkpoint["stored"] = _summary(history.revision(cluster), cluster.revision != before) | {
            "warnings": warnings
        }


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


def _moment(timestamp: str) -> datetime:
    now = timezone.now()
    return min(datetime.fromisoformat(timestamp), now) if timestamp else now


def _warnings(cluster: Cluster, export: Export, at: datetime, last: Revision | None) -> list[str]:
    stored = ObjectVersion.objects.filter(cluster=cluster, to_revision=OPEN)
    warnings = export.gaps(set(stored.values_list("kind", flat=True).distinct()))
    if not export.has_nodes:
        warnings.append("the input has no nodes, so its pods are judged against the nodes stored earlier.")
    elif last and at < last.at and not export.changes:
        warnings.append(
            f"the input's newest timestamp, {at:%Y-%m-%d %H:%M:%S} UTC, is older than the data already stored. "
            "It was stored as the latest state all the same."
        )
    return [printable(warning) for warning in (*warnings, *export.warnings)]


def _summary(revision: Revision, changed: bool) -> dict[str, Any]:
    counts = {"nodes": revision.nodes, "pods": revision.pods, "pending": revision.pending}
    return {"revision": revision.number, **counts, "changes": revision.changes if changed else {}}
