"""DynamicResources: devices that are asked for through ResourceClaims."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, takewhile
from typing import TYPE_CHECKING

import numpy as np

from scheduling.engine.arithmetic import max_normalize
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.demand import demand_of
from scheduling.engine.devices.allocation import allocation_of
from scheduling.engine.devices.claim_solver import ClaimSolver
from scheduling.engine.devices.claims import ClaimUnavailable, allocated_devices, choices_of, claims_of, class_backing
from scheduling.engine.devices.faults import (
    ELSEWHERE_REASON,
    TIMEOUT_REASON,
    AllocatedElsewhere,
    DeviceFault,
    UnknownDeviceClass,
)
from scheduling.engine.devices.gaps import claim_gaps, node_resource_gaps
from scheduling.engine.devices.inventory import Device
from scheduling.engine.devices.limits import SearchTooLong
from scheduling.engine.devices.selection import DeviceGrant
from scheduling.engine.errors import SchedulingError
from scheduling.engine.filtering import run_filters
from scheduling.engine.memo import Memo
from scheduling.engine.plugin import Check, Cycle, FixedCheck, Handle, InTreePlugin, PostFilterResult, Scores
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault, Finding, any_failed, first_of, from_faults, where
from scheduling.engine.view import View
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import node_terms

if TYPE_CHECKING:
    from scheduling.engine.devices.cel import CelEvaluator

_MOST_CHOICES = 8
_BOUND_REACHED = "The device search reached its bound; kube-scheduler may get further."


class DeviceCheck(FixedCheck):
    def __init__(self, cycle: Cycle, claims: Sequence[Resource], solver: ClaimSolver, release: Release) -> None:
        self._cycle, self._release, self.claims = cycle, release, claims
        self._faults: dict[str, Fault] = {}
        self._errors: dict[int, SchedulingError] = {}
        self.errors = self._errors
        self.grants: dict[int, tuple[DeviceGrant, ...]] = {}
        rows = range(cycle.snapshot.nodes.size if solver.has_work else 0)
        self.allocation = from_faults(self._allocate(row, solver) for row in rows)
        self.elsewhere = {claim.name: _elsewhere(claim, cycle) for claim in claims if "allocation" in claim.status}
        super().__init__(first_of(self.allocation, *self.elsewhere.values()))
        cycle.not_evaluated += claim_gaps(solver.unallocated, solver.matcher, cycle.snapshot, release)

    def reserve(self, row: int) -> Sequence[Resource]:
        pod, grants = self._cycle.pod, self.grants.get(row, ())
        holder = {"resource": "pods", "name": pod.name, "uid": pod.uid}
        claims = {claim.name: claim for claim in (*self.claims, *(grant.claim for grant in grants))}
        changed = []
        for claim in claims.values():
            others = [entry for entry in claim.status.get("reservedFor", ()) if entry != holder]
            own = [grant for grant in grants if grant.claim is claim]
            allocation = claim.status.get("allocation") or allocation_of(own, self._cycle.snapshot.nodes.names[row])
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

    def _allocate(self, row: int, solver: ClaimSolver) -> Fault | None:
        try:
            solved = solver.solve(row)
        except SearchTooLong:
            if self._release.allocation_timeout_is_error:
                name = self._cycle.snapshot.nodes.names[row]
                return self._error(row, SchedulingError(f"node {name}: {TIMEOUT_REASON}"))
            if _BOUND_REACHED not in self._cycle.not_evaluated:
                self._cycle.not_evaluated.append(_BOUND_REACHED)
            return self._reused(DeviceFault(TIMEOUT_REASON))
        except SchedulingError as error:
            return self._error(row, error)
        if isinstance(solved, DeviceFault):
            return self._reused(solved)
        self.grants[row] = solved
        return None

    def _error(self, row: int, error: SchedulingError) -> Fault:
        self._errors[row] = error
        return self._reused(DeviceFault(str(error), detail=str(error)))

    def _reused(self, fault: Fault) -> Fault:
        """Returns one object for equal faults. Some hold lists, and so cannot be hashed."""
        return self._faults.setdefault(repr(fault), fault)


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
        cycle.not_evaluated += node_resource_gaps(cycle.snapshot)
        try:
            claims = claims_of(cycle.pod, cycle.snapshot)
        except ClaimUnavailable as error:
            return DeviceFault(str(error))
        if backed := self._backed_requests(cycle.pod, cycle.snapshot):
            cycle.not_evaluated.append(f"The resource scores leave out the devices that back {', '.join(backed)}.")
        elif not claims:
            return None
        for claim in (claim for claim in claims if "allocation" not in claim.status):
            for name, request in (request for choices in choices_of(claim) for request in choices):
                if cycle.snapshot.get("DeviceClass", wanted := request.get("deviceClassName", "")) is None:
                    reason = f"request {name}: device class {wanted} does not exist"
                    return UnknownDeviceClass(reason, claim=claim.name, request=name, device_class=wanted)
        return DeviceCheck(cycle, claims, self.solver(cycle.pod, claims, cycle.snapshot), self.release)

    def solver(self, pod: Pod, claims: Sequence[Resource], snapshot: Snapshot) -> ClaimSolver:
        return ClaimSolver(pod, claims, self._backed_requests(pod, snapshot), snapshot, self.release, self._selects)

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

    def _backed_requests(self, pod: Pod, snapshot: Snapshot) -> Manifest:
        if not self.release.extended_devices:
            return {}
        return {
            resource: {"name": resource.replace("/", "-"), "exactly": {"deviceClassName": device_class, "count": count}}
            for resource, count in demand_of(pod.shape, self.release.accounting).requests.items()
            if (device_class := class_backing(snapshot, resource))
        }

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
