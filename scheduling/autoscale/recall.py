"""What the filters said of the waiting pods, kept until a step could change it.

Spread over zones makes a plan of many small steps, and each concerns few of the waiting pods. Beyond a node and its
pods, PodTopologySpread and InterPodAffinity read only the domains and the pods that a selector ties to this one.
For a pod that any other filter judges from afar, little outlasts a step.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from scheduling.autoscale.estimator import SPREAD
from scheduling.controllers.node_cloning import NodeTemplate, own_labels
from scheduling.engine.framework import Framework, Judgement
from scheduling.engine.plugin import InTreePlugin
from scheduling.engine.plugins.inter_pod_affinity import InterPodAffinity, repels
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.placement import AffinityTerm, NodeRules, SpreadConstraint
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape
from scheduling.kube.taints import Toleration

_FOLLOWED = NODE_LOCAL_FILTERS | {SPREAD, InterPodAffinity.name}
_Labels = frozenset[tuple[str, str]]


class Ties(Struct, frozen=True, cache_hash=True):
    """All that those two filters read of a pod. Pods that differ only in their requests, say, have the same."""

    scheduler_name: str
    namespace: str
    labels: _Labels
    terms: tuple[AffinityTerm, ...]
    constraints: tuple[SpreadConstraint, ...]
    node_rules: NodeRules
    tolerations: tuple[Toleration, ...]


def ties_of(judgement: Judgement, framework: Framework) -> Ties | None:
    """None if something else may bind the pod to other nodes."""
    checks, shape = judgement.cycle.checks, judgement.cycle.pod.shape
    spreads_by_profile = SPREAD in checks and not shape.spread_constraints
    if spreads_by_profile or judgement.pre_filtered.rejection is not None or not checks.keys() <= _FOLLOWED:
        return None
    filters = (*framework.profile.points.get("preFilter", ()), *framework.profile.points.get("filter", ()))
    if not all(isinstance(framework.plugins[name], InTreePlugin) for name in filters):
        return None  # such a plugin may skip a pod now and judge it later
    return Ties(
        shape.scheduler_name,
        shape.namespace,
        frozenset(shape.labels.items()),
        tuple(term for term in shape.affinity_terms if term.weight is None),
        tuple(constraint for constraint in shape.spread_constraints if constraint.hard),
        shape.node_rules,
        shape.tolerations,
    )


class Fit(NamedTuple):
    """Of a shape that fits a fresh node."""

    local: bool  # no filter looks at another node
    counts_empty_nodes: bool = False


@dataclass(slots=True, eq=False)
class Known:
    """Of the pods with some ties. While it is the same object, nothing that they are tied to has changed."""

    local: bool | None = None  # as in Fit, on the nodes that are present
    fits: dict[NodeTemplate, Fit | None] = field(default_factory=dict)  # for those that pass the node-local filters
    refused: set[Shape] = field(default_factory=set)  # by every node that is present


class Recall:
    """It must be told of every pod and node that joins the snapshot, and holds only while none leaves."""

    def __init__(self, snapshot: Snapshot, ties: Callable[[Pod], Ties | None]) -> None:
        self._snapshot, self._ties = snapshot, ties
        self._known: dict[Ties, Known] = {}
        self._for_now: dict[Shape | str, Known] = defaultdict(Known)  # of pods without ties, until the next change
        self._roomless: set[Shape] = set()
        self._selecting: dict[Selector, set[Ties]] = defaultdict(set)
        self._labelled: dict[_Labels, set[Ties]] = defaultdict(set)
        self._spread_over: dict[str, set[Ties]] = defaultdict(set)
        self._added: set[NodeTemplate] = set()
        self._nominees = len(snapshot.nominated)

    def of(self, pod: Pod) -> Known:
        """A nominated pod differs from its peers, in that it does not stand in its own way."""
        ties = None if pod.nominated_node else self._ties(pod)
        if ties is None:
            return self._for_now[pod.key if pod.nominated_node else pod.shape]
        if (known := self._known.get(ties)) is None:
            known = self._known[ties] = Known()
            self._follow(ties)
        return known

    def is_refused(self, pod: Pod) -> bool:
        """Whether it is known that no present node takes it."""
        return (pod.shape in self._roomless and not pod.nominated_node) or pod.shape in self.of(pod).refused

    def note_refusal(self, pod: Pod, roomless: bool) -> None:
        """`roomless` is whether the node-local filters alone refuse it, which more pods cannot change."""
        self.of(pod).refused.add(pod.shape)
        if roomless:
            self._roomless.add(pod.shape)

    def nodes_added(self, template: NodeTemplate, passing: Iterable[Pod]) -> None:
        """`passing` are the waiting pods that pass the node-local filters on a fresh such node."""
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
        """Namespaces and matchLabelKeys only narrow a selector, so leaving them out merely forgets sooner."""
        self._for_now.clear()
        if self._nominees != len(self._snapshot.nominated):
            self._nominees = len(self._snapshot.nominated)
            self._known.clear()
            self._roomless.clear()
        shapes = {pod.shape for pod in pods}
        for labels in map(dict, {frozenset(shape.labels.items()) for shape in shapes}):
            for selector in [selector for selector in self._selecting if selector.matches(labels)]:
                self._forget(self._selecting.pop(selector))
        for repelling in {term.selector for shape in shapes for term in shape.affinity_terms if repels(term)}:
            for items in [items for items in self._labelled if repelling and repelling.matches(dict(items))]:
                self._forget(self._labelled.pop(items))

    def _follow(self, ties: Ties) -> None:
        selectors = [term.selector for term in ties.terms] + [constraint.selector for constraint in ties.constraints]
        for selector in filter(None, selectors):
            self._selecting[selector].add(ties)
        for constraint in ties.constraints:
            self._spread_over[constraint.topology_key].add(ties)
        self._labelled[ties.labels].add(ties)

    def _forget(self, outdated: Iterable[Ties]) -> None:
        for ties in outdated:
            self._known.pop(ties, None)
