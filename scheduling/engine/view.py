"""What a filter is asked about: some nodes, each with its own supposed change of pods.

Each node is evaluated as if only its own change had happened. That is how nominated pods and preemption work.
"""

from collections.abc import Collection

from scheduling.engine.arrays import Array, Ints, Rows
from scheduling.engine.nominations import Nominees
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod


class View:
    """The nodes with no change. A *position* is an index in this view; a *row* is an index in the node table."""

    lacks_pods = False  # whether some pods are supposed gone

    def __init__(self, snapshot: Snapshot, rows: Rows | None = None) -> None:
        self.snapshot = snapshot
        self.rows = rows  # None for all of them
        self.size = snapshot.nodes.size if rows is None else len(rows)

    @property
    def is_plain(self) -> bool:
        """Returns whether this view shows every node, unchanged."""
        return type(self) is View and self.rows is None

    def take(self, column: Array) -> Array:
        return column if self.rows is None else column.take(self.rows)

    def row(self, position: int) -> int:
        return position if self.rows is None else int(self.rows[position])

    def node(self, position: int) -> Node:
        return self.snapshot.nodes.nodes[self.row(position)]

    def pods(self, position: int) -> Collection[Pod]:
        return self.snapshot.pods_on(self.node(position).name)

    def change(self, tally: Tally) -> Ints | None:
        """Returns what each node's supposed change adds to the tally, or None if it adds nothing."""
        return None

    def count(self, tally: Tally) -> Ints:
        """Returns the tally including the change. The result may be the snapshot's live column."""
        counts, change = self.take(self.snapshot.tally(tally)), self.change(tally)
        return counts if change is None else counts + change

    def at_most(self, tally: Tally) -> Ints:
        """Returns what `count` cannot exceed, whichever pods are supposed gone. It costs less to find."""
        return self.take(self.snapshot.tally(tally))


class WithNominees(View):
    """Another view, plus the pods that are nominated to its nodes."""

    def __init__(self, base: View, nominees: Nominees) -> None:
        super().__init__(base.snapshot, base.rows)
        self._base, self._nominees, self.lacks_pods = base, nominees, base.lacks_pods
        self._added: dict[Tally, Ints | None] = {}

    def take(self, column: Array) -> Array:
        return self._base.take(column)

    def pods(self, position: int) -> Collection[Pod]:
        return [*self._base.pods(position), *self._nominees.on(self.node(position).name)]

    def change(self, tally: Tally) -> Ints | None:
        added, other = self._nominated(tally), self._base.change(tally)
        if added is None or other is None:
            return other if added is None else added
        return added + other

    def at_most(self, tally: Tally) -> Ints:
        counts, added = self._base.at_most(tally), self._nominated(tally)
        return counts if added is None else counts + added

    def _nominated(self, tally: Tally) -> Ints | None:
        if tally not in self._added:
            column = self.take(self._nominees.tally(tally))
            self._added[tally] = column if column.any() else None
        return self._added[tally]
