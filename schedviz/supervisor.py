"""Keeps the child processes of `serve` running, and stops them with it."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from schedviz.startup import SUPERVISED

STOP_SECONDS = 8
LONGEST_PAUSE_SECONDS = 30

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopping.set()
        for child in self._children.values():
            child.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(deadline - time.monotonic(), 0))
            child.kill()  # safe: what it had not committed is done again
            child.wait()

    def keep_running(self, arguments: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        """Starts `schedviz ARGUMENTS`, and restarts it whenever it exits."""
        environment = {**os.environ, **(variables or {}), SUPERVISED: "1"}
        threading.Thread(target=self._keep, args=(arguments, environment), daemon=True).start()

    def _keep(self, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
        # -P keeps a folder named like one of our packages, in the working directory, from being imported.
        command = [sys.executable, "-P", "-m", "schedviz", *arguments]
        pause = 0.25
        while True:
            with self._lock:
                if self._stopping.is_set():
                    return
                child = self._children[arguments[0]] = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
            started = time.monotonic()
            with child:  # closes the pipe
                status = child.wait()
            healthy = time.monotonic() - started > LONGEST_PAUSE_SECONDS
            pause = 0.5 if healthy else min(pause * 2, LONGEST_PAUSE_SECONDS)
            if not self._stopping.wait(pause):
                log.warning("`schedviz %s` exited with status %d. Starting it again.", arguments[0], status)
