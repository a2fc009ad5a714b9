"""Long lists of names that are looked up only when read. A large preemption has thousands."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from scheduling.engine.arrays import Rows


class NamesByIndex(Sequence[str]):
    """A lazy list of the names at some indexes of a longer list. That list may only be appended to."""

    def __init__(self, names: Sequence[str], places: Rows) -> None:
        self.names, self.places = names, places

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, at: Any) -> Any:
        return list(NamesByIndex(self.names, self.places[at])) if isinstance(at, slice) else self.names[self.places[at]]

    def __iter__(self) -> Iterator[str]:
        return map(self.names.__getitem__, self.places.tolist())

    def index(self, name: Any, start: int = 0, stop: int = -1) -> int:
        place = bisect_left(self.names, name)  # nodes are in order, and other names need the slow search
        if place == len(self.names) or self.names[place] != name:
            place = self.names.index(name)
        found = np.flatnonzero(self.places == place)
        if not len(found):
            raise ValueError(name)
        return int(found[0])


class RowsByName(Mapping[str, int]):
    """The index of each name in a sorted list. It searches the list until that has cost about as much as a dict,
    since most node tables are made for a trial and asked about a few nodes."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._searches_left = names, len(names) // 8
        self._rows: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, name: Any) -> bool:
        return name in self._rows or self._search(name) is not None

    def __getitem__(self, name: str) -> int:
        if (row := self._rows.get(name)) is None and (row := self._search(name)) is None:
            raise KeyError(name)
        return row

    def get(self, name: str, default: Any = None) -> Any:
        return self._rows[name] if name in self else default

    def _search(self, name: str) -> int | None:
        if len(self._rows) == len(self._names) or not isinstance(name, str):
            return None
        self._searches_left -= 1
        if self._searches_left < 0:
            self._rows = dict(zip(self._names, range(len(self._names)), strict=True))
        elif (row := bisect_left(self._names, name)) < len(self._names) and self._names[row] == name:
            self._rows[name] = row
        return self._rows.get(name)
