"""Runs queued work inside the test's own process and transaction, through the worker's own code."""

from itertools import count
from unittest.mock import PropertyMock, patch

from scheduling.kube.errors import InputError
from scheduling.services.runs import queue, slices
from scheduling.services.runs.context import Interrupted, RunContext


def run_slice(cache=None, *, brief=False, steps=0):
    """Runs the next slice, and returns its run, or None. A bug in its steps is raised, not recorded.

    No clock decides where the slice ends: a `brief` one ends after a step, and any other after `steps`, if given.
    """
    run = queue.claim("test")
    if run is not None:
        context = slices.context_for(run, {} if cache is None else cache)
        over = (taken == (1 if brief else steps) for taken in count(1))
        try:
            with patch.object(RunContext, "out_of_time", PropertyMock(side_effect=over)):
                slices.perform(context)
        except (InputError, Interrupted) as error:
            context.cache.clear()
            slices.record_failure(context, error)
    return run


def drain(run=None):
    """Runs everything queued to its end. Returns the given run, refreshed."""
    cache = {}
    while run_slice(cache):
        pass
    if run is not None:
        run.refresh_from_db()
    return run
