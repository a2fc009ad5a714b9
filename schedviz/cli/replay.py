"""Goes back to stored history: recompute an attempt or a time window, show the timeline, or compare two moments.

It reads the server's database and needs no worker.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.json import encode

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.profiles import ALGORITHMS, SchedulerSpec
from schedviz import startup
from schedviz.cli import replay_text
from schedviz.cli.shared import configuration_at
from schedviz.cli.stages import Report, stages
from schedviz.cli.text import Terminal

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
    add("--at", metavar="MOMENT", help="judge the pod against this time or revision instead")
    add("--save-state", metavar="FILE", help="write what it saw to a new file, for `schedviz explain`")
    add("--anonymize", action="store_true", default=None, help="replace every name in that file")

    add = parser.add_argument_group("without an attempt").add_argument
    add("--cluster", metavar="NAME", help="needed if there are several")
    add("--since", metavar="MOMENT", help="a time or a revision (default: the start of the history)")
    add("--until", metavar="MOMENT", help="a time or a revision (default: its end)")
    add("--timeline", action="store_true", help="show the backlog and what changed, instead of replaying")
    add("--compare", action="store_true", help="compare the two moments, instead of replaying")


def run(args: argparse.Namespace) -> int:
    modes = [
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
    with startup.database_errors(), stages("Reading the history") as report:
        result = work(args, report)
    if args.output == "json":
        print(encode(result).decode())
    else:
        write(Terminal(sys.stdout), result)
    return SAME if result.get("identical", result.get("reproduces", True)) else DIFFERS


def _attempt(args: argparse.Namespace, report: Report) -> Manifest:
    from scheduling.services.replaying.attempt import replay, stored_attempt
    from scheduling.services.replaying.options import parse_moment, revision_in_force

    row = stored_attempt(args.attempt)
    revision = None if args.at is None else revision_in_force(row.cluster, parse_moment(args.at)).number
    return replay(row, _variation(args).applied_to(row.setup), revision, {}, report)


def _save_state(args: argparse.Namespace, report: Report) -> Manifest:
    from scheduling.services.replaying.attempt import stored_attempt
    from scheduling.services.replaying.state import state_json, state_of

    if Path(args.save_state).exists():
        raise InputError(f"cannot write {args.save_state}: File exists")
    row, anonymize = stored_attempt(args.attempt), bool(args.anonymize)
    state = state_of(row, args.save_state, anonymize, {}, report)
    try:
        with Path(args.save_state).open("xb") as file:
            file.write(state.data)
    except OSError as error:
        raise InputError(f"cannot write {args.save_state}: {error.strerror}") from None
    return state_json(row, state, args.save_state, anonymize)


def _window(args: argparse.Namespace, report: Report) -> Manifest:
    from scheduling.services.replaying.window import Window, plan_window

    cluster = _cluster(args)
    window = Window(cluster, plan_window(cluster, *_ends(args), _variation(args)), {})
    while window.step():
        report(window.progress, "Replaying")
    return window.result()


def _timeline(args: argparse.Namespace, report: Report) -> Manifest:
    from scheduling.api.timeline import TimelineSerializer
    from scheduling.services.replaying.timeline import timeline_of

    cluster = _cluster(args)
    return dict(TimelineSerializer(timeline_of(cluster, *_ends(args))).data)


def _moments(args: argparse.Namespace, report: Report) -> Manifest:
    from scheduling.services.replaying.moments import compare_moments
    from scheduling.services.replaying.options import revision_in_force, span_of

    cluster = _cluster(args)
    before, after = _ends(args)
    before = span_of(cluster, None, None).first if before is None else before
    return compare_moments(cluster, revision_in_force(cluster, before), revision_in_force(cluster, after))


def _variation(args: argparse.Namespace) -> "Variation":
    from scheduling.services.replaying.options import Variation

    if args.profile and args.config:
        raise InputError("give --profile or --config, not both")
    if args.seed is not None and abs(args.seed) >= 2**63:
        raise InputError("--seed must fit in 64 bits")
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
