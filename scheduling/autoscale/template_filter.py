"""Runs the filters for pending pods on each group's next node.

Evaluating every pod on every template in every step is most of a large plan's work. A node-local filter's result on
a fresh node never changes, so it is computed once, on a snapshot with one node of each template.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np

from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.constraints import (
    CROSS_NODE,
    DECIDED_BY_CONSTRAINTS,
    SPREAD,
    CrossNodeConstraints,
    constraints_of,
    keys_in,
)
from scheduling.autoscale.filter_cache import CachedResults, FilterResultCache, Fit
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.naming import node_names
from scheduling.controllers.node_cloning import NodeTemplate, free_names, own_labels
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.topics import STAGES
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import FilterColumn
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Evaluation
from scheduling.engine.locality import filter_without_extenders, is_local, passing_local_filters
from scheduling.engine.plugins.inter_pod_affinity import is_required_anti
from scheduling.engine.plugins.pod_topology_spread import SpreadCheck
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape


class _Screening(NamedTuple):
    passes: Container[NodeTemplate]  # those on which it passes the node-local filters
    local: bool
    ties: CrossNodeConstraints | None
    own_failures: Mapping[str, FilterColumn]  # by plugin, where the constraints do not decide; by the templates' rows


class TemplateFilter:
    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, groups: Sequence[NodeGroup]) -> None:
        self._scheduler, self._snapshot = scheduler, snapshot
        self._template_nodes = without_nodes(snapshot)
        templates = [template for group in groups for template in group.templates]
        names = dict(zip(templates, free_names(snapshot, "template"), strict=False))
        self._template_nodes.update([made for template, name in names.items() for made in template.copy(name)])
        self._rows = {template: self._template_nodes.nodes.row_of[name] for template, name in names.items()}
        self._screenings: dict[Shape, _Screening] = {}
        # One of each, so that look-ups compare by identity.
        self._ties: dict[CrossNodeConstraints | None, CrossNodeConstraints | None] = {}
        self._starting = {pod.shape for template in templates for pod in template.pods}
        self._own_labels = {key for template in templates for key in own_labels(template.node)}
        self._indifferent: dict[CrossNodeConstraints, bool] = {}

    def backlog(self, pods: Sequence[Pod]) -> Backlog:
        """Returns a backlog of these pods, which is valid while only they and the templates' pods are added."""
        snapshot = self._snapshot
        shapes = {pod.shape for pod in chain(pods, snapshot.nominated.values())} | self._starting
        terms = chain(snapshot.placed.terms(), *(shape.affinity_terms for shape in shapes))
        keys = keys_in(term.selector for term in terms if is_required_anti(term))
        narrowed: dict[CrossNodeConstraints, CrossNodeConstraints | None] = {}

        def constraints(pod: Pod) -> CrossNodeConstraints | None:
            if (whole := self._screening(pod).ties) is None:
                return None
            if whole not in narrowed:
                read = whole.narrowed(keys, bool(snapshot.nominated))
                narrowed[whole] = self._ties.setdefault(read, read)
            return narrowed[whole]

        return Backlog(self._scheduler, pods, constraints)

    def passing(self, template: NodeTemplate, pods: Sequence[Pod]) -> Mask:
        """Returns the pods that pass the node-local filters on a fresh node of this template."""
        screened = self._screenings.get
        return np.array([template in (screened(pod.shape) or self._screening(pod)).passes for pod in pods], np.bool_)

    def evaluate_together(
        self, samples: Mapping[NodeTemplate, Sequence[int]], backlog: Backlog, recall: FilterResultCache
    ) -> None:
        """Caches what `fitting` would find, with one evaluation of a pod for all templates. It leaves out the pods
        whose result on one fresh node may depend on another."""
        unasked: dict[CachedResults, tuple[Pod, list[NodeTemplate]]] = {}
        for template, positions in samples.items():
            for position in self._unasked(template, positions, backlog, recall):
                if (ties := backlog.constraints[position]) and self._is_indifferent_to_empty_nodes(ties):
                    unasked.setdefault(recall.of(position), (backlog.pods[position], []))[1].append(template)
        if not unasked:
            return
        snapshot, asked = self._snapshot, dict.fromkeys(each for _, some in unasked.values() for each in some)
        names = dict(zip(asked, free_names(snapshot, "template"), strict=False))
        with snapshot.trial():
            snapshot.update([made for template, name in names.items() for made in template.copy(name)])
            older = ~snapshot.nodes.named(names.values())
            for known, (pod, templates) in unasked.items():
                evaluation = try_filters(self._scheduler, pod, snapshot, CROSS_NODE)
                if isinstance(evaluation, Evaluation) and _has_every_domain_among(older, evaluation):
                    for template in templates:
                        known.fits[template] = _fit(evaluation, snapshot.nodes.row_of[names[template]], template)

    def fitting(
        self, template: NodeTemplate, name: str, positions: Sequence[int], backlog: Backlog, recall: FilterResultCache
    ) -> dict[int, Fit]:
        """Returns how those pods of the backlog fit that pass every filter on a fresh node of this name.

        All must pass the node-local filters.
        """
        if unasked := self._unasked(template, positions, backlog, recall):
            with self._fresh_node(template, name) as row:
                for position in unasked:
                    only = CROSS_NODE if backlog.constraints[position] else None
                    evaluation = try_filters(self._scheduler, backlog.pods[position], self._snapshot, only)
                    recall.of(position).fits[template] = _fit(evaluation, row, template)
        return {position: fit for position in positions if (fit := recall.of(position).fits[template])}

    def objections(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, str]:
        """Returns, for each shape, why the filters reject it on a fresh node, or "" if it fits."""
        if not pods:
            return {}
        found, snapshot = {}, self._snapshot
        shared: dict[CrossNodeConstraints, dict[str, list[str]]] = {}
        with self._fresh_node(template, next(node_names(snapshot, group))) as row:
            node = snapshot.nodes.nodes[row]
            with_pods = NodeWithPods(node, snapshot.pods_on(node.name), self._scheduler.release)
            for shape, pod in {pod.shape: pod for pod in pods}.items():
                screening = self._screening(pod)
                if screening.ties in shared:
                    own = screening.own_failures.items()
                    told = {plugin: _told(column, self._rows[template], pod, with_pods) for plugin, column in own}
                    told = shared[screening.ties] | told
                elif isinstance(evaluation := try_filters(self._scheduler, pod, snapshot), Evaluation):
                    told = {column.plugin: _told(column, row, pod, with_pods) for column in evaluation.matrix.filters}
                    if screening.ties:
                        shared[screening.ties] = {p: told[p] if p in DECIDED_BY_CONSTRAINTS else [] for p in told}
                else:
                    told = {"": [str(evaluation)]}
                found[shape] = "; ".join(chain.from_iterable(told.values()))
        return found

    def _unasked(
        self, template: NodeTemplate, positions: Sequence[int], backlog: Backlog, recall: FilterResultCache
    ) -> list[int]:
        """Returns the pods that need an evaluation on the template. Those that look at no other node need none."""
        unasked = []
        for position in positions:
            if template not in (known := recall.of(position)).fits:
                if self._is_local(backlog.pods[position], known):
                    known.fits[template] = Fit(local=True)
                else:
                    unasked.append(position)
        return unasked

    def _is_indifferent_to_empty_nodes(self, ties: CrossNodeConstraints) -> bool:
        """Returns whether a fresh node matters to such a pod elsewhere only if it is the first of its zone or so."""
        if ties not in self._indifferent:
            has_own_domains = any(constraint.topology_key in self._own_labels for constraint in ties.constraints)
            is_tied = any(ties.counts(shape) or ties.may_be_repelled_by(shape) for shape in self._starting)
            self._indifferent[ties] = not (has_own_domains or is_tied)
        return self._indifferent[ties]

    def _screening(self, pod: Pod) -> _Screening:
        if pod.shape not in self._screenings:
            screening = _Screening(self._rows, local=False, ties=None, own_failures={})
            if isinstance(evaluation := try_filters(self._scheduler, pod, self._template_nodes), Evaluation):
                passes = passing_local_filters(evaluation)
                templates = {template for template, row in self._rows.items() if passes[row]}
                ties = constraints_of(evaluation, self._scheduler.framework_for(pod))
                columns = evaluation.matrix.filters if ties else ()
                own = {c.plugin: c for c in columns if c.findings and c.plugin not in DECIDED_BY_CONSTRAINTS}
                screening = _Screening(templates, is_local(evaluation), self._ties.setdefault(ties, ties), own)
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

    @contextmanager
    def _fresh_node(self, template: NodeTemplate, name: str) -> Iterator[int]:
        """Adds a node of the template for the length of the block, and gives its row."""
        with self._snapshot.trial():
            self._snapshot.update(template.copy(name))
            yield self._snapshot.nodes.row_of[name]


