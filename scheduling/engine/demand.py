"""What a pod asks of a node: its requests added up, and its host ports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from scheduling.engine.release import Accounting
from scheduling.kube.manifest import section
from scheduling.kube.quantity import to_amount
from scheduling.kube.shape import Container, HostPort, Shape, held_resources, quantities

NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")
# What scoring assumes, in thousandths, for a container that names no request.
_FALLBACK = MappingProxyType({"cpu": 100, "memory": 200 * 2**20 * 1000})

Quantities = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Demand:
    """A pod's total requests, as amounts in the order of kube-scheduler's reasons, and its host ports."""

    requests: dict[str, int]
    scored_incoming: dict[str, int]  # for NodeResourcesFit's score, while the pod is being scheduled
    scored_placed: dict[str, int]  # the same, once it is on a node
    host_ports: tuple[HostPort, ...]


def demand_of(shape: Shape, accounting: Accounting) -> Demand:
    demand: Demand | None = shape.derived.get(accounting)
    if demand is None:
        demand = shape.derived[accounting] = _add_up(shape, accounting)
    return demand


def is_scalar(resource: str) -> bool:
    return "/" in resource or resource.startswith(("hugepages-", "attachable-volumes-"))


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def aggregate(containers: tuple[Container, ...], requests_of: Callable[[Container], Quantities]) -> dict[str, int]:
    """Returns a pod's requests: the larger of its long-running containers' sum and the peak during init."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in containers:
        if container.role == "init":
            peak = _larger(peak, _sum(running, requests_of(container)))
        else:
            running = _sum(running, requests_of(container))
    return _larger(running, peak)


def _add_up(shape: Shape, accounting: Accounting) -> Demand:
    infeasible = section(shape.manifest, "status").get("resize") == "Infeasible"

    def requests_of(container: Container) -> Quantities:
        if not accounting.container_resize or container.held is None or container.role == "init":
            return container.requests
        return container.held if infeasible else _larger(container.requests, container.held)

    def with_fallback(fallback: Quantities) -> dict[str, int]:
        return aggregate(shape.containers, lambda container: {**fallback, **requests_of(container)})

    def total(requests: Quantities) -> dict[str, int]:
        requests = _sum(requests, overhead)
        ordered = (*NATIVE_RESOURCES, *sorted(filter(is_scalar, requests)))
        return {name: to_amount(name, requests[name]) for name in ordered if requests.get(name)}

    overhead = quantities(shape.spec, "overhead")
    pod_level = _pod_level_requests(shape, accounting, infeasible)
    of_containers = aggregate(shape.containers, requests_of)
    real = of_containers | pod_level
    names_both = all(_FALLBACK.keys() <= requests_of(container).keys() for container in shape.containers)
    non_zero = placed = of_containers if names_both else with_fallback(_FALLBACK)
    if pod_level:
        missing = {name: value for name, value in _FALLBACK.items() if name not in real and name not in overhead}
        placed = with_fallback(missing) | pod_level
    elif not accounting.sidecars_in_non_zero_total:
        placed = real | _non_zero_without_sidecars(shape.containers)
    roles = ("container", "sidecar") if accounting.sidecar_ports else ("container",)
    ports = (port for container in shape.containers if container.role in roles for port in container.host_ports)
    requests = total(real)
    incoming, once_placed = (requests if scored == real else total(scored) for scored in (non_zero, placed))
    return Demand(requests, incoming, once_placed, tuple(dict.fromkeys(ports)))


def _pod_level_requests(shape: Shape, accounting: Accounting, infeasible: bool) -> dict[str, int]:
    if not accounting.pod_level_resources or "resources" not in shape.spec:
        return {}
    requests = quantities(shape.spec, "resources", "requests")
    held = held_resources(section(shape.manifest, "status")) if accounting.pod_level_resize else None
    if held is not None:
        current = held if infeasible else _larger(requests, held)
        requests = {name: current.get(name, 0) for name in requests}
    return {name: value for name, value in requests.items() if name in _FALLBACK or name.startswith("hugepages-")}


def _non_zero_without_sidecars(containers: tuple[Container, ...]) -> dict[str, int]:
    running: dict[str, int] = {}
    sidecars: dict[str, int] = {}
    peak: dict[str, int] = {}
    for container in containers:
        if container.role == "container":
            running = _sum(running, {**_FALLBACK, **container.requests})
            continue
        stage = _sum(sidecars, container.requests)
        peak = _larger(peak, {**_FALLBACK, **stage})
        if container.role == "sidecar":
            sidecars = stage
    return {name: max(running.get(name, 0), peak.get(name, 0)) for name in _FALLBACK}


def _sum(first: Quantities, second: Quantities) -> dict[str, int]:
    if not first or not second:
        return {**first, **second}
    return {**first, **{name: first.get(name, 0) + value for name, value in second.items()}}


def _larger(first: Quantities, second: Quantities) -> dict[str, int]:
    return {**first, **{name: max(first.get(name, 0), value) for name, value in second.items()}}
