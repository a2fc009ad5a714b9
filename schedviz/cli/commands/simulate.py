"""Schedule the pending pods in queue order; each placement or preemption counts for the next.

Manifests that are not applied yet become the pods that their controllers would make.
"""

import argparse
import sys

from scheduling.engine.attempt import Attempt
from scheduling.text.references import Text
from scheduling.whatif.answers import Question
from scheduling.whatif.comparison import what_if_steps
from scheduling.whatif.unapplied import take_unapplied
from schedviz.cli.change_arguments import add_change_arguments, changes_in
from schedviz.cli.progress import drive_on_terminal
from schedviz.cli.shared import OpenCluster, add_shared_arguments, open_cluster, warn
from schedviz.cli.simulate_json import SimulationJson
from schedviz.cli.terminal import terminal_for
from schedviz.cli.what_if_text import write_what_if


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    parser.add_argument(
        "--ignore-backlog",
        action="store_true",
        help="what was already pending or blocked does not count for the exit code",
    )
    add_change_arguments(parser)


class _Listing(Question):
    """Prints each attempt's outcome if the output is JSON, which gives causes only for a what-if."""

    def __init__(self, session: OpenCluster, args: argparse.Namespace) -> None:
        manifests = take_unapplied(session.export, session.snapshot)
        super().__init__(session.scheduler, session.snapshot, manifests, session.export.typos)
        self.is_what_if = bool(manifests or self.typos or args.changes)
        self.outcomes = SimulationJson(sys.stdout.buffer.write) if args.output == "json" else None

    def keep(self, attempt: Attempt) -> Text:
        if self.outcomes is not None:
            self.outcomes.add(attempt)
        return super().keep(attempt) if self.outcomes is None or self.is_what_if else Text()


def run(args: argparse.Namespace) -> int:
    session = open_cluster(args)
    question = _Listing(session, args)
    result = drive_on_terminal(what_if_steps(question, changes_in(args)))
    if question.outcomes is None:
        write_what_if(terminal_for(args.output), session, result)
    else:
        warn(result.notes)
        more = {"what_if": result} if question.is_what_if else {"blocked": result.blocked} if result.blocked else {}
        question.outcomes.finish(more)
    has_backlog = bool(session.snapshot.pending or result.blocked or result.lost)
    return session.exit_code(result.fits and (args.ignore_backlog or not has_backlog))
