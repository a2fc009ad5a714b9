"""The in-tree plugins and the default profile. To add a plugin, write its file and add its row here."""

from collections.abc import Callable
from typing import NamedTuple

from scheduling.engine.plugin import InTreePlugin, PluginFactory
from scheduling.engine.plugins.default_preemption import DefaultPreemption
from scheduling.engine.plugins.dynamic_resources import DynamicResources
from scheduling.engine.plugins.image_locality import ImageLocality
from scheduling.engine.plugins.inter_pod_affinity import InterPodAffinity
from scheduling.engine.plugins.node_affinity import NodeAffinity
from scheduling.engine.plugins.node_declared_features import NodeDeclaredFeatures
from scheduling.engine.plugins.node_name import NodeName
from scheduling.engine.plugins.node_ports import NodePorts
from scheduling.engine.plugins.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from scheduling.engine.plugins.node_resources_fit import NodeResourcesFit
from scheduling.engine.plugins.node_unschedulable import NodeUnschedulable
from scheduling.engine.plugins.node_volume_limits import NodeVolumeLimits
from scheduling.engine.plugins.pod_topology_spread import PodTopologySpread
from scheduling.engine.plugins.scheduling_gates import SchedulingGates
from scheduling.engine.plugins.taint_toleration import TaintToleration
from scheduling.engine.plugins.volume_binding import VolumeBinding
from scheduling.engine.plugins.volume_restrictions import VolumeRestrictions
from scheduling.engine.plugins.volume_zone import VolumeZone
from scheduling.engine.profile import Configuration, Profile
from scheduling.engine.release import Release
from scheduling.kube.shape import DEFAULT_SCHEDULER


class PrioritySort(InTreePlugin):
    """A placeholder that configurations can name. The queue always sorts by priority."""

    points = ("queueSort",)


class DefaultBinder(InTreePlugin):
    """A placeholder that configurations can name. Nothing is ever bound."""

    points = ("bind",)


class DefaultPlugin(NamedTuple):
    plugin: type[InTreePlugin]
    weight: int = 1
    enabled_in: Callable[[Release], bool] = lambda release: True


_DEFAULTS = (
    DefaultPlugin(SchedulingGates),
    DefaultPlugin(PrioritySort),
    DefaultPlugin(NodeUnschedulable),
    DefaultPlugin(NodeName),
    DefaultPlugin(TaintToleration, 3),
    DefaultPlugin(NodeAffinity, 2),
    DefaultPlugin(NodePorts),
    DefaultPlugin(NodeResourcesFit),
    DefaultPlugin(VolumeRestrictions),
    DefaultPlugin(NodeVolumeLimits),
    DefaultPlugin(VolumeBinding),
    DefaultPlugin(VolumeZone),
    DefaultPlugin(PodTopologySpread, 2),
    DefaultPlugin(InterPodAffinity, 2),
    DefaultPlugin(DynamicResources, 2, lambda release: release.dynamic_resources),
    DefaultPlugin(DefaultPreemption),
    DefaultPlugin(NodeResourcesBalancedAllocation),
    DefaultPlugin(ImageLocality),
    DefaultPlugin(DefaultBinder),
    DefaultPlugin(NodeDeclaredFeatures, 1, lambda release: release.declared_features),
)
# The filters whose verdict on a node depends on that node and its pods alone.
NODE_LOCAL_FILTERS = frozenset(
    plugin.name
    for plugin in (
        NodeUnschedulable,
        NodeName,
        TaintToleration,
        NodeAffinity,
        NodePorts,
        NodeResourcesFit,
        NodeDeclaredFeatures,
    )
)


def in_tree_registry() -> dict[str, PluginFactory]:
    return {default.plugin.name: default.plugin for default in _DEFAULTS}


def default_plugins(release: Release) -> list[DefaultPlugin]:
    """Returns the release's default plugins, in the order in which they run at every extension point."""
    return [default for default in _DEFAULTS if default.enabled_in(release)]


def default_configuration(release: Release) -> Configuration:
    points: dict[str, list[str]] = {}
    weights = {}
    for plugin, weight, _ in default_plugins(release):
        for point in plugin.points:
            points.setdefault(point, []).append(plugin.name)
        if "score" in plugin.points:
            weights[plugin.name] = weight
    return Configuration([Profile(DEFAULT_SCHEDULER, points, weights)])
