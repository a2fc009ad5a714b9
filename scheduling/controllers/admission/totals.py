"""A pod's requests and limits as admission adds them up. Unlike the engine's sums, these keep their notation."""

from collections.abc import Iterator
from typing import Literal

from scheduling.kube.manifest import Manifest, section
from scheduling.kube.quantity import Quantity
from scheduling.kube.schema.fields import FieldPath

Side = Literal["requests", "limits"]
Quantities = dict[str, Quantity]


def containers_of(spec: Manifest) -> Iterator[tuple[FieldPath, Manifest]]:
    for listed in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(listed, ())):
            yield ("spec", listed, index), container


def stated(manifest: Manifest, *path: str) -> Quantities:
    return {resource: Quantity.parse(text) for resource, text in section(manifest, *path).items()}


def added(one: Quantities, other: Quantities) -> Quantities:
    return one | {key: one[key].plus(value) if key in one else value for key, value in other.items()}


def containers_total(spec: Manifest, side: Side) -> Quantities:
    """Returns the larger of what runs to the end, and the peak while the init containers run."""
    total, sidecars, peak = Quantities(), Quantities(), Quantities()
    for container in spec["containers"]:
        total = added(total, stated(container, "resources", side))
    for container in spec.get("initContainers", ()):
        own = stated(container, "resources", side)
        if container.get("restartPolicy") == "Always":
            total, sidecars = added(total, own), added(sidecars, own)
            peak = _larger(peak, sidecars)
        else:
            peak = _larger(peak, added(own, sidecars))
    return _larger(total, peak)


def pod_total(spec: Manifest, side: Side) -> Quantities:
    """Returns the pod's own figure where it states one, and else its containers'. Overhead is left out."""
    return containers_total(spec, side) | stated(spec, "resources", side)


def _larger(one: Quantities, other: Quantities) -> Quantities:
    return one | {key: new for key, new in other.items() if key not in one or new.thousandths > one[key].thousandths}
