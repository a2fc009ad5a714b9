"""Plan new nodes for the pods that do not fit, as cluster-autoscaler would choose them."""

import argparse
from pathlib import Path

import msgspec

from scheduling.autoscale.document import plan_result
from scheduling.autoscale.expanders.chain import BUILT_IN, check_names
from scheduling.autoscale.groups_file import read_groups
from scheduling.autoscale.limits import Limits
from scheduling.autoscale.plan import Planner, ScaleUpPlan, Settings
from scheduling.kube.errors import InputError
from scheduling.remote.grpc_expander import grpc_expander_if_in
from scheduling.whatif.unapplied import take_unapplied
from schedviz.cli.change_arguments import add_change_arguments, changes_in
from schedviz.cli.progress import drive_on_terminal
from schedviz.cli.scale_up_text import write_plan
from schedviz.cli.shared import add_shared_arguments, configuration_at, open_cluster, print_json, warn
from schedviz.cli.terminal import terminal_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser, algorithms=False)
    add = parser.add_argument
    add("--node-groups", metavar="FILE", help="the groups that may grow, with their sizes, prices and templates")
    add(
        "--expander",
        metavar="A,B",
        help=f"a chain of: {', '.join(BUILT_IN)} (default: least-waste; random before 1.33)",
    )
    add("--save-nodes", metavar="FILE", help="write the new nodes as a List, to give to simulate with the export")
    add = parser.add_argument_group("as for cluster-autoscaler").add_argument
    add("--max-nodes-total", type=_limit, default=0, metavar="N")
    add("--max-nodes-per-scaleup", type=_limit, default=Limits().max_nodes_per_scaleup, metavar="N")
    add("--cores-total", type=_limit, default=0, metavar="[MIN:]MAX")
    add("--memory-total", type=_limit, default=0, metavar="[MIN:]MAX", help="in GiB")
    add("--grpc-expander-url", default="", metavar="HOST:PORT")
    add("--grpc-expander-cert", metavar="FILE", help="the PEM certificate to trust")
    add_change_arguments(parser)


def run(args: argparse.Namespace) -> int:
    names = [] if args.expander is None else [name.strip() for name in args.expander.split(",")]
    check_names(names)
    settings = Settings(
        names,
        read_groups(configuration_at(args.node_groups), args.node_groups) if args.node_groups else (),
        Limits(args.max_nodes_total, args.cores_total, args.memory_total, args.max_nodes_per_scaleup),
        grpc_expander_if_in(names, args.grpc_expander_url, args.grpc_expander_cert),
        changes_in(args),
    )
    session = open_cluster(args)
    manifests = take_unapplied(session.export, session.snapshot)
    plan = drive_on_terminal(Planner(session.scheduler, session.snapshot, settings, manifests).steps())
    if args.save_nodes:
        _save(plan, args.save_nodes)
    result = plan_result(plan, session.export.typos)
    if args.output == "json":
        warn(plan.notes)
        print_json(result)
    else:
        write_plan(terminal_for(args.output), session, result)
    return session.exit_code(result.is_enough)


def _limit(text: str) -> int:
    most = text.rpartition(":")[2]
    if not (most.isascii() and most.isdigit() and len(most) < 12):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number; 0 is no limit")
    return int(most)


def _save(plan: ScaleUpPlan, path: str) -> None:
    document = {"apiVersion": "v1", "kind": "List", "items": [found.manifest for found in plan.objects()]}
    try:
        Path(path).write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
