"""An attempt's state as a file. A worker makes it, since that takes the whole snapshot."""

from scheduling.engine.release import release_for
from scheduling.kube.collector import collector_paused
from scheduling.kube.manifest import Manifest
from scheduling.models import Run, StateFile, StoredAttempt
from scheduling.replay.state import State, cut_state
from scheduling.services import attempts, history, runs
from scheduling.services.history.warm import Cache
from scheduling.services.replaying.attempt import stored_attempt
from scheduling.services.replaying.options import Report
from scheduling.services.replaying.stepping import step_for_a_slice

FILES_KEPT = 20  # for each cluster
_REBUILDING = "Rebuilding the cluster"


def submit_state(row: StoredAttempt, anonymize: bool = False, *, user: str = "") -> Run:
    return runs.submit("state", row.cluster, {"attempt": row.id, "anonymize": anonymize}, user=user)


class Cut:
    """A state file in the making, a step at a time."""

    state: State  # once no step is left

    def __init__(self, row: StoredAttempt, filename: str, anonymize: bool, cache: Cache) -> None:
        recorded, setup = attempts.load(row, history.parser_of(cache)).attempt, row.setup
        scheduler = attempts.spec_of(setup), release_for(setup.release), setup.seed
        with collector_paused(), attempts.state_seen(row, cache) as (snapshot, _):
            self._cutting = cut_state(recorded, snapshot, *scheduler, filename=filename, anonymize=anonymize)
        self.steps, self.progress, self.stage = 0, 0.0, ""

    def step(self) -> bool:
        try:
            self.progress, self.stage = next(self._cutting)
        except StopIteration as end:
            self.state = end.value
            return False
        self.steps += 1
        return True


def state_of(row: StoredAttempt, filename: str, anonymize: bool, cache: Cache, report: Report) -> State:
    report(0.1, _REBUILDING)
    with collector_paused():
        cut = Cut(row, filename, anonymize, cache)
        while cut.step():
            report(cut.progress, cut.stage)
    return cut.state


def state_json(row: StoredAttempt, state: State, filename: str, anonymize: bool) -> Manifest:
    told = {name: value for name, value in state._asdict().items() if name != "data"}
    return {"attempt": row.id, "anonymized": anonymize, "filename": filename, "bytes": len(state.data), **told}


def run_state(work: runs.Work) -> runs.Outcome:
    if "result" not in work.checkpoint:
        row, anonymize = stored_attempt(work.parameters["attempt"]), work.parameters["anonymize"]
        filename = f"attempt-{row.id}{'-anonymized' if anonymize else ''}.json.gz"
        if "steps" not in work.checkpoint:
            work.report(0.1, _REBUILDING)
        with collector_paused():
            cut = step_for_a_slice(work, lambda: Cut(row, filename, anonymize, work.cache))
        if cut is None:
            return runs.Again()
        state = cut.state
        with work.transaction():
            StateFile.objects.create(run=work.run, data=state.data)
            newest = StateFile.objects.filter(run__cluster=work.cluster).order_by("-run")
            StateFile.objects.filter(run__in=list(newest.values_list("run", flat=True)[FILES_KEPT:])).delete()
            work.checkpoint["result"] = state_json(row, state, filename, anonymize)
    return dict(work.checkpoint["result"])


def file_of(run: Run) -> bytes | None:
    """None before the run has made it, and once newer files have taken its place."""
    data = StateFile.objects.filter(run=run).values_list("data", flat=True).first()
    return None if data is None else bytes(data)
