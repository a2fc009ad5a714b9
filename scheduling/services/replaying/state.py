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

FILES_KEPT = 20  # for each cluster


def submit_state(row: StoredAttempt, anonymize: bool = False, *, user: str = "") -> Run:
    return runs.submit("state", row.cluster, {"attempt": row.id, "anonymize": anonymize}, user=user)


def state_of(row: StoredAttempt, filename: str, anonymize: bool, cache: Cache, report: Report) -> State:
    recorded, setup = attempts.load(row, history.parser_of(cache)).attempt, row.setup
    scheduler = attempts.spec_of(setup), release_for(setup.release), setup.seed
    report(0.1, "Rebuilding the cluster")
    with collector_paused(), attempts.state_seen(row, cache) as (snapshot, _):
        return cut_state(recorded, snapshot, *scheduler, filename=filename, anonymize=anonymize, report=report)


def state_json(row: StoredAttempt, state: State, filename: str, anonymize: bool) -> Manifest:
    told = {name: value for name, value in state._asdict().items() if name != "data"}
    return {"attempt": row.id, "anonymized": anonymize, "filename": filename, "bytes": len(state.data), **told}


def run_state(work: runs.Work) -> runs.Outcome:
    if "result" not in work.checkpoint:
        row, anonymize = stored_attempt(work.parameters["attempt"]), work.parameters["anonymize"]
        filename = f"attempt-{row.id}{'-anonymized' if anonymize else ''}.json.gz"
        state = state_of(row, filename, anonymize, work.cache, work.report)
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
