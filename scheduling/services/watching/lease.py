"""One watcher a cluster. Time is the database's, so that watchers on different machines agree on it."""

import os
import secrets
import socket
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.db.models.functions import Now

from scheduling.models import Cluster, Watch

TERM = timedelta(seconds=15)


class LeaseLost(Exception):
    pass


class Lease:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._holder = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"
        self._row = Watch.objects.filter(cluster=cluster)

    def acquire(self) -> str:
        """Returns the other watcher's name if it holds the lease, and else nothing."""
        holder = Watch.objects.get_or_create(cluster=self._cluster)[0].holder
        free = Q(lease_until=None) | Q(lease_until__lt=Now()) | Q(holder=self._holder)
        if _has_exited(holder):
            free |= Q(holder=holder)
        taken = self._row.filter(free).update(holder=self._holder, lease_until=Now() + TERM, reported_state="listing")
        return "" if taken else holder.rpartition(":")[0] or "another watcher"

    def renew(self, **status: Any) -> None:
        """Renews the lease. Inside a transaction, that also keeps anyone from taking over before the commit."""
        if not self._row.filter(holder=self._holder).update(lease_until=Now() + TERM, **status):
            raise LeaseLost

    def release(self) -> None:
        self._row.filter(holder=self._holder).update(holder="", lease_until=None, reported_state="stopped")


def _has_exited(holder: str) -> bool:
    """Returns whether the holder was a process of this machine that has gone, and so need not be waited for."""
    host, _, process = holder.rpartition(":")[0].rpartition(":")
    if host != socket.gethostname() or os.name != "posix":
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
