"""Ways to keep the garbage collector from walking a whole cluster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 20_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection: manifests, rows and pods form no cycles, and a search costs more than making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY:
                # Straight to the oldest generation, or each younger one would walk them in the middle of an attempt.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@contextmanager
def existing_objects_frozen() -> Iterator[None]:
    """Keeps the collector from walking what exists already, such as a cluster that was read and stays in use."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
