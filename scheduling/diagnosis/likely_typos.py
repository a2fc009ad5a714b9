"""Likely mistakes in a pod's manifest, which matter even when the pod fits."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduling.engine.node_table import NodeTable
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import format_amount, is_bytes, thousandths
from scheduling.kube.shape import Shape
from scheduling.text.words import resource_name

_MI, _GI = 2**20, 2**30
_FEWEST_BYTES = 100_000  # no container starts with less


class UnitTypo(NamedTuple):
    container: str
    resource: str
    written: str
    meant: str
    why: str

    def __str__(self) -> str:
        wrote = f"Container {self.container} requests {resource_name(self.resource)} {self.written}"
        return f"{wrote}, {self.why}; {self.meant} was probably meant."

    def correct(self, pod: Manifest) -> None:
        """Edits a manifest in place. A limit that would fall below the request has the same typo."""
        for container in containers_of(pod["spec"]):
            if container["name"] == self.container:
                limits, requests = (section(container, "resources", side) for side in ("limits", "requests"))
                requests[self.resource] = self.meant
                if limit := limits.get(self.resource):
                    if thousandths(limit) == thousandths(self.written):
                        limits[self.resource] = self.meant
                    elif thousandths(limit) < thousandths(self.meant):
                        meant = _meant_bytes(limit) if thousandths(limit) < _FEWEST_BYTES * 1000 else self.meant
                        limits[self.resource] = max(meant, self.meant, key=thousandths)


def likely_typos(pod: Pod) -> list[str]:
    """Returns the likely typos that can be seen in the pod alone."""
    return [*map(str, tiny_requests(pod.shape)), *idle_rules(pod.shape)]


def containers_of(spec: Manifest) -> list[Manifest]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def tiny_requests(shape: Shape) -> list[UnitTypo]:
    found: list[UnitTypo] | None = shape.derived.get(UnitTypo)
    if found is None:
        found = shape.derived[UnitTypo] = []
        for container, resource, count in _requests(shape):
            if 0 < count < _FEWEST_BYTES * 1000 and is_bytes(resource):
                text = _written(shape, container, resource)
                found.append(
                    UnitTypo(container, resource, text, _meant_bytes(text), f"which is {count / 1000:g} bytes")
                )
    return found


def huge_requests(shape: Shape, table: NodeTable) -> Iterator[UnitTypo]:
    """Requests far beyond every node, that would be ordinary in a smaller unit."""
    for container, resource, count in _requests(shape):
        amount, largest = count // 1000, table.largest(resource)
        if resource == "cpu" and amount >= 50 and amount * 1000 > 2 * largest:
            millicores = next(amount // unit for unit in (_MI, 10**6, 1) if amount % unit == 0)
            if millicores > largest:
                continue
            meant, why = f"{millicores}m", f"which is {amount:,} cores"
        elif resource == "memory" and amount >= 100 * _GI and amount % _GI == 0 and amount > 4 * largest:
            meant, why = format_amount(resource, amount // 1024), "far more than any node has"
        else:
            continue
        yield UnitTypo(container, resource, _written(shape, container, resource), meant, why)


def idle_rules(shape: Shape) -> Iterator[str]:
    for constraint in shape.spread_constraints:
        selector, rule = constraint.selector, f"The spread constraint on {constraint.topology_key}"
        if selector is None:
            yield f"{rule} has no labelSelector, so it counts no pods and spreads nothing."
        elif not selector.matches(shape.labels):
            yield f"{rule} counts pods with {selector}, which this pod lacks, so its own replicas are not spread."
    for term in shape.affinity_terms:
        if term.selector is None:
            rule = f"A pod {'anti-affinity' if term.anti else 'affinity'} term on {term.topology_key}"
            yield f"{rule} has no labelSelector, so it matches no pod."


def unknown_topologies(shape: Shape, table: NodeTable) -> Iterator[str]:
    """Rules that pass in silence, because no node has their key."""
    keys = [("pod anti-affinity", term.topology_key) for term in shape.affinity_terms if term.anti]
    keys += [("spread constraint", c.topology_key) for c in shape.spread_constraints if not c.hard]
    for rule, key in dict.fromkeys(keys):
        if not table.topology(key).present.any():
            yield f"No node has the label {key}, so the {rule} on it does nothing."


def _requests(shape: Shape) -> Iterator[tuple[str, str, int]]:
    """Returns the requests, in thousandths."""
    for container in shape.containers:
        for resource, count in container.requests.items():
            yield container.name, resource, count


def _written(shape: Shape, name: str, resource: str) -> str:
    named = (section(found, "resources", "requests") for found in containers_of(shape.spec) if found["name"] == name)
    return str(next(requests[resource] for requests in named if resource in requests))


def _meant_bytes(text: str) -> str:
    count = thousandths(text)
    if text.endswith("m") or count % 1000:
        return f"{count}Mi"
    if text.endswith(("k", "Ki")):
        return text.rstrip("kKi") + "Mi"
    return f"{count // 1000}{'Gi' if count <= 64_000 else 'Mi'}"
