"""Count how many more of a pod fit, on which nodes, and what stops the next one."""

import argparse

from scheduling.whatif.answers import Question
from scheduling.whatif.capacity import DEFAULT_LIMIT, capacity_steps
from scheduling.whatif.targets import in_namespace
from scheduling.whatif.unapplied import take_unapplied
from schedviz.cli.change_arguments import add_change_arguments, changes_in
from schedviz.cli.progress import drive_on_terminal
from schedviz.cli.shared import add_shared_arguments, open_cluster, print_json
from schedviz.cli.terminal import terminal_for
from schedviz.cli.what_if_text import write_capacity


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, algorithms=False)
    add = parser.add_argument
    add("--pod", default="", metavar="NS/NAME", help="the pod to copy; by default the only unapplied pod or workload")
    add("--workload", default="", metavar="WORKLOAD", help="count the pods of this workload instead")
    add("--max", type=int, default=DEFAULT_LIMIT, metavar="N", help=f"stop at this many (default: {DEFAULT_LIMIT})")
    add_change_arguments(parser)


def run(args: argparse.Namespace) -> int:
    session = open_cluster(args)
    manifests, changes = take_unapplied(session.export, session.snapshot), changes_in(args)
    question = Question(session.scheduler, session.snapshot, manifests, session.export.typos)
    pod, workload = (in_namespace(name, args.namespace) for name in (args.pod, args.workload))
    result = drive_on_terminal(capacity_steps(question, changes, pod, workload, args.max))
    if args.output == "json":
        print_json(result)
    else:
        write_capacity(terminal_for(args.output), session, result, changes)
    return session.exit_code(result.has_room)
