"""A bounded cache, so that a worker's memory stays flat however many different pods it sees."""

from collections.abc import Callable, Hashable
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self, capacity: int = 1024) -> None:
        self._capacity = capacity
        self._entries: dict[Hashable, tuple[object, Any]] = {}

    def get(self, key: Hashable, build: Callable[[], T], stamp: object = None) -> T:
        """Returns the cached value for the key, and builds it if it is missing or has another stamp."""
        entry = self._entries.get(key)
        if entry is None or entry[0] != stamp:
            entry = (stamp, build())
            if len(self._entries) >= self._capacity:
                for oldest in list(islice(self._entries, self._capacity // 4 + 1)):
                    del self._entries[oldest]
            self._entries[key] = entry
        value: T = entry[1]
        return value
