"""A run's life: submitted, claimed for a slice at a time, and ended. Every step is a conditional UPDATE."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from celery import current_app
from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce, Now
from django.utils import timezone
from msgspec import to_builtins

from scheduling.kube.errors import InputError
from scheduling.models import Cluster
from scheduling.models.run import UNFINISHED, Run
from scheduling.services.runs import kinds, uploads

WAKE_TASK = "schedviz.work"

log = logging.getLogger(__name__)


class TooManyRuns(InputError):
    pass


def submit(
    kind: kinds.RunKind[kinds.P, Any],
    cluster: Cluster | None,
    parameters: kinds.P,
    *,
    user: str = "",
    files: Iterable[uploads.Readable] = (),
    limited: bool = True,
) -> Run:
    """Queues a run. Work that the server starts by itself passes `limited=False`."""
    waiting = Run.objects.filter(status__in=UNFINISHED, parent=None, requested_by=user)
    if limited and waiting.count() >= settings.MAX_QUEUED_RUNS:
        raise TooManyRuns(f"You have {settings.MAX_QUEUED_RUNS} unfinished runs. Wait for one to end, or cancel one.")
    held = uploads.hold(files)
    try:
        run = Run.objects.create(
            kind=kind.name,
            cluster=cluster,
            parameters=to_builtins(parameters),
            uploads=held,
            requested_by=user,
            turn_at=timezone.now(),
        )
    except BaseException:
        with suppress(Exception):
            uploads.discard(held)
        raise
    transaction.on_commit(wake)
    return run


def submit_due() -> None:
    """Starts the periodic runs that are due, each in place of its last."""
    for kind in kinds.run_kinds().values():
        earlier = Run.objects.filter(kind=kind.name, cluster=None)
        if kind.every and not earlier.filter(Q(finished_at=None) | Q(created_at__gt=timezone.now() - kind.every)):
            earlier.exclude(finished_at=None).delete()
            submit(kind, None, kind.parameters(), limited=False)


def cancel(run: Run) -> Run:
    """Ends the run and its parts now. A slice in progress can commit nothing more. A finished run stays as it is."""
    end(Run.objects.filter(id=run.parent_id or run.id), Run.Status.CANCELLED)
    run.refresh_from_db()
    return run


def wake(workers: int = 1) -> None:
    try:
        for _ in range(workers):
            current_app.send_task(WAKE_TASK)
    except Exception as error:  # the run is stored, and the sweep will send another message
        log.warning("Could not wake a worker: %s", error)


def claimable() -> QuerySet[Run]:
    serial = [name for name, kind in kinds.run_kinds().items() if kind.serial]
    ahead = Run.objects.filter(
        kind__in=serial, cluster=OuterRef("cluster"), parent=None, status__in=UNFINISHED, id__lt=OuterRef("id")
    )
    blocked = Q(kind__in=serial, parent=None, status=Run.Status.QUEUED) & Q(Exists(ahead))
    return Run.objects.filter(status__in=UNFINISHED, claim=None, turn_at__isnull=False).exclude(blocked)


def claim(worker: str) -> Run | None:
    """Takes the run that has waited longest for a slice."""
    while run := claimable().order_by("turn_at", "id").only("id", "parent").first():
        token = uuid4()
        free = Run.objects.filter(id=run.id, status__in=UNFINISHED, claim=None, turn_at__isnull=False)
        started = Coalesce("started_at", Now())
        if free.update(claim=token, worker=worker, status=Run.Status.RUNNING, heartbeat_at=Now(), started_at=started):
            return Run.objects.select_related("cluster").filter(id=run.id, claim=token).first()
    return None


def lock_family(run: Run) -> None:
    """Locks a run's parent. Whoever changes several of its parts does so first, so that no two deadlock."""
    list(Run.objects.filter(id=run.parent_id or run.id).select_for_update(no_key=True).values_list("id"))


def end(runs: QuerySet[Run], status: Run.Status, **fields: Any) -> None:
    """Ends those of the runs that are unfinished. One that does not succeed takes its family with it."""
    for run in runs.filter(status__in=UNFINISHED).only("id", "parent", "uploads"):
        ended: dict[str, Any] = {
            "claim": None,
            "turn_at": None,
            "finished_at": timezone.now(),
            "uploads": [],
            "checkpoint": {},
        }
        with transaction.atomic():
            lock_family(run)
            if not runs.filter(id=run.id, status__in=UNFINISHED).update(status=status, **ended, **fields):
                continue
            if status != Run.Status.SUCCEEDED:
                root = run.parent_id or run.id
                Run.objects.filter(parent=root, status__in=UNFINISHED).update(status=Run.Status.CANCELLED, **ended)
                end(Run.objects.filter(id=root), status, **fields)
        uploads.discard(run.uploads)
