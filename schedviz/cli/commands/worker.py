"""Run one worker, which uses one core. Any number can share a database and a broker."""

import argparse
import os
import sys
import warnings
from typing import Any

from schedviz import startup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    startup.add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks would import every view
    startup.open_database(args)

    from celery import signals
    from celery.exceptions import SecurityWarning

    from schedviz.celery import app

    def keep_our_logging(**_: Any) -> None:
        """Does nothing. Celery leaves logging alone if anything listens to this signal."""

    signals.setup_logging.connect(keep_our_logging)
    warnings.filterwarnings("ignore", category=SecurityWarning)  # about root and pickle, which is not accepted
    # Celery writes its farewell straight to this descriptor, which would break a stream of JSON logs.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.stdout = sys.stderr
    worker = app.Worker(
        quiet=True,
        redirect_stdouts=False,
        concurrency=1,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    worker.start()
    return int(worker.exitcode or 0)
