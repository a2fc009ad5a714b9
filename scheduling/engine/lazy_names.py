"""Long lists of names that are looked up only when read. A large preemption has thousands."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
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
