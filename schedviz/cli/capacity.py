"""Count how many more of a pod fit, on which nodes, and what stops the next one."""

import argparse
import sys
from itertools import chain

import msgspec

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.whatif.capacity import DEFAULT_LIMIT, Count, subject_among
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.unapplied import take_unapplied
from schedviz.cli.change_arguments import add_change_arguments
from schedviz.cli.progress import progress
from schedviz.cli.shared import add_shared_arguments, open_cluster
from schedviz.cli.text import Terminal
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
    scheduler, snapshot = session.scheduler, session.snapshot
    manifests = take_unapplied(session.export, snapshot)
    subject = subject_among(list(snapshot.objects()), manifests, args.pod, args.workload)
    count = Count(WhatIf(scheduler, snapshot, subject.others, args.changes), subject.of, args.max)
    for _ in progress(chain(count.settle(), count.copies()), None, "Counting"):
        pass
    result = count.to_json(str(Diagnoser(scheduler, snapshot).cause(count.refused).text) if count.refused else "")
    if args.output == "json":
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        write_capacity(Terminal(sys.stdout), session, result, args.changes)
    return session.exit_code(bool(result["fit"]))
