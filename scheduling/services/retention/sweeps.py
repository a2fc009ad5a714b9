"""What goes next, when a cluster is over its limits.

Attempts go first, then the revisions that no kept attempt saw, then the rows that no kept revision holds. So at
every moment, whatever is left can be replayed.

Runs of every kind are treated alike. A run reads what was recorded since it was submitted, and what its parameters
name: a `revision`, the revisions from `first` to `last`, or an `attempt`.
"""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from django.db.models import Exists, Min, Model, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone
from msgspec import Struct

from scheduling import models
from scheduling.models import ArchiveBlock, Cluster, Revision, Run, StoredAttempt
from scheduling.models.history import OPEN, Version
from scheduling.models.run import UNFINISHED
from scheduling.services import backlog
from scheduling.services.archive.blocks import Block
from scheduling.services.archive.thinning import take_out_revisions, thin_out
from scheduling.services.archive.writing import EXPLAINED, is_explained
from scheduling.services.attempts.removal import remove_attempts, unused, unused_shapes_and_names
from scheduling.services.retention.footprint import stored_bytes
from scheduling.services.retention.records import imported, policy_of, removable, rows_of, runs_of

# `bindings` are the routine ones alone. `routine` is all but failures, preemptions, disagreements and what those saw.
Removes = Literal["bindings", "routine", "everything"]

ALWAYS_KEPT = timedelta(minutes=10)
_SEARCHED = timedelta(days=1)  # root causes are looked for in it
# For size, each of these goes oldest first and up to that age, before the next is touched.
_STAGES: tuple[tuple[Removes, timedelta], ...] = (
    ("routine", _SEARCHED),
    ("bindings", ALWAYS_KEPT),
    ("everything", _SEARCHED),
    ("routine", ALWAYS_KEPT),
    ("everything", ALWAYS_KEPT),
)
_ROUTINE_BINDING = EXPLAINED & ~Q(observed_node="")
_BINDINGS, _REVISIONS = StoredAttempt._meta.model_name, Revision._meta.model_name


class Sweep(Struct):
    """The removal of what was recorded before one time. It is stored."""

    horizon: datetime
    oldest: int  # the revision in force at the horizon, or 0
    for_size: bool
    keeps_imports: bool
    step: int = 0  # its place in the list that `expired` gives
    stage: int = len(_STAGES) - 1
    last_block: int = 0  # that this step has looked through
    first_removed: int = OPEN  # revision

    @property
    def removes(self) -> Removes:
        return _STAGES[self.stage][0]


def next_sweep(cluster: Cluster, last: Sweep | None) -> Sweep | None:
    """Returns the next sweep: one for the age limit, then ever later ones while the size is too large."""
    policy, now = policy_of(cluster), timezone.now()
    # A search for fixes reads only the latest attempts, and on a busy cluster it may never end.
    waiting_since = cluster.runs.filter(status__in=UNFINISHED).exclude(kind="diagnose").aggregate(at=Min("created_at"))
    latest = min(now - ALWAYS_KEPT, waiting_since["at"] or now)

    def sweep(horizon: datetime, for_size: bool, keeps_imports: bool, **more: int) -> Sweep:
        oldest = rows_of(Revision, cluster).filter(recorded_at__lt=horizon).order_by("number").last()
        return Sweep(horizon, oldest.number if oldest else 0, for_size, keeps_imports, **more)

    if policy.days and not last:
        return sweep(min(latest, now - timedelta(days=policy.days)), False, cluster.retention_days is None)
    limit, keeps_imports = policy.megabytes << 20, cluster.retention_megabytes is None
    if not limit or (size := stored_bytes(cluster, keeps_imports)) <= limit:
        return None
    share = max(0.05, (1 - limit / size) / 2)  # half of the excess at a time, since records differ in size
    first, earliest = (last.stage, last.horizon) if last and last.for_size else (0, None)
    for stage, (removes, age) in list(enumerate(_STAGES))[first:]:
        span = earliest if stage == first else None, min(latest, now - age)
        # Bindings free little, so small steps would only be many.
        if horizon := _horizon(cluster, keeps_imports, removes, 0.3 if removes == "bindings" else share, *span):
            return sweep(horizon, True, keeps_imports, stage=stage)
    return None


