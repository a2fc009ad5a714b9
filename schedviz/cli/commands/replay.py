"""Recompute a stored attempt or a time window, show the timeline, or compare two moments.

It reads the server's database and needs no worker.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scheduling.kube.errors import InputError
from scheduling.kube.gc_pause import collector_paused
from scheduling.profiles import ALGORITHMS, SchedulerSpec
from schedviz import startup
from schedviz.cli import replay_text
from schedviz.cli.progress import drive_on_terminal
from schedviz.cli.shared import configuration_at, print_json
from schedviz.cli.terminal import Terminal

if TYPE_CHECKING:
    from scheduling.models import Cluster
    from scheduling.services.replaying.options import Moment, Variation

SAME, DIFFERS = 0, 1
_SCHEDULER = ("profile", "config", "algorithm", "kube_version", "seed")
_SPAN = ("cluster", "since", "until")
_OPTIONS = (*_SCHEDULER, *_SPAN, "at", "anonymize")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("attempt", nargs="?", type=int, metavar="ATTEMPT", help="its id; without one, a time window is replayed")
    add("--output", "-o", choices=("text", "json"), default="text")
    startup.add_data_dir(parser)

    add = parser.add_argument_group("another scheduler").add_argument
    add("--profile", metavar="NAME", help="a stored profile, or '(default)'")
    add("--config", metavar="FILE", help="a KubeSchedulerConfiguration or a Policy")
    add("--algorithm", choices=ALGORITHMS)
    add("--kube-version", metavar="VERSION")
    add("--seed", type=int, metavar="N")

    add = parser.add_argument_group("with an attempt").add_argument
    add("--at", metavar="MOMENT", help="evaluate the pod against this time or revision instead")
    add("--save-state", metavar="FILE", help="write what it saw to a new file, for `schedviz explain`")
    add("--anonymize", action="store_true", default=None, help="replace every name in that file")

    add = parser.add_argument_group("without an attempt").add_argument
    add("--cluster", metavar="NAME", help="needed if there are several")
    add("--since", metavar="MOMENT", help="a time or a revision (default: the start of the history)")
    add("--until", metavar="MOMENT", help="a time or a revision (default: its end)")
    add("--timeline", action="store_true", help="show the backlog and what changed, instead of replaying")
    add("--compare", action="store_true", help="compare the two moments, instead of replaying")


def run(args: argparse.Namespace) -> int:
    modes: list[tuple[str, object, tuple[str, ...], Callable[[Any], object], Callable[[Terminal, Any], None]]] = [
        ("--save-state", args.save_state, ("anonymize",), _save_state, replay_text.write_state),
        ("--timeline", args.timeline, _SPAN, _timeline, replay_text.write_timeline),
        ("--compare", args.compare, _SPAN, _moments, replay_text.write_moments),
        ("an ATTEMPT", args.attempt is not None, (*_SCHEDULER, "at"), _attempt, replay_text.write_attempt),
        ("a time window", True, (*_SCHEDULER, *_SPAN), _window, replay_text.write_window),
    ]
    name, _, takes, work, write = next(mode for mode in modes if mode[1])
    if sum(bool(mode[1]) for mode in modes[:3]) > 1:
        raise InputError("give only one of --save-state, --timeline and --compare")
    if name.startswith("--") and (args.attempt is None) == bool(args.save_state):
        raise InputError(f"{name} {'needs an' if args.save_state else 'takes no'} ATTEMPT")
    if stray := [option for option in _OPTIONS if getattr(args, option) is not None and option not in takes]:
        raise InputError(f"--{stray[0].replace('_', '-')} does not go with {name}")

    startup.open_database(args)
    with startup.database_errors():
        result = work(args)
    if args.output == "json":
        print_json(result)
    else:
        write(Terminal(sys.stdout), result)
    return SAME if getattr(result, "identical", getattr(result, "reproduces", True)) else DIFFERS


def _attempt(args: argparse.Namespace) -> object:
    from scheduling.services.replaying.options import parse_moment
    from scheduling.services.run_kinds.replay import replay_parameters, replay_steps, stored_attempt

    row, moment = stored_attempt(args.attempt), None if args.at is None else parse_moment(args.at)
    return drive_on_terminal(replay_steps(replay_parameters(row, _variation(args), moment), {}))


def _save_state(args: argparse.Namespace) -> object:
    from scheduling.services.run_kinds.state import StateParameters, file_steps

    if Path(args.save_state).exists():
        raise InputError(f"cannot write {args.save_state}: File exists")
    with collector_paused():
        asked = StateParameters(args.attempt, bool(args.anonymize))
        result, data = drive_on_terminal(file_steps(asked, args.save_state, {}))
    try:
        with Path(args.save_state).open("xb") as file:
            file.write(data)
    except OSError as error:
        raise InputError(f"cannot write {args.save_state}: {error.strerror}") from None
    return result


def _window(args: argparse.Namespace) -> object:
    from scheduling.services.run_kinds.window import window_parameters, window_steps

    cluster = _cluster(args)
    return drive_on_terminal(window_steps(cluster, window_parameters(cluster, *_ends(args), _variation(args)), {}))


def _timeline(args: argparse.Namespace) -> object:
    from scheduling.services.replaying.timeline import timeline_result

    return timeline_result(_cluster(args), *_ends(args))


def _moments(args: argparse.Namespace) -> object:
    from scheduling.services.replaying.moments import compare_moments
    from scheduling.services.replaying.options import revision_in_force, span_of

    cluster, (before, after) = _cluster(args), _ends(args)
    before = span_of(cluster, None, None).first if before is None else before
    return compare_moments(cluster, revision_in_force(cluster, before), revision_in_force(cluster, after))


def _variation(args: argparse.Namespace) -> "Variation":
    from scheduling.services.replaying.options import Variation

    if args.profile and args.config:
        raise InputError("give --profile or --config, not both")
    config = SchedulerSpec.of(configuration_at(args.config)) if args.config else None
    return Variation(args.profile or "", args.algorithm or "", args.kube_version or "", args.seed, config)


def _cluster(args: argparse.Namespace) -> "Cluster":
    from scheduling.models import Cluster

    clusters = list(Cluster.objects.order_by("name"))
    chosen = [cluster for cluster in clusters if args.cluster in (None, cluster.name)]
    if len(chosen) == 1:
        return chosen[0]
    if not clusters:
        raise InputError("the database holds no cluster; is --data-dir the server's?")
    raise InputError(f"name one of these with --cluster: {', '.join(cluster.name for cluster in clusters)}")


def _ends(args: argparse.Namespace) -> tuple["Moment", "Moment"]:
    from scheduling.services.replaying.options import parse_moment

    return parse_moment(args.since) if args.since else None, parse_moment(args.until) if args.until else None
