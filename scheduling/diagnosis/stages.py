"""A matrix as an operator reads it: first which nodes could ever apply, then what stands in the way on those."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.arrays import Array, Mask, Rows
from scheduling.engine.attempt import Failure, Matrix
from scheduling.engine.verdict import Fault, Finding
from scheduling.kube.pod import Pod
from scheduling.text.references import Piece, Text, quoted

F = TypeVar("F", bound=Fault)
_NEAREST_KEPT = 8


class Description(NamedTuple):
    """One failure on one node, in words and numbers."""

    summary: Piece
    rest: Piece = ""  # left out where the failure is only a clause of a longer sentence
    data: Mapping[str, object] = {}  # what to add to the fault's own
    brief: Piece = ""  # such a clause, if the summary is too long for one
    shows_fault: bool = True  # False where the fault's data belongs to another pod

    @property
    def text(self) -> Text:
        return Text.join("; ", (self.summary, self.rest))


@dataclass(frozen=True, eq=False)
class Stage(Generic[F]):
    """A step of the funnel: which faults belong to it, and how each is described."""

    name: str
    position: int
    faults: tuple[type[F], ...]
    describe: Callable[[Failure[F], Pod, NodeWithPods], Description]
    _: KW_ONLY
    category: tuple[str, str]  # of its causes: the name in JSON, and the title
    passing_nodes: str  # completes "Nodes that ..."
    obstacle: str  # completes "The other nodes are ruled out by ..."
    distance: float  # roughly how much must change to get a node past it
    takes: Callable[[F], bool] = lambda fault: True  # a fault goes to the first stage that takes it
    further: Callable[[F], float] = lambda fault: 0  # what a fault adds to the distance
    distances: Callable[[Finding], Array] | None = None  # in place of both, where the operands matter
    # A stage that takes some nodes instead, and a test of the operands that works on numbers and on columns.
    except_where: tuple["Stage[F]", Callable[[F, Mapping[str, Any]], Any]] | None = None
    reads_every_pod: Callable[[F], bool] = lambda fault: False  # otherwise `describe` needs only the largest holders


class Stages:
    """Every stage, in the funnel's order."""

    def __init__(self, stages: Iterable[Stage[Any]]) -> None:
        self.all = sorted(stages, key=lambda stage: stage.position)
        self._claiming = cache(lambda kind: [stage for stage in self.all if issubclass(kind, stage.faults)])

    def of_fault(self, fault: Fault) -> Stage[Any]:
        return next(stage for stage in self._claiming(type(fault)) if stage.takes(fault))

    def of(self, failure: Failure[Fault]) -> Stage[Any]:
        stage = self.of_fault(failure.fault)
        other, takes = stage.except_where or (stage, None)
        return other if takes and takes(failure.fault, failure.operands) else stage

    def describe(self, failure: Failure[Fault], pod: Pod, node: NodeWithPods) -> Description:
        if failure.fault.detail:
            return Description(quoted(failure.fault.detail))
        return self._claiming(type(failure.fault))[0].describe(failure, pod, node)


class StageAnalysis:
    """Which nodes each stage rejects, and how far each node is from fitting."""

    def __init__(self, matrix: Matrix, stages: Stages) -> None:
        self.matrix = matrix
        findings = (finding for column in matrix.filters for finding in column.findings)
        self._findings = [(finding, list(map(stages.of_fault, finding.faults))) for finding in findings]
        failed: dict[Stage[Any], Mask] = {}
        for finding, of_faults in self._findings:
            for stage, here in _by_stage(finding, of_faults):
                failed[stage] = failed[stage] | here if stage in failed else here
        self.failed = {stage: failed[stage] for stage in stages.all if stage in failed and failed[stage].any()}

    @cached_property
    def left(self) -> dict[Stage[Any], Mask]:
        """The nodes that pass each stage and all before it."""
        left, nodes = {}, np.ones(len(self.matrix.names), np.bool_)
        for stage, failed in self.failed.items():
            left[stage] = nodes = nodes & ~failed
        return left

    @cached_property
    def decisive(self) -> Stage[Any] | None:
        """The stage that rejects the last nodes."""
        return next((stage for stage, nodes in self.left.items() if not nodes.any()), None)

    def reaching(self, stage: Stage[Any]) -> Mask:
        """Returns the nodes that pass every stage before this one, which must be in `failed`."""
        position = list(self.left).index(stage)
        return list(self.left.values())[position - 1] if position else np.ones(len(self.matrix.names), np.bool_)

    def failing_only(self, stage: Stage[Any]) -> Mask:
        failed = self.failed.get(stage)
        return np.zeros(len(self.matrix.names), np.bool_) if failed is None else failed & (self._stages_failed == 1)

    @cached_property
    def distance(self) -> Array:
        distance = np.zeros(len(self.matrix.names), np.float32)
        for finding, stages in self._findings:
            if stages[0].distances:
                distance += stages[0].distances(finding)
            elif len(stages) == 1:
                distance += finding.failed * np.float32(stages[0].distance)
            else:
                steps = (s.distance + s.further(fault) for s, fault in zip(stages, finding.faults, strict=True))
                distance += np.array([0, *steps], np.float32).take(finding.codes)
        return distance

    def closest(self, limit: int, among: Mask | None = None) -> list[int]:
        """Returns rejected rows, the nearest to fitting first, and equals in name order."""
        if among is None:
            return self._nearest[:limit] if limit <= _NEAREST_KEPT else self._ranked(limit, ~self.matrix.feasible)
        known = [row for row in self._nearest if among[row]][:limit]
        return known if len(known) == limit and not self.matrix.feasible.any() else self._ranked(limit, among)

    @cached_property
    def _nearest(self) -> list[int]:
        return self._ranked(_NEAREST_KEPT, ~self.matrix.feasible)

    def _ranked(self, limit: int, among: Mask) -> list[int]:
        rows: Rows = np.flatnonzero(among)
        distance = self.distance.take(rows)
        if limit == 1 and len(rows):
            return [int(rows[distance.argmin()])]
        if len(rows) > limit:
            furthest = np.partition(distance, limit - 1)[limit - 1]
            nearer = np.flatnonzero(distance < furthest)
            kept = np.concatenate((nearer, np.flatnonzero(distance == furthest)[: limit - len(nearer)]))
            rows, distance = rows[kept], distance[kept]
        return list(rows[np.lexsort((rows, distance))].tolist())

    @cached_property
    def _stages_failed(self) -> Array:
        return sum((failed.view(np.uint8) for failed in self.failed.values()), np.zeros(1, np.uint8))


def _by_stage(finding: Finding, stages: list[Stage[Any]]) -> Iterator[tuple[Stage[Any], Mask]]:
    other, takes = stages[0].except_where or (stages[0], None)
    if takes and (taken := takes(finding.faults[0], finding.operands)) is not False:
        yield from ((other, finding.failed & taken), (stages[0], finding.failed & ~taken))
    elif len(distinct := set(stages)) == 1:
        yield stages[0], finding.failed
    else:
        yield from ((each, np.array([False, *(s is each for s in stages)]).take(finding.codes)) for each in distinct)
