"""Translates a Policy file, as Kubernetes read them up to 1.22, to today's plugins."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from scheduling.engine.arithmetic import MAX_SCORE
from scheduling.engine.plugin import PluginFactory
from scheduling.engine.plugins.classic import labels, services
from scheduling.engine.plugins.classic.base import ClassicFactory, Priority
from scheduling.engine.plugins.node_resources_fit import NodeResourcesFit
from scheduling.engine.profile import Configuration, Profile
from scheduling.engine.registry import default_configuration
from scheduling.engine.release import Release
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.shape import DEFAULT_SCHEDULER
from scheduling.profiles.extenders.config import extender_configs, with_ignored_resources
from scheduling.profiles.kube_config.catalog import RETIRED
from scheduling.profiles.kube_config.plugin_args import problems_in_shape, problems_in_weights
from scheduling.profiles.resolution import ResolvedSpec

RATIO = "requestedToCapacityRatioArguments"
# In the order in which they run, whatever the file's.
PREDICATES: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {
        "CheckNodeUnschedulable": ("NodeUnschedulable",),
        "GeneralPredicates": ("NodeResourcesFit", "NodeName", "NodePorts", "NodeAffinity"),
        "HostName": ("NodeName",),
        "PodFitsHostPorts": ("NodePorts",),
        "PodFitsPorts": ("NodePorts",),
        "MatchNodeSelector": ("NodeAffinity",),
        "PodFitsResources": ("NodeResourcesFit",),
        "NoDiskConflict": ("VolumeRestrictions",),
        "PodToleratesNodeTaints": ("TaintToleration",),
        "CheckNodeLabelPresence": ("NodeLabel",),
        "CheckServiceAffinity": ("ServiceAffinity",),
        "MaxEBSVolumeCount": ("EBSLimits",),
        "MaxGCEPDVolumeCount": ("GCEPDLimits",),
        "MaxCSIVolumeCountPred": ("NodeVolumeLimits",),
        "MaxAzureDiskVolumeCount": ("AzureDiskLimits",),
        "MaxCinderVolumeCount": ("CinderLimits",),
        "CheckVolumeBinding": ("VolumeBinding",),
        "NoVolumeZoneConflict": ("VolumeZone",),
        "EvenPodsSpread": ("PodTopologySpread",),
        "MatchInterPodAffinity": ("InterPodAffinity",),
    }
)
# Each with its weight where the Policy has no list of priorities. The first two are strategies of NodeResourcesFit.
PRIORITIES: Mapping[str, tuple[str | None, int]] = MappingProxyType(
    {
        "LeastRequestedPriority": ("NodeResourcesLeastAllocated", 1),
        "MostRequestedPriority": ("NodeResourcesMostAllocated", 0),
        "BalancedResourceAllocation": ("NodeResourcesBalancedAllocation", 1),
        "SelectorSpreadPriority": ("PodTopologySpread", 1),
        "ServiceSpreadingPriority": ("PodTopologySpread", 0),
        "EvenPodsSpreadPriority": ("PodTopologySpread", 2),
        "InterPodAffinityPriority": ("InterPodAffinity", 1),
        "NodeAffinityPriority": ("NodeAffinity", 1),
        "TaintTolerationPriority": ("TaintToleration", 1),
        "ImageLocalityPriority": ("ImageLocality", 1),
        "NodePreferAvoidPodsPriority": ("NodePreferAvoidPods", 10000),
        "EqualPriority": (None, 0),
    }
)
_ALWAYS_ON = ("CheckNodeUnschedulable", "PodToleratesNodeTaints")
_OFF_BY_DEFAULT = ("CheckNodeLabelPresence", "CheckServiceAffinity", "MaxCinderVolumeCount")
_PREDICATE_OF = {"labelsPresence": "CheckNodeLabelPresence", "serviceAffinity": "CheckServiceAffinity"}
_PLUGIN_OF = {
    "labelPreference": "NodeLabel",
    "serviceAntiAffinity": "ServiceAffinity",
    RATIO: "RequestedToCapacityRatio",
}
_STRATEGY_OF = {
    "NodeResourcesLeastAllocated": "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    "RequestedToCapacityRatio": "RequestedToCapacityRatio",
}
_GONE = (*RETIRED, "NodePreferAvoidPods")


def translated(policy: Manifest, release: Release, later: Sequence[str]) -> ResolvedSpec:
    defaults = [{"name": name, "weight": weight} for name, (_, weight) in PRIORITIES.items()]
    priorities = [entry for entry in policy.get("priorities", defaults) if entry["weight"]]
    filters, weights = _filters(policy), _weights(priorities)
    args = _args(policy, priorities)
    plugins: dict[str, PluginFactory] = _label_plugins(policy.get("predicates", ()), priorities)
    for position, name in enumerate([name for name in weights if name in _STRATEGY_OF]):
        # 1.22 had a plugin for each strategy. The first is today's plugin; any other keeps its old name.
        strategy = {"scoringStrategy": _strategy(name, priorities)}
        if position:
            plugins[name], args[name] = NodeResourcesFit, strategy
        else:
            weights = {"NodeResourcesFit" if key == name else key: weight for key, weight in weights.items()}
            args["NodeResourcesFit"] = strategy
    gone = [name for name in (*filters, *weights) if name in _GONE]
    filters = [name for name in filters if name not in gone]
    weights = {name: weight for name, weight in weights.items() if name not in gone}
    usual = default_configuration(release).profiles[0].points
    points = {
        "preEnqueue": ["SchedulingGates"],
        "preFilter": [name for name in filters if name in usual["preFilter"]],
        "filter": filters,
        "postFilter": ["DefaultPreemption"],
        "score": list(weights),
    }
    extenders = extender_configs([_extender(entry) for entry in policy.get("extenders", ())])
    profile = with_ignored_resources(Profile(DEFAULT_SCHEDULER, points, weights, args), extenders)
    why = f"names {later[0]}, which came after 2015" if later else "lists no predicates or priorities"
    note = f"This Policy {why}, so it was translated to the plugins of {release.version}, which score from 0 to 100."
    return ResolvedSpec(Configuration([profile]), plugins, extenders, (note,)).lacking(gone)


def problems_in_ratio(argument: Manifest, path: str) -> Iterator[str]:
    yield from problems_in_shape(argument.get("shape", ()), f"{path}.shape")
    yield from problems_in_weights(argument.get("resources", ()), f"{path}.resources")


def _filters(policy: Manifest) -> list[str]:
    named = {name for name in PREDICATES if name not in _OFF_BY_DEFAULT}
    if "predicates" in policy:
        named = {*_ALWAYS_ON, *(_PREDICATE_OF.get(_argument_of(e), e["name"]) for e in policy["predicates"])}
    return list(dict.fromkeys(plugin for name, plugins in PREDICATES.items() if name in named for plugin in plugins))


def _weights(priorities: Sequence[Manifest]) -> dict[str, int]:
    """Returns each score plugin's weight. Priorities that map to the same plugin add up."""
    weights: Counter[str] = Counter()
    for entry in priorities:
        if plugin := _PLUGIN_OF.get(_argument_of(entry)) or PRIORITIES.get(entry["name"], (None,))[0]:
            weights[plugin] += entry["weight"]
    return dict(weights)


