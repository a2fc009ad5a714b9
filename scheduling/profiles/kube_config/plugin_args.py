"""kube-scheduler's validation of each in-tree plugin's args."""

from collections.abc import Iterator, Sequence

from scheduling.kube.manifest import Manifest, section
from scheduling.kube.placement import PREFERRED, REQUIRED
from scheduling.kube.selectors import Requirement
from scheduling.profiles.decoding import invalid, quoted, seconds, unsupported
from scheduling.profiles.names import QUALIFIED_NAME_RULE, is_qualified_name

_STRATEGIES = ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_PERCENT = "not in valid range [0, 100]"


def problems_in_args(plugin: str, args: Manifest, path: str) -> Iterator[str]:
    """Yields the errors in a plugin's args. NodeResourcesFit's are checked elsewhere, and only if it is enabled."""
    match plugin:
        case "DefaultPreemption":
            yield from _preemption(args, path)
        case "DynamicResources":
            for field in ("filterTimeout", "bindingTimeout"):
                seconds(args.get(field, "0"), f"{path}.{field}")
        case "InterPodAffinity" if not 0 <= (weight := args.get("hardPodAffinityWeight", 1)) <= 100:
            yield invalid(f"{path}.hardPodAffinityWeight", weight, _PERCENT)
        case "NodeAffinity":
            yield from _added_affinity(section(args, "addedAffinity"), f"{path}.addedAffinity")
        case "NodeResourcesBalancedAllocation":
            yield from _balanced(args, path)
        case "PodTopologySpread":
            yield from _spread(args, path)
        case "VolumeBinding":
            yield from _volume_binding(args, path)


def problems_in_fit_args(args: Manifest) -> Iterator[str]:
    for index, name in enumerate(args.get("ignoredResources", ())):
        yield from _qualified(name, f"ignoredResources[{index}]")
    for index, group in enumerate(args.get("ignoredResourceGroups", ())):
        if "/" in group:
            yield invalid(f"ignoredResourceGroups[{index}]", group, "resource group name can't contain '/'")
        yield from _qualified(group, f"ignoredResourceGroups[{index}]")
    if "scoringStrategy" not in args:
        return
    strategy, path = args["scoringStrategy"], "scoringStrategy"
    if strategy.get("type") not in _STRATEGIES:
        yield unsupported(f"{path}.type", strategy.get("type", ""), _STRATEGIES)
    yield from problems_in_weights(strategy.get("resources", ()), f"{path}.resources")
    if "requestedToCapacityRatio" in strategy or strategy.get("type") == "RequestedToCapacityRatio":
        yield from problems_in_shape(section(strategy, "requestedToCapacityRatio").get("shape", ()), f"{path}.shape")


def problems_in_weights(resources: Sequence[Manifest], path: str) -> Iterator[str]:
    for index, resource in enumerate(resources):
        if not 0 <= (weight := resource.get("weight", 0)) <= 100:
            detail = f"resource weight of {resource.get('name', '')} not in valid range (0, 100]"
            yield invalid(f"{path}[{index}].weight", weight, detail)


def problems_in_shape(shape: Sequence[Manifest], path: str) -> Iterator[str]:
    if not shape:
        yield f"{path}: Required value: at least one point must be specified"
    levels = [point.get("utilization", 0) for point in shape]
    if unsorted := [index for index in range(1, len(levels)) if levels[index - 1] >= levels[index]]:
        at = unsorted[0]
        yield invalid(f"{path}[{at}].utilization", levels[at], "values must be sorted in increasing order")
    for index, point in enumerate(shape):
        if not 0 <= levels[index] <= 100:
            yield invalid(f"{path}[{index}].utilization", levels[index], _PERCENT)
        if not 0 <= point.get("score", 0) <= 10:
            yield invalid(f"{path}[{index}].score", point["score"], "not in valid range [0, 10]")


def _preemption(args: Manifest, path: str) -> Iterator[str]:
    relative, absolute = "minCandidateNodesPercentage", "minCandidateNodesAbsolute"
    if not 0 <= args.get(relative, 10) <= 100:
        yield invalid(f"{path}.{relative}", args[relative], _PERCENT)
    if args.get(absolute, 100) < 0:
        yield invalid(f"{path}.{absolute}", args[absolute], "not in valid range [0, inf)")
    if args.get(relative) == args.get(absolute) == 0:
        yield invalid(f"{path}.{relative}", 0, f"cannot be zero at the same time as {absolute}")
        yield invalid(f"{path}.{absolute}", 0, f"cannot be zero at the same time as {relative}")


