"""The one Celery task. It takes no arguments: the database says which run is next."""

import os
import socket
from functools import cache
from typing import Any

from celery import shared_task, signals

from scheduling.services.runs.queue import WAKE_TASK
from scheduling.services.runs.worker import Worker


@cache
def this_worker() -> Worker:
    return Worker(os.environ.get("SCHEDVIZ_WORKER_NAME") or f"{socket.gethostname()}:{os.getpid()}")


@shared_task(name=WAKE_TASK)
def work() -> None:
    this_worker().take_turn()


@signals.worker_ready.connect
def _start(**_: Any) -> None:
    this_worker().start()


@signals.worker_shutting_down.connect
def _stop(**_: Any) -> None:
    this_worker().stop()
