"""The API server's validation of a defaulted pod.

A problem is an error if the pod's meaning is in doubt, and a warning if the pod can still be evaluated.
"""

import re
from collections.abc import Iterator

from scheduling.controllers.admission.limit_ranges import defaults_of, range_refusals
from scheduling.controllers.admission.refusal import Refusal, RefusedField, joined
from scheduling.controllers.admission.totals import containers_of, containers_total, stated
from scheduling.engine.demand import is_scalar
from scheduling.kube.errors import Warn
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.quantity import Quantity
from scheduling.kube.schema.fields import FieldError, FieldPath, dotted
from scheduling.kube.schema.scalars import text

STANDARD_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-.+|.+/.+")
LABEL_VALUE = re.compile(r"(?:[^\W_](?:[\w.-]{0,61}[^\W_])?)?", re.A)


def check_pod(pod: Manifest, limit_ranges: list[Resource], warn: Warn) -> None:
    spec = pod["spec"]
    for path, container in containers_of(spec):
        try:
            text(container.get("image", ""))
        except FieldError as error:
            raise error.under(*path, "image") from None
        _check_resource_names(section(container, "resources"), (*path, "resources"))
    if problems := list(_above_limits(spec)):
        path, advice, _ = problems[0]
        defaulter = next((each.name for each in limit_ranges if path[-1] in defaults_of(each)[1]), "")
        raise RefusedField(Refusal("Validation", defaulter, joined(message for *_, message in problems)), advice, *path)
    for refusal in range_refusals("Pod", spec, limit_ranges):
        warn(f"an API server would refuse this pod, by LimitRange {refusal.name}: {refusal.message}")
    for key, value in section(spec, "nodeSelector").items():
        if not LABEL_VALUE.fullmatch(value):
            warn(f"{dotted(('spec', 'nodeSelector', key))}: no label can have the value {value[:70]!r}")


def _check_resource_names(resources: Manifest, path: FieldPath) -> None:
    for resource in section(resources, "requests"):
        if not STANDARD_RESOURCE.fullmatch(resource):
            raise FieldError(
                "is not a resource; use cpu, memory, ephemeral-storage, hugepages-SIZE or one like nvidia.com/gpu",
                *path,
                "limits" if resource in section(resources, "limits") else "requests",
                resource,
            )


def _above_limits(spec: Manifest) -> Iterator[tuple[FieldPath, str, str]]:
    """Yields each amount that exceeds what bounds it: its place, advice for a person, and the API server's words."""
    for path, holder in (*containers_of(spec), (("spec",), spec)):
        limits, place = stated(holder, "resources", "limits"), (*path, "resources", "requests")
        for resource, request in stated(holder, "resources", "requests").items():
            if (limit := limits.get(resource)) and request.thousandths > limit.thousandths:
                relation = "equal to" if is_scalar(resource) else "less than or equal to"
                advice = f"{request} is above the limit of {limit} (the container's own, or a LimitRange's default)"
                yield (
                    (*place, resource),
                    advice,
                    _invalid(dotted(place), request, f"{relation} {resource} limit of {limit}"),
                )
    totals = containers_total(spec, "requests")
    for resource, request in stated(spec, "resources", "requests").items():
        if (total := totals.get(resource)) and total.thousandths > request.thousandths:
            rule = f"greater than or equal to aggregate container requests of {total}"
            message = _invalid(f"spec.resources.requests[{resource}]", request, rule)
            yield ("spec", "resources", "requests", resource), f"must be {rule}", message
    for index, container in enumerate(spec["containers"]):
        for resource, limit in stated(container, "resources", "limits").items():
            if (most := stated(spec, "resources", "limits").get(resource)) and limit.thousandths > most.thousandths:
                rule = f"less than or equal to pod limits of {most}"
                message = _invalid(f"spec.resources.containers[{index}][{resource}].limits", limit, rule)
                yield ("spec", "containers", index, "resources", "limits", resource), f"must be {rule}", message


def _invalid(field: str, value: Quantity, rule: str) -> str:
    return f'{field}: Invalid value: "{value}": must be {rule}'
