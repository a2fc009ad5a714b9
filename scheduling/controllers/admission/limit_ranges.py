"""A LimitRange's defaults, bounds and ratios."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scheduling.controllers.admission.refusal import Refusal, joined
from scheduling.controllers.admission.totals import Quantities, containers_of, pod_total, stated
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.quantity import Quantity


class Breach(NamedTuple):
    """One bound that a container, a pod or a claim breaks."""

    entry: int  # its place in the LimitRange's `limits`
    bound: str  # min, max or maxLimitRequestRatio
    resource: str
    request: Quantity | None
    limit: Quantity | None
    message: str


def defaults_of(limit_range: Resource) -> tuple[Manifest, Manifest]:
    """Returns the requests and the limits that a container gets where it states none."""
    limits: Manifest = {}
    requests: Manifest = {}
    for entry in limit_range.spec.get("limits", ()):
        if entry["type"] == "Container":
            default = section(entry, "max") | section(entry, "default")
            limits |= default
            requests |= section(entry, "min") | default | section(entry, "defaultRequest")
    return requests, limits


def range_refusals(kind: str, spec: Manifest, limit_ranges: Iterable[Resource]) -> Iterator[Refusal]:
    """Yields the refusal of each LimitRange that the spec of a pod or a claim breaks. An API server gives any one."""
    for limit_range in limit_ranges:
        if message := joined(breach.message for breach in breaches(kind, spec, limit_range)):
            yield Refusal("LimitRange", limit_range.name, message)


def breaches(kind: str, spec: Manifest, limit_range: Resource) -> Iterator[Breach]:
    for place, entry in enumerate(limit_range.spec.get("limits", ())):
        for requests, limits in _checked(kind, spec, entry["type"]):
            for bound, check in (("min", _below), ("max", _above), ("maxLimitRequestRatio", _beyond_ratio)):
                for resource, enforced in (
                    stated(entry, bound).items() if kind == "Pod" or bound in ("min", "max") else ()
                ):
                    request, limit = requests.get(resource), limits.get(resource)
                    if message := check(resource, entry["type"], enforced, request, limit):
                        yield Breach(place, bound, resource, request, limit, message)


def _checked(kind: str, spec: Manifest, limit_type: str) -> list[tuple[Quantities, Quantities]]:
    """Returns the requests and limits of each thing that an entry of this type bounds."""
    if (kind, limit_type) == ("Pod", "Container"):
        return [
            (stated(each, "resources", "requests"), stated(each, "resources", "limits"))
            for _, each in containers_of(spec)
        ]
    if kind != limit_type:
        return []
    if kind == "Pod":
        return [(pod_total(spec, "requests"), pod_total(spec, "limits"))]
    return [(stated(spec, "resources", "requests"), {})]


def _below(resource: str, per: str, least: Quantity, request: Quantity | None, limit: Quantity | None) -> str:
    rule = f"minimum {resource} usage per {per} is {least}"
    if request is None:
        return f"{rule}.  No request is specified"
    if request.thousandths < least.thousandths:
        return f"{rule}, but request is {request}"
    return f"{rule}, but limit is {limit}" if limit and limit.thousandths < least.thousandths else ""


def _above(resource: str, per: str, most: Quantity, request: Quantity | None, limit: Quantity | None) -> str:
    rule = f"maximum {resource} usage per {per} is {most}"
    if per == "PersistentVolumeClaim":
        if request is None:
            return f"{rule}.  No request is specified"
    elif limit is None:
        return f"{rule}.  No limit is specified"
    elif limit.thousandths > most.thousandths:
        return f"{rule}, but limit is {limit}"
    return f"{rule}, but request is {request}" if request and request.thousandths > most.thousandths else ""


def _beyond_ratio(resource: str, per: str, most: Quantity, request: Quantity | None, limit: Quantity | None) -> str:
    rule = f"{resource} max limit to request ratio per {per} is {most}, but"
    if not (request and request.thousandths):
        return f"{rule} no request is specified or request is 0"
    if not (limit and limit.thousandths):
        return f"{rule} no limit is specified or limit is 0"
    ratio = limit.thousandths / request.thousandths  # in floating point, as upstream
    return f"{rule} provided ratio is {ratio:f}" if ratio * 1000 > most.thousandths else ""
