"""The search for devices that satisfy all of a pod's unallocated claims on one node.

It is depth first and keeps its first solution, as upstream's does: claims, requests, choices and devices in order.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from scheduling.engine.devices.claims import Request, choices_of
from scheduling.engine.devices.inventory import Device, NodeDevices, Pool
from scheduling.engine.devices.limits import MOST_DEVICES_PER_CLAIM, StepBudget
from scheduling.engine.devices.matching import Matcher
from scheduling.engine.devices.selection import DeviceGrant, Selection
from scheduling.engine.devices.shares import asked_by, share_of
from scheduling.engine.devices.usage import DeviceUsage
from scheduling.engine.errors import SchedulingError
from scheduling.engine.release import Release
from scheduling.kube.manifest import Resource, section

Wish = tuple[Resource, Sequence[Request]]  # a claim, and the choices of one of its requests


def wishes_of(claims: Sequence[Resource]) -> list[Wish]:
    return [(claim, choices) for claim in claims for choices in choices_of(claim)]


def without_misses(release: Release) -> Release:
    """Returns the release without the bugs through which its search can miss a solution."""
    return replace(
        release,
        rechecks_wrong_device=False,
        every_share_draws_counters=False,
        empty_shares_draw_counters=False,
        leaks_counters=False,
    )


def all_devices(claim: Resource, request: Request, matching: Iterable[Device], selection: Selection) -> list[Device]:
    """Returns those of the matching devices that a request for all of them must get."""
    if selection.release.all_needs_capacity_left:
        return [device for device in matching if share_of(request, device) is not None]
    return [device for device in matching if selection.grant_for(claim, request, device)]


def is_skipped(pool: Pool, release: Release) -> bool:
    if not pool.is_complete and release.skips_incomplete_pools:
        return True
    return bool(pool.problem) and release.reports_invalid_pools


def usable_devices(reachable: NodeDevices, release: Release) -> Sequence[Device]:
    skipped = {pool.id for pool in reachable.pools if is_skipped(pool, release)}
    return [device for device in reachable.devices if device.id[:2] not in skipped] if skipped else reachable.devices


class DeviceSearch:
    """One search on one node. Each generator changes `selection`, yields, and then takes its change back."""

    def __init__(
        self,
        wishes: Sequence[Wish],
        reachable: NodeDevices,
        usage: DeviceUsage,
        matcher: Matcher,
        release: Release,
        budget: StepBudget,
    ) -> None:
        self._wishes, self._reachable, self._usage = wishes, reachable, usage
        self._matcher, self._release, self._budget = matcher, release, budget
        self._devices = usable_devices(reachable, release)
        self._all: dict[tuple[str, str], list[Device]] = {}  # what "all" means for each request that asks for it
        self.selection = Selection(usage, release)

    def run(self) -> tuple[DeviceGrant, ...] | None:
        """Returns devices for all the wishes, or None if there are none. Raises SearchTooLong and SchedulingError."""
        for claim, choices in self._wishes:
            for request in (request for request in choices if request.wants_all):
                self._all[claim.name, request.name] = self._all_devices(claim, request)
        for _ in self._solutions(self._wishes):
            return tuple(self.selection.grants)
        return None

    def _all_devices(self, claim: Resource, request: Request) -> list[Device]:
        for pool, slices_here in self._reachable.pools.items():
            # Before 1.35 only the slices that reach the node count.
            is_complete = pool.is_complete if self._release.skips_incomplete_pools else slices_here == pool.slice_count
            if pool.problem or not is_complete:
                state = f"{'/'.join(pool.id)} is currently {'invalid' if is_complete else 'being updated'}"
                about = f"claim {claim.key}, request {request.name}"
                raise SchedulingError(f"{about}: asks for all devices, but resource pool {state}")
        matching = (device for device in self._devices if self._matcher.matches(claim, request, device))
        return all_devices(claim, request, matching, self.selection)

    def _solutions(self, wishes: Sequence[Wish]) -> Iterator[None]:
        if not wishes:
            yield
            return
        claim, choices = wishes[0]
        for request in choices:
            if request.wants_all and request is not choices[0] and not self._release.finishes_later_choice:
                # Upstream bug: after one device it switches to the first choice, and counts that device for it.
                begun = self._ways(claim, request, until=1)
                ways: Iterator[None] = (way for _ in begun for way in self._ways(claim, choices[0], done=1))
            else:
                ways = self._ways(claim, request)
            for _ in ways:
                yield from self._solutions(wishes[1:])

    def _ways(self, claim: Resource, request: Request, done: int = 0, until: int | None = None) -> Iterator[None]:
        """Yields once for each way to meet the request. `done` devices count as already found."""
        devices = self._all[claim.name, request.name] if request.wants_all else self._offer(claim, request)
        count = len(devices) if request.wants_all else request.device_count
        if count - done + sum(grant.claim is claim for grant in self.selection.grants) > MOST_DEVICES_PER_CLAIM:
            return
        if not request.wants_all:
            yield from self._picks(claim, request, devices, count - done)
        elif devices:
            yield from self._each_of(claim, request, devices[done:until])

    def _offer(self, claim: Resource, request: Request) -> list[Device]:
        """Returns the devices that the request could take as its first."""
        selection, matcher, shares = self.selection, self._matcher, self._usage.shares
        asks_capacity = bool(asked_by(request))
        offered = [
            device
            for device in self._devices
            if not selection.is_taken(claim, request, device)
            and matcher.matches(claim, request, device)
            and (
                not (asks_capacity or device.is_shared or device.id in shares)
                or selection.grant_for(claim, request, device)
            )
            and not (device.draws and selection.short_counter(device))
            and (self._may_leak(device) or not matcher.blocking_taints(request, device))
        ]
        for pool in self._reachable.pools if offered else ():
            if pool.problem and pool.id == offered[0].id[:2]:
                raise SchedulingError(f"pool {pool.id[1]} is invalid: {pool.problem}")
        return offered

    def _picks(self, claim: Resource, request: Request, devices: Sequence[Device], count: int) -> Iterator[None]:
        if not count:
            yield
            return
        # A device that leaves too few after it is still tried where trying it has effects.
        last = len(devices) if self._order_matters or self._leaks else len(devices) - count + 1
        for position in range(last):
            if self._take(claim, request, devices[position]):
                rest = devices if self._order_matters else devices[position + 1 :]
                yield from self._picks(claim, request, rest, count - 1)
                self.selection.remove_last()

    def _each_of(self, claim: Resource, request: Request, devices: Sequence[Device]) -> Iterator[None]:
        if not devices:
            yield
        elif self._take(claim, request, devices[0]):
            yield from self._each_of(claim, request, devices[1:])
            self.selection.remove_last()

    def _take(self, claim: Resource, request: Request, device: Device) -> bool:
        self._budget.spend()
        selection = self.selection
        if selection.is_taken(claim, request, device) or selection.short_counter(device):
            return False
        grant = selection.grant_for(claim, request, device)
        if request.wants_all and self._rechecks:  # the check of the wrong device is then the only one
            grant = DeviceGrant(claim, request, device, share_of(request, device) or {} if device.is_shared else {})
        if grant is None:
            return False
        is_tainted = self._matcher.blocking_taints(request, device)
        passes_recheck = bool(is_tainted) or not self._rechecks or self._passes_recheck(grant)
        if is_tainted or not selection.add(grant):
            if request.wants_all and not is_tainted:
                problem = f"cannot add device {'/'.join(device.id)} because a claim constraint would not be satisfied"
                raise SchedulingError(f"claim {claim.key}, request {request.name}: {problem}")
            selection.pass_over(device)
            return False
        if not passes_recheck:
            selection.abandon_last()
        return passes_recheck

    def _passes_recheck(self, grant: DeviceGrant) -> bool:
        """Upstream bug: it checks the capacity again, but of the slice's nth device for the request's nth."""
        claim, request, device, _ = grant
        number = sum(each.claim is claim and each.request.parent == request.parent for each in self.selection.grants)
        if number < len(device.siblings):
            return bool(self.selection.grant_for(claim, request, device.siblings[number]))
        crash = f"kube-scheduler {self._release.version} crashes when a request takes more devices than a slice has"
        raise SchedulingError(f"claim {claim.key}, request {request.name}: {crash}")

    @cached_property
    def _rechecks(self) -> bool:
        """Whether the release has that bug, and the input shows that consumable capacity is on."""
        requests = (request for _, choices in self._wishes for request in choices)
        return self._release.rechecks_wrong_device and (
            any(map(asked_by, requests)) or any(device.is_shared for device in self._devices)
        )

    def _may_leak(self, device: Device) -> bool:
        return self._release.leaks_counters and bool(device.draws)

    @cached_property
    def _leaks(self) -> bool:
        """Whether a device that is tried and given up can keep its counters."""
        requests = [(claim, request) for claim, choices in self._wishes for request in choices]
        is_constrained = any(section(claim.spec, "devices").get("constraints") for claim, _ in self._wishes)
        return any(
            is_constrained or device.is_shared or any(self._matcher.blocking_taints(r, device) for _, r in requests)
            for device in self._devices
            if self._may_leak(device) and any(self._matcher.surely_matches(*each, device) for each in requests)
        )

    @cached_property
    def _order_matters(self) -> bool:
        """Whether to try every order of a request's devices, as 1.34 does. Mostly that only repeats the work."""
        if not self._release.tries_devices_in_any_order:
            return False
        constraints = (c for claim, _ in self._wishes for c in section(claim.spec, "devices").get("constraints", ()))
        is_distinct = any("distinctAttribute" in constraint for constraint in constraints)
        return is_distinct or self._rechecks or self._leaks
