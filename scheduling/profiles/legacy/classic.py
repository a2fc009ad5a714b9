"""The generic scheduler of 2015: its built-in names, its providers, and the profile that runs them."""

from collections.abc import Mapping
from types import MappingProxyType

from scheduling.engine.attempt import Matrix
from scheduling.engine.message import NO_NODES
from scheduling.engine.plugins.classic import conflicts, labels, resources, services
from scheduling.engine.plugins.classic.base import ClassicFactory, Predicate, Priority
from scheduling.engine.plugins.node_resources_fit import Insufficient
from scheduling.engine.profile import Configuration, Profile
from scheduling.kube.pod import Pod
from scheduling.profiles.resolution import ResolvedSpec

PREDICATES: Mapping[str, Predicate] = MappingProxyType(
    {
        "PodFitsPorts": conflicts.pod_fits_ports,
        "PodFitsResources": resources.pod_fits_resources,
        "NoDiskConflict": conflicts.no_disk_conflict,
        "MatchNodeSelector": labels.match_node_selector,
        "HostName": labels.host_name,
    }
)
PRIORITIES: Mapping[str, Priority] = MappingProxyType(
    {
        "LeastRequestedPriority": resources.least_requested,
        "ServiceSpreadingPriority": services.service_spreading,
        "BalancedResourceAllocation": resources.balanced_resource_allocation,
        "EqualPriority": labels.equal_priority,
    }
)
# The API server refuses to bind a gated pod, whichever scheduler asks.
GATES = MappingProxyType({"preEnqueue": ("SchedulingGates",)})
_MOST_NODES_LISTED = 200
WeightedPriorities = Mapping[str, tuple[Priority, int]]


def provider(name: str) -> ResolvedSpec:
    priorities = {key: PRIORITIES[key] for key in ("ServiceSpreadingPriority", "BalancedResourceAllocation")}
    if name == "ClusterAutoscalerProvider":
        priorities = {"MostRequestedPriority": resources.most_requested, **priorities}
    else:
        priorities = {"LeastRequestedPriority": resources.least_requested, **priorities}
    return classic(PREDICATES, {key: (priority, 1) for key, priority in priorities.items()})


def classic(predicates: Mapping[str, Predicate], priorities: WeightedPriorities) -> ResolvedSpec:
    priorities = priorities or {"EqualPriority": (labels.equal_priority, 1)}
    weights = {name: weight for name, (_, weight) in priorities.items() if weight}
    plugins = {
        name: ClassicFactory(name, predicates.get(name), priorities[name][0] if name in weights else None)
        for name in (*predicates, *weights)
    }
    points = {**GATES, "filter": tuple(predicates), "score": tuple(weights)}
    profile = Profile("classic", points, weights, no_fit_message=_no_fit)
    note = "The classic algorithm scores from 0 to 10, and knows nothing of taints, affinity, claims or preemption."
    return ResolvedSpec(Configuration([profile], takes_every_pod=True), plugins, notes=(note,))


def _no_fit(pod: Pod, matrix: Matrix) -> str:
    """Returns the 2016 scheduler's failure message, which has a line for each node's first failure."""
    if not matrix.names:
        return NO_NODES
    lines = [f"pod ({pod.name}) failed to fit in any node"]
    for row, node in enumerate(matrix.names[:_MOST_NODES_LISTED]):
        fault = next(matrix.failures(row)).fault
        reason = resources.RESOURCE_NAMES[fault.resource] if isinstance(fault, Insufficient) else fault.reason
        lines.append(f"fit failure on node ({node}): {reason}")
    if (unlisted := len(matrix.names) - _MOST_NODES_LISTED) > 0:
        lines.append(f"and on {unlisted} more nodes")
    return "\n".join(lines)
