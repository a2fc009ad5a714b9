"""NodePorts: host ports that another pod already holds."""

from collections.abc import Hashable, Iterable, Sequence

from scheduling.engine.demand import demand_of
from scheduling.engine.plugin import Check, Cycle, InTreePlugin
from scheduling.engine.release import Accounting
from scheduling.engine.tally import ShapeIndex, ShapeScope, Tally
from scheduling.engine.verdict import Fault, Finding, first_of, where
from scheduling.engine.view import View
from scheduling.kube.shape import ANY_ADDRESS, HostPort, Shape

REASON = "node(s) didn't have free ports for the requested pod ports"


class PortTaken(Fault, frozen=True, kw_only=True):
    protocol: str
    port: int
    address: str

    @property
    def host_port(self) -> HostPort:
        return HostPort(self.protocol, self.port, self.address)


class ByHostPort(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return [port.port for container in shape.containers for port in container.host_ports]


class PortHolders(Tally, frozen=True):
    wanted: HostPort
    accounting: Accounting

    def amount(self, shape: Shape) -> int:
        return any(ports_clash(self.wanted, held) for held in demand_of(shape, self.accounting).host_ports)

    def scopes(self) -> Iterable[ShapeScope]:
        return ((ByHostPort(), (self.wanted.port,)),)


def ports_clash(first: HostPort, second: HostPort) -> bool:
    same_address = first.address == second.address or ANY_ADDRESS in (first.address, second.address)
    return same_address and (first.protocol, first.port) == (second.protocol, second.port)


class _PortsCheck(Check):
    def __init__(self, holders: Sequence[PortHolders]) -> None:
        self._holders = holders

    def filter(self, view: View) -> Sequence[Finding]:
        clashes = (where(view.count(h) > 0, PortTaken(REASON, False, **h.wanted._asdict())) for h in self._holders)
        return first_of(*clashes)


class NodePorts(InTreePlugin):
    points = ("preFilter", "filter")

    def pre_filter(self, cycle: Cycle) -> Check | None:
        accounting = self.release.accounting
        ports = demand_of(cycle.pod.shape, accounting).host_ports
        return _PortsCheck([PortHolders(port, accounting) for port in ports]) if ports else None
