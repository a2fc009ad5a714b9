"""The `schedviz` command. A subcommand's module is imported only when it is called."""

import argparse
import atexit
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from scheduling.kube.errors import InputError, printable
from scheduling.kube.gc_pause import collector_paused
from schedviz.cli import commands

COMMANDS = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))
FAILED, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or words[0] not in COMMANDS:
        _overview().parse_args(words[:1])  # prints the help, the version or the mistake, and exits
    # Nothing here multiplies large matrices, and starting a thread for each core is much of NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # or Python would search a whole cluster for garbage on its way out
    try:
        return _run(words[0], words[1:])
    except SystemExit:
        raise
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except BaseException as error:  # Python's own exit code would be 1, which means that a pod does not fit
        print(f"schedviz: {printable(_describe(error))}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return FAILED


def _run(name: str, arguments: Sequence[str]) -> int:
    with collector_paused():
        command = _module_of(name)
    parser = argparse.ArgumentParser(prog=f"schedviz {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    status: int = command.run(parser.parse_intermixed_args(arguments))
    sys.stdout.flush()
    return status


def _module_of(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")


def _describe(error: BaseException) -> str:
    """Describes an error. An unexpected one's own text is left out, since it may quote a secret from the input."""
    if isinstance(error, InputError):
        return str(error)
    import traceback

    if os.environ.get("SCHEDVIZ_LOG_LEVEL", "").strip().lower() == "debug":
        return "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ImportError):
        return f"the installation is incomplete: {error}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"unexpected {type(error).__name__} in {place}. Set SCHEDVIZ_LOG_LEVEL=debug to see the traceback."


def _drop_output() -> None:
    """Discards standard output. Python would flush it again on exit, fail again, and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _overview() -> argparse.ArgumentParser:
    from importlib.metadata import version

    parser = argparse.ArgumentParser(prog="schedviz", description="The flight recorder for Kubernetes scheduling.")
    parser.add_argument("--version", action="version", version=f"schedviz {version('schedviz')}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        subparsers.add_parser(name, help=str(_module_of(name).__doc__).splitlines()[0])
    return parser
