"""Record a live cluster into the database: its history, and each decision of its scheduler. It only reads."""

import argparse
import signal
import threading

from schedviz import startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cluster", default="default", metavar="NAME", help="its name here (default: default)")
    parser.add_argument("--kubeconfig", metavar="FILE", help="as for kubectl")
    parser.add_argument("--context", metavar="NAME", help="as for kubectl")
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, since the interrupted one may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    startup.open_database(args)

    from scheduling.remote.apiserver import ApiServer
    from scheduling.services.watching.watcher import watch_cluster

    with startup.database_errors():
        watch_cluster(args.cluster, ApiServer(args.kubeconfig, args.context), stop)
    return 0
