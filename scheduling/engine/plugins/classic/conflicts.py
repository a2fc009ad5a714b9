"""PodFitsPorts and NoDiskConflict: what another pod on the node already holds."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from scheduling.engine.plugin import Check, Cycle
from scheduling.engine.tally import ShapeIndex, ShapeScope, Tally
from scheduling.engine.verdict import Fault, Finding, first_of, where
from scheduling.engine.view import View
from scheduling.kube.shape import Shape

PortOrDisk = tuple[str, str | int]  # such as ("host port", 8080)


class Conflict(Fault, frozen=True, kw_only=True):
    kind: str
    name: str | int


class ByPortOrDisk(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return [holding for holding, _ in (*_ports(shape), *_disks(shape))]


class Holders(Tally, frozen=True):
    holding: PortOrDisk
    shareable: bool

    def amount(self, shape: Shape) -> int:
        held = (*_ports(shape), *_disks(shape))
        return any(holding == self.holding and not (shareable and self.shareable) for holding, shareable in held)

    def scopes(self) -> Iterable[ShapeScope]:
        return ((ByPortOrDisk(), (self.holding,)),)


class _ConflictCheck(Check):
    def __init__(self, wanted: Sequence[tuple[PortOrDisk, bool]], reason: str) -> None:
        self._wanted, self._reason = wanted, reason

    def filter(self, view: View) -> Sequence[Finding]:
        return first_of(*(self._conflict(view, *wanted) for wanted in self._wanted))

    def _conflict(self, view: View, holding: PortOrDisk, shareable: bool) -> list[Finding]:
        kind, name = holding
        fault = Conflict(self._reason, False, f"another pod here uses {kind} {name}", kind=kind, name=name)
        return where(view.count(Holders(holding, shareable)) > 0, fault)


def pod_fits_ports(cycle: Cycle, reason: str) -> Check | None:
    wanted = list(_ports(cycle.pod.shape))
    return _ConflictCheck(wanted, reason) if wanted else None


def no_disk_conflict(cycle: Cycle, reason: str) -> Check | None:
    wanted = list(_disks(cycle.pod.shape))
    return _ConflictCheck(wanted, reason) if wanted else None


def _ports(shape: Shape) -> Iterator[tuple[PortOrDisk, bool]]:
    """Yields the pod's host ports, none of them shareable. The 2015 scheduler ignored protocol and address."""
    for container in shape.containers:
        if container.role == "container":
            yield from ((("host port", port.port), False) for port in container.host_ports)


def _disks(shape: Shape) -> Iterator[tuple[PortOrDisk, bool]]:
    """Yields the pod's GCE and EBS disks, each with whether it can be shared."""
    for kind, source in shape.disks:
        if kind == "gcePersistentDisk":
            yield ("GCE disk", source.get("pdName", "")), source.get("readOnly", False)
        elif kind == "awsElasticBlockStore":
            yield ("EBS volume", source.get("volumeID", "")), False
