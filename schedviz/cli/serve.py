"""Migrates the database, then runs the dashboard, the API and a worker."""

import argparse
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scheduling.kube.errors import InputError
from schedviz import startup, webserver
from schedviz.supervisor import Supervisor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    webserver.add_arguments(parser)
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    webserver.exit_on_signals()
    startup.load_django(args)

    from django.conf import settings

    with _only_server_of(settings.DATA_DIR), webserver.listen(args.port) as listener, Supervisor() as supervisor:
        startup.migrate()
        # The lock makes this name ours alone, so the worker can take back at once what the last one was running.
        supervisor.keep_running(
            ["worker"], {"SCHEDVIZ_WORKER_NAME": f"{socket.gethostname()}:{settings.DATA_DIR}"[-255:]}
        )
        webserver.serve(listener)
    return 0


@contextmanager
def _only_server_of(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / "serve.lock").acquire(timeout=1)
    except Timeout:
        raise InputError(
            f"another `schedviz serve` is using {folder}. Stop it, or choose another --data-dir."
        ) from None
    with lock:
        yield
