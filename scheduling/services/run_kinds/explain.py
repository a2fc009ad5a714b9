"""Explaining pods: each is evaluated alone against one revision, so the work can be spread over workers."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any

from django.conf import settings
from msgspec import Struct, convert, field, structs
from msgspec.json import decode

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import Diagnosis
from scheduling.diagnosis.real_scheduler import RealScheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Run, Setup, StoredAttempt
from scheduling.models.run import UNFINISHED
from scheduling.profiles import replaying
from scheduling.services import attempts, backlog, bulk, clusters, history, inventory
from scheduling.services.attempts.log import cause_columns, store_diagnoses
from scheduling.services.attempts.packing import Packer
from scheduling.services.explainer import Explainer
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.run_basis import AttemptCounts, RunBasis, RunOptions, RunStats, basis_for
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext, Split
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.services.workloads.surveying import survey
from scheduling.steps import Progress, Steps

PART_SIZE = 250
_MOST_PARTS = 64


class ExplanationParameters(RunBasis):
    pod: str = ""  # without one, every pending pod


class PartParameters(RunBasis):
    """The pending pods between two places in their order."""

    start: int = field(name="from")
    end: int = field(name="to")
    fixes: bool = False  # their attempts are stored, and lack only the advice


class ExplainCheckpoint(RunStats, kw_only=True):
    next: int | None = None
    split: bool = False
    attempt: int | None = None
    surveyed: bool = False
    next_fix: int | None = None
    split_fixes: bool = False


class ExplanationResult(AttemptCounts, omit_defaults=True):
    attempt: int | None = None  # if one pod was asked about


class DiagnoseCheckpoint(Checkpoint, kw_only=True):
    after: int = 0
    count: int = 0


class DiagnosedAttempts(Struct):
    attempts: int


def submit_explanation(cluster: Cluster, *, pod: str = "", user: str = "", **options: Any) -> Run:
    """Explains the pending pods, or one pod, `namespace/name`, which may be placed. The options are `RunOptions`."""
    asked = ExplanationParameters(*structs.astuple(basis_for(cluster, RunOptions(**options))))
    if pod:
        namespace, _, name = pod.rpartition("/")
        if not (row := inventory.pods(cluster, asked.revision, namespace=namespace or "default", name=name).first()):
            raise InputError(f"{cluster.name} has no pod {pod[:300]} at revision {asked.revision}.")
        asked.pod = row.key
    return queue.submit(EXPLAIN, cluster, asked, user=user)


def _explanation_steps(run: RunContext[ExplainCheckpoint], asked: ExplanationParameters) -> Steps[ExplanationResult]:
    counts = _explain_one(run, asked) if asked.pod else (yield from explain_pending(run, asked))
    return ExplanationResult(**structs.asdict(counts), attempt=run.checkpoint.attempt)


def explain_pending(run: RunContext[Any], basis: RunBasis, progress: float = 0) -> Steps[AttemptCounts]:
    """Stores the causes of all pending pods, and then their fixes, which take longer.

    The checkpoint is an `ExplainCheckpoint`, and the run's progress goes on from `progress`.
    """
    total, checkpoint = history.revision(run.cluster, basis.revision).pending, run.checkpoint
    whole, halfway = PartParameters(basis.revision, basis.setup, basis.triage, 0, total), (1 + 2 * progress) / 3
    if not checkpoint.split:
        checkpoint.split = _is_worth_splitting(whole)
        yield from _here_or_in_parts(run, whole, progress, halfway)
    if not checkpoint.surveyed:
        _survey(run, basis, total)
        checkpoint.surveyed = True
    if not checkpoint.split_fixes:
        checkpoint.split_fixes = _is_worth_splitting(whole)
        yield from _here_or_in_parts(run, structs.replace(whole, fixes=True), halfway, 1)
    results = run.run.parts.values_list("result", flat=True) if checkpoint.split else ()
    counts: AttemptCounts = checkpoint.counts(basis.revision, convert(list(results), list[AttemptCounts]))
    return counts


def _is_worth_splitting(whole: PartParameters) -> bool:
    return whole.end >= 2 * PART_SIZE and settings.BROKER_URL.startswith("redis")  # else there is one worker


def _here_or_in_parts(run: RunContext[Any], whole: PartParameters, start: float, end: float) -> Steps[None]:
    if _is_worth_splitting(whole):
        size = max(PART_SIZE, -(-whole.end // _MOST_PARTS))
        firsts = range(0, whole.end, size)
        raise Split(PART.name, [structs.replace(whole, start=at, end=min(at + size, whole.end)) for at in firsts], end)
    yield from _part_steps(run, whole, start, end)


def _survey(run: RunContext[Any], basis: RunBasis, total: int) -> None:
    if total >= PART_SIZE:
        bulk.refresh_statistics(StoredAttempt)
    if basis.triage:
        backlog.note(run.cluster, basis.revision)
        run.report(stage="Checking workloads")
        with run.checkpoint.timing("loading"):
            snapshot = history.warm_snapshot(run.cache, run.cluster, basis.revision)
        with run.checkpoint.timing("surveying"):
            survey(run.cluster, basis.revision, snapshot, Setup.objects.get(id=basis.setup))


def _part_steps(
    run: RunContext[ExplainCheckpoint], part: PartParameters, start: float = 0, end: float = 1
) -> Steps[AttemptCounts]:
    """Works through a part, while the run's progress goes from `start` to `end`."""
    mark, stage = ("next_fix", "Looking for fixes") if part.fixes else ("next", "Explaining pending pods")
    position = getattr(run.checkpoint, mark) or part.start
    if position < part.end:
        explainer = _explainer_for(run, part)
        pods = _alike_together(explainer.snapshot.pending.values())[position : part.end]
        run.on_save = explainer.flush
        run.caught_up()
        work = explainer.advise(pods, run.run) if part.fixes else explainer.explain(pods, fixes=False)
        for done in work:
            setattr(run.checkpoint, mark, position + done)
            yield Progress(start + (end - start) * (position + done - part.start) / (part.end - part.start), stage)
        run.save()
    return run.checkpoint.counts(part.revision)


