"""What the filters make of pods on a group's next node.

Judging every pod on every template in every step is most of a large plan's work. But what a node-local filter says
of a fresh node never changes, so that is asked once, of a line-up of all templates.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduling.autoscale.estimator import SPREAD
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.naming import node_names
from scheduling.diagnosis import node_entry
from scheduling.engine.arrays import Mask
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Judgement
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape
from scheduling.whatif.node_templates import NodeTemplate, free_names, own_labels
from scheduling.whatif.reach import filter_without_extenders, is_local, passing_local_filters


class Fit(NamedTuple):
    """Of a shape that fits a fresh node."""

    local: bool  # no filter looks at another node
    counts_empty_nodes: bool = False


class _Screening(NamedTuple):
    passes: Mask  # the node-local filters, for each node of the line-up
    local: bool


class FreshNodes:
    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, groups: Sequence[NodeGroup]) -> None:
        self._scheduler, self._snapshot = scheduler, snapshot
        self._line_up = without_nodes(snapshot)
        templates = [template for group in groups for template in group.templates]
        names = dict(zip(templates, free_names(snapshot, "template"), strict=False))
        self._line_up.update([made for template, name in names.items() for made in template.copy(name)])
        self._rows = {template: self._line_up.nodes.row_of[name] for template, name in names.items()}
        self._screenings: dict[Shape, _Screening] = {}
        self._local_in_cluster: dict[Shape, bool] = {}

    def forget_neighbours(self) -> None:
        """To be called once pods were placed that may bring rules of their own."""
        self._local_in_cluster.clear()

    def fitting(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, Fit]:
        passing = [pod for pod in pods if self._screening(pod).passes[self._rows[template]]]
        fits = {pod.shape: Fit(local=True) for pod in passing if self._is_local(pod)}
        for pod, judgement, row in self._judged(template, group, [pod for pod in passing if pod.shape not in fits]):
            if isinstance(judgement, Judgement) and judgement.matrix.feasible[row]:
                spreads = SPREAD in judgement.cycle.checks
                fits[pod.shape] = Fit(is_local(judgement), spreads and _may_count_empty_nodes(pod, template))
        return fits

    def objections(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, str]:
        """What the filters hold against each shape; empty where it fits."""
        found = {}
        for pod, judgement, row in self._judged(template, group, pods):
            if isinstance(judgement, SchedulingError):
                found[pod.shape] = str(judgement)
                continue
            node = self._snapshot.nodes.nodes[row]
            residents = self._snapshot.pods_on(node.name)
            failures = node_entry(judgement.matrix, row, pod, node, residents, self._scheduler.release)["failures"]
            found[pod.shape] = "; ".join(
                f"{f['reason']} ({f['detail']})" if f["detail"] else f["reason"] for f in failures
            )
        return found

    def _screening(self, pod: Pod) -> _Screening:
        if pod.shape not in self._screenings:
            screening = _Screening(np.ones(self._line_up.nodes.size, np.bool_), local=False)
            if isinstance(judgement := judged(self._scheduler, pod, self._line_up), Judgement):
                screening = _Screening(passing_local_filters(judgement), is_local(judgement))
            self._screenings[pod.shape] = screening
        return self._screenings[pod.shape]

    def _is_local(self, pod: Pod) -> bool:
        """Neither its own rules nor those of any pod in the cluster, or on a template, tie it to other nodes."""
        if not self._screening(pod).local:
            return False
        if pod.shape not in self._local_in_cluster:
            judgement = judged(self._scheduler, pod, self._snapshot)
            self._local_in_cluster[pod.shape] = isinstance(judgement, Judgement) and is_local(judgement)
        return self._local_in_cluster[pod.shape]

    def _judged(
        self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]
    ) -> Iterator[tuple[Pod, Judgement | SchedulingError, int]]:
        """One pod of each shape, while the snapshot has that node."""
        if not pods:
            return
        name = next(node_names(self._snapshot, group))
        with self._snapshot.trial():
            self._snapshot.update(template.copy(name))
            for pod in {pod.shape: pod for pod in pods}.values():
                yield pod, judged(self._scheduler, pod, self._snapshot), self._snapshot.nodes.row_of[name]


def without_nodes(snapshot: Snapshot) -> Snapshot:
    """Its other objects, with no node or pod. Adding a node there costs next to nothing."""
    return Snapshot(found for found in snapshot.objects() if isinstance(found, Resource))


def judged(scheduler: Scheduler, pod: Pod, snapshot: Snapshot) -> Judgement | SchedulingError:
    try:
        return filter_without_extenders(scheduler, pod, snapshot)
    except SchedulingError as error:
        return error


def _may_count_empty_nodes(pod: Pod, template: NodeTemplate) -> bool:
    """An empty node changes a spread by being a domain of its own, or through the pods that it starts with."""
    keys = {constraint.topology_key for constraint in pod.shape.spread_constraints if constraint.hard}
    is_the_profiles = not keys
    has_neighbours = any(other.namespace == pod.namespace for other in template.pods)
    return is_the_profiles or has_neighbours or not keys.isdisjoint(own_labels(template.node))