def expired(cluster: Cluster, sweep: Sweep) -> list[QuerySet[Any]]:
    """Returns the rows to remove, table by table, in the order in which they must go. Blocks lose only some rows."""
    own = partial(removable, cluster=cluster, keeps_imports=sweep.keeps_imports)
    others = partial(rows_of, cluster=cluster)
    attempts = _attempts(own(StoredAttempt), sweep.removes).filter(recorded_at__lt=sweep.horizon, pinned=False)
    attempts = attempts.exclude(id__in=backlog.latest_attempts(cluster).values("id"))  # or pods would look unattempted
    seen = others(StoredAttempt).filter(revision=OuterRef("number"))
    revisions = own(Revision).filter(~Exists(seen), number__lt=sweep.oldest)
    revisions = revisions if sweep.removes == "everything" else revisions.filter(disputed=False)
    gaps_until = sweep.oldest
    for first, last, attempt in _in_use(cluster):
        if attempt:
            attempts = attempts.exclude(id=attempt)
        if first:
            revisions = revisions.exclude(number__range=(first, last or first))
        if last:  # a window compares with the decisions that were made in it, and tells of its gaps
            attempts, gaps_until = attempts.exclude(run=None, revision__range=(first, last)), min(gaps_until, first)
    blocks = others(ArchiveBlock).filter(id__gt=sweep.last_block, min_to__lte=sweep.oldest).order_by("id")
    of_attempts = [attempts.order_by("id"), blocks.filter(table=_BINDINGS)]
    if sweep.removes == "bindings":
        return of_attempts
    first_kept = others(Revision).order_by("number").values("number")[:1]
    holding = others(Revision).filter(number__gte=OuterRef("from_revision"), number__lt=OuterRef("to_revision"))
    count_in_force = others(models.Backlog).filter(revision__lte=sweep.oldest).order_by("-revision")
    old_runs = own(Run).filter(parent=None, finished_at__lt=sweep.horizon)
    of_failures = [
        own(models.PodEvent).filter(recorded_at__lt=sweep.horizon),
        others(models.Gap).filter(ended__lt=others(Revision).filter(number=gaps_until).values("at")),
    ]
    return [
        *of_attempts,
        blocks.filter(table=_REVISIONS),
        revisions.order_by("number"),
        *(others(model).filter(~Exists(holding), to_revision__lte=sweep.oldest) for model in Version.__subclasses__()),
        blocks.exclude(table__in=(_BINDINGS, _REVISIONS)).filter(
            Q(max_to__gt=sweep.first_removed) | Q(max_to__lte=first_kept)
        ),
        *unused_shapes_and_names(cluster),
        unused(old_runs, (StoredAttempt, "run"), (models.StoredAudit, "run")),
        others(models.Import).filter(~Exists(others(Revision).filter(number=OuterRef("revision")))),
        own(models.Backlog).filter(revision__lt=count_in_force.values("revision")[:1]),
        *(of_failures if sweep.removes == "everything" else ()),
    ]


def remove(cluster: Cluster, sweep: Sweep, ids: list[int]) -> tuple[type[Model], int]:
    """Removes those of a step's rows that are still expired, and counts them. The caller holds the cluster's lock."""
    steps = expired(cluster, sweep)
    rows = steps[sweep.step].filter(id__in=ids)
    if rows.model is ArchiveBlock:
        sweep.last_block = max(ids)
        if not (of_revisions := list(rows.filter(table=_REVISIONS).values_list("id", flat=True))):
            return StoredAttempt, _thin_out(cluster, sweep, rows)
        # Back in their table, the rules for revisions apply to them, and those that are still needed stay there.
        taken = (
            steps[sweep.step + 1].filter(id__in=take_out_revisions(cluster, each, sweep.oldest))
            for each in of_revisions
        )
        return Revision, sum(_remove_revisions(cluster, some, sweep) for some in taken)
    if rows.model is StoredAttempt:
        copies = rows.exclude(copied_at=None).count()
        return StoredAttempt, remove_attempts(cluster, rows) - copies
    if rows.model is Revision:
        return Revision, _remove_revisions(cluster, rows, sweep)
    count = rows.count()
    rows.only("id").delete()
    return rows.model, count


