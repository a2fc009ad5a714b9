"""Long lists of names that become strings only when read. A large preemption has thousands."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from scheduling.engine.arrays import Array, Rows


class NodeNames(Sequence[str]):
    """Some of a node table's names."""

    def __init__(self, names: Sequence[str], rows: Rows) -> None:
        self._names, self.rows = names, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: Any) -> Any:
        return list(NodeNames(self._names, self.rows[at])) if isinstance(at, slice) else self._names[self.rows[at]]

    def __iter__(self) -> Iterator[str]:
        return map(self._names.__getitem__, self.rows.tolist())

    def index(self, name: Any, start: int = 0, stop: int = -1) -> int:
        found = np.flatnonzero(self.rows == self._names.index(name))
        if not len(found):
            raise ValueError(name)
        return int(found[0])


class PackedNames(Sequence[str]):
    """Names as an array of fixed-width UTF-8."""

    def __init__(self, encoded: Array) -> None:
        self.encoded = encoded

    @classmethod
    def of(cls, names: Sequence[str]) -> "PackedNames":
        return names if isinstance(names, PackedNames) else cls(np.array([name.encode() for name in names], np.bytes_))

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, at: Any) -> Any:
        return (
            list(PackedNames(self.encoded[at])) if isinstance(at, slice) else self.encoded[at].decode(errors="replace")
        )

    def __iter__(self) -> Iterator[str]:
        return (name.decode(errors="replace") for name in self.encoded.tolist())
