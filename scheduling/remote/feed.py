"""Every reflector of one cluster, each on a thread of its own, reporting into one queue."""

import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, Full, Queue
from typing import NamedTuple

from scheduling.kube.errors import InputError
from scheduling.remote.apiserver import ApiError, ApiServer
from scheduling.remote.listing import COLLECTIONS, EVENTS
from scheduling.remote.reflector import Reflector, WatchInterrupted, WatchReport

_WAITING_REPORTS = 50_000  # beyond this the reflectors stop reading, and the API server may make them list again
_PROBE_SECONDS, _SILENCE_SECONDS, _DISCOVERY_SECONDS = 2, 6, 5


class Silence(NamedTuple):
    """The API server as a whole gives no answer."""

    reason: str
    since: float


class Feed:
    """A context manager. `version`, `last_contact` and `silence` come from asking the server now and then."""

    def __init__(self, server: ApiServer, followed_until: float | None = None) -> None:
        """`followed_until` is when an earlier watcher stopped."""
        self._followed_until = followed_until
        self.version = ""
        self.last_contact = 0.0
        self.silence: Silence | None = None
        self._server = server
        self._reports: Queue[WatchReport] = Queue(_WAITING_REPORTS)
        self._stop = threading.Event()
        self._api_versions: frozenset[str] = frozenset()

    def __enter__(self) -> "Feed":
        reflector_of = partial(Reflector, send=self._send, stop=self._stop, followed_until=self._followed_until)
        reflectors = [
            reflector_of(self._server, each, served=lambda: self._api_versions) for each in (*COLLECTIONS, EVENTS)
        ]
        for job in (self._probe, self._discover, *(reflector.run for reflector in reflectors)):
            threading.Thread(target=job, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._server.close()

    def take(self, most: int) -> list[WatchReport]:
        """Returns the reports that are waiting, oldest first."""
        reports: list[WatchReport] = []
        with suppress(Empty):
            while len(reports) < most:
                reports.append(self._reports.get_nowait())
        return reports

    def _send(self, report: WatchReport) -> None:
        if isinstance(report, WatchInterrupted) and not report.status and self.last_contact:
            report = replace(report, last_contact=min(report.last_contact or report.time, self.last_contact))
        while not self._stop.is_set():
            with suppress(Full):
                return self._reports.put(report, timeout=1)
        return None

    def _discover(self) -> None:
        """Keeps the served API versions current, so that a kind is followed soon after it is installed."""
        while not self._stop.is_set():
            with suppress(InputError):  # the reflectors say what is wrong
                groups = self._server.get("/apis").get("groups") or ()
                self._api_versions = frozenset(each["groupVersion"] for group in groups for each in group["versions"])
            self._stop.wait(_DISCOVERY_SECONDS)

    def _probe(self) -> None:
        while not self._stop.is_set():
            try:
                self.version, self.last_contact = self._server.version(_SILENCE_SECONDS), time.time()
                self.silence = None
            except InputError as error:  # of a refusal, the reflectors say what is wrong
                is_silent = isinstance(error, ApiError) and not error.status
                self.silence = Silence(str(error), self.last_contact or time.time()) if is_silent else None
                if self.last_contact and is_silent:
                    self._server.close()  # their connections may hang, which they would take minutes to notice
            self._stop.wait(_PROBE_SECONDS if self.version else 0.5)
