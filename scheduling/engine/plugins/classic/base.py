"""What the classic plugins have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.plugin import Check, Cycle, Handle, Plugin, Scores
from scheduling.kube.manifest import Manifest

TOP_SCORE = 10
# A predicate is given the reason to report, since a Policy may run it under any name.
Predicate = Callable[[Cycle, str], Check | None]
Priority = Callable[[Cycle, Rows], Ints]


@dataclass(frozen=True, slots=True)
class ClassicFactory:
    """Builds a plugin from a predicate, a priority or both, since a Policy may give the two the same name."""

    reason: str
    predicate: Predicate | None = None
    priority: Priority | None = None

    def __call__(self, args: Manifest, handle: Handle) -> Plugin:
        return _ClassicPlugin(self, handle)


class _ClassicPlugin(Plugin):
    reads_shape_only = True

    def __init__(self, parts: ClassicFactory, handle: Handle) -> None:
        super().__init__({}, handle)
        self.name, self._parts = parts.reason, parts

    def pre_filter(self, cycle: Cycle) -> Check | None:
        return self._parts.predicate(cycle, self._parts.reason) if self._parts.predicate else None

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        if self._parts.priority is None:
            return None
        scores = self._parts.priority(cycle, rows)
        return Scores(scores, scores)
