"""DynamicResources: devices that are asked for through ResourceClaims."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, takewhile
from typing import TYPE_CHECKING

import numpy as np

from scheduling.engine.arithmetic import max_normalize
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.demand import demand_of
from scheduling.engine.devices.allocator import Allocator, DeviceGrant, SearchTooLong
from scheduling.engine.devices.claims import (
    ClaimUnavailable,
    allocated_devices,
    choices_of,
    claims_of,
    class_backing,
    new_claim,
)
from scheduling.engine.devices.inventory import Device, NodeDevices, devices_by_node
from scheduling.engine.errors import SchedulingError
from scheduling.engine.filtering import run_filters
from scheduling.engine.memo import Memo
from scheduling.engine.plugin import Check, Cycle, FixedCheck, Handle, InTreePlugin, PostFilterResult, Scores
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault, Finding, any_failed, first_of, from_faults, where
from scheduling.engine.view import View
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod, node_pin
from scheduling.kube.selectors import node_terms

if TYPE_CHECKING:
    from scheduling.engine.devices.cel import CelEvaluator

CANNOT_ALLOCATE_REASON = "cannot allocate all claims"
ELSEWHERE_REASON = "resourceclaim not available on the node"
TIMEOUT_REASON = "timed out trying to allocate devices"
INVALID_POOLS_REASON = "invalid resource pools were encountered"
_MOST_CHOICES = 8


class DeviceFault(Fault, frozen=True):
    """A pod's device claims cannot be met."""


class UnknownDeviceClass(DeviceFault, frozen=True, kw_only=True):
    claim: str
    request: str
    device_class: str


class TooFewDevices(DeviceFault, frozen=True, kw_only=True):
    claim: str
    request: str
    device_class: str
    wanted: int
    matching: int
    free: int


class ConflictingClaims(DeviceFault, frozen=True, kw_only=True):
    """Each request can be met alone, but not all of them together."""

    claims: list[str]


class AllocatedElsewhere(DeviceFault, frozen=True, kw_only=True):
    claim: str
    terms: list[str]


