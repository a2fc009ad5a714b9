"""The API server's validation of a defaulted pod.

A problem is an error if the pod's meaning is in doubt, and a warning if the pod can still be evaluated.
"""

import re
from collections.abc import Iterator

from scheduling.kube.errors import Warn
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.quantity import thousandths
from scheduling.kube.schema.fields import FieldError, FieldPath, dotted
from scheduling.kube.schema.scalars import text

_STANDARD_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-.+|.+/.+")
_LABEL_VALUE = re.compile(r"(?:[^\W_](?:[\w.-]{0,61}[^\W_])?)?", re.A)


def containers_of(spec: Manifest) -> Iterator[tuple[FieldPath, Manifest]]:
    for listed in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(listed, ())):
            yield ("spec", listed, index), container


def check_pod(pod: Manifest, limit_ranges: list[Resource], warn: Warn) -> None:
    for path, container in containers_of(pod["spec"]):
        resources = section(container, "resources")
        try:
            text(container.get("image", ""))
        except FieldError as error:
            raise error.under(*path, "image") from None
        _check_resources(resources, (*path, "resources"))
        for objection in _objections(resources, limit_ranges):
            warn(f"{dotted(path)}: an API server would refuse this pod, since {objection}")
    for key, value in section(pod, "spec", "nodeSelector").items():
        if not _LABEL_VALUE.fullmatch(value):
            warn(f"{dotted(('spec', 'nodeSelector', key))}: no label can have the value {value[:70]!r}")


def _check_resources(resources: Manifest, path: FieldPath) -> None:
    limits = section(resources, "limits")
    for resource, request in section(resources, "requests").items():
        if not _STANDARD_RESOURCE.fullmatch(resource):
            raise FieldError(
                "is not a resource; use cpu, memory, ephemeral-storage, hugepages-SIZE or one like nvidia.com/gpu",
                *path,
                "limits" if resource in limits else "requests",
                resource,
            )
        if resource in limits and thousandths(request) > thousandths(limits[resource]):
            raise FieldError(
                f"{request} is above the limit of {limits[resource]} (the container's own, or a LimitRange's default)",
                *path,
                "requests",
                resource,
            )


def _objections(resources: Manifest, limit_ranges: list[Resource]) -> Iterator[str]:
    requests, limits = section(resources, "requests"), section(resources, "limits")
    for limit_range in limit_ranges:
        for entry in (entry for entry in limit_range.spec.get("limits", ()) if entry["type"] == "Container"):
            for resource, most in section(entry, "max").items():
                if thousandths(limits.get(resource, "0")) > thousandths(most):
                    yield f"LimitRange {limit_range.name} allows a {resource} limit of at most {most}"
            for resource, least in section(entry, "min").items():
                if thousandths(requests.get(resource, "0")) < thousandths(least):
                    yield f"LimitRange {limit_range.name} needs a {resource} request of at least {least}"
