"""A snapshot seen with a node added or changed.

A real change would move every tally to a new node table and back, for each pod that tries it. This reads the
snapshot's own tallies, and pods that try the same node share its table with all that is cached there.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.memo import Memo
from scheduling.engine.node_table import NodeTable
from scheduling.engine.nominations import Nominations
from scheduling.engine.preemption_index import PreemptionIndex
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject

T = TypeVar("T")
_TABLES_KEPT = 64


class SupposedSnapshot(Snapshot):
    """A read-only view for the filters, valid until the real snapshot changes. `alone` hides all other nodes."""

    def __init__(self, real: Snapshot, nodes: Sequence[Manifest], alone: bool) -> None:
        def build() -> tuple[NodeTable, Rows]:
            parsed = [Node.parse(node) for node in nodes]
            if not alone:
                return real.nodes.changed(parsed, ())
            table = NodeTable(parsed)
            return table, table.rows_in(real.nodes)

        vars(self).update(vars(real))
        self._real = real
        tables = real.nodes.memo(("supposed tables", alone), lambda: Memo(_TABLES_KEPT))
        self.nodes, self._sources = tables.get(msgspec.json.encode(nodes), build)
        if real.nominated and self.nodes.row_of is not real.nodes.row_of:  # they keep tallies by row
            self.nominations = self.memo("nominations", ("Node", "Pod"), self._own_nominations)

    def tally(self, tally: Tally) -> Ints:
        column = self._real.tally(tally)
        if self.nodes.names is self._real.nodes.names:
            return column
        return np.append(column, 0).take(self._sources)  # a new node's source is -1, and it holds no pods

    def memo(self, key: Hashable, kinds: tuple[str, ...], build: Callable[[], T]) -> T:
        if "Node" not in kinds:
            return self._real.memo(key, kinds, build)
        state = self._real.memo(("state", kinds), kinds, object)  # a new object whenever one of those kinds changes
        return self.nodes.memo(("supposed", key), build, state)

    def update(self, put: Iterable[KubeObject] = (), remove: Iterable[KubeObject] = ()) -> None:
        raise TypeError("A supposed snapshot cannot be changed.")

    def preemption_index(self) -> PreemptionIndex:
        raise TypeError("A supposed snapshot cannot be used for preemption.")

    def _own_nominations(self) -> Nominations:
        nominations = Nominations()
        for pod in self._real.nominated.values():
            if pod.nominated_node in self.nodes.row_of:
                nominations.add(pod)
        return nominations
