"""Where each node's row was in earlier node tables, so that a column can skip the tables in between."""

from dataclasses import dataclass

import numpy as np

from scheduling.engine.arrays import Ints, Rows


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    serials: Rows  # for each row, a number that its node keeps from when it is added until it is removed


class RowLayouts:
    def __init__(self, size: int) -> None:
        self.current = Layout(np.arange(size))
        self._serials = size
        self._sources: dict[Layout, Rows] = {}

    @property
    def is_sparse(self) -> bool:
        """Whether most serials belong to nodes that are gone, so that it pays to start afresh."""
        return self._serials > 2 * len(self.current.serials) + 1000

    def advance(self, sources: Rows) -> None:
        """Follows a new table, whose row i was row `sources[i]`, or is a new node if that is -1."""
        serials, added = np.append(self.current.serials, 0).take(sources), np.flatnonzero(sources < 0)
        serials[added] = np.arange(self._serials, self._serials + len(added))
        self._serials += len(added)
        self._sources, self.current = {self.current: sources}, Layout(serials)

    def moved(self, layout: Layout, column: Ints) -> Ints:
        """Returns a column of an earlier layout in the current one, with 0 for the nodes added since."""
        if layout not in self._sources:
            rows = np.full(self._serials, -1)
            rows[layout.serials] = np.arange(len(column))
            self._sources[layout] = rows.take(self.current.serials)
        return np.concatenate((column, (0,))).take(self._sources[layout])
