"""Progress on a terminal for work that is not a loop over pods: its stage, its share done if known, and its time."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from schedviz.cli.progress import terminal_bar

Report = Callable[[float | None, str], None]
_TICK_SECONDS = 0.2


@contextmanager
def stages(first: str) -> Iterator[Report]:
    """A thread draws the line, so that the clock runs on through a long stage, and reporting costs next to nothing."""
    latest: tuple[float | None, str] = None, first

    def report(share: float | None, stage: str) -> None:
        nonlocal latest
        latest = share, stage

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
