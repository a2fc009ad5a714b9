"""A progress bar on standard error, when that is a terminal and the work takes a while."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
QUIET_SECONDS = 1.0


def progress(items: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    if not sys.stderr.isatty() or (total is not None and total < 20):
        return iter(items)
    return iter(terminal_bar(iterable=items, desc=label, total=total, unit=" pods"))


def terminal_bar(**options: Any) -> "tqdm[Any]":
    """Only for a terminal. Some report no size, as in a container, and tqdm would then draw nothing."""
    from tqdm import tqdm  # slow to import

    columns, rows = os.get_terminal_size(sys.stderr.fileno())
    return tqdm(ncols=(columns or 80) - 1, nrows=rows or 24, delay=QUIET_SECONDS, leave=False, **options)
