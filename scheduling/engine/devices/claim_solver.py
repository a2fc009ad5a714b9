"""A pod's unallocated claims against one node at a time: their devices, why there are none, and who is in the way."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from scheduling.engine.devices.allocator import DeviceSearch, Wish, usable_devices, wishes_of, without_misses
from scheduling.engine.devices.claims import new_claim
from scheduling.engine.devices.faults import (
    CANNOT_ALLOCATE_REASON,
    INVALID_POOLS_REASON,
    ConflictingClaims,
    DeviceFault,
    MissedAllocation,
)
from scheduling.engine.devices.inventory import Device, NodeDevices, devices_by_id, devices_by_node
from scheduling.engine.devices.limits import SearchTooLong, StepBudget
from scheduling.engine.devices.matching import Matcher, Selects
from scheduling.engine.devices.selection import DeviceGrant
from scheduling.engine.devices.shares import asked_by, share_of
from scheduling.engine.devices.shortage import ShortageFinder
from scheduling.engine.devices.usage import DeviceUsage, usage_of
from scheduling.engine.errors import SchedulingError
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.pod import Pod


class ClaimSolver:
    def __init__(
        self,
        pod: Pod,
        claims: Sequence[Resource],
        backed: Manifest,
        snapshot: Snapshot,
        release: Release,
        selects: Selects,
    ) -> None:
        """`backed` holds a device request for each extended resource that a node may lack."""
        self._pod, self._backed, self._snapshot, self._release = pod, backed, snapshot, release
        self.unallocated = [claim for claim in claims if "allocation" not in claim.status]
        self.has_work = bool(self.unallocated or backed)
        self.matcher = Matcher(snapshot, selects)
        self._budget, self._spare_budget = StepBudget(), StepBudget()

    def solve(self, row: int) -> tuple[DeviceGrant, ...] | DeviceFault:
        """Returns the devices that the claims get on the node, or the fault. Raises SearchTooLong, SchedulingError."""
        claims, reachable, budget = self._claims_on(row), self._reachable[row], self._budget.for_next_search()
        wishes = self._wishes if claims is self.unallocated else wishes_of(claims)
        search = DeviceSearch(wishes, reachable, self._usage, self.matcher, self._release, budget)
        if (grants := search.run()) is not None:
            return grants
        is_invalid = any(pool.problem and pool.is_complete for pool in reachable.pools)
        reason = INVALID_POOLS_REASON if is_invalid and self._release.reports_invalid_pools else CANNOT_ALLOCATE_REASON
        for claim, choices in wishes:
            shortages = [self._shortages.shortage(reason, claim, request, reachable) for request in choices]
            if all(shortages) and (first := shortages[0]):
                return first
        is_special = any(device.is_shared or device.draws for device in reachable.devices)
        is_special = is_special or any(asked_by(request) for _, choices in wishes for request in choices)
        is_missed = is_special and self._fits(row, self._usage, without_misses(self._release))
        return (MissedAllocation if is_missed else ConflictingClaims)(reason, claims=[claim.name for claim in claims])

    def holders(self, row: int, claim_name: str = "", request_name: str = "") -> list[Resource]:
        """Returns the claims that hold a device that this request, or any, could use, or one with the same counters."""
        reachable, wanted = self._reachable[row], set[Device]()
        for claim, choices in wishes_of(self._claims_on(row)):
            if claim_name and (claim.name != claim_name or all(each.name != request_name for each in choices)):
                continue
            wanted.update(
                device
                for device in usable_devices(reachable, self._release)
                for request in choices
                if self.matcher.surely_matches(claim, request, device)
                and share_of(request, device) is not None
                and not self.matcher.blocking_taints(request, device)
            )
        counters = {counter for device in wanted for counter in device.draws}
        devices = (device for pool in reachable.pools for device in pool.devices)
        return self._holding(device for device in devices if device in wanted or not counters.isdisjoint(device.draws))

    def fits_without(self, row: int, released: Collection[Resource]) -> bool:
        """Returns whether the claims could be met on the node if these other claims gave up their devices."""
        pools, gone = self._reachable[row].pools, {claim.key for claim in released}
        holding = self._holding(device for pool in pools for device in pool.devices)
        staying = (claim for claim in holding if claim.key not in gone)
        return self._fits(row, DeviceUsage(staying, devices_by_id(self._snapshot), self._release), self._release)

    @cached_property
    def _reachable(self) -> Sequence[NodeDevices]:
        return devices_by_node(self._snapshot)

    @cached_property
    def _wishes(self) -> list[Wish]:
        return wishes_of(self.unallocated)

    @cached_property
    def _usage(self) -> DeviceUsage:
        return usage_of(self._snapshot, self._release)

    @cached_property
    def _shortages(self) -> ShortageFinder:
        return ShortageFinder(self._usage, self.matcher, self._release)

    def _holding(self, devices: Iterable[Device]) -> list[Resource]:
        claims = (claim for device in devices for claim in self._usage.holders.get(device.id, ()))
        return list({claim.key: claim for claim in claims}.values())

    def _fits(self, row: int, usage: DeviceUsage, release: Release) -> bool:
        wishes, reachable = wishes_of(self._claims_on(row)), self._reachable[row]
        search = DeviceSearch(wishes, reachable, usage, self.matcher, release, self._spare_budget.for_next_search())
        try:
            return search.run() is not None
        except (SearchTooLong, SchedulingError):
            return False

    def _claims_on(self, row: int) -> list[Resource]:
        allocatable = self._snapshot.nodes.nodes[row].allocatable
        if requests := [request for resource, request in self._backed.items() if not allocatable.get(resource)]:
            return [*self.unallocated, new_claim(self._pod, "extended-resources", {"devices": {"requests": requests}})]
        return self.unallocated