def _balanced(args: Manifest, path: str) -> Iterator[str]:
    seen = set()
    for index, resource in enumerate(args.get("resources", ())):
        if (name := resource.get("name", "")) in seen:
            yield f"{path}.resources[{index}].name: Duplicate value: {quoted(name)}"
        seen.add(name)
        if resource.get("weight", 0) not in (0, 1):
            yield invalid(f"{path}.resources[{index}].weight", resource["weight"], "must be 1")


def _spread(args: Manifest, path: str) -> Iterator[str]:
    defaulting, constraints = args.get("defaultingType") or "System", args.get("defaultConstraints", ())
    if defaulting not in ("System", "List"):
        yield unsupported(f"{path}.defaultingType", defaulting, ("System", "List"))
    elif defaulting == "System" and constraints:
        yield invalid(f"{path}.defaultingType", defaulting, "when .defaultConstraints are not empty")
    seen = set()
    for index, constraint in enumerate(constraints):
        at = f"{path}.defaultConstraints[{index}]"
        key, action = constraint.get("topologyKey", ""), constraint.get("whenUnsatisfiable", "")
        if constraint.get("maxSkew", 0) <= 0:
            yield invalid(f"{at}.maxSkew", constraint.get("maxSkew", 0), "not in valid range (0, inf)")
        if key:
            yield from _qualified(key, f"{at}.topologyKey")
        else:
            yield f"{at}.topologyKey: Required value: can not be empty"
        if not action:
            yield f"{at}.whenUnsatisfiable: Required value: can not be empty"
        elif action not in ("DoNotSchedule", "ScheduleAnyway"):
            yield unsupported(f"{at}.whenUnsatisfiable", action, ("DoNotSchedule", "ScheduleAnyway"))
        if "labelSelector" in constraint:
            yield f"{at}.labelSelector: Forbidden: constraint must not define a selector, as they deduced for each pod"
        if (key, action) in seen:
            yield f"{at}: Duplicate value: {quoted(f'{{{key}, {action}}}')}"
        seen.add((key, action))


def _volume_binding(args: Manifest, path: str) -> Iterator[str]:
    if (timeout := args.get("bindTimeoutSeconds", 0)) < 0:
        detail = "invalid BindTimeoutSeconds, should not be a negative value"
        yield invalid(f"{path}.bindTimeoutSeconds", timeout, detail)
    # A cluster may have switched on the feature gate that `shape` needs, so it is checked but never refused.
    if "shape" in args:
        yield from problems_in_shape(args["shape"], f"{path}.shape")


def _added_affinity(affinity: Manifest, path: str) -> Iterator[str]:
    for index, term in enumerate(section(affinity, REQUIRED).get("nodeSelectorTerms", ())):
        yield from _term(term, f"{path}.{REQUIRED}.nodeSelectorTerms[{index}]")
    for index, entry in enumerate(affinity.get(PREFERRED, ())):
        yield from _term(section(entry, "preference"), f"{path}.{PREFERRED}[{index}]")


def _term(term: Manifest, path: str) -> Iterator[str]:
    for index, requirement in enumerate(map(Requirement.parse, term.get("matchExpressions", ()))):
        at = f"{path}.matchExpressions[{index}]"
        yield from _qualified(requirement.key, f"{at}.key")
        if requirement.operator not in _OPERATORS:
            yield unsupported(f"{at}.operator", requirement.operator, _OPERATORS)
        elif not requirement.well_formed:
            yield invalid(f"{at}.values", requirement.values, _values_rule(requirement))
    for index, requirement in enumerate(map(Requirement.parse, term.get("matchFields", ()))):
        at = f"{path}.matchFields[{index}]"
        if requirement.operator not in ("In", "NotIn"):
            yield unsupported(f"{at}.operator", requirement.operator, ("In", "NotIn"))
        elif len(requirement.values) != 1:
            yield invalid(f"{at}.values", requirement.values, "must have one element")


def _values_rule(requirement: Requirement) -> str:
    if requirement.operator in ("In", "NotIn"):
        return "for 'in', 'notin' operators, values set can't be empty"
    if requirement.operator not in ("Gt", "Lt"):
        return "values set must be empty for exists and does not exist"
    needed = "the value must be an integer" if len(requirement.values) == 1 else "exactly one value is required"
    return f"for 'Gt', 'Lt' operators, {needed}"


def _qualified(name: str, path: str) -> Iterator[str]:
    if not is_qualified_name(name):
        yield invalid(path, name, QUALIFIED_NAME_RULE)
