"""Say why pods wait and workloads are short: the cause, and the fixes that were tried.

Each pending pod is evaluated alone, on every node.
"""

import argparse
import sys
from collections.abc import Iterable

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.held_nodes import HeldNodes
from scheduling.engine.attempt import Attempt
from schedviz.cli.explain_json import write_json
from schedviz.cli.explain_scope import attempt_alone, pod_to_explain, take_subject
from schedviz.cli.explain_text import ExplainReport
from schedviz.cli.explain_workloads import ExplainedWorkloads
from schedviz.cli.progress import progress
from schedviz.cli.shared import ALL_FIT, SOME_DO_NOT_FIT, add_shared_arguments, open_cluster, warn
from schedviz.cli.terminal import terminal_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument("--pod", metavar="NS/NAME", help="only this pod; for a placed one, why that node")
    parser.add_argument("--workload", metavar="WORKLOAD", help="only this one: NS/NAME, or as in deploy/web -n shop")


def run(args: argparse.Namespace) -> int:
    take_subject(args)
    session = open_cluster(args)
    workloads = ExplainedWorkloads(session, args.namespace)
    warn([*workloads.notes, *workloads.rolled] if args.output == "json" else workloads.notes)
    scheduler, snapshot = session.scheduler, session.snapshot
    # A baseline algorithm is not meant to agree with the real scheduler.
    real = None if args.algorithm else session.real
    diagnoser = Diagnoser(scheduler, snapshot, real, for_few=args.output != "json" or bool(args.pod or args.workload))
    attempts: Iterable[Attempt] = []
    placed_on = ""
    if args.pod is None:
        if args.workload is not None:
            workloads.ask_about(args.workload)
        pods = workloads.pending_pods()
        held = HeldNodes(scheduler, snapshot)
        attempts = progress(held.explain(pods), len(pods), "Explaining")
    else:
        pods = [pod := pod_to_explain(args.pod, session, workloads.refused_pods)]
        workloads.ask_about_pod(pod)
        held = HeldNodes(scheduler, snapshot)
        if pod.key in snapshot.pods:
            attempts, placed_on = [attempt_alone(pod, session)], pod.node_name
    if args.output == "json":
        all_fit = write_json(sys.stdout, session, diagnoser, attempts, workloads, placed_on)
    else:
        report = ExplainReport(terminal_for(args.output), session, diagnoser, workloads, held.holding)
        all_fit = report.write_all(attempts) if args.pod is None else report.write_one(attempts, placed_on)
    is_disputed = not {pod.key for pod in pods}.isdisjoint(session.disputed)
    return ALL_FIT if all_fit and not (is_disputed or workloads.objections) else SOME_DO_NOT_FIT
