"""Edits that bring a container's resources and a namespace's policies to agree. None cuts a request."""

from collections.abc import Iterable
from copy import deepcopy

from scheduling.controllers.admission.limit_ranges import breaches, defaults_of
from scheduling.kube.manifest import Manifest, Resource, merge_patch, section
from scheduling.kube.quantity import Quantity, format_amount, thousandths, to_amount
from scheduling.kube.shape import quantities


def with_limits(keys: Iterable[str], resources: Manifest) -> Manifest:
    """Gives a container, for each `limits.` key of a quota, a limit equal to its request."""
    requests, wanted = section(resources, "requests"), [key.removeprefix("limits.") for key in keys]
    return _with(
        resources, {}, {name: requests[name] for name in wanted if name in requests} | section(resources, "limits")
    )


def above_default_limits(limit_range: Resource, resources: Manifest) -> Manifest:
    """Gives a container a limit equal to its request, where the default limit would be lower."""
    defaults, own = defaults_of(limit_range)[1], section(resources, "limits")
    requests = section(resources, "requests").items()
    low = {
        name: text for name, text in requests if name in defaults and thousandths(defaults[name]) < thousandths(text)
    }
    return _with(resources, {}, low | own)


def within_range(limit_range: Resource, resources: Manifest) -> Manifest:
    """Raises requests to the minimum and to the ratio, and lowers limits to the maximum."""
    resources = above_default_limits(limit_range, resources)
    default_requests, default_limits = defaults_of(limit_range)
    for entry in (entry for entry in limit_range.spec.get("limits", ()) if entry["type"] == "Container"):
        for name in {name: None for bound in ("min", "max", "maxLimitRequestRatio") for name in section(entry, bound)}:
            own_limits = section(resources, "limits")
            was_request = thousandths((default_requests | own_limits | section(resources, "requests")).get(name, "0"))
            was_limit = thousandths((default_limits | own_limits).get(name, "0"))
            request = max(was_request, quantities(entry, "min").get(name, 0))
            limit = max(min(was_limit, quantities(entry, "max").get(name, was_limit)), request)
            if ratio := quantities(entry, "maxLimitRequestRatio").get(name):
                request = max(request, -(-limit * 1000 // ratio))
            amounts = [{name: format_amount(name, to_amount(name, value))} for value in (request, limit)]
            resources = _with(
                resources,
                amounts[0] if request != was_request else {},
                amounts[1] if limit != was_limit and (was_limit or ratio) else {},
            )
    return resources


def widened(limit_range: Resource, pod_spec: Manifest) -> tuple[Resource, list[str]]:
    """Returns the range with bounds that the pod is within, and says what changed."""
    entries, told = deepcopy(limit_range.spec["limits"]), {}
    for breach in breaches("Pod", pod_spec, limit_range):
        amounts, entry = [each for each in (breach.request, breach.limit) if each], entries[breach.entry]
        bound = Quantity.parse(entry[breach.bound][breach.resource])
        if breach.bound != "maxLimitRequestRatio":
            bound = (min if breach.bound == "min" else max)([bound, *amounts])
        elif breach.request and breach.limit and breach.request.thousandths:
            bound = max(bound, Quantity(-(-breach.limit.thousandths // breach.request.thousandths) * 1000))
        entry[breach.bound][breach.resource] = str(bound)
        told[f"the {breach.bound} {breach.resource} per {entry['type']}"] = bound
    return limit_range.patched({"spec": {"limits": entries}}), [f"{what} to {value}" for what, value in told.items()]


def _with(resources: Manifest, requests: Manifest, limits: Manifest) -> Manifest:
    return merge_patch(resources, {side: each for side, each in (("requests", requests), ("limits", limits)) if each})
