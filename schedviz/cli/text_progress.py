"""A progress bar on standard error, when that is a terminal and the work takes a while."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], total: int | None, label: str) -> Iterator[T]:
    if not sys.stderr.isatty() or (total is not None and total < 20):
        return iter(items)
    from tqdm import tqdm

    return iter(tqdm(items, desc=label, total=total, unit=" pods", delay=1, leave=False))
