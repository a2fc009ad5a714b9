"""Caches the filter results of the pending pods until a scale-up step could change them.

Spread over zones makes a plan of many small steps, and each affects few pods. Beyond a node and its pods,
PodTopologySpread and InterPodAffinity read only the domains and the pods that a selector links to this one.
If any other filter looks beyond one node for a pod, little of that pod's result outlasts a step.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.constraints import CrossNodeConstraints, Labels
from scheduling.controllers.node_cloning import NodeTemplate, own_labels
from scheduling.engine.arrays import Mask
from scheduling.engine.framework import Evaluation
from scheduling.engine.locality import passing_local_filters
from scheduling.engine.plugins.inter_pod_affinity import is_required_anti
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector


class Fit(NamedTuple):
    """How a shape fits a fresh node."""

    local: bool  # no filter looks at another node
    counts_empty_nodes: bool = False


@dataclass(slots=True, eq=False)
class CachedResults:
    """The cached results of pods with equal constraints. It is replaced when anything they depend on changes."""

    local: bool | None = None  # as in Fit, on the nodes that are present
    fits: dict[NodeTemplate, Fit | None] = field(default_factory=dict)  # for those that pass the node-local filters


class FilterResultCache:
    """Caches filter results. Tell it of every pod and node that is added; it is invalid once any is removed."""

    def __init__(self, snapshot: Snapshot, backlog: Backlog) -> None:
        self._snapshot, self._backlog = snapshot, backlog
        self._known: dict[CrossNodeConstraints, CachedResults] = {}
        self._for_now: dict[int, CachedResults] = defaultdict(CachedResults)  # for peers without known constraints
        self._refused: Mask = np.zeros(len(backlog.pods), np.bool_)  # by every node that is present
        self._roomless = self._refused.copy()  # by node-local filters alone, which no other pod can change
        self._selecting: dict[Selector, set[CrossNodeConstraints]] = defaultdict(set)
        self._labelled: dict[Labels, set[CrossNodeConstraints]] = defaultdict(set)
        self._spread_over: dict[str, set[CrossNodeConstraints]] = defaultdict(set)
        self._added: set[NodeTemplate] = set()
        self._nominees = len(snapshot.nominated)

    def of(self, position: int) -> CachedResults:
        """Returns the cached results of the pod at this position of the backlog, which its peers share."""
        ties = self._backlog.constraints[position]
        if ties is None:
            return self._for_now[self._backlog.peers.numbers.item(position)]
        if (known := self._known.get(ties)) is None:
            known = self._known[ties] = CachedResults()
            self._follow(ties)
        return known

    def refused(self) -> Mask:
        """Returns the pods that every existing node is known to reject."""
        return self._refused | self._roomless

    def note_refusal(self, position: int, evaluation: Evaluation) -> None:
        """Records that no node fits this pod, nor those that must fail as it does."""
        filters, everywhere = evaluation.matrix.filters, np.arange(len(evaluation.matrix.names))
        if not passing_local_filters(evaluation).any():
            local = [column for column in filters if column.plugin in NODE_LOCAL_FILTERS]
            self._roomless[self._backlog.failing_like(position, local, everywhere)] = True
        elif self._backlog.constraints[position] is not None:
            self.of(position)  # so that the refusal is forgotten with it
            self._refused[self._backlog.failing_like(position, filters, everywhere)] = True

    def nodes_added(self, template: NodeTemplate, passing: Mask) -> None:
        """Invalidates results after nodes were added. `passing` are the pods that may pass node-local filters there."""
        self._roomless &= ~passing
        peers = self._backlog.peers
        for position in peers.last_of_each(np.flatnonzero(passing & self._refused)):
            if self.of(position).fits.get(template, True):
                members = peers.class_of(position)
                self._refused[members] &= ~passing.take(members)
        # A template's first node may open any kind of domain, and a later one only those that are its own.
        for key in own_labels(template.node) if template in self._added else list(self._spread_over):
            self._forget(self._spread_over.pop(key, ()))
        self._added.add(template)
        self.pods_placed(template.pods)

    def pods_placed(self, pods: Iterable[Pod]) -> None:
        """Invalidates what these pods may affect. Ignoring namespaces and matchLabelKeys only invalidates more."""
        self._for_now.clear()
        if self._nominees != len(self._snapshot.nominated):
            self._nominees = len(self._snapshot.nominated)
            self._known.clear()
            self._refused[:] = self._roomless[:] = False
        shapes = {pod.shape for pod in pods}
        for labels in map(dict, {frozenset(shape.labels.items()) for shape in shapes}):
            for selector in [selector for selector in self._selecting if selector.matches(labels)]:
                self._forget(self._selecting.pop(selector))
        for repelling in {term.selector for shape in shapes for term in shape.affinity_terms if is_required_anti(term)}:
            for items in [items for items in self._labelled if repelling and repelling.matches(dict(items))]:
                self._forget(self._labelled.pop(items))

    def _follow(self, ties: CrossNodeConstraints) -> None:
        for selector in ties.selectors:
            self._selecting[selector].add(ties)
        for constraint in ties.constraints:
            self._spread_over[constraint.topology_key].add(ties)
        self._labelled[ties.labels].add(ties)

    def _forget(self, outdated: Iterable[CrossNodeConstraints]) -> None:
        peers = self._backlog.peers
        for ties in outdated:
            if self._known.pop(ties, None):
                self._refused[peers.members(peers.number_of[ties])] = False
