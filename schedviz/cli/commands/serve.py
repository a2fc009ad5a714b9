"""Migrate the database, then run the dashboard, the API and a worker."""

import argparse
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scheduling.intake import Source
from scheduling.kube.errors import InputError
from schedviz import startup, webserver
from schedviz.cli.paths import sources_at
from schedviz.supervisor import Supervisor

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    webserver.add_arguments(parser)
    startup.add_data_dir(parser)
    parser.add_argument("--demo", action="store_true", help="add a demo cluster")
    parser.add_argument(
        "--import",
        dest="paths",
        metavar="PATH",
        action="append",
        default=[],
        help="import a file or folder; repeat it for an export in several files",
    )
    parser.add_argument(
        "--import-mode",
        choices=("merge", "complete", "replace"),
        help="what the export means if it looks filtered, foreign or older; without this, such an export is refused",
    )
    parser.add_argument("--watch", action="store_true", help="record a live cluster")
    parser.add_argument("--cluster", metavar="NAME", default="default", help="where --import and --watch store")
    parser.add_argument("--kubeconfig", metavar="FILE", help="for --watch, as for kubectl")
    parser.add_argument("--context", metavar="NAME", help="for --watch, as for kubectl")


def run(args: argparse.Namespace) -> int:
    webserver.exit_on_signals()
    if not args.watch and (args.kubeconfig or args.context):
        raise InputError("--kubeconfig and --context choose the cluster for --watch. Add --watch, or leave them out.")
    sources = [source for path in args.paths for source in sources_at(path)]
    startup.load_django(args)

    from django.conf import settings

    with _only_server_of(settings.DATA_DIR), webserver.listen(args.port) as listener, Supervisor() as supervisor:
        startup.migrate()
        # The lock makes this name ours alone, so the worker can take back at once what the last one was running.
        name = f"{socket.gethostname()}:{settings.DATA_DIR}"[-255:]
        supervisor.keep_running(["worker"], {"SCHEDVIZ_WORKER_NAME": name})
        watch = _watch_command(args) if args.watch else None
        importing = _submit_first_runs(args, sources)
        if watch:
            threading.Thread(target=_watch_after, args=(importing, supervisor, watch), daemon=True).start()
        webserver.serve(listener)
    return 0


def _submit_first_runs(args: argparse.Namespace, sources: list[Source]) -> int | None:
    """Returns the id of the import's run, if there is one."""
    from scheduling.services import clusters
    from scheduling.services.run_kinds import demo
    from scheduling.services.run_kinds.importing import submit_import

    run = None
    if args.paths:
        log.info("Importing %s into the cluster %s", ", ".join(args.paths), args.cluster)
        run = submit_import(
            clusters.ensure(args.cluster, provisional=True), sources, mode=args.import_mode, limited=False
        )
    if args.demo:
        demo.submit_demo()
    return run.id if run else None


def _watch_after(import_id: int | None, supervisor: Supervisor, command: list[str]) -> None:
    """Starts the watcher once the export, which is the older state, has been stored."""
    from django.db import connection

    from scheduling.models import Run

    try:
        while Run.objects.filter(id=import_id or 0, finished_at=None).exists():
            time.sleep(0.2)
    finally:
        connection.close()
        supervisor.keep_running(command)


def _watch_command(args: argparse.Namespace) -> list[str]:
    """Checks the flags first: a child that fails on them would only be started again and again."""
    from scheduling.remote.credentials import check_unattended
    from scheduling.services import clusters

    check_unattended(args.kubeconfig, args.context)
    clusters.ensure(args.cluster)
    flags = {"cluster": args.cluster, "kubeconfig": args.kubeconfig, "context": args.context}
    return ["watch", *(f"--{flag}={value}" for flag, value in flags.items() if value)]


@contextmanager
def _only_server_of(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / "serve.lock").acquire(timeout=1)
    except Timeout:
        raise InputError(f"another `schedviz serve` is using {folder}. Stop it, or use another --data-dir.") from None
    with lock:
        yield