def _explain_one(run: RunContext[ExplainCheckpoint], asked: ExplanationParameters) -> AttemptCounts:
    if run.checkpoint.attempt is None:
        explainer, (namespace, _, name) = _explainer_for(run, asked, for_few=True), asked.pod.partition("/")
        rows = inventory.pods(run.cluster, asked.revision, namespace=namespace, name=name)
        (found,) = inventory.pods_of(rows, history.parser_of(run.cache))
        pod = found if found.pending else found.unplaced()
        with explainer.snapshot.trial():
            explainer.snapshot.update([pod])
            list(explainer.explain([pod], found.node_name))
        with run.transaction():
            (run.checkpoint.attempt,) = explainer.flush()
    return run.checkpoint.counts(asked.revision)


def _explainer_for(run: RunContext[ExplainCheckpoint], basis: RunBasis, for_few: bool = False) -> Explainer:
    setup, revision, triage = Setup.objects.get(id=basis.setup), basis.revision, basis.triage
    with run.checkpoint.timing("loading"):
        snapshot = history.warm_snapshot(run.cache, run.cluster, revision)
    log = attempts.AttemptLog(run.cluster, setup, purpose="explanation", revision=revision, run=run.run, triage=triage)
    real = RealScheduler({omission.lacks for omission in caveats_at(run.cluster, revision).omissions})
    return Explainer(setup, snapshot, log, run.checkpoint, real=real if triage else None, for_few=for_few)


def explain_now(
    cluster: Cluster,
    revision: int,
    snapshot: Snapshot | None = None,
    pods: Iterable[Pod] | None = None,
    at: datetime | None = None,
) -> list[int]:
    """Explains pending pods in this process, and returns the attempts' ids. A snapshot must show that revision."""
    snapshot = snapshot or history.snapshot_at(cluster, revision)
    setup = attempts.setup_for(cluster, revision=revision)
    log = attempts.AttemptLog(cluster, setup, purpose="explanation", revision=revision)
    explainer = Explainer(setup, snapshot, log, RunStats(), at)
    for _ in explainer.explain(_alike_together(snapshot.pending.values() if pods is None else pods)):
        pass
    ids = log.flush()
    backlog.note(cluster, revision)
    survey(cluster, revision, snapshot, setup)
    return ids


def request_diagnosis(cluster: Cluster) -> None:
    """Has a worker look for fixes for the pending pods whose latest attempts were stored without."""
    if not cluster.runs.filter(kind=DIAGNOSE.name, status__in=UNFINISHED).exists():
        queue.submit(DIAGNOSE, cluster, Nothing(), limited=False)


def _diagnosis_steps(run: RunContext[DiagnoseCheckpoint], _: Nothing) -> Steps[DiagnosedAttempts]:
    packer, done = Packer(), dict[int, Diagnosis]()

    def store() -> None:
        blobs = {id_: packer.finish(diagnosis.advice) for id_, diagnosis in done.items()}
        ids = store_diagnoses(clusters.lock(run.cluster), blobs.values())
        for id_, found in done.items():
            text, spans, length = cause_columns(found.cause)
            cause = {"cause_text": text, "cause_spans": decode(spans), "headline_length": length}
            StoredAttempt.objects.filter(id=id_).update(diagnosis=ids[blobs[id_]], **cause)

    run.on_save = store
    waiting = backlog.latest_attempts(run.cluster).filter(diagnosis=None, node="").select_related("setup")
    while rows := waiting.filter(id__gt=run.checkpoint.after).order_by("id")[:200]:
        for row in rows:
            row.cluster, scheduler = (
                run.cluster,
                attempts.scheduler_of(row.setup, replaying(attempts.load(row).replies)),
            )
            with attempts.state_seen(row, run.cache) as (snapshot, pod):
                done[row.id] = Diagnoser(scheduler, snapshot).diagnose(scheduler.schedule(pod, snapshot, row.cursor))
            run.checkpoint.after, run.checkpoint.count = row.id, run.checkpoint.count + 1
            yield Progress(stage="Looking for fixes")
    return DiagnosedAttempts(run.checkpoint.count)


def _alike_together(pods: Iterable[Pod]) -> list[Pod]:
    """Returns the pods with those of one shape together, in an order that is the same on every worker."""
    groups: dict[str, list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: pod.key):
        groups.setdefault(pod.shape.digest, []).append(pod)
    return list(chain.from_iterable(groups.values()))


_kind = partial(RunKind[Any, Any], checkpoint=ExplainCheckpoint, in_memory=False)
EXPLAIN = _kind(
    "explain",
    ExplanationParameters,
    ExplanationResult,
    _explanation_steps,
    routes=("explain", "api:cluster-explanations"),
)
PART = _kind("explain-part", PartParameters, AttemptCounts, _part_steps)
DIAGNOSE = _kind("diagnose", Nothing, DiagnosedAttempts, _diagnosis_steps, checkpoint=DiagnoseCheckpoint)
