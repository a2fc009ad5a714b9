"""Runs the filters for pending pods on each group's next node.

Evaluating every pod on every template in every step is most of a large plan's work. A node-local filter's result on
a fresh node never changes, so it is computed once, on a snapshot with one node of each template.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduling.autoscale.estimator import SPREAD
from scheduling.autoscale.filter_cache import (
    CachedResults,
    CrossNodeConstraints,
    FilterResultCache,
    Fit,
    constraints_of,
)
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.naming import node_names
from scheduling.controllers.node_cloning import NodeTemplate, free_names, own_labels
from scheduling.diagnosis.node_entries import failure_entries
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Evaluation
from scheduling.engine.locality import filter_without_extenders, is_local, passing_local_filters
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape


class _Screening(NamedTuple):
    passes: Container[NodeTemplate]  # those on which it passes the node-local filters
    local: bool
    ties: CrossNodeConstraints | None


class TemplateFilter:
    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, groups: Sequence[NodeGroup]) -> None:
        self._scheduler, self._snapshot = scheduler, snapshot
        self._template_nodes = without_nodes(snapshot)
        templates = [template for group in groups for template in group.templates]
        names = dict(zip(templates, free_names(snapshot, "template"), strict=False))
        self._template_nodes.update([made for template, name in names.items() for made in template.copy(name)])
        self._rows = {template: self._template_nodes.nodes.row_of[name] for template, name in names.items()}
        self._screenings: dict[Shape, _Screening] = {}
        self._ties: dict[
            CrossNodeConstraints | None, CrossNodeConstraints | None
        ] = {}  # one of each, so that look-ups compare by identity

    def ties(self, pod: Pod) -> CrossNodeConstraints | None:
        return self._screening(pod).ties

    def passing(self, template: NodeTemplate, pods: Iterable[Pod]) -> list[Pod]:
        """Returns the pods that pass the node-local filters on a fresh node of this template."""
        screened = self._screenings.get
        return [pod for pod in pods if template in (screened(pod.shape) or self._screening(pod)).passes]

    def fitting(
        self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod], recall: FilterResultCache
    ) -> dict[Shape, Fit]:
        passing = {pod.shape: pod for pod in self.passing(template, pods)}
        known = {shape: recall.of(pod) for shape, pod in passing.items()}
        unasked: dict[CachedResults, Pod] = {}
        for shape, pod in passing.items():
            if self._is_local(pod, known[shape]):
                known[shape].fits[template] = Fit(local=True)
            elif template not in known[shape].fits:
                unasked[known[shape]] = pod
        for pod, evaluation, row in self._evaluated(template, group, list(unasked.values())):
            fit = None
            if isinstance(evaluation, Evaluation) and evaluation.matrix.feasible[row]:
                spreads = SPREAD in evaluation.cycle.checks
                fit = Fit(is_local(evaluation), spreads and _may_count_empty_nodes(pod, template))
            known[pod.shape].fits[template] = fit
        return {shape: fit for shape in passing if (fit := known[shape].fits[template])}

    def objections(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, str]:
        """Returns, for each shape, why the filters reject it on a fresh node, or "" if it fits."""
        found = {}
        for pod, evaluation, row in self._evaluated(template, group, pods):
            if isinstance(evaluation, SchedulingError):
                found[pod.shape] = str(evaluation)
                continue
            node = self._snapshot.nodes.nodes[row]
            with_pods = NodeWithPods(node, self._snapshot.pods_on(node.name), self._scheduler.release)
            failures = failure_entries(evaluation.matrix, row, pod, with_pods)
            found[pod.shape] = "; ".join(f"{f.reason} ({f.detail!s})" if f.detail else f.reason for f in failures)
        return found

    def _screening(self, pod: Pod) -> _Screening:
        if pod.shape not in self._screenings:
            screening = _Screening(self._rows, local=False, ties=None)
            if isinstance(evaluation := try_filters(self._scheduler, pod, self._template_nodes), Evaluation):
                passes = passing_local_filters(evaluation)
                templates = {template for template, row in self._rows.items() if passes[row]}
                ties = constraints_of(evaluation, self._scheduler.framework_for(pod))
                screening = _Screening(templates, is_local(evaluation), self._ties.setdefault(ties, ties))
            self._screenings[pod.shape] = screening
        return self._screenings[pod.shape]

    def _is_local(self, pod: Pod, known: CachedResults) -> bool:
        """Returns whether no rule, of this pod or of any in the cluster or on a template, involves other nodes."""
        if not self._screening(pod).local:
            return False
        if known.local is None:
            evaluation = try_filters(self._scheduler, pod, self._snapshot)
            known.local = isinstance(evaluation, Evaluation) and is_local(evaluation)
        return known.local

    def _evaluated(
        self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]
    ) -> Iterator[tuple[Pod, Evaluation | SchedulingError, int]]:
        """Yields (pod, evaluation, row) for one pod of each shape, while the snapshot holds a fresh node."""
        if not pods:
            return
        name = next(node_names(self._snapshot, group))
        with self._snapshot.trial():
            self._snapshot.update(template.copy(name))
            for pod in {pod.shape: pod for pod in pods}.values():
                yield pod, try_filters(self._scheduler, pod, self._snapshot), self._snapshot.nodes.row_of[name]


def without_nodes(snapshot: Snapshot) -> Snapshot:
    """Returns a snapshot of all but the nodes and pods. Adding a node to it costs next to nothing."""
    return Snapshot(found for found in snapshot.objects() if isinstance(found, Resource))


def try_filters(scheduler: Scheduler, pod: Pod, snapshot: Snapshot) -> Evaluation | SchedulingError:
    try:
        return filter_without_extenders(scheduler, pod, snapshot)
    except SchedulingError as error:
        return error


def _may_count_empty_nodes(pod: Pod, template: NodeTemplate) -> bool:
    """Returns whether an empty node can change the pod's spread: as a new domain, or through its starting pods."""
    keys = {constraint.topology_key for constraint in pod.shape.spread_constraints if constraint.hard}
    is_the_profiles = not keys
    has_neighbours = any(other.namespace == pod.namespace for other in template.pods)
    return is_the_profiles or has_neighbours or not keys.isdisjoint(own_labels(template.node))
