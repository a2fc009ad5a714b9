"""One pod's verdicts together with the cluster that they were made against."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scheduling.diagnosis.details import describe
from scheduling.diagnosis.host import Host
from scheduling.diagnosis.stages import Stage, Survey, stage_of_failure
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure, Matrix
from scheduling.engine.demand import demand_of
from scheduling.engine.memo import Memo
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugins.inter_pod_affinity import AffinityCheck
from scheduling.engine.plugins.pod_topology_spread import Skew, SpreadCheck
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.engine.verdict import Finding
from scheduling.kube.pod import Pod
from scheduling.text.words import listing


@dataclass(frozen=True, eq=False)
class Case:
    pod: Pod
    matrix: Matrix
    snapshot: Snapshot
    scheduler: Scheduler
    known: Memo  # what depends only on the nodes and their pods, so that cases can share it

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.matrix)

    @property
    def table(self) -> NodeTable:
        return self.snapshot.nodes

    @property
    def requests(self) -> dict[str, int]:
        return demand_of(self.pod.shape, self.scheduler.release.accounting).requests

    @cached_property
    def skews(self) -> list[Skew]:
        check = self._prepared("PodTopologySpread")
        return list(check.skews) if isinstance(check, SpreadCheck) else []

    @cached_property
    def affinity(self) -> AffinityCheck | None:
        check = self._prepared("InterPodAffinity")
        return check if isinstance(check, AffinityCheck) else None

    def host(self, row: int) -> Host:
        """With the nominated pods whose place this pod must leave free."""
        node, release = self.table.nodes[row], self.scheduler.release
        host = self.known.get(row, lambda: Host(node, self.snapshot.pods_on(node.name), release))
        ahead = self.scheduler.nominees(self.pod, self.snapshot).on(node.name) if self.snapshot.nominated else ()
        return Host(node, (*host.pods, *ahead), release) if ahead else host

    def findings(self, plugin: str) -> list[Finding]:
        return [finding for column in self.matrix.filters if column.plugin == plugin for finding in column.findings]

    def failures(self, row: int, stage: Stage) -> list[Failure]:
        return [failure for failure in self.matrix.failures(row) if stage_of_failure(failure) is stage]

    def detail(self, failure: Failure, row: int) -> str:
        return str(describe(failure, self.pod, self.host(row))["detail"])

    def named(self, nodes: Mask, limit: int = 3) -> str:
        rows = np.flatnonzero(nodes)
        return listing([self.matrix.names[row] for row in rows[:limit].tolist()], limit, len(rows))

    def counted_by(self, tally: Tally, among: Mask | None = None) -> Iterator[Pod]:
        """The placed pods behind a tally, node by node, so that taking a few stays cheap."""
        holding = self.snapshot.tally(tally) > 0
        for row in np.flatnonzero(holding if among is None else holding & among):
            yield from (pod for pod in self.host(int(row)).pods if pod.node_name and tally.amount(pod.shape))

    def _prepared(self, plugin: str) -> object:
        """A matrix keeps only verdicts, so the plugin is asked again for the counts behind them."""
        if not self.findings(plugin):
            return None
        cycle = self.scheduler.cycle(self.pod, self.snapshot)
        return self.scheduler.framework_for(self.pod).plugins[plugin].pre_filter(cycle)
