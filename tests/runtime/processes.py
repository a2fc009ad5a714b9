"""Finds the children of a process that a test started."""

from contextlib import suppress

import psutil


def children(started):
    return [child for child in psutil.Process(started.process.pid).children() if not has_exited(child)]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
