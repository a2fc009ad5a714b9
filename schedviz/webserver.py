"""The HTTP server behind `serve` and `web`."""

import argparse
import gc
import logging
import signal
import socket
from types import FrameType

from scheduling.kube.errors import InputError
from schedviz import environment

log = logging.getLogger(__name__)

# A page makes many short-lived objects, and at Python's default they bring on a full collection in mid-request.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1); any other needs a login")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 picks a free one")


def listen(port: int) -> socket.socket:
    from django.conf import settings

    family = socket.AF_INET6 if ":" in settings.HOST else socket.AF_INET
    try:
        return socket.create_server((settings.HOST, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(f"cannot listen on {settings.HOST} port {port}: {reason}. See --host and --port.") from None


def exit_on_signals() -> None:
    def leave(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)  # a repeat must not cut the clean-up short
        raise SystemExit(0)

    signal.signal(signal.SIGTERM, leave)
    signal.signal(signal.SIGINT, leave)


def serve(listener: socket.socket) -> None:
    """Answers requests until a signal ends it."""

    from django.conf import settings
    from django.urls import get_resolver
    from waitress.server import create_server

    from schedviz.wsgi import application

    get_resolver().url_patterns  # noqa: B018 - imports the views now, not in the first request
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    server = create_server(
        application,
        sockets=[listener],
        threads=environment.number("WEB_THREADS", 8, least=1),
        ident="schedviz",
        asyncore_use_poll=True,
        connection_limit=500,
        recv_bytes=1 << 18,  # by default an upload of 700 MB takes 85,000 turns of the event loop
        max_request_body_size=settings.MAX_UPLOAD_BYTES + (1 << 20),  # with room for a form's wrapping
        url_prefix=settings.BASE_PATH,
        url_scheme="https" if settings.HTTPS else "http",
    )
    host = f"[{settings.HOST}]" if ":" in settings.HOST else settings.HOST
    log.info("Serving on http://%s:%d%s/", host, listener.getsockname()[1], settings.BASE_PATH)
    server.run()
