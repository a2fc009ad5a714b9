"""An attempt's state as a file. A worker makes it, since that takes the whole snapshot."""

from msgspec import Struct

from scheduling.engine.release import release_for
from scheduling.kube.gc_pause import collector_paused
from scheduling.models import Run, StateFile, StoredAttempt
from scheduling.replay.state.file import state_steps
from scheduling.replay.state.selection import manifests_for
from scheduling.services import attempts
from scheduling.services.history.warm import Cache
from scheduling.services.run_kinds.replay import stored_attempt
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.steps import Progress, Steps

FILES_KEPT = 20  # for each cluster


class StateParameters(Struct):
    attempt: int
    anonymize: bool


class StateResult(Struct):
    """`command` explains the attempt again from the file, in which the pod is named `pod`."""

    attempt: int
    anonymized: bool
    filename: str
    bytes: int
    command: str
    pod: str
    objects: int
    reproduces: bool
    notes: list[str]


def submit_state(row: StoredAttempt, anonymize: bool = False, *, user: str = "") -> Run:
    return queue.submit(STATE, row.cluster, StateParameters(row.id, anonymize), user=user)


def file_steps(asked: StateParameters, filename: str, cache: Cache) -> Steps[tuple[StateResult, bytes]]:
    row = stored_attempt(asked.attempt)
    recorded, setup = attempts.load(row, cache).attempt, row.setup
    yield Progress(0.1, "Rebuilding the cluster")
    with collector_paused(), attempts.state_seen(row, cache) as (snapshot, _):
        # An autoscaler's answer rests on its messages and on the meaning of labels, and aliases keep neither.
        with_autoscaler = recorded.outcome == "unschedulable" and not asked.anonymize
        manifests = manifests_for(recorded.pod, snapshot, with_autoscaler)
    scheduler = attempts.spec_of(setup), release_for(setup.release), setup.seed
    state = yield from state_steps(recorded, manifests, scheduler, filename, asked.anonymize)
    return StateResult(row.id, asked.anonymize, filename, len(state.data), *state[1:]), state.data


def _steps(run: RunContext[Checkpoint], asked: StateParameters) -> Steps[StateResult]:
    filename = f"attempt-{asked.attempt}{'-anonymized' if asked.anonymize else ''}.json.gz"
    result, data = yield from file_steps(asked, filename, run.cache)
    with run.transaction():
        StateFile.objects.update_or_create(run=run.run, defaults={"data": data})
        newest = StateFile.objects.filter(run__cluster=run.cluster).order_by("-run")
        StateFile.objects.filter(run__in=list(newest.values_list("run", flat=True)[FILES_KEPT:])).delete()
    return result


def file_of(run: Run) -> bytes | None:
    """Returns the file, or None before the run has made it and once newer files have taken its place."""
    data = StateFile.objects.filter(run=run).values_list("data", flat=True).first()
    return None if data is None else bytes(data)


STATE = RunKind("state", StateParameters, StateResult, _steps, routes=("state", "api:attempt-state"))
