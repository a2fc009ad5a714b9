"""Runs queued work inside the test's own process and transaction, through the worker's own code."""

from scheduling.kube.errors import InputError
from scheduling.services.runs import queue, slices
from scheduling.services.runs.work import Interrupted, Work


class _Unhurried(Work):
    out_of_time = False


class _Hurried(Work):
    out_of_time = True


def run_slice(cache=None, *, brief=False):
    """Runs the next slice, and returns its run, or None. A handler's bug is raised, not recorded.

    No clock decides where the slice ends: a `brief` one ends at its first chance, and any other never for lack of time.
    """
    run = queue.claim("test")
    if run is not None:
        work = (_Hurried if brief else _Unhurried)(run, {} if cache is None else cache)
        try:
            slices.perform(work)
        except (InputError, Interrupted) as error:
            work.cache.clear()
            slices.record_failure(work, error)
    return run


def drain(run=None):
    """Runs everything queued to its end. Returns the given run, refreshed."""
    cache = {}
    while run_slice(cache):
        pass
    if run is not None:
        run.refresh_from_db()
    return run
