"""The HTTP server behind `serve` and `web`."""

import argparse
import gc
import logging
import os
import signal
import socket
from types import FrameType

from scheduling.kube.errors import InputError
from schedviz import environment
from schedviz.supervisor import STOP_SECONDS

log = logging.getLogger(__name__)

IDLE_SECONDS = 120  # longer than proxies keep an idle connection, so that they are the ones to close it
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
    """Makes SIGTERM and SIGINT end the process with status 0, after its clean-up."""

    def leave(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_IGN)  # a repeat must not cut the clean-up short
        signal.signal(signal.SIGALRM, lambda *_: os._exit(0))  # Python would wait for ever for a stuck request
        signal.alarm(STOP_SECONDS + 2)
        raise SystemExit(0)

    signal.signal(signal.SIGTERM, leave)
    signal.signal(signal.SIGINT, leave)


def serve(listener: socket.socket) -> None:
    """Answers requests until a signal ends it."""

    import uvicorn
    from django.conf import settings
    from django.urls import get_resolver

    from schedviz.asgi import Application
    from schedviz.connections import Connection

    get_resolver().url_patterns  # noqa: B018 - imports the views now, not in the first request
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Connections inherit these options.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # drops a client that has stopped reading
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, IDLE_SECONDS * 1000)
    config = uvicorn.Config(
        Application(environment.number("WEB_THREADS", 8, least=1), IDLE_SECONDS),
        http=Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,  # the login needs the proxy's own address
        server_header=False,
        limit_concurrency=2000,
        h11_max_incomplete_event_size=256 << 10,  # a proxy may list hundreds of groups
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    host = f"[{settings.HOST}]" if ":" in settings.HOST else settings.HOST
    log.info("Serving on http://%s:%d%s/", host, listener.getsockname()[1], settings.BASE_PATH)
    uvicorn.Server(config).run([listener])
