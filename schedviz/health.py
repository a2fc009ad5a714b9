"""The liveness and readiness probes. They need no login, so they give no detail; the log has it."""

import logging
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from scheduling.models import Run
from schedviz.celery import app

log = logging.getLogger(__name__)


def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")


def readyz(request: HttpRequest) -> HttpResponse:
    passed = {"database": _passes(Run.objects.exists), "broker": _passes(_reach_broker)}
    lines = "".join(f"[+]{name} ok\n" if ok else f"[-]{name} failed\n" for name, ok in passed.items())
    return HttpResponse(lines, content_type="text/plain", status=200 if all(passed.values()) else 503)


def _reach_broker() -> None:
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        connection.default_channel.queue_declare(app.conf.task_default_queue)  # type: ignore[attr-defined]


def _passes(check: Callable[[], object]) -> bool:
    try:
        check()
    except Exception as error:
        log.warning("Not ready: %s", error)
        return False
    return True