def _attempts(rows: QuerySet[StoredAttempt], removes: Removes) -> QuerySet[StoredAttempt]:
    if removes == "everything":
        return rows
    return rows.filter(_ROUTINE_BINDING if removes == "bindings" else _ROUTINE_BINDING | Q(triage=False))


def _horizon(
    cluster: Cluster, keeps_imports: bool, removes: Removes, share: float, earliest: datetime | None, latest: datetime
) -> datetime | None:
    """Returns the time before which that share of the records between two times lies, or None if there are none."""
    times: list[datetime] = []
    for rows in _candidates(cluster, keeps_imports, removes):
        time = "finished_at" if rows.model is Run else "recorded_at"
        rows = rows.filter(**{f"{time}__lt": latest}, **({f"{time}__gte": earliest} if earliest else {}))
        place = int(rows.count() * share)
        times += rows.order_by("id").values_list(time, flat=True)[place : place + 1]
    return min(times) + timedelta(microseconds=1) if times else None


def _candidates(cluster: Cluster, keeps_imports: bool, removes: Removes) -> list[QuerySet[Any]]:
    """Returns the records that such a sweep could remove. Revisions stand for the archived bindings too."""
    attempts, revisions, runs = (removable(model, cluster, keeps_imports) for model in (StoredAttempt, Revision, Run))
    if removes == "everything":
        return [attempts, revisions, runs]
    if removes == "bindings":
        first = rows_of(ArchiveBlock, cluster).filter(table=_BINDINGS).order_by("min_from").values("min_from")[:1]
        return [_attempts(attempts, removes), revisions.filter(number__gte=Subquery(first))]
    kept = rows_of(StoredAttempt, cluster).filter(~_ROUTINE_BINDING, triage=True, revision=OuterRef("number"))
    unneeded = revisions.filter(~Exists(kept), disputed=False)
    return [_attempts(attempts, removes), unneeded, unused(runs, (StoredAttempt, "run"))]


def _in_use(cluster: Cluster) -> list[Any]:
    return list(runs_of(cluster).filter(status__in=UNFINISHED).values_list("first", "last", "attempt"))


def _thin_out(cluster: Cluster, sweep: Sweep, blocks: QuerySet[ArchiveBlock]) -> int:
    """Removes the blocks' expired rows, and counts those that were attempts."""
    windows, count = [(first, last) for first, last, _ in _in_use(cluster) if last], 0
    earlier = rows_of(Revision, cluster).filter(number__lt=sweep.oldest).order_by("number")
    held = [*earlier.values_list("number", flat=True), sweep.oldest] if blocks.exclude(table=_BINDINGS).exists() else []

    def bindings(block: Block) -> list[int]:
        return [
            place
            for place, revision in enumerate(block["revision"])
            if revision >= sweep.oldest
            or (sweep.removes != "everything" and not is_explained(block, place))
            or any(first <= revision <= last for first, last in windows)
        ]

    def versions(block: Block) -> list[int]:
        spans = enumerate(zip(block["from_revision"], block["to_revision"], strict=True))
        return [place for place, (start, end) in spans if end > sweep.oldest or held[bisect_left(held, start)] < end]

    for block_id, table in blocks.values_list("id", "table"):
        removed = thin_out(block_id, bindings if table == _BINDINGS else versions)
        count += removed if table == _BINDINGS else 0
    return count


def _remove_revisions(cluster: Cluster, rows: QuerySet[Revision], sweep: Sweep) -> int:
    """Removes and counts revisions, and notes where the history now starts and where it breaks off."""
    times, stored = dict(rows.values_list("number", "at")), rows_of(Revision, cluster)
    stored.filter(number__in=times).delete()
    sweep.first_removed = min([sweep.first_removed, *times])
    for number, at in times.items():
        if number - 1 not in times:
            stored.filter(number=number - 1).update(valid_until=at)
    reachable = Q(number=sweep.oldest) | (imported(cluster)[Revision] if sweep.keeps_imports else Q())
    if first := stored.filter(reachable, at__gte=cluster.history_from).order_by("at").first():
        Cluster.objects.filter(id=cluster.id).update(history_from=first.at)
    return len(times)
