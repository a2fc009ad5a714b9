"""A stored attempt as the API sends it."""

from datetime import datetime
from typing import cast

from msgspec import Struct, structs

from scheduling.diagnosis.autoscalers.documents import AutoscalerOutlook
from scheduling.diagnosis.comparison import compare
from scheduling.diagnosis.documents import ChosenPreemption, PreemptionEntry
from scheduling.diagnosis.facts import Facts
from scheduling.diagnosis.fixes.report import Fix
from scheduling.engine.attempt import DecidedBy, Outcome
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import StoredAttempt
from scheduling.models.visibility import redact_for_viewer
from scheduling.services.attempts.details import ObservedDetails, details_of
from scheduling.services.attempts.loading import caveats_of, load
from scheduling.services.attempts.outdated import Aftermath, aftermath_of
from scheduling.services.attempts.reading import diagnosis_of
from scheduling.text.references import Text


class RealDecision(ObservedDetails, frozen=True, kw_only=True):
    """What the real scheduler did. `rank` is that of its node, by the computed scores."""

    node: str | None
    message: str | None
    rank: int | None
    note: str | None


class AttemptSummary(Struct, omit_defaults=True, kw_only=True):
    """`at` is the moment that it is about, and `placed_on` is where the pod really runs if it was already placed.

    Attempts with one cause have one `key`. Only an observed attempt has `agreement` and `observed`.
    """

    id: int
    cluster: str
    run: int | None
    pod: str
    outcome: Outcome
    node: str | None
    message: str | None
    cause: Text
    headline: Text
    details: list[Text]
    category: str
    key: str
    title: str
    workload: WorkloadRef | None
    preemption: ChosenPreemption | None
    origin: StoredAttempt.Origin
    purpose: StoredAttempt.Purpose
    at: datetime
    recorded_at: datetime
    revision: int
    pinned: bool
    profile: str
    decided_by: DecidedBy | None
    placed_on: str | None
    node_count: int
    feasible_count: int
    not_evaluated: list[str]
    agreement: StoredAttempt.Agreement | None = None
    observed: RealDecision | None = None


class SchedulerUsed(Struct):
    title: str
    kube_version: str
    kube_version_source: str
    kube_version_why: str
    engine_version: int
    seed: int
    warnings: list[str]


class AttemptDetail(AttemptSummary, kw_only=True):
    """`reported_message` is the real scheduler's, from the pod. `caveats` tell of partial or carried-over input.

    `old` is null while it still says how things stand.
    """

    preemption: PreemptionEntry | None
    reported_message: str | None
    caveats: list[str]
    warnings: list[Text]
    fixes: list[Fix]
    next_steps: list[Text]
    autoscaler: AutoscalerOutlook | None
    facts: Facts
    scheduler: SchedulerUsed
    old: Aftermath | None


def summary(row: StoredAttempt) -> AttemptSummary:
    """Returns what the row tells, with its cluster and shape."""
    details, observed = details_of(row), None
    if row.origin == StoredAttempt.Origin.OBSERVED:
        observed = RealDecision(
            **structs.asdict(details.observed or ObservedDetails()),
            node=row.observed_node or None,
            message=row.observed_message or None,
            rank=row.rank,
            note=row.note or None,
        )
    return AttemptSummary(
        id=row.id,
        cluster=row.cluster.name,
        run=row.run_id,
        pod=row.pod,
        outcome=cast(Outcome, row.outcome),
        node=row.node or None,
        message=row.message or None,
        cause=row.cause,
        headline=row.cause_items[0],
        details=row.cause_items[1:],
        category=row.category,
        key=row.cause_key,
        title=row.cause_title,
        workload=row.workload,
        preemption=ChosenPreemption(row.nominated_node, details.victims) if row.nominated_node else None,
        origin=StoredAttempt.Origin(row.origin),
        purpose=StoredAttempt.Purpose(row.purpose),
        at=row.at,
        recorded_at=row.recorded_at,
        revision=row.revision,
        pinned=row.pinned,
        profile=row.profile,
        decided_by=cast(DecidedBy | None, row.decided_by or None),
        placed_on=row.placed_on or None,
        node_count=row.node_count,
        feasible_count=row.feasible_count,
        not_evaluated=details.not_evaluated,
        agreement=StoredAttempt.Agreement(row.agreement) if observed else None,
        observed=observed,
    )


def detail(row: StoredAttempt) -> AttemptDetail:
    """Returns the whole attempt but its nodes."""
    attempt, setup, advice, node = load(row).attempt, row.setup, diagnosis_of(row).advice, row.observed_node or row.node
    told = summary(row)
    if not row.diagnosis_id and node in attempt.matrix.names and not (told.observed and told.observed.uncertain):
        advice.facts.comparison = redact_for_viewer(compare(attempt.matrix, node))
    release = setup.release, setup.release_source, setup.release_why
    fields = structs.asdict(told) | advice.shown
    fields["preemption"] = PreemptionEntry.of(attempt.preemption)
    return AttemptDetail(
        **fields,
        caveats=caveats_of(row, attempt),
        reported_message=attempt.pod.condition("PodScheduled").get("message") or None,
        scheduler=SchedulerUsed(setup.title, *release, setup.engine_version, setup.seed, setup.warnings),
        old=aftermath_of(row),
    )
