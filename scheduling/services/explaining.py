"""Explaining pods: each is judged alone against one revision, so the work can be spread over workers."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, groupby, islice
from typing import Any

from django.conf import settings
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
from scheduling.profiles import Recorder, replaying
from scheduling.services import attempts, backlog, bulk, clusters, history, inventory, runs
from scheduling.services.attempts.log import cause_columns, diagnosed, store_diagnoses
from scheduling.services.attempts.packing import Packer
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.judging import Account, Options, freeze, setup_in
from scheduling.services.profiles import connect_allowed

PART_SIZE = 250
_MOST_PARTS = 64
_MOST_ALIKE = 1000


def submit_explanation(cluster: Cluster, *, pod: str = "", user: str = "", **options: Any) -> Run:
    """Explains the pending pods, or one pod, `namespace/name`, which may be placed. The options are `Options`."""
    parameters = freeze(cluster, Options(**options))
    if pod:
        namespace, _, name = pod.rpartition("/")
        found = inventory.pods(cluster, parameters["revision"]).filter(namespace=namespace or "default", name=name)
        if not (row := found.first()):
            raise InputError(f"{cluster.name} has no pod {pod[:300]} at revision {parameters['revision']}.")
        parameters["pod"] = row.key
    return runs.submit("explain", cluster, parameters, user=user)


def run_explanation(work: runs.Work) -> runs.Outcome:
    if "pod" in work.parameters:
        return _explain_one(work)
    return explain_pending(work, work.parameters)


def explain_pending(work: runs.Work, plan: dict[str, Any], progress: float = 0) -> runs.Outcome:
    """A slice of explaining all pending pods as `freeze` planned. The run's progress goes on from `progress`."""
    total = history.revision(work.cluster, plan["revision"]).pending
    if work.checkpoint.get("split"):
        return _conclude(work, plan, work.part_results())
    if total >= 2 * PART_SIZE and settings.BROKER_URL.startswith("redis"):  # else there is one worker
        work.checkpoint["split"] = True
        size = max(PART_SIZE, -(-total // _MOST_PARTS))
        return runs.Split(
            "explain-part", [plan | {"from": n, "to": min(n + size, total)} for n in range(0, total, size)]
        )
    return _conclude(work, plan, []) if _advance(work, plan, 0, total, progress) else runs.Again()


def run_part(work: runs.Work) -> runs.Outcome:
    plan = work.parameters
    return Account(work.checkpoint).result() if _advance(work, plan, plan["from"], plan["to"], 0) else runs.Again()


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
    explainer = _Explainer(setup, snapshot, log, Account({}), at)
    for _ in explainer.explain(_alike_together(snapshot.pending.values() if pods is None else pods)):
        pass
    ids = log.flush()
    backlog.note(cluster, revision)
    return ids


def request_diagnosis(cluster: Cluster) -> None:
    """Has a worker look for fixes for the pending pods whose latest attempts were stored without."""
    if not cluster.runs.filter(kind="diagnose", status__in=UNFINISHED).exists():
        runs.submit("diagnose", cluster, limited=False)


def run_diagnosis(work: runs.Work) -> runs.Outcome:
    waiting = backlog.latest_attempts(work.cluster).filter(diagnosis=None, node="")
    rows = waiting.filter(id__gt=work.checkpoint.get("after", 0)).select_related("setup").order_by("id")[:200]
    packer, done = Packer(), {}
    for row in rows:
        row.cluster = work.cluster
        done[row.id] = _diagnose_again(row, work.cache)
        work.report(stage="Looking for fixes")
        if work.out_of_time:
            break
    if not done:
        return {"attempts": work.checkpoint.get("count", 0)}
    blobs = {id_: packer.finish(diagnosis.advice) for id_, diagnosis in done.items()}
    with work.transaction():
        ids = store_diagnoses(clusters.lock(work.cluster), blobs.values())
        for id_, found in done.items():
            text, spans, length = cause_columns(found.cause)
            cause = {"cause_text": text, "cause_spans": decode(spans), "headline_length": length}
            StoredAttempt.objects.filter(id=id_).update(diagnosis=ids[blobs[id_]], **cause)
        work.checkpoint.update(after=max(done), count=work.checkpoint.get("count", 0) + len(done))
    return runs.Again()


class _Explainer:
    def __init__(
        self,
        setup: Setup,
        snapshot: Snapshot,
        log: attempts.AttemptLog,
        account: Account,
        at: datetime | None = None,
        real: RealScheduler | None = None,
    ) -> None:
        self._snapshot, self._log, self._account, self._at = snapshot, log, account, at
        self._recorder = Recorder(connect_allowed)
        self._scheduler = attempts.scheduler_of(setup, self._recorder)
        self._diagnoser = Diagnoser(self._scheduler, snapshot, real)

    def explain(self, pods: Sequence[Pod], placed_on: str = "") -> Iterator[int]:
        """Logs an attempt for each pod, and says now and then how many it has done."""
        done = 0
        for _, alike in groupby(pods, key=lambda pod: pod.shape):
            attempts_made = self._scheduler.explain(alike, self._snapshot)
            while judged := self._judge_some(attempts_made):
                with self._account.timing("diagnosing"):
                    findings = [diagnosed(attempt, self._diagnoser, True, placed_on) for attempt, _ in judged]
                with self._account.timing("storing"):
                    for (attempt, replies), found in zip(judged, findings, strict=True):
                        self._log.add(attempt, *found, replies=replies, placed_on=placed_on, at=self._at)
                        self._account.count(attempt.outcome)
                done += len(judged)
                yield done

    def _judge_some(self, attempts_made: Iterator[Attempt]) -> list[tuple[Attempt, list[Manifest]]]:
        """The next attempts, for as long as they share a matrix and so cost next to nothing."""
        judged: list[tuple[Attempt, list[Manifest]]] = []
        with self._account.timing("judging"):
            for attempt in islice(attempts_made, _MOST_ALIKE):
                judged.append((attempt, self._recorder.take(attempt.pod)))
                if attempt.matrix is not judged[0][0].matrix:
                    break
        return judged


def _advance(work: runs.Work, plan: dict[str, Any], start: int, end: int, progress: float) -> bool:
    """Explains more of the pending pods between two places in their order. Says whether all are done."""
    account, position = Account(work.checkpoint), work.checkpoint.get("next", start)
    if position >= end:
        return True
    with work.catching_up():
        snapshot, log, explainer = _prepare(work, plan)
        pods, done = _alike_together(snapshot.pending.values())[position:end], 0
    for done in explainer.explain(pods):
        share = (position + done - start) / (end - start)
        work.report(progress + (1 - progress) * share, "Explaining pending pods")
        if work.out_of_time:
            break
    with work.transaction():
        with account.timing("storing"):
            log.flush()
        work.checkpoint["next"] = position + done
    return done == len(pods)


def _prepare(work: runs.Work, plan: dict[str, Any]) -> tuple[Snapshot, attempts.AttemptLog, _Explainer]:
    account, setup, revision = Account(work.checkpoint), setup_in(plan), plan["revision"]
    with account.timing("loading"):
        snapshot = history.warm_snapshot(work.cache, work.cluster, revision)
    log = attempts.AttemptLog(
        work.cluster, setup, purpose="explanation", revision=revision, run=work.run, triage=plan["triage"]
    )
    real = RealScheduler({omission.lacks for omission in caveats_at(work.cluster, revision).omissions})
    return snapshot, log, _Explainer(setup, snapshot, log, account, real=real if plan["triage"] else None)


def _conclude(work: runs.Work, plan: dict[str, Any], parts: list[Any]) -> dict[str, Any]:
    result = Account(work.checkpoint).result(parts)
    if result["attempts"] >= PART_SIZE:
        bulk.refresh_statistics(StoredAttempt)
    if plan["triage"]:
        backlog.note(work.cluster, plan["revision"])
    return {"revision": plan["revision"], **result}


def _explain_one(work: runs.Work) -> dict[str, Any]:
    plan = work.parameters
    if "attempt" not in work.checkpoint:
        snapshot, log, explainer = _prepare(work, plan)
        namespace, _, name = plan["pod"].partition("/")
        rows = inventory.pods(work.cluster, plan["revision"]).filter(namespace=namespace, name=name)
        (found,) = inventory.pods_of(rows, history.parser_of(work.cache))
        pod = found if found.pending else found.unplaced()
        with snapshot.trial():
            snapshot.update([pod])
            list(explainer.explain([pod], found.node_name))
        with work.transaction():
            (work.checkpoint["attempt"],) = log.flush()
    return {"revision": plan["revision"], "attempt": work.checkpoint["attempt"], **Account(work.checkpoint).result()}


def _diagnose_again(row: StoredAttempt, cache: dict[str, Any]) -> Diagnosis:
    scheduler = attempts.scheduler_of(row.setup, replaying(attempts.load(row).replies))
    with attempts.state_seen(row, cache) as (snapshot, pod):
        return Diagnoser(scheduler, snapshot).diagnose(scheduler.schedule(pod, snapshot, row.cursor))


def _alike_together(pods: Iterable[Pod]) -> list[Pod]:
    """In an order that is the same on every worker."""
    groups: dict[str, list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: pod.key):
        groups.setdefault(pod.shape.digest, []).append(pod)
    return list(chain.from_iterable(groups.values()))
