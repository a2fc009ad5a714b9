"""What the filters read of a pod besides its requests and ports. Pods that are equal in this share their results."""

from collections.abc import Collection, Iterable

from msgspec import Struct, structs

from scheduling.engine.framework import Evaluation, Framework
from scheduling.engine.plugin import InTreePlugin
from scheduling.engine.plugins.inter_pod_affinity import InterPodAffinity, is_required_anti
from scheduling.engine.plugins.node_affinity import NodeAffinity
from scheduling.engine.plugins.node_ports import NodePorts
from scheduling.engine.plugins.node_resources_fit import NodeResourcesFit
from scheduling.engine.plugins.node_unschedulable import NodeUnschedulable
from scheduling.engine.plugins.pod_topology_spread import PodTopologySpread
from scheduling.engine.plugins.taint_toleration import TaintToleration
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.kube.node import HOSTNAME
from scheduling.kube.placement import AffinityTerm, NodeRules, SpreadConstraint
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape
from scheduling.kube.taints import Toleration

SPREAD = PodTopologySpread.name
DECIDED_BY_CONSTRAINTS = frozenset(
    plugin.name for plugin in (NodeUnschedulable, TaintToleration, NodeAffinity, PodTopologySpread, InterPodAffinity)
)
CROSS_NODE = frozenset((SPREAD, InterPodAffinity.name))
# What a pod with known constraints can fail on a copy of a template, once it has passed that template's screening.
VARYING = CROSS_NODE | {NodePorts.name, NodeResourcesFit.name}
_FOLLOWED = NODE_LOCAL_FILTERS | DECIDED_BY_CONSTRAINTS
Labels = frozenset[tuple[str, str]]


class CrossNodeConstraints(Struct, frozen=True, cache_hash=True):
    """All that PodTopologySpread and InterPodAffinity read of a pod. It does not depend on requests."""

    scheduler_name: str
    namespace: str
    labels: Labels
    terms: tuple[AffinityTerm, ...]
    constraints: tuple[SpreadConstraint, ...]
    node_rules: NodeRules
    tolerations: tuple[Toleration, ...]
    spreads_over_hosts: bool  # even softly; the estimator treats such a pod differently
    priority: int  # it decides which nominated pods count

    @property
    def selectors(self) -> list[Selector]:
        own = [term.selector for term in self.terms] + [constraint.selector for constraint in self.constraints]
        return [selector for selector in own if selector is not None]

    def counts(self, other: Shape) -> bool:
        """Returns whether one of its own rules may count such a pod. Namespaces are ignored."""
        return any(selector.matches(other.labels) for selector in self.selectors)

    def may_be_repelled_by(self, other: Shape) -> bool:
        selectors = (term.selector for term in other.affinity_terms if is_required_anti(term))
        return any(selector is not None and selector.matches(dict(self.labels)) for selector in selectors)

    def narrowed(self, selected_keys: Collection[str], has_nominees: bool) -> "CrossNodeConstraints":
        """Drops what no filter reads: the labels that neither its own rules nor other pods' name, and the priority."""
        keys = keys_in(self.selectors).union(*(constraint.match_label_keys for constraint in self.constraints))
        labels = frozenset(label for label in self.labels if label[0] in keys or label[0] in selected_keys)
        return structs.replace(self, labels=labels, priority=self.priority if has_nominees else 0)


def spreads_over_hosts(shape: Shape) -> bool:
    return any(constraint.topology_key == HOSTNAME for constraint in shape.spread_constraints)


def keys_in(selectors: Iterable[Selector | None]) -> set[str]:
    return {requirement.key for selector in selectors if selector for requirement in selector.requirements}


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
        spreads_over_hosts(shape),
        shape.priority,
    )
