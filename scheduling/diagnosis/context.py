"""One pod's verdicts together with the cluster that they were made against, and what a topic makes of them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, cast

import numpy as np

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.remedy import Remedy
from scheduling.diagnosis.stages import Description, F, Stage, StageAnalysis, Stages
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure, Matrix
from scheduling.engine.demand import demand_of
from scheduling.engine.memo import Memo
from scheduling.engine.node_table import NodeTable
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.engine.verdict import Fault, Finding
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.text.references import Piece, Text


@dataclass(frozen=True, eq=False)
class DiagnosisContext:
    pod: Pod
    matrix: Matrix
    snapshot: Snapshot
    scheduler: Scheduler
    known: Memo  # what depends only on the nodes and their pods, so that contexts can share it
    stages: Stages
    whole: Snapshot  # with every node, where `snapshot` may show only those that a fix changes
    _checks: dict[str, object] = field(default_factory=dict, init=False)

    @cached_property
    def analysis(self) -> StageAnalysis:
        return StageAnalysis(self.matrix, self.stages)

    @property
    def table(self) -> NodeTable:
        return self.snapshot.nodes

    @property
    def requests(self) -> dict[str, int]:
        return demand_of(self.pod.shape, self.scheduler.release.accounting).requests

    def node(self, row: int) -> Node:
        return self.table.nodes[row]

    def with_pods(self, row: int) -> NodeWithPods:
        """Returns the node with its pods, and with the nominated pods whose place this pod must leave free."""
        node, release = self.table.nodes[row], self.scheduler.release
        host = self.known.get(row, lambda: NodeWithPods(node, self.snapshot.pods_on(node.name), release))
        ahead = self.scheduler.nominees(self.pod, self.snapshot).on(node.name) if self.snapshot.nominated else ()
        return NodeWithPods(node, (*host.pods, *ahead), release) if ahead else host

    def findings(self, *kinds: type[Fault]) -> list[Finding]:
        findings = (finding for column in self.matrix.filters for finding in column.findings)
        return [finding for finding in findings if isinstance(finding.faults[0], kinds)]

    def failures(self, row: int, stage: Stage[F]) -> list[Failure[F]]:
        return cast(list[Failure[F]], [each for each in self.matrix.failures(row) if self.stages.of(each) is stage])

    def describe(self, failure: Failure[Fault], row: int) -> Description:
        return self.stages.describe(failure, self.pod, self.with_pods(row))

    def objections(self, row: int, but: Stage[Any] | None = None) -> Text:
        """Returns a node's failures as a short clause. Those left out of it are the easiest to overcome."""
        failures = sorted(self.matrix.failures(row), key=lambda failure: self.stages.of(failure).position)
        described = (self.describe(failure, row) for failure in failures if self.stages.of(failure) is not but)
        clauses = list(dict.fromkeys(Text(each.brief or each.summary) for each in described))
        return Text.join("; ", (*clauses[:2], f"and {len(clauses) - 2} more" if len(clauses) > 2 else ""))

    def named(self, nodes: Mask, limit: int = 3) -> Text:
        rows = np.flatnonzero(nodes)
        return Text.listing([self.node(row) for row in rows[:limit].tolist()], limit, len(rows))

    def counted_by(self, tally: Tally, among: Mask | None = None) -> Iterator[Pod]:
        """Yields the placed pods behind a tally, node by node, so that taking a few stays cheap."""
        holding = self.snapshot.tally(tally) > 0
        for row in np.flatnonzero(holding if among is None else holding & among):
            yield from (pod for pod in self.with_pods(int(row)).pods if pod.node_name and tally.amount(pod.shape))

    def check_of(self, plugin: str) -> object:
        """Prepares a plugin's filter again for the counts behind its verdicts. Returns None if all nodes pass."""
        if plugin not in self._checks and any(c.plugin == plugin and c.findings for c in self.matrix.filters):
            cycle = self.scheduler.cycle(self.pod, self.snapshot)
            self._checks[plugin] = self.scheduler.framework_for(self.pod).plugins[plugin].pre_filter(cycle)
        return self._checks.get(plugin)


@dataclass(frozen=True)
class Topic(Generic[F]):
    """What is said and done about one stage."""

    stage: Stage[F]
    # Given the nodes that reach the stage, all of which it rejects, and the row of the closest.
    cause: Callable[[DiagnosisContext, Mask, int], Cause]
    remedies: Callable[[DiagnosisContext, int, Failure[F]], Iterable[Remedy]] = lambda context, row, failure: ()
    # Whether a fresh copy of the row's node would have this fault too, if given the labels that the pod wants.
    stays_on_a_copy: Callable[[DiagnosisContext, int, F, Collection[str]], bool] = lambda *_: True
    # Advice that the engine cannot try, given the nodes that this stage alone rejects, or that it decides on.
    next_steps: Callable[[DiagnosisContext, Mask], Iterable[Piece]] = lambda context, among: ()
