"""Evaluate each pending pod alone on every node, and give its cause and the fixes that were tried."""

import argparse
import sys
from collections.abc import Iterable

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.attempt import Attempt
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.pod import Pod
from schedviz.cli.explain_json import write_json
from schedviz.cli.explain_text import ExplainReport
from schedviz.cli.progress import progress
from schedviz.cli.shared import (
    ALL_FIT,
    SOME_DO_NOT_FIT,
    OpenCluster,
    add_shared_arguments,
    apply_manifests,
    open_cluster,
)
from schedviz.cli.terminal import Terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument("--pod", metavar="NS/NAME", help="only this pod; for a placed one, why that node")


def run(args: argparse.Namespace) -> int:
    session = open_cluster(args)
    apply_manifests(session)
    scheduler, snapshot = session.scheduler, session.snapshot
    # A baseline algorithm is not meant to agree with the real scheduler.
    diagnoser = Diagnoser(scheduler, snapshot, None if args.algorithm else session.real)
    attempts: Iterable[Attempt]
    placed_on = ""
    if args.pod is None:
        pods = list(snapshot.pending.values())
        attempts = progress(scheduler.explain(pods, snapshot), len(pods), "Explaining")
    else:
        pod = _find(args.pod, session)
        placed_on = pod.node_name
        snapshot.update(remove=[pod] if placed_on else [])
        attempts = [scheduler.schedule(pod.unplaced() if placed_on else pod, snapshot).with_tie_for(placed_on)]
    if args.output == "json":
        all_fit = write_json(sys.stdout, session, diagnoser, attempts, placed_on)
    elif args.pod is not None:
        (attempt,) = attempts
        ExplainReport(Terminal(sys.stdout), session, diagnoser).write_one(attempt, placed_on)
        all_fit = attempt.outcome == "scheduled"
    else:
        all_fit = ExplainReport(Terminal(sys.stdout), session, diagnoser).write_all(attempts)
    is_disputed = pod.key in session.disputed if args.pod else bool(session.disputed)
    return ALL_FIT if all_fit and not is_disputed else SOME_DO_NOT_FIT


def _find(wanted: str, session: OpenCluster) -> Pod:
    pods = session.snapshot.pods
    if wanted in pods:
        return pods[wanted]
    if any(obj.kind == "Pod" and obj.key == wanted for obj in session.export.objects):
        raise InputError(f"pod {wanted} has finished, so the scheduler no longer sees it")
    name = wanted.rpartition("/")[2]
    namesakes = [pod for pod in pods.values() if pod.name == name]
    if name == wanted and len(namesakes) == 1:
        return namesakes[0]
    if namesakes:
        raise InputError(f"name the pod as NAMESPACE/NAME, such as {namesakes[0].key}; there is no pod {wanted}")
    raise InputError(f"there is no pod {wanted} in the input{_suggestion(wanted, session.snapshot)}")


def _suggestion(wanted: str, snapshot: Snapshot) -> str:
    from difflib import get_close_matches

    near = get_close_matches(wanted, snapshot.pods if len(snapshot.pods) < 5000 else snapshot.pending, n=1)
    return f"; did you mean {near[0]}?" if near else ""
