"""A progress bar on standard error, when that is a terminal and the work takes a while."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from scheduling.kube.gc_pause import existing_objects_frozen
from scheduling.steps import Steps, drive

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
QUIET_SECONDS = 1.0


def progress(items: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    if not sys.stderr.isatty() or (total is not None and total < 20):
        return iter(items)
    return iter(terminal_bar(iterable=items, desc=label, total=total, unit=" pods"))


def terminal_bar(**options: Any) -> "tqdm[Any]":
    """Shows a progress bar on a terminal. Some report no size, as in a container, where tqdm would draw nothing."""
    from tqdm import tqdm  # slow to import

    columns, rows = os.get_terminal_size(sys.stderr.fileno())
    return tqdm(ncols=(columns or 80) - 1, nrows=rows or 24, delay=QUIET_SECONDS, leave=False, **options)


_TICK_SECONDS = 0.2


@contextmanager
def stages(first: str) -> Iterator[Callable[[float | None, str | None], None]]:
    """Shows a stage and its share done. A thread draws it, so that the clock runs on and reporting costs little."""
    latest: tuple[float | None, str] = None, first

    def report(share: float | None, stage: str | None) -> None:
        nonlocal latest
        latest = share, stage or latest[1]

    if not sys.stderr.isatty():
        yield report
        return
    done = threading.Event()
    with terminal_bar(bar_format="{desc} [{elapsed}]", miniters=0) as line:

        def draw() -> None:
            while not done.wait(_TICK_SECONDS):
                share, stage = latest
                line.set_description_str(stage if share is None else f"{stage}: {share:.0%}", refresh=False)
                line.update(0)

        drawing = threading.Thread(target=draw, daemon=True)
        drawing.start()
        try:
            yield report
        finally:
            done.set()
            drawing.join()


def drive_on_terminal(steps: Steps[T]) -> T:
    with existing_objects_frozen(), stages("Starting") as report:
        return drive(steps, lambda progress: report(*progress))
