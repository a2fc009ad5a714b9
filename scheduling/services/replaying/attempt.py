"""Making a stored attempt again: as it was, or with something changed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from scheduling.diagnosis import Diagnoser
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import ENGINE_VERSION
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, Revision, Run, Setup, StoredAttempt
from scheduling.profiles import Recorder, SchedulerSpec, replaying
from scheduling.replay.difference import compare_attempts
from scheduling.services import attempts, history, runs
from scheduling.services.judging import setup_in
from scheduling.services.profiles import spec_named

# Names the default profile, where no name at all means the recorded one. No stored profile can have this name.
DEFAULT_PROFILE = "(default)"


class Variation(NamedTuple):
    """Another scheduler. What is left out stays as it was."""

    profile: str = ""
    algorithm: str = ""
    kube_version: str = ""
    seed: int | None = None

    def applied_to(self, setup: Setup, cluster: Cluster) -> Setup:
        """Raises InputError if there is no such profile, or that release would refuse it."""
        if self == Variation():
            return setup
        spec = attempts.spec_of(setup)
        if self.profile:
            spec = SchedulerSpec() if self.profile == DEFAULT_PROFILE else spec_named(self.profile)
        if self.algorithm:
            chosen = SchedulerSpec.of(algorithm=self.algorithm)
            spec = replace(spec, algorithm=chosen.algorithm) if self.profile else chosen
        seed = setup.seed if self.seed is None else self.seed
        return attempts.setup_for(cluster, spec=spec, kube_version=self.kube_version or setup.release, seed=seed)


def submit_replay(
    row: StoredAttempt,
    variation: Variation = Variation(),  # noqa: B008
    *,
    at: datetime | None = None,
    revision: int | None = None,
    user: str = "",
) -> Run:
    """`at` or `revision` names another moment to judge the same pod against."""
    setup = variation.applied_to(row.setup, row.cluster)
    parameters = {"attempt": row.id, "pod": row.pod, "setup": setup.id}
    if at or revision is not None:
        parameters["revision"] = (moment(row.cluster, at) if at else history.revision(row.cluster, revision)).number
    return runs.submit("replay", row.cluster, parameters, user=user)


def moment(cluster: Cluster, at: datetime) -> Revision:
    if found := history.revision_at(cluster, at):
        return found
    since = f" Its history begins at {cluster.history_from.isoformat()}." if cluster.history_from else ""
    raise InputError(f"Nothing is known of {cluster.name} at {at.isoformat()}.{since}")


def attempt_in(work: runs.Work) -> StoredAttempt:
    """The attempt that a run is about."""
    number = work.parameters["attempt"]
    row = attempts.stored().select_related("setup", "shape", "matrix__node_set").filter(id=number).first()
    if row is None:
        raise InputError(f"There is no attempt {number}. Retention may have removed it.")
    row.cluster = work.cluster
    return row


def run_replay(work: runs.Work) -> runs.Outcome:
    if "result" not in work.checkpoint:
        _replay(work)
    return dict(work.checkpoint["result"])


def _replay(work: runs.Work) -> None:
    row, setup, revision = attempt_in(work), setup_in(work.parameters), work.parameters.get("revision")
    varied = setup.id != row.setup_id or revision is not None
    recorded, replies = attempts.load(row, history.parser_of(work.cache))
    recorder = Recorder(replaying(replies))
    scheduler = attempts.scheduler_of(setup, recorder)
    log = attempts.AttemptLog(work.cluster, setup, purpose="what-if", run=work.run)
    log.return_to([row.revision, row.overlay, row.step] if revision is None else [revision, None, 0])
    at = row.at if revision is None else history.revision(work.cluster, revision).at
    work.report(0.1, "Rebuilding the cluster")
    with _state(work, row, revision) as (snapshot, pod):
        work.report(0.8, "Judging the pod")
        replayed = scheduler.schedule(pod, snapshot, row.cursor)
        used = recorder.take(pod)
        result = compare_attempts(recorded, replayed)
        if varied or not result["identical"]:
            log.add_diagnosed(replayed, Diagnoser(scheduler, snapshot), replies=used, at=at)
    result |= {"pod": row.pod, "varied": varied, "notes": _notes(row, replayed, used, varied)}
    result["recorded"] |= _basis(row.setup, row.setup.engine_version, row.revision, row.at) | {"attempt": row.id}
    result["replayed"] |= _basis(setup, ENGINE_VERSION, revision or row.revision, at)
    with work.transaction():
        result["replayed"]["attempt"] = next(iter(log.flush()), None)
        work.checkpoint["result"] = result


@contextmanager
def _state(work: runs.Work, row: StoredAttempt, revision: int | None) -> Iterator[tuple[Snapshot, Pod]]:
    if revision is None:
        with attempts.state_seen(row, work.cache) as seen:
            yield seen
        return
    snapshot = history.warm_snapshot(work.cache, work.cluster, revision)
    then = snapshot.pending.get(row.pod)
    # A nomination belongs to its moment, and the rest of the pod is what is being asked about.
    pod = attempts.pod_of(row, history.parser_of(work.cache)).nominated_to(then.nominated_node if then else "")
    with snapshot.trial():
        snapshot.update([pod])
        yield snapshot, pod


def _basis(setup: Setup, engine_version: int, revision: int, at: datetime) -> Manifest:
    return {
        "scheduler": setup.title,
        "kube_version": setup.release,
        "seed": setup.seed,
        "engine_version": engine_version,
        "revision": revision,
        "at": at.isoformat(),
    }


def _notes(row: StoredAttempt, replayed: Attempt, replies: list[Manifest], varied: bool) -> list[str]:
    notes = []
    if row.setup.engine_version != ENGINE_VERSION:
        notes.append(
            f"The attempt was made by engine version {row.setup.engine_version}, and this is version {ENGINE_VERSION}."
        )
    if replies:
        notes.append("No extender was called: the replay used the replies that were stored with the attempt.")
    if varied and replayed.decided_by == "tie":
        notes.append("The replay's node is one of several with the best score, and the seed picked it.")
    if row.observed_node and row.observed_node != row.node:
        ours = f"chose {row.node}" if row.node else "found no node"
        notes.append(f"The real scheduler bound the pod to {row.observed_node}; the recorded explanation {ours}.")
    return notes