class DeviceCheck(FixedCheck):
    def __init__(
        self, cycle: Cycle, claims: Sequence[Resource], backed: Manifest, allocator: Allocator, release: Release
    ) -> None:
        """`backed` holds a device request for each extended resource that a node may lack."""
        self._cycle, self._backed, self._release, self.claims = cycle, backed, release, claims
        self._unallocated = [claim for claim in claims if "allocation" not in claim.status]
        self._faults: dict[tuple[object, ...], Fault] = {}
        self._errors: dict[int, SchedulingError] = {}
        self.errors = self._errors
        self.grants: dict[int, tuple[DeviceGrant, ...]] = {}
        table = cycle.snapshot.nodes
        self.allocation = from_faults(
            self._allocate(row, allocator) for row in range(table.size if self._unallocated or backed else 0)
        )
        self.elsewhere = {claim.name: _elsewhere(claim, cycle) for claim in claims if "allocation" in claim.status}
        super().__init__(first_of(self.allocation, *self.elsewhere.values()))
        if allocator.not_modelled:
            features = ", ".join(sorted(allocator.not_modelled))
            cycle.not_evaluated.append(f"Device features ({features}): each device was taken as whole and untainted.")

    def reserve(self, row: int) -> Sequence[Resource]:
        pod, grants = self._cycle.pod, self.grants.get(row, ())
        holder = {"resource": "pods", "name": pod.name, "uid": pod.uid}
        claims = {claim.name: claim for claim in (*self.claims, *(grant.claim for grant in grants))}
        changed = []
        for claim in claims.values():
            others = [entry for entry in claim.status.get("reservedFor", ()) if entry != holder]
            own = [grant for grant in grants if grant.claim is claim]
            allocation = claim.status.get("allocation") or _allocation(own, self._cycle.snapshot.nodes.names[row])
            changed.append(claim.patched({"status": {"allocation": allocation, "reservedFor": [*others, holder]}}))
        return changed

    def preference(self, row: int) -> int:
        """Returns the node's raw score, which is higher when earlier `firstAvailable` choices were allocated."""
        if row not in self.grants:
            return 0
        taken = {(grant.claim.name, grant.request.name) for grant in self.grants[row]}
        taken |= {
            (claim.name, result.get("request", "")) for claim in self.claims for result in allocated_devices(claim)
        }
        return sum(
            _MOST_CHOICES - position
            for claim in self.claims
            for choices in choices_of(claim)
            for position, choice in enumerate(choices)
            if "/" in choice.name and (claim.name, choice.name) in taken
        )

    def _allocate(self, row: int, allocator: Allocator) -> Fault | None:
        snapshot = self._cycle.snapshot
        node, reachable = snapshot.nodes.nodes[row], devices_by_node(snapshot)[row]
        claims = [*self._unallocated, *self._extended_claim(node)]
        try:
            return self._search(row, claims, reachable, allocator)
        except SearchTooLong:
            if self._release.allocation_timeout_is_error:
                return self._error(row, SchedulingError(f"node {node.name}: {TIMEOUT_REASON}"))
            if (TIMEOUT_REASON,) not in self._faults:
                self._cycle.not_evaluated.append("The device search reached its bound; kube-scheduler may get further.")
            return self._faults.setdefault((TIMEOUT_REASON,), DeviceFault(TIMEOUT_REASON))
        except SchedulingError as error:
            return self._error(row, error)

    def _search(
        self, row: int, claims: Sequence[Resource], reachable: NodeDevices, allocator: Allocator
    ) -> Fault | None:
        if (grants := allocator.allocate(claims, reachable)) is not None:
            self.grants[row] = grants
            return None
        invalid = self._release.reports_invalid_pools and reachable.invalid_pools
        reason = INVALID_POOLS_REASON if invalid else CANNOT_ALLOCATE_REASON
        shortage = allocator.shortage(claims, reachable)
        if not shortage.claim:
            return self._faults.setdefault((reason,), ConflictingClaims(reason, claims=[c.name for c in claims]))
        return self._faults.setdefault((reason, *shortage), TooFewDevices(reason, **shortage._asdict()))

    def _extended_claim(self, node: Node) -> list[Resource]:
        requests = [request for resource, request in self._backed.items() if not node.allocatable.get(resource)]
        return (
            [new_claim(self._cycle.pod, "extended-resources", {"devices": {"requests": requests}})] if requests else []
        )

    def _error(self, row: int, error: SchedulingError) -> Fault:
        self._errors[row] = error
        return self._faults.setdefault((str(error),), DeviceFault(str(error), detail=str(error)))


