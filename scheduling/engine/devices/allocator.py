"""The search for devices that satisfy all of a pod's unallocated claims on one node.

It is depth first and keeps its first solution, as upstream's does: claims, requests, choices and devices in order.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scheduling.engine.devices.claims import Request, choices_of
from scheduling.engine.devices.inventory import Device, NodeDevices, device_holders
from scheduling.engine.devices.limits import MOST_DEVICES_PER_CLAIM, MOST_STEPS_PER_NODE, MOST_STEPS_PER_POD
from scheduling.engine.errors import SchedulingError
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.taints import Taint, Toleration, untolerated

# Whether a device passes a CEL expression.
Selects = Callable[[str, Device], bool]
_SHARING_FIELDS = ("consumesCounters", "allowMultipleAllocations")


class DeviceGrant(NamedTuple):
    claim: Resource
    request: Request
    device: Device


DeviceGrants = tuple[DeviceGrant, ...]


class DeviceShortage(NamedTuple):
    """The first request that a node cannot meet even alone. It is empty if only the combination fails."""

    claim: str = ""
    request: str = ""
    device_class: str = ""
    wanted: int = 0
    matching: int = 0
    free: int = 0


class SearchTooLong(Exception):
    pass


class Allocator:
    def __init__(self, snapshot: Snapshot, release: Release, selects: Selects) -> None:
        self._snapshot, self._release, self._selects = snapshot, release, selects
        self._holders = device_holders(snapshot)
        self._steps = self._step_limit = 0
        self.not_modelled: set[str] = set()

    def allocate(self, claims: Sequence[Resource], reachable: NodeDevices) -> DeviceGrants | None:
        """Returns devices for all the claims, or None if there are none. Raises SearchTooLong at the step limit."""
        self._step_limit = min(self._steps + MOST_STEPS_PER_NODE, max(MOST_STEPS_PER_POD, self._steps + 200))
        wanted = [(claim, choices) for claim in claims for choices in choices_of(claim)]
        return next(self._solutions(wanted, reachable, ()), None)

    def shortage(self, claims: Sequence[Resource], reachable: NodeDevices) -> DeviceShortage:
        for claim in claims:
            for choices in choices_of(claim):
                shortages = [self._shortage(claim, request, reachable) for request in choices]
                if all(shortage.free < shortage.wanted for shortage in shortages):
                    return shortages[0]
        return DeviceShortage()

    def _solutions(
        self, wanted: Sequence[tuple[Resource, list[Request]]], reachable: NodeDevices, grants: DeviceGrants
    ) -> Iterator[DeviceGrants]:
        if not wanted:
            yield grants
            return
        claim, choices = wanted[0]
        for request in choices:
            if _wants_all(request) and request is not choices[0] and not self._release.finishes_later_choice:
                # Upstream bug: after one device it switches to the first choice, and counts that device for it.
                begun = self._ways(claim, request, reachable, grants, until=1)
                ways: Iterator[DeviceGrants] = (
                    way for each in begun for way in self._ways(claim, choices[0], reachable, each, done=1)
                )
            else:
                ways = self._ways(claim, request, reachable, grants)
            for extended in ways:
                yield from self._solutions(wanted[1:], reachable, extended)

    def _ways(
        self,
        claim: Resource,
        request: Request,
        reachable: NodeDevices,
        grants: DeviceGrants,
        done: int = 0,
        until: int | None = None,
    ) -> Iterator[DeviceGrants]:
        """Yields `grants` extended in each way that meets the request. `done` devices count as already found."""
        free, count = self._offer(claim, request, reachable, grants)
        if count - done + sum(grant.claim is claim for grant in grants) > MOST_DEVICES_PER_CLAIM:
            return
        if not _wants_all(request):
            yield from self._picks(claim, request, free, count - done, grants)
            return
        matching = [device for device in reachable.devices if self._matches(claim, request, device)]
        # Upstream takes them in order: a taken one fails the node, but a broken constraint is an error.
        for device in matching[done:until]:
            self._count_step()
            if device not in free:
                return
            grant = DeviceGrant(claim, request, device)
            if not _meets_constraints(grant, grants):
                problem = f"cannot add device {'/'.join(device.id)} because a claim constraint would not be satisfied"
                raise SchedulingError(f"claim {claim.key}, request {request.name}: {problem}")
            grants = (*grants, grant)
        if matching:
            yield grants

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > self._step_limit:
            raise SearchTooLong

    def _picks(
        self, claim: Resource, request: Request, devices: Sequence[Device], count: int, grants: DeviceGrants
    ) -> Iterator[DeviceGrants]:
        if not count:
            yield grants
            return
        for position in range(len(devices) - count + 1):
            self._count_step()
            grant = DeviceGrant(claim, request, devices[position])
            if _meets_constraints(grant, grants):
                yield from self._picks(claim, request, devices[position + 1 :], count - 1, (*grants, grant))

    def _offer(
        self, claim: Resource, request: Request, reachable: NodeDevices, grants: DeviceGrants
    ) -> tuple[list[Device], int]:
        """Returns the devices that the request could take, and how many it needs."""
        granted = {grant.device.id for grant in grants}
        devices = [device for device in self._usable(reachable) if device.id not in granted]
        free = [d for d in devices if request.manifest.get("adminAccess") or d.id not in self._holders]
        offered = [d for d in free if self._matches(claim, request, d) and self._tolerates(request, d)]
        if not _wants_all(request):
            self._refuse_invalid_pools(offered, reachable)
            return offered, request.manifest.get("count", 1)
        for driver, pool in sorted(reachable.incomplete_pools | reachable.invalid_pools.keys())[:1]:
            state = "being updated" if (driver, pool) in reachable.incomplete_pools else "invalid"
            about = f"claim {claim.key}, request {request.name}"
            raise SchedulingError(
                f"{about}: asks for all devices, but resource pool {driver}/{pool} is currently {state}"
            )
        return offered, max(1, sum(self._matches(claim, request, device) for device in reachable.devices))

    def _shortage(self, claim: Resource, request: Request, reachable: NodeDevices) -> DeviceShortage:
        offered, count = self._offer(claim, request, reachable, ())
        matching = len(offered)
        for device in reachable.devices:
            try:
                matching += device not in offered and self._matches(claim, request, device)
            except SchedulingError:
                continue  # upstream never evaluates a taken device, so this is no error
        return DeviceShortage(
            claim.name, request.name, request.manifest.get("deviceClassName", ""), count, matching, len(offered)
        )

    def _usable(self, reachable: NodeDevices) -> Sequence[Device]:
        if not self._release.reports_invalid_pools or not reachable.invalid_pools:
            return reachable.devices
        return [device for device in reachable.devices if device.id[:2] not in reachable.invalid_pools]

    def _refuse_invalid_pools(self, offered: Sequence[Device], reachable: NodeDevices) -> None:
        if offered and (problem := reachable.invalid_pools.get(offered[0].id[:2])):
            raise SchedulingError(f"pool {offered[0].id[1]} is invalid: {problem}")

    def _matches(self, claim: Resource, request: Request, device: Device) -> bool:
        device_class = self._snapshot.get("DeviceClass", request.manifest.get("deviceClassName", ""))
        sources = [(f"class {device_class.name}", device_class.spec)] if device_class else []
        for owner, spec in (*sources, (f"claim {claim.key}", request.manifest)):
            for number, selector in enumerate(spec.get("selectors", ())):
                try:
                    if not self._selects(section(selector, "cel").get("expression", ""), device):
                        return False
                except SchedulingError as error:
                    raise SchedulingError(f"{owner}: selector #{number}: {error}") from error
        self.not_modelled.update(name for name in _SHARING_FIELDS if device.manifest.get(name))
        self.not_modelled.update(["capacity requests"] if request.manifest.get("capacity") else [])
        return True

    def _tolerates(self, request: Request, device: Device) -> bool:
        taints = device.manifest.get("taints")
        if taints and not self._release.extended_devices:
            self.not_modelled.add("device taints")
        if not taints or not self._release.extended_devices:
            return True
        tolerations = tuple(map(Toleration.parse, request.manifest.get("tolerations", ())))
        return not any(taint.blocks for taint in untolerated(map(Taint.parse, taints), tolerations))


def _wants_all(request: Request) -> bool:
    return request.manifest.get("allocationMode") == "All"


def _meets_constraints(grant: DeviceGrant, earlier: Sequence[DeviceGrant]) -> bool:
    for constraint in section(grant.claim.spec, "devices").get("constraints", ()):
        if not _covers(constraint, grant.request):
            continue
        attribute = constraint.get("matchAttribute") or constraint.get("distinctAttribute", "")
        value = grant.device.attribute(attribute)
        if value is None:
            return False
        peers = (other for other in earlier if other.claim is grant.claim and _covers(constraint, other.request))
        if any((peer.device.attribute(attribute) == value) != ("matchAttribute" in constraint) for peer in peers):
            return False
    return True


def _covers(constraint: Manifest, request: Request) -> bool:
    names = constraint.get("requests")
    return not names or request.name in names or request.name.split("/")[0] in names
