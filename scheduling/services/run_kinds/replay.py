"""Making a stored attempt again: as it was, or with something changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from msgspec import Struct, structs

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import ChosenPreemption
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import ENGINE_VERSION
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.models import Run, Setup, StoredAttempt
from scheduling.profiles import ReplyRecorder, replaying
from scheduling.replay.difference import Difference, ReplayResult, ReplaySide, compare_attempts
from scheduling.services import attempts, history
from scheduling.services.attempts.matrices import checksum_of
from scheduling.services.history.warm import Cache
from scheduling.services.replaying.options import Moment, Variation, revision_in_force, scheduler_used
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.steps import Progress, Steps


class ReplayParameters(Struct):
    attempt: int
    setup: int
    revision: int | None  # to evaluate the same pod against, in place of what the attempt saw


def replay_parameters(row: StoredAttempt, variation: Variation | None, moment: Moment) -> ReplayParameters:
    revision = None if moment is None else revision_in_force(row.cluster, moment).number
    return ReplayParameters(row.id, variation.applied_to(row.setup).id if variation else row.setup_id, revision)


def submit_replay(
    row: StoredAttempt, variation: Variation | None = None, moment: Moment = None, *, user: str = ""
) -> Run:
    return queue.submit(REPLAY, row.cluster, replay_parameters(row, variation, moment), user=user)


def stored_attempt(number: int) -> StoredAttempt:
    if (row := attempts.numbered(number)) is None:
        raise InputError(f"There is no attempt {number}. Retention may have removed it.")
    return row


def _steps(run: RunContext[Checkpoint], asked: ReplayParameters) -> Steps[ReplayResult]:
    # As a what-if, the other side stays out of triage, lists and metrics.
    log = attempts.AttemptLog(run.cluster, Setup.objects.get(id=asked.setup), purpose="what-if", run=run.run)
    result = yield from replay_steps(asked, run.cache, log)
    with run.transaction():
        earlier = StoredAttempt.objects.filter(run=run.run).values_list("id", flat=True)  # before a crash, perhaps
        result.replayed.attempt = next(iter(earlier or log.flush()), None)
    return result


def replay_steps(asked: ReplayParameters, cache: Cache, log: attempts.AttemptLog | None = None) -> Steps[ReplayResult]:
    """Makes the attempt again. The log is given the new one, unless that is only the recorded one over again."""
    row, setup, revision = stored_attempt(asked.attempt), Setup.objects.get(id=asked.setup), asked.revision
    varied = setup.id != row.setup_id or revision is not None
    recorded, replies = attempts.load(row, cache)
    recorder = ReplyRecorder(replaying(replies))
    scheduler = attempts.scheduler_of(setup, recorder)
    at = row.at if revision is None else history.revision(row.cluster, revision).at
    yield Progress(0.1, "Rebuilding the cluster")
    state = attempts.state_seen(row, cache) if revision is None else _state_at(row, revision, cache)
    with collector_paused(), state as (snapshot, pod):
        # Of nodes that tie, both sides take the one that the pod really had.
        own_node = row.observed_node or (row.node if row.node == row.placed_on else "")
        recorded = recorded.with_tie_for(own_node)
        replayed, used = scheduler.schedule(pod, snapshot, row.cursor).with_tie_for(own_node), recorder.take(pod)
        differences = compare_attempts(recorded, replayed)
        if not attempts.is_as_recorded(row, recorded):
            differences.identical = False
            differences.differences.append(Difference("checksum", row.checksum, checksum_of(recorded.matrix)))
        if log is not None and (varied or not differences.identical):
            log.overlays.return_to([row.revision, row.overlay, row.step] if revision is None else [revision, None, 0])
            log.add_diagnosed(replayed, Diagnoser(scheduler, snapshot), replies=used, at=at)
    before = _side(recorded, row.setup, row.setup.engine_version, row.revision, row.at, row.id)
    after = _side(replayed, setup, ENGINE_VERSION, revision or row.revision, at, None)
    notes = list(_notes(row, recorded, replayed, used, varied))
    return ReplayResult(
        **structs.asdict(differences),
        pod=row.pod,
        varied=varied,
        bound_to=row.observed_node or None,
        recorded=before,
        replayed=after,
        notes=notes,
    )


@contextmanager
def _state_at(row: StoredAttempt, revision: int, cache: Cache) -> Iterator[tuple[Snapshot, Pod]]:
    snapshot = history.warm_snapshot(cache, row.cluster, revision)
    then = snapshot.pending.get(row.pod)
    # A nomination belongs to its moment, and the rest of the pod is what is being asked about.
    pod = attempts.pod_of(row, history.parser_of(cache)).nominated_to(then.nominated_node if then else "")
    with snapshot.trial():
        snapshot.update([pod])
        yield snapshot, pod


def _side(attempt: Attempt, setup: Setup, engine: int, revision: int, at: datetime, id_: int | None) -> ReplaySide:
    used, matrix = scheduler_used(setup), attempt.matrix
    basis = used.scheduler, used.kube_version, used.seed, engine, revision, at.isoformat(), id_
    outcome = attempt.outcome, attempt.node, attempt.message, attempt.decided_by
    counts = len(matrix.names), int(matrix.feasible.sum())
    return ReplaySide(*(*basis, *outcome), ChosenPreemption.of(attempt.preemption), *counts)


def _notes(
    row: StoredAttempt, recorded: Attempt, replayed: Attempt, replies: list[Manifest], varied: bool
) -> Iterator[str]:
    if (made_by := row.setup.engine_version) != ENGINE_VERSION:
        yield f"The attempt was made by engine version {made_by}, and this is version {ENGINE_VERSION}."
    if not attempts.is_as_recorded(row, recorded):
        yield "Only a checksum of its verdicts and scores was stored. They now come out otherwise, on both sides."
    if replies:
        yield "No extender was called: the replay had only the replies that were stored with the attempt."
    if varied and replayed.decided_by == "tie" and replayed.node != row.observed_node:
        yield "The replay's node is one of several with the best score, and the seed picked it."
    if row.observed_node and row.observed_node != recorded.node:
        ours = f"chose {row.node}" if row.node else "found no node"
        yield f"The real scheduler bound the pod to {row.observed_node}. The recorded explanation {ours}."


REPLAY = RunKind("replay", ReplayParameters, ReplayResult, _steps, routes=("replay", "api:attempt-replay"))
