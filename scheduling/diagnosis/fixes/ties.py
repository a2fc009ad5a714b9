"""The choices that a real cluster leaves to chance, made in a different way in each rehearsal."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence

from scheduling.controllers.node_cloning import kind_of_node
from scheduling.engine.arrays import Rows
from scheduling.engine.seeded_random import draw
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod

_MOST_COMPARED, _MOST_WAITING = 12, 256


class Ties:
    """Walks the tree of choices, the earliest first. A small tree is walked whole, and a large one is sampled."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._untried: deque[tuple[int, ...]] = deque([()])
        self._start: tuple[int, ...] = ()
        self._made: list[int] = []

    def rounds(self) -> Iterator[None]:
        """Yields once for each rehearsal, until every way has been tried."""
        while self._untried:
            self._start, self._made = self._untried.popleft(), []
            yield

    def among_nodes(self, rows: Rows) -> int:
        if len(rows) == 1:
            return int(rows[0])
        spaced = rows[:: -(-len(rows) // _MOST_COMPARED)].tolist()
        distinct: list[int] = list({self._likeness(self._snapshot.nodes.names[row]): row for row in spaced}.values())
        return distinct[self._choose(len(distinct))]

    def among_pods(self, pods: Sequence[Pod]) -> Pod:
        spaced = pods[:: -(-len(pods) // _MOST_COMPARED)]
        distinct = list({(pod.shape, self._likeness(pod.node_name)): pod for pod in spaced}.values())
        return distinct[self._choose(len(distinct))]

    def _likeness(self, name: str) -> Hashable:
        """Returns the same for nodes between which a choice makes no difference."""
        snapshot = self._snapshot
        if (node := snapshot.nodes.get(name)) is None or snapshot.all("PersistentVolume"):
            return name  # a volume may be tied to one of them
        kind = snapshot.nodes.memo(("kind of node", name), lambda: kind_of_node(node))
        return kind, node.unschedulable, tuple(sorted(pod.shape.digest for pod in snapshot.pods_on(name)))

    def _choose(self, count: int) -> int:
        if count == 1:
            return 0
        if (place := len(self._made)) < len(self._start):
            choice = self._start[place] % count
        else:
            choice = draw(place, str(self._start)) % count
            if len(self._untried) < _MOST_WAITING:
                self._untried += ((*self._made, other) for other in range(count) if other != choice)
        self._made.append(choice)
        return choice
