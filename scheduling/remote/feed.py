"""Every reflector of one cluster, each on a thread of its own, reporting into one queue."""

import threading
import time
from contextlib import suppress
from queue import Empty, Full, Queue

from scheduling.kube.errors import InputError
from scheduling.remote.apiserver import ApiServer
from scheduling.remote.listing import COLLECTIONS, EVENTS
from scheduling.remote.reflector import Reflector, WatchReport

_WAITING_REPORTS = 50_000  # beyond this the reflectors stop reading, and the API server may make them list again
_PROBE_SECONDS = 5


class Feed:
    """A context manager. `version` and `last_contact` come from asking the server now and then."""

    def __init__(self, server: ApiServer) -> None:
        self.version = ""
        self.last_contact = 0.0
        self._server = server
        self._reports: Queue[WatchReport] = Queue(_WAITING_REPORTS)
        self._stop = threading.Event()

    def __enter__(self) -> "Feed":
        reflectors = [Reflector(self._server, c, self._send, self._stop) for c in (*COLLECTIONS, EVENTS)]
        for job in (self._probe, *(reflector.run for reflector in reflectors)):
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
        while not self._stop.is_set():
            with suppress(Full):
                return self._reports.put(report, timeout=1)
        return None

    def _probe(self) -> None:
        while not self._stop.is_set():
            with suppress(InputError):  # the reflectors say what is wrong
                self.version = self._server.version()
                self.last_contact = time.time()
            self._stop.wait(_PROBE_SECONDS if self.version else 0.5)