def _args(policy: Manifest, priorities: Sequence[Manifest]) -> dict[str, Manifest]:
    args: dict[str, Manifest] = {}
    if not {"SelectorSpreadPriority", "ServiceSpreadingPriority"} & {entry["name"] for entry in priorities}:
        args["PodTopologySpread"] = {"defaultingType": "List"}
    if weight := policy.get("hardPodAffinitySymmetricWeight"):
        args["InterPodAffinity"] = {"hardPodAffinityWeight": weight}
    return args


def _strategy(plugin: str, priorities: Sequence[Manifest]) -> Manifest:
    if plugin != _PLUGIN_OF[RATIO]:
        return {"type": _STRATEGY_OF[plugin]}
    ratio = _arguments(priorities, RATIO)[-1]
    return {
        "type": plugin,
        "resources": ratio.get("resources", []),
        "requestedToCapacityRatio": {"shape": ratio["shape"]},
    }


def _label_plugins(predicates: Sequence[Manifest], priorities: Sequence[Manifest]) -> dict[str, PluginFactory]:
    """Builds the NodeLabel and ServiceAffinity plugins, which kube-scheduler no longer has."""
    required = [
        (label, argument.get("presence", False))
        for argument in _arguments(predicates, "labelsPresence")
        for label in argument.get("labels", ())
    ]
    preferred = [
        labels.label_preference(argument.get("label", ""), argument.get("presence", False), MAX_SCORE)
        for argument in _arguments(priorities, "labelPreference")
    ]
    shared = [label for argument in _arguments(predicates, "serviceAffinity") for label in argument.get("labels", ())]
    spread = [
        services.service_anti_affinity(argument.get("label", ""), MAX_SCORE)
        for argument in _arguments(priorities, "serviceAntiAffinity")
    ]
    return {
        "NodeLabel": ClassicFactory(
            "node(s) didn't have the requested labels", labels.labels_presence(required), _mean(preferred)
        ),
        "ServiceAffinity": ClassicFactory(
            "node(s) didn't match service affinity", services.service_affinity(shared), _mean(spread)
        ),
    }


def _mean(priorities: Sequence[Priority]) -> Priority:
    return lambda cycle, rows: np.sum([priority(cycle, rows) for priority in priorities], axis=0) // len(priorities)


def _argument_of(entry: Manifest) -> str:
    return next(iter(section(entry, "argument")), "")


def _arguments(entries: Sequence[Manifest], kind: str) -> list[Manifest]:
    return [entry["argument"][kind] for entry in entries if _argument_of(entry) == kind]


def _extender(entry: Manifest) -> Manifest:
    """Converts a Policy's extender, which spells enableHTTPS differently and has its timeout in nanoseconds."""
    timeout = entry.get("httpTimeout", 0)
    https = entry.get("enableHttps") or entry.get("enableHTTPS", False)
    return entry | {"enableHTTPS": https, "httpTimeout": timeout if isinstance(timeout, str) else f"{timeout}ns"}
