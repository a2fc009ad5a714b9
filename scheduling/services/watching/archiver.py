"""Keeps a watched cluster's tables small, by moving what has ended into the archive, and has its growth measured."""

import time
from datetime import timedelta

from scheduling.models import Cluster
from scheduling.services import bulk
from scheduling.services.archive.writing import ARCHIVED, archivable, archive, drop_copies, settled_revision
from scheduling.services.run_kinds.retention import MEASURING
from scheduling.services.upkeep import request_upkeep

_STILL_READ = timedelta(seconds=10)  # a page or a worker may be reading a revision that was the newest just now
_LONGEST, _REST = 2.0, 2.0  # seconds
_SOONEST, _LATEST = 25.0, 3600.0  # seconds between measurements
# Rows. Larger blocks compress better and are quicker to search, but rows take ten times the space until then.
_WHILE_BUSY, _WHEN_QUIET = 8000, 500


class Archiver:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._next = cluster, 0.0
        self._began = self._measured = time.monotonic()

    def keep_up(self) -> None:
        if time.monotonic() >= self._next:
            drop_copies(self._cluster)
            settled = settled_revision(self._cluster, _STILL_READ)
            self.archive(settled, is_quiet=settled == self._cluster.revision)
            self._next = (now := time.monotonic()) + _REST
            # Often at first, so that a new user soon sees how far the history will reach.
            is_due = now - self._measured > min(max(_SOONEST, (now - self._began) / 4), _LATEST)
            if is_due and request_upkeep(MEASURING, self._cluster):
                self._measured = now

    def finish(self) -> None:
        self.archive(settled_revision(self._cluster, timedelta()), is_quiet=True)

    def archive(self, settled: int, is_quiet: bool) -> None:
        """Archives what has ended by that revision, if it is enough for some blocks. It stops after a few seconds."""
        enough, deadline = _WHEN_QUIET if is_quiet else _WHILE_BUSY, time.monotonic() + _LONGEST
        if sum(archivable(model, self._cluster, settled)[:enough].count() for model in ARCHIVED) >= enough:
            while not archive(self._cluster, settled) and time.monotonic() < deadline:
                pass
            bulk.release_free_pages()
