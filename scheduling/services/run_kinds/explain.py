"""Explaining pods: each is evaluated alone against one revision, so the work can be spread over workers."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

from django.conf import settings
from msgspec import Struct, convert, field, structs
from msgspec.json import decode

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import Diagnosis
from scheduling.diagnosis.real_scheduler import RealScheduler
from scheduling.engine.attempt import Attempt
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Run, Setup, StoredAttempt
from scheduling.models.run import UNFINISHED
from scheduling.profiles import ReplyRecorder, replaying
from scheduling.services import attempts, backlog, bulk, clusters, history, inventory
from scheduling.services.attempts.log import cause_columns, diagnosed, store_diagnoses
from scheduling.services.attempts.packing import Packer
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.profiles import connect_allowed
from scheduling.services.run_basis import AttemptCounts, RunBasis, RunOptions, RunStats, basis_for
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext, Split
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.services.workloads.surveying import survey
from scheduling.steps import Progress, Steps

PART_SIZE = 250
_MOST_PARTS = 64
_MOST_ALIKE = 1000


class ExplanationParameters(RunBasis):
    pod: str = ""  # without one, every pending pod


class PartParameters(RunBasis):
    """The pending pods between two places in their order."""

    start: int = field(name="from")
    end: int = field(name="to")


class ExplainCheckpoint(RunStats, kw_only=True):
    next: int | None = None
    split: bool = False
    attempt: int | None = None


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
        if not (
            row := inventory.pods(cluster, asked.revision).filter(namespace=namespace or "default", name=name).first()
        ):
            raise InputError(f"{cluster.name} has no pod {pod[:300]} at revision {asked.revision}.")
        asked.pod = row.key
    return queue.submit(EXPLAIN, cluster, asked, user=user)


def _explanation_steps(run: RunContext[ExplainCheckpoint], asked: ExplanationParameters) -> Steps[ExplanationResult]:
    counts = _explain_one(run, asked) if asked.pod else (yield from explain_pending(run, asked))
    return ExplanationResult(**structs.asdict(counts), attempt=run.checkpoint.attempt)


def explain_pending(run: RunContext[Any], basis: RunBasis, progress: float = 0) -> Steps[AttemptCounts]:
    """Explains all pending pods, with an `ExplainCheckpoint` checkpoint. The run's progress goes on from `progress`."""
    total, parts = history.revision(run.cluster, basis.revision).pending, []
    shared = basis.revision, basis.setup, basis.triage
    if run.checkpoint.split:
        parts = convert(list(run.run.parts.values_list("result", flat=True)), list[AttemptCounts])
    elif total >= 2 * PART_SIZE and settings.BROKER_URL.startswith("redis"):  # else there is one worker
        run.checkpoint.split, size = True, max(PART_SIZE, -(-total // _MOST_PARTS))
        raise Split(
            PART.name, [PartParameters(*shared, start, min(start + size, total)) for start in range(0, total, size)]
        )
    else:
        yield from _part_steps(run, PartParameters(*shared, 0, total), progress)
    if total >= PART_SIZE:
        bulk.refresh_statistics(StoredAttempt)
    if basis.triage:
        backlog.note(run.cluster, basis.revision)
        run.report(stage="Checking workloads")
        with run.checkpoint.timing("loading"):
            snapshot = history.warm_snapshot(run.cache, run.cluster, basis.revision)
        with run.checkpoint.timing("surveying"):
            survey(run.cluster, basis.revision, snapshot, Setup.objects.get(id=basis.setup))
    counts: AttemptCounts = run.checkpoint.counts(basis.revision, parts)
    return counts


def _part_steps(run: RunContext[ExplainCheckpoint], part: PartParameters, progress: float = 0) -> Steps[AttemptCounts]:
    position = run.checkpoint.next or part.start
    if position < part.end:
        explainer = _explainer_for(run, part)
        pods = _alike_together(explainer.snapshot.pending.values())[position : part.end]
        run.on_save = explainer.flush
        run.caught_up()
        for done in explainer.explain(pods):
            run.checkpoint.next = position + done
            share = (position + done - part.start) / (part.end - part.start)
            yield Progress(progress + (1 - progress) * share, "Explaining pending pods")
        run.save()
    return run.checkpoint.counts(part.revision)


def _explain_one(run: RunContext[ExplainCheckpoint], asked: ExplanationParameters) -> AttemptCounts:
    if run.checkpoint.attempt is None:
        explainer, (namespace, _, name) = _explainer_for(run, asked), asked.pod.partition("/")
        rows = inventory.pods(run.cluster, asked.revision).filter(namespace=namespace, name=name)
        (found,) = inventory.pods_of(rows, history.parser_of(run.cache))
        pod = found if found.pending else found.unplaced()
        with explainer.snapshot.trial():
            explainer.snapshot.update([pod])
            list(explainer.explain([pod], found.node_name))
        with run.transaction():
            (run.checkpoint.attempt,) = explainer.flush()
    return run.checkpoint.counts(asked.revision)


def _explainer_for(run: RunContext[ExplainCheckpoint], basis: RunBasis) -> "_Explainer":
    setup, revision, triage = Setup.objects.get(id=basis.setup), basis.revision, basis.triage
    with run.checkpoint.timing("loading"):
        snapshot = history.warm_snapshot(run.cache, run.cluster, revision)
    log = attempts.AttemptLog(run.cluster, setup, purpose="explanation", revision=revision, run=run.run, triage=triage)
    real = RealScheduler({omission.lacks for omission in caveats_at(run.cluster, revision).omissions})
    return _Explainer(setup, snapshot, log, run.checkpoint, real=real if triage else None)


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
    explainer = _Explainer(setup, snapshot, log, RunStats(), at)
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


class _Explainer:
    def __init__(
        self,
        setup: Setup,
        snapshot: Snapshot,
        log: attempts.AttemptLog,
        stats: RunStats,
        at: datetime | None = None,
        real: RealScheduler | None = None,
    ) -> None:
        self.snapshot, self._log, self._stats, self._at = snapshot, log, stats, at
        self._recorder = ReplyRecorder(connect_allowed)
        self._scheduler = attempts.scheduler_of(setup, self._recorder)
        self._diagnoser = Diagnoser(self._scheduler, snapshot, real)

    def explain(self, pods: Sequence[Pod], placed_on: str = "") -> Iterator[int]:
        """Logs an attempt for each pod, and says now and then how many it has done."""
        done = 0
        for _, alike in groupby(pods, key=lambda pod: pod.shape):
            attempts_made = self._scheduler.explain(alike, self.snapshot)
            while made := self._next_alike(attempts_made, placed_on):
                with self._stats.timing("diagnosing"):
                    findings = [diagnosed(attempt, self._diagnoser, True, placed_on) for attempt, _ in made]
                with self._stats.timing("storing"):
                    for (attempt, replies), found in zip(made, findings, strict=True):
                        self._log.add(attempt, *found, replies=replies, placed_on=placed_on, at=self._at)
                        self._stats.count(attempt.outcome)
                done += len(made)
                yield done

    def flush(self) -> list[int]:
        with self._stats.timing("storing"):
            return self._log.flush()

    def _next_alike(self, attempts_made: Iterator[Attempt], placed_on: str) -> list[tuple[Attempt, list[Manifest]]]:
        """Returns the next attempts, for as long as they share a matrix and so cost next to nothing."""
        made: list[tuple[Attempt, list[Manifest]]] = []
        with self._stats.timing("judging"):
            for attempt in islice(attempts_made, _MOST_ALIKE):
                made.append(
                    (attempt.with_tie_for(placed_on) if placed_on else attempt, self._recorder.take(attempt.pod))
                )
                if attempt.matrix is not made[0][0].matrix:
                    break
        return made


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
