"""Caches the filter results of the pending pods until a scale-up step could change them.

Spread over zones makes a plan of many small steps, and each affects few pods. Beyond a node and its pods,
PodTopologySpread and InterPodAffinity read only the domains and the pods that a selector links to this one.
If any other filter looks beyond one node for a pod, little of that pod's result outlasts a step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from scheduling.autoscale.estimator import SPREAD
from scheduling.controllers.node_cloning import NodeTemplate, own_labels
from scheduling.engine.framework import Evaluation, Framework
from scheduling.engine.plugin import InTreePlugin
from scheduling.engine.plugins.inter_pod_affinity import InterPodAffinity, is_required_anti
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.placement import AffinityTerm, NodeRules, SpreadConstraint
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape
from scheduling.kube.taints import Toleration

_FOLLOWED = NODE_LOCAL_FILTERS | {SPREAD, InterPodAffinity.name}
_Labels = frozenset[tuple[str, str]]


class CrossNodeConstraints(Struct, frozen=True, cache_hash=True):
    """All that PodTopologySpread and InterPodAffinity read of a pod. It does not depend on requests."""

    scheduler_name: str
    namespace: str
    labels: _Labels
    terms: tuple[AffinityTerm, ...]
    constraints: tuple[SpreadConstraint, ...]
    node_rules: NodeRules
    tolerations: tuple[Toleration, ...]


def constraints_of(evaluation: Evaluation, framework: Framework) -> CrossNodeConstraints | None:
    """Returns the pod's cross-node constraints, or None if some other rule may depend on other nodes."""
    checks, shape = evaluation.cycle.checks, evaluation.cycle.pod.shape
    spreads_by_profile = SPREAD in checks and not shape.spread_constraints
    if spreads_by_profile or evaluation.pre_filtered.rejection is not None or not checks.keys() <= _FOLLOWED:
        return None
    filters = (*framework.profile.points.get("preFilter", ()), *framework.profile.points.get("filter", ()))
    if not all(isinstance(framework.plugins[name], InTreePlugin) for name in filters):
        return None  # an out-of-tree plugin may skip a pod now and evaluate it later
    return CrossNodeConstraints(
        shape.scheduler_name,
        shape.namespace,
        frozenset(shape.labels.items()),
        tuple(term for term in shape.affinity_terms if term.weight is None),
        tuple(constraint for constraint in shape.spread_constraints if constraint.hard),
        shape.node_rules,
        shape.tolerations,
    )


class Fit(NamedTuple):
    """How a shape fits a fresh node."""

    local: bool  # no filter looks at another node
    counts_empty_nodes: bool = False


@dataclass(slots=True, eq=False)
class CachedResults:
    """The cached results of pods with equal constraints. It is replaced when anything they depend on changes."""

    local: bool | None = None  # as in Fit, on the nodes that are present
    fits: dict[NodeTemplate, Fit | None] = field(default_factory=dict)  # for those that pass the node-local filters
    refused: set[Shape] = field(default_factory=set)  # by every node that is present


class FilterResultCache:
    """Caches filter results. Tell it of every pod and node that is added; it is invalid once any is removed."""

    def __init__(self, snapshot: Snapshot, ties: Callable[[Pod], CrossNodeConstraints | None]) -> None:
        self._snapshot, self._ties = snapshot, ties
        self._known: dict[CrossNodeConstraints, CachedResults] = {}
        self._for_now: dict[Shape | str, CachedResults] = defaultdict(CachedResults)  # for pods without a cache key
        self._roomless: set[Shape] = set()
        self._selecting: dict[Selector, set[CrossNodeConstraints]] = defaultdict(set)
        self._labelled: dict[_Labels, set[CrossNodeConstraints]] = defaultdict(set)
        self._spread_over: dict[str, set[CrossNodeConstraints]] = defaultdict(set)
        self._added: set[NodeTemplate] = set()
        self._nominees = len(snapshot.nominated)

    def of(self, pod: Pod) -> CachedResults:
        """Returns the pod's cached results. A nominated pod has its own, as it does not count against itself."""
        ties = None if pod.nominated_node else self._ties(pod)
        if ties is None:
            return self._for_now[pod.key if pod.nominated_node else pod.shape]
        if (known := self._known.get(ties)) is None:
            known = self._known[ties] = CachedResults()
            self._follow(ties)
        return known

    def is_refused(self, pod: Pod) -> bool:
        """Returns whether every existing node is known to reject the pod."""
        return (pod.shape in self._roomless and not pod.nominated_node) or pod.shape in self.of(pod).refused

    def note_refusal(self, pod: Pod, roomless: bool) -> None:
        """Records that no node fits. `roomless` means that node-local filters alone say so, which no pod changes."""
        self.of(pod).refused.add(pod.shape)
        if roomless:
            self._roomless.add(pod.shape)

    def nodes_added(self, template: NodeTemplate, passing: Iterable[Pod]) -> None:
        """Invalidates results after nodes were added. `passing` are the pods that pass node-local filters there."""
        for pod in passing:
            self._roomless.discard(pod.shape)
            if (known := self.of(pod)).fits.get(template, True):
                known.refused.discard(pod.shape)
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
            self._roomless.clear()
        shapes = {pod.shape for pod in pods}
        for labels in map(dict, {frozenset(shape.labels.items()) for shape in shapes}):
            for selector in [selector for selector in self._selecting if selector.matches(labels)]:
                self._forget(self._selecting.pop(selector))
        for repelling in {term.selector for shape in shapes for term in shape.affinity_terms if is_required_anti(term)}:
            for items in [items for items in self._labelled if repelling and repelling.matches(dict(items))]:
                self._forget(self._labelled.pop(items))

    def _follow(self, ties: CrossNodeConstraints) -> None:
        selectors = [term.selector for term in ties.terms] + [constraint.selector for constraint in ties.constraints]
        for selector in filter(None, selectors):
            self._selecting[selector].add(ties)
        for constraint in ties.constraints:
            self._spread_over[constraint.topology_key].add(ties)
        self._labelled[ties.labels].add(ties)

    def _forget(self, outdated: Iterable[CrossNodeConstraints]) -> None:
        for ties in outdated:
            self._known.pop(ties, None)
