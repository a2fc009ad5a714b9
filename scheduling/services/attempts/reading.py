"""Stored attempts, read back without a snapshot."""

from dataclasses import replace
from typing import NamedTuple, cast

from django.db import transaction
from django.db.models import QuerySet
from msgspec import to_builtins
from msgspec.json import decode

from scheduling.diagnosis import compare, preemption_json
from scheduling.engine.attempt import Attempt, Decision, Matrix, Outcome, Preemption
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.pod import Pod, PodParser, assemble
from scheduling.models import StoredAttempt, StoredMatrix
from scheduling.models.visibility import is_limited, shown, visible
from scheduling.services import clusters
from scheduling.services.attempts import matrix_format
from scheduling.services.attempts.details import details_of
from scheduling.services.attempts.name_sets import names_in
from scheduling.services.attempts.packing import damaged, unpack
from scheduling.services.imports.caveats import caveats_at


class Loaded(NamedTuple):
    attempt: Attempt
    replies: list[Manifest]  # of the extenders


def stored(what_ifs: bool = True) -> QuerySet[StoredAttempt]:
    """Every query for attempts that a user sees starts here."""
    rows = visible(StoredAttempt.objects.all())
    return rows if what_ifs and not is_limited() else rows.exclude(purpose=StoredAttempt.Purpose.WHAT_IF)


def listed() -> QuerySet[StoredAttempt]:
    return stored(what_ifs=False).order_by("-id")


def pin(row: StoredAttempt, pinned: bool) -> None:
    with transaction.atomic():
        clusters.lock(row.cluster)  # so that retention, which holds it too, cannot be half way through this attempt
        StoredAttempt.objects.filter(id=row.id).update(pinned=pinned)
    row.pinned = pinned


def pod_of(row: StoredAttempt, parser: PodParser | None = None) -> Pod:
    """The pod in the form in which it was judged."""
    shape = (parser or PodParser()).shape(row.shape.digest, decode(row.shape.manifest))
    return assemble(shape, *decode(row.pod_values))


def load(row: StoredAttempt, parser: PodParser | None = None) -> Loaded:
    """It needs no query if the row came with `select_related("matrix__node_set", "shape")`."""
    blobs = StoredMatrix.objects.select_related("node_set").filter(id=row.matrix_id)
    found = row.matrix if StoredAttempt.matrix.is_cached(row) else blobs.first()
    if found is None:
        raise damaged("its verdicts are missing")
    matrix, preemption, replies = matrix_format.decode(found.data, names_in(found.node_set.data))
    if preemption and is_limited():
        preemption = replace(preemption, all_victims=shown(list(preemption.all_victims)))
    return Loaded(rebuilt(row, pod_of(row, parser), matrix, preemption), replies)


def rebuilt(row: StoredAttempt, pod: Pod, matrix: Matrix, preemption: Preemption | None) -> Attempt:
    details = details_of(row)
    return Attempt(
        pod,
        row.profile,
        cast(Outcome, row.outcome),
        matrix,
        node=row.node or None,
        message=row.message or None,
        decided_by=cast(Decision | None, row.decided_by or None),
        preemption=preemption,
        not_evaluated=tuple(details.not_evaluated),
        rejected_by=tuple(details.rejected_by),
        changed=tuple(map(Resource.parse, details.changed)),
        clears_nomination=details.clears_nomination,
        cursor=row.cursor,
        next_cursor=row.next_cursor,
    )


def diagnosis_of(row: StoredAttempt) -> Manifest:
    """As the diagnoser gave it. Where only the cause was stored, there are no fixes or facts."""
    plain: Manifest = _cause_of(row) | {"warnings": [], "fixes": [], "facts": {}}
    return plain | shown(unpack(row.diagnosis.data, Manifest)) if row.diagnosis else plain


def summary(row: StoredAttempt) -> Manifest:
    """What the row alone tells, in the API's terms. It needs the row's cluster."""
    details = details_of(row)
    found: Manifest = {
        "id": row.id,
        "cluster": row.cluster.name,
        "run": row.run_id,
        "pod": row.pod,
        "outcome": row.outcome,
        "node": row.node or None,
        "message": row.message or None,
        **_cause_of(row),
        "preemption": {"node": row.nominated_node, "victims": details.victims} if row.nominated_node else None,
        "origin": row.origin,
        "purpose": row.purpose,
        "at": row.at,
        "recorded_at": row.recorded_at,
        "revision": row.revision,
        "pinned": row.pinned,
        "profile": row.profile,
        "decided_by": row.decided_by or None,
        "placed_on": row.placed_on or None,
        "node_count": row.node_count,
        "feasible_count": row.feasible_count,
        "not_evaluated": details.not_evaluated,
    }
    if row.origin == StoredAttempt.Origin.OBSERVED:
        seen = {"node": row.observed_node or None, "message": row.observed_message or None, "rank": row.rank}
        found |= {"agreement": row.agreement, "observed": {**details.observed, **seen, "note": row.note or None}}
    return found


def document(row: StoredAttempt, attempt: Attempt | None = None) -> Manifest:
    """The whole attempt but its nodes, as the API gives it."""
    attempt, setup, diagnosis = attempt or load(row).attempt, row.setup, diagnosis_of(row)
    node = row.observed_node or row.node
    if not row.diagnosis_id and node in attempt.matrix.names:
        diagnosis["facts"] = {"comparison": compare(attempt.matrix, node)}
    return {
        **diagnosis,
        **summary(row),
        "preemption": preemption_json(attempt.preemption),
        "caveats": caveats_at(row.cluster, row.revision).about(attempt),
        "reported_message": attempt.pod.condition("PodScheduled").get("message") or None,
        "scheduler": {
            "title": setup.title,
            "kube_version": setup.release,
            "kube_version_source": setup.release_source,
            "kube_version_why": setup.release_why,
            "engine_version": setup.engine_version,
            "seed": setup.seed,
            "warnings": setup.warnings,
        },
    }


def _cause_of(row: StoredAttempt) -> Manifest:
    return {
        "cause": row.cause,
        "category": row.category,
        "key": row.cause_key,
        "title": row.cause_title,
        "workload": to_builtins(row.workload),
    }