def without_nodes(snapshot: Snapshot) -> Snapshot:
    """Returns a snapshot of all but the nodes and pods. Adding a node to it costs next to nothing."""
    return Snapshot(found for kind in sorted(snapshot.kinds) for found in snapshot.all(kind))


def try_filters(
    scheduler: Scheduler, pod: Pod, snapshot: Snapshot, only: frozenset[str] | None = None
) -> Evaluation | SchedulingError:
    try:
        return filter_without_extenders(scheduler, pod, snapshot, only)
    except SchedulingError as error:
        return error


def _fit(evaluation: Evaluation | SchedulingError, row: int, template: NodeTemplate) -> Fit | None:
    if not isinstance(evaluation, Evaluation) or not evaluation.matrix.feasible[row]:
        return None
    cycle = evaluation.cycle
    return Fit(is_local(evaluation), SPREAD in cycle.checks and _may_count_empty_nodes(cycle.pod, template))


def _told(column: FilterColumn, row: int, pod: Pod, node: NodeWithPods) -> list[str]:
    details = ((failure.fault.reason, STAGES.describe(failure, pod, node).text) for failure in column.failures(row))
    return [f"{reason} ({detail!s})" if detail else reason for reason, detail in details]


def _has_every_domain_among(nodes: Mask, evaluation: Evaluation) -> bool:
    """Returns whether each domain that the pod spreads over would exist with these nodes alone."""
    check = evaluation.cycle.checks.get(SPREAD)
    return not isinstance(check, SpreadCheck) or all(
        np.count_nonzero(np.bincount(skew.topology.codes[skew.contributors.nodes & nodes]))
        == len(skew.contributors.domains)
        for skew in check.skews
    )


def _may_count_empty_nodes(pod: Pod, template: NodeTemplate) -> bool:
    """Returns whether an empty node can change the pod's spread: as a new domain, or through its starting pods."""
    keys = {constraint.topology_key for constraint in pod.shape.spread_constraints if constraint.hard}
    is_the_profiles = not keys
    has_neighbours = any(other.namespace == pod.namespace for other in template.pods)
    return is_the_profiles or has_neighbours or not keys.isdisjoint(own_labels(template.node))
