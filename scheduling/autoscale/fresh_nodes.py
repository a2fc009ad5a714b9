"""What the filters make of pods on a group's next node.

Judging every pod on every template in every step is most of a large plan's work. But what a node-local filter says
of a fresh node never changes, so that is asked once, of a line-up of all templates.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduling.autoscale.estimator import SPREAD
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.naming import node_names
from scheduling.autoscale.recall import Fit, Known, Recall, Ties, ties_of
from scheduling.controllers.node_cloning import NodeTemplate, free_names, own_labels
from scheduling.diagnosis.node_entries import failure_entries
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Judgement
from scheduling.engine.locality import filter_without_extenders, is_local, passing_local_filters
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape


class _Screening(NamedTuple):
    passes: Container[NodeTemplate]  # those on which it passes the node-local filters
    local: bool
    ties: Ties | None


class FreshNodes:
    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, groups: Sequence[NodeGroup]) -> None:
        self._scheduler, self._snapshot = scheduler, snapshot
        self._line_up = without_nodes(snapshot)
        templates = [template for group in groups for template in group.templates]
        names = dict(zip(templates, free_names(snapshot, "template"), strict=False))
        self._line_up.update([made for template, name in names.items() for made in template.copy(name)])
        self._rows = {template: self._line_up.nodes.row_of[name] for template, name in names.items()}
        self._screenings: dict[Shape, _Screening] = {}
        self._ties: dict[Ties | None, Ties | None] = {}  # one of each, so that look-ups compare by identity

    def ties(self, pod: Pod) -> Ties | None:
        return self._screening(pod).ties

    def passing(self, template: NodeTemplate, pods: Iterable[Pod]) -> list[Pod]:
        """Those that pass the node-local filters."""
        screened = self._screenings.get
        return [pod for pod in pods if template in (screened(pod.shape) or self._screening(pod)).passes]

    def fitting(
        self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod], recall: Recall
    ) -> dict[Shape, Fit]:
        passing = {pod.shape: pod for pod in self.passing(template, pods)}
        known = {shape: recall.of(pod) for shape, pod in passing.items()}
        unasked: dict[Known, Pod] = {}
        for shape, pod in passing.items():
            if self._is_local(pod, known[shape]):
                known[shape].fits[template] = Fit(local=True)
            elif template not in known[shape].fits:
                unasked[known[shape]] = pod
        for pod, judgement, row in self._judged(template, group, list(unasked.values())):
            fit = None
            if isinstance(judgement, Judgement) and judgement.matrix.feasible[row]:
                spreads = SPREAD in judgement.cycle.checks
                fit = Fit(is_local(judgement), spreads and _may_count_empty_nodes(pod, template))
            known[pod.shape].fits[template] = fit
        return {shape: fit for shape in passing if (fit := known[shape].fits[template])}

    def objections(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, str]:
        """What the filters hold against each shape; empty where it fits."""
        found = {}
        for pod, judgement, row in self._judged(template, group, pods):
            if isinstance(judgement, SchedulingError):
                found[pod.shape] = str(judgement)
                continue
            node = self._snapshot.nodes.nodes[row]
            with_pods = NodeWithPods(node, self._snapshot.pods_on(node.name), self._scheduler.release)
            failures = failure_entries(judgement.matrix, row, pod, with_pods)
            found[pod.shape] = "; ".join(f"{f.reason} ({f.detail!s})" if f.detail else f.reason for f in failures)
        return found

    def _screening(self, pod: Pod) -> _Screening:
        if pod.shape not in self._screenings:
            screening = _Screening(self._rows, local=False, ties=None)
            if isinstance(judgement := judged(self._scheduler, pod, self._line_up), Judgement):
                passes = passing_local_filters(judgement)
                templates = {template for template, row in self._rows.items() if passes[row]}
                ties = ties_of(judgement, self._scheduler.framework_for(pod))
                screening = _Screening(templates, is_local(judgement), self._ties.setdefault(ties, ties))
            self._screenings[pod.shape] = screening
        return self._screenings[pod.shape]

    def _is_local(self, pod: Pod, known: Known) -> bool:
        """Neither its own rules nor those of any pod in the cluster, or on a template, tie it to other nodes."""
        if not self._screening(pod).local:
            return False
        if known.local is None:
            judgement = judged(self._scheduler, pod, self._snapshot)
            known.local = isinstance(judgement, Judgement) and is_local(judgement)
        return known.local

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
