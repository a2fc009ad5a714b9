"""Schedule the pending pods in queue order; each placement or preemption counts for the next.

Manifests that are not applied yet become the pods that their controllers would make.
"""

import argparse
import sys

import msgspec

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import AttemptOutcome
from scheduling.kube.manifest import Manifest
from scheduling.whatif.comparison import Outcomes, Reading
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.unapplied import take_unapplied
from schedviz.cli.change_arguments import add_change_arguments
from schedviz.cli.progress import progress
from schedviz.cli.shared import add_shared_arguments, open_cluster, warn
from schedviz.cli.stages import stages
from schedviz.cli.text import Terminal
from schedviz.cli.what_if_text import write_what_if


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument(
        "--ignore-backlog", action="store_true", help="pods that were already pending do not count for the exit code"
    )
    add_change_arguments(parser)


def run(args: argparse.Namespace) -> int:
    session = open_cluster(args)
    scheduler, snapshot, as_text = session.scheduler, session.snapshot, args.output == "text"
    manifests = take_unapplied(session.export, snapshot)
    before = Reading(snapshot, scheduler.release) if as_text or manifests or args.changes else None
    with stages("Applying the changes"):
        what_if = WhatIf(scheduler, snapshot, manifests, args.changes)
    outcomes, diagnoser = Outcomes(what_if), Diagnoser(scheduler, snapshot)
    summaries = []
    total = None if what_if.rollouts() else what_if.waiting  # a rollout makes its pods as it goes
    for attempt in progress(what_if, total, "Scheduling"):
        if as_text:
            needs_words = not attempt.node or attempt.decided_by == "algorithm"
            outcomes.see(attempt, str(diagnoser.cause(attempt).text) if needs_words else "")
        else:
            outcomes.see(attempt)
            summaries.append(AttemptOutcome.of(attempt))
    result: Manifest = outcomes.to_json(before, Reading(snapshot, scheduler.release)) if before else {}
    if as_text:
        write_what_if(Terminal(sys.stdout), session, result)
    else:
        warn([*what_if.notes, *(f"not evaluated: {gap}" for gap in list(outcomes.not_evaluated)[:20])])
        document = {"attempts": summaries, "what_if": result} if result else {"attempts": summaries}
        sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
    return session.exit_code(outcomes.all_fit(backlog=not args.ignore_backlog))