class DynamicResources(InTreePlugin):
    points = ("preEnqueue", "preFilter", "filter", "postFilter", "score", "reserve", "preBind")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        self._verdicts = Memo(100_000)

    def pre_enqueue(self, pod: Pod, snapshot: Snapshot) -> str | None:
        try:
            claims_of(pod, snapshot)
        except ClaimUnavailable as error:
            return str(error)
        return None

    def pre_filter(self, cycle: Cycle) -> Check | Fault | None:
        try:
            claims = claims_of(cycle.pod, cycle.snapshot)
        except ClaimUnavailable as error:
            return DeviceFault(str(error))
        backed = self._backed_requests(cycle) if self.release.extended_devices else {}
        if not claims and not backed:
            return None
        for claim in (claim for claim in claims if "allocation" not in claim.status):
            for name, request in (request for choices in choices_of(claim) for request in choices):
                if cycle.snapshot.get("DeviceClass", wanted := request.get("deviceClassName", "")) is None:
                    reason = f"request {name}: device class {wanted} does not exist"
                    return UnknownDeviceClass(reason, claim=claim.name, request=name, device_class=wanted)
        return DeviceCheck(cycle, claims, backed, Allocator(cycle.snapshot, self.release, self._selects), self.release)

    def post_filter(self, cycle: Cycle, resolvable: Mask) -> PostFilterResult:
        check, speaks = cycle.checks.get(self.name), self.release.reports_device_post_filter
        if self.name not in cycle.pre_filtered:
            return PostFilterResult("not found", final=True) if speaks else PostFilterResult()
        if not isinstance(check, DeviceCheck):
            return PostFilterResult("no new claims to deallocate" if speaks else "")
        if stuck := self._releasable(cycle, check):
            released = stuck.patched({"status": {"allocation": None, "reservedFor": None}})
            return PostFilterResult("deallocation of ResourceClaim completed", changed=[released])
        return PostFilterResult("still not schedulable" if speaks else "")

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        check = cycle.checks.get(self.name)
        if not self.release.scores_devices or not isinstance(check, DeviceCheck):
            return None
        raw = np.array([check.preference(row) for row in rows.tolist()], np.int64)
        return Scores(raw, max_normalize(raw))

    @cached_property
    def _selectors(self) -> "CelEvaluator":
        from scheduling.engine.devices.cel import CelEvaluator  # slow to import, and most clusters never need it

        return CelEvaluator()

    def _selects(self, expression: str, device: Device) -> bool:
        return self._verdicts.get(
            (expression, device.traits), lambda: self._selectors.matches(expression, device.id[0], device.manifest)
        )

    def _backed_requests(self, cycle: Cycle) -> Manifest:
        backed = {
            resource: {"name": resource.replace("/", "-"), "exactly": {"deviceClassName": device_class, "count": count}}
            for resource, count in demand_of(cycle.pod.shape, self.release.accounting).requests.items()
            if (device_class := class_backing(cycle.snapshot, resource))
        }
        if backed:
            cycle.not_evaluated.append(f"The resource scores leave out the devices that back {', '.join(backed)}.")
        return backed

    def _releasable(self, cycle: Cycle, check: DeviceCheck) -> Resource | None:
        """Returns an allocated claim that no other pod holds and that alone kept the pod off some node, if any."""
        if not any(check.elsewhere.values()):
            return None
        earlier = dict(takewhile(lambda item: item[0] != self.name, cycle.checks.items()))
        by_plugin = run_filters(earlier, View(cycle.snapshot), None).without
        otherwise = any_failed(chain(check.allocation, *by_plugin.values()))
        for claim in check.claims:
            holders = claim.status.get("reservedFor", ())
            if check.elsewhere.get(claim.name) and all(entry.get("uid") == cycle.pod.uid for entry in holders):
                blocked = check.elsewhere[claim.name][0].failed
                if otherwise is None or (blocked & ~otherwise).any():
                    return claim
        return None


def _elsewhere(claim: Resource, cycle: Cycle) -> list[Finding]:
    terms = node_terms(section(claim.status, "allocation").get("nodeSelector"))
    fault = AllocatedElsewhere(ELSEWHERE_REASON, claim=claim.name, terms=[str(term) for term in terms or ()])
    return where(~cycle.snapshot.nodes.matching_terms(terms), fault)


def _allocation(grants: Sequence[DeviceGrant], node_name: str) -> Manifest:
    results = [
        {"request": request.name, **dict(zip(("driver", "pool", "device"), device.id, strict=True))}
        | ({"adminAccess": True} if request.manifest.get("adminAccess") else {})
        for _, request, device in grants
    ]
    placements = [grant.device.placement for grant in grants]
    if any(placement.get("nodeName") for placement in placements):
        return {"devices": {"results": results}, "nodeSelector": node_pin(node_name)}
    terms = [
        term for placement in placements for term in section(placement, "nodeSelector").get("nodeSelectorTerms", ())
    ]
    joined = {
        key: found
        for key in ("matchExpressions", "matchFields")
        if (found := [r for t in terms for r in t.get(key, ())])
    }
    return {"devices": {"results": results}} | ({"nodeSelector": {"nodeSelectorTerms": [joined]}} if joined else {})
