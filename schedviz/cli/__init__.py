"""The `schedviz` command. Each subcommand is a module with `add_arguments` and `run`, imported only when called."""

import argparse
import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from types import MappingProxyType

from scheduling.kube.collector import collector_paused
from scheduling.kube.errors import InputError, printable

COMMANDS = MappingProxyType(
    {
        "explain": "judge each pending pod alone, on every node",
        "simulate": "schedule the pending pods in queue order, after any what-if changes",
        "capacity": "count how many more of a pod fit",
        "scale-up": "plan new nodes for the pods that do not fit",
        "serve": "run the dashboard, the API and a worker",
        "replay": "recompute a stored attempt or a time window",
        "web": "run only the dashboard and the API",
        "worker": "run only a worker",
        "watch": "record a live cluster into the database",
        "migrate": "create or upgrade the database",
        "create-admin": "create an administrator",
        "backup": "write everything stored to one file",
        "restore": "load a backup into an empty database",
    }
)
BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        _overview().parse_args(words[:1])  # prints the help, the version or the mistake, and exits
    name = words[0]
    # Nothing here multiplies large matrices, and starting a thread for each core is much of NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # or Python would search a whole cluster for garbage on its way out
    with collector_paused():
        command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(prog=f"schedviz {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    try:
        status: int = command.run(parser.parse_intermixed_args(words[1:]))
        sys.stdout.flush()
    except InputError as error:
        print(f"schedviz: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again on exit, which would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return status


def _overview() -> argparse.ArgumentParser:
    from importlib.metadata import version

    parser = argparse.ArgumentParser(prog="schedviz", description="The flight recorder for Kubernetes scheduling.")
    parser.add_argument("--version", action="version", version=f"schedviz {version('schedviz')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
