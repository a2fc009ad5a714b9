"""Making a stored attempt again: as it was, or with something changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import ENGINE_VERSION
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.collector import collector_paused
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.models import Run, Setup, StoredAttempt
from scheduling.profiles import Recorder, replaying
from scheduling.replay.difference import compare_attempts
from scheduling.services import attempts, history, runs
from scheduling.services.history.warm import Cache
from scheduling.services.judging import setup_in
from scheduling.services.replaying.options import Moment, Report, Variation, revision_in_force, scheduler_json


def submit_replay(
    row: StoredAttempt, variation: Variation | None = None, moment: Moment = None, *, user: str = ""
) -> Run:
    """`moment` is a time or a revision to judge the same pod against, in place of what the attempt saw."""
    parameters = {
        "attempt": row.id,
        "setup": variation.applied_to(row.setup).id if variation else row.setup_id,
        "revision": None if moment is None else revision_in_force(row.cluster, moment).number,
    }
    return runs.submit("replay", row.cluster, parameters, user=user)


def stored_attempt(number: int) -> StoredAttempt:
    row = attempts.stored().select_related("cluster", "setup", "shape").filter(id=number).first()
    if row is None:
        raise InputError(f"There is no attempt {number}. Retention may have removed it.")
    return row


def run_replay(work: runs.Work) -> runs.Outcome:
    if "result" not in work.checkpoint:
        row, setup = stored_attempt(work.parameters["attempt"]), setup_in(work.parameters)
        # As a what-if, the other side stays out of triage, lists and metrics.
        log = attempts.AttemptLog(work.cluster, setup, purpose="what-if", run=work.run)
        result = replay(row, setup, work.parameters["revision"], work.cache, work.report, log)
        with work.transaction():
            result["replayed"]["attempt"] = next(iter(log.flush()), None)
            work.checkpoint["result"] = result
    return dict(work.checkpoint["result"])


def replay(
    row: StoredAttempt,
    setup: Setup,
    revision: int | None,
    cache: Cache,
    report: Report,
    log: attempts.AttemptLog | None = None,
) -> Manifest:
    """The log is given the new attempt, unless that is only the recorded one over again."""
    varied = setup.id != row.setup_id or revision is not None
    recorded, replies = attempts.load(row, history.parser_of(cache))
    recorder = Recorder(replaying(replies))
    scheduler = attempts.scheduler_of(setup, recorder)
    at = row.at if revision is None else history.revision(row.cluster, revision).at
    report(0.1, "Rebuilding the cluster")
    state = attempts.state_seen(row, cache) if revision is None else _state_at(row, revision, cache)
    with collector_paused(), state as (snapshot, pod):
        report(0.8, "Judging the pod")
        replayed = scheduler.schedule(pod, snapshot, row.cursor)
        used = recorder.take(pod)
        result = compare_attempts(recorded, replayed)
        if log is not None and (varied or not result["identical"]):
            log.vantage.return_to([row.revision, row.overlay, row.step] if revision is None else [revision, None, 0])
            log.add_diagnosed(replayed, Diagnoser(scheduler, snapshot), replies=used, at=at)
    result["recorded"] |= _basis(row.setup, row.setup.engine_version, row.revision, row.at) | {"attempt": row.id}
    result["replayed"] |= _basis(setup, ENGINE_VERSION, revision or row.revision, at) | {"attempt": None}
    return result | {"pod": row.pod, "varied": varied, "notes": list(_notes(row, replayed, used, varied))}


@contextmanager
def _state_at(row: StoredAttempt, revision: int, cache: Cache) -> Iterator[tuple[Snapshot, Pod]]:
    snapshot = history.warm_snapshot(cache, row.cluster, revision)
    then = snapshot.pending.get(row.pod)
    # A nomination belongs to its moment, and the rest of the pod is what is being asked about.
    pod = attempts.pod_of(row, history.parser_of(cache)).nominated_to(then.nominated_node if then else "")
    with snapshot.trial():
        snapshot.update([pod])
        yield snapshot, pod


def _basis(setup: Setup, engine_version: int, revision: int, at: datetime) -> Manifest:
    return scheduler_json(setup) | {"engine_version": engine_version, "revision": revision, "at": at.isoformat()}


def _notes(row: StoredAttempt, replayed: Attempt, replies: list[Manifest], varied: bool) -> Iterator[str]:
    if (made_by := row.setup.engine_version) != ENGINE_VERSION:
        yield f"The attempt was made by engine version {made_by}, and this is version {ENGINE_VERSION}."
    if replies:
        yield "No extender was called: the replay had only the replies that were stored with the attempt."
    if varied and replayed.decided_by == "tie":
        yield "The replay's node is one of several with the best score, and the seed picked it."
    if row.observed_node and row.observed_node != row.node:
        ours = f"chose {row.node}" if row.node else "found no node"
        yield f"The real scheduler bound the pod to {row.observed_node}. The recorded explanation {ours}."
