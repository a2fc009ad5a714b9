"""VolumeBinding: bound volumes must reach the node, and waiting claims must be matched or provisioned there."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from scheduling.engine.arithmetic import broken_line, percent, round_half_away
from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.plugin import Check, Cycle, FixedCheck, Handle, InTreePlugin, Scores
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault, Finding, everywhere, first_of, where
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.faults import (
    ClaimBeingDeleted,
    ClaimNotCreated,
    ClaimNotOwned,
    ClaimUnbound,
    NoVolume,
    OutsideVolumeHosts,
    ProvisioningElsewhere,
    VolumeNotFound,
    VolumeOutOfReach,
    claim_not_found,
)
from scheduling.engine.volumes.matching import NO_MATCH, VolumeMatches, match_claims
from scheduling.engine.volumes.provisioning import allowed_topologies, can_provision, largest_volumes, provisioner_of
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.node import HOSTNAME
from scheduling.kube.pod import Pod
from scheduling.kube.shape import ClaimUse, controller_of

UNBOUND_REASON = "pod has unbound immediate PersistentVolumeClaims"
NO_VOLUME_REASON = "node(s) didn't find available persistent volumes to bind"
NO_SPACE_REASON = "node(s) did not have enough free storage"
MISSING_VOLUME_REASON = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"


class BindingCheck(FixedCheck):
    outside_names = OutsideVolumeHosts

    def __init__(
        self, bound: Sequence[Resource], waiting: Sequence[Resource], snapshot: Snapshot, release: Release
    ) -> None:
        self._snapshot = snapshot
        selected = [claim for claim in waiting if pvc.SELECTED_NODE in claim.annotations]
        self.matches = match_claims([claim for claim in waiting if claim not in selected], snapshot)
        self.matches[:0] = [VolumeMatches.none(claim, snapshot) for claim in selected]
        of_bound = first_of(*(self._bound_findings(claim, release) for claim in bound))
        of_waiting = first_of(*map(self._selection_findings, selected), *map(self._provision_findings, self.matches))
        findings = sorted(of_bound + of_waiting, key=lambda finding: isinstance(finding.faults[0], VolumeNotFound))
        super().__init__(findings, _hosts_of(bound, snapshot) if release.volume_binding_narrows else None)

    def reserve(self, row: int) -> Sequence[Resource]:
        changed = []
        for claim, table, _, chosen in self.matches:
            if chosen[row] == NO_MATCH:
                changed.append(
                    claim.patched({"metadata": {"annotations": {pvc.SELECTED_NODE: self._snapshot.nodes.names[row]}}})
                )
                continue
            volume, bound = table.volumes[chosen[row]], {"status": {"phase": "Bound"}}
            changed.append(
                volume.patched({"spec": {"claimRef": {"namespace": claim.namespace, "name": claim.name}}} | bound)
            )
            completed = {"metadata": {"annotations": {pvc.BIND_COMPLETED: "yes"}}}
            changed.append(claim.patched({"spec": {"volumeName": volume.name}} | completed | bound))
        return changed

    def _bound_findings(self, claim: Resource, release: Release) -> list[Finding]:
        table, name = self._snapshot.nodes, pvc.volume_name(claim)
        if (volume := self._snapshot.get(pvc.VOLUME, name)) is None:
            return everywhere(table.size, VolumeNotFound(MISSING_VOLUME_REASON, claim=claim.name, volume=name))
        terms, reason = pvc.volume_terms(volume), release.volume_affinity_reason
        fault = VolumeOutOfReach(reason, claim=claim.name, volume=name, terms=[str(term) for term in terms or ()])
        return where(~pvc.nodes_in_affinity(terms, table), fault)

    def _selection_findings(self, claim: Resource) -> list[Finding]:
        selected = claim.annotations[pvc.SELECTED_NODE]
        fault = ProvisioningElsewhere(NO_VOLUME_REASON, **_about(claim), selected_node=selected)
        return where(~self._snapshot.nodes.named([selected]), fault)

    def _provision_findings(self, matches: VolumeMatches) -> list[Finding]:
        claim, unmatched = matches.claim, matches.chosen == NO_MATCH
        storage_class = pvc.class_of(claim, self._snapshot)
        assert storage_class  # or the claim would not be waiting
        fault = NoVolume(
            NO_VOLUME_REASON,
            **_about(claim),
            provisioner=provisioner_of(storage_class),
            allowed_topologies=[str(term) for term in allowed_topologies(storage_class)],
            suitable_volumes=matches.suitable,
        )
        findings = where(unmatched & ~can_provision(storage_class, self._snapshot.nodes), fault)
        largest, size = largest_volumes(storage_class, self._snapshot), pvc.requested_bytes(claim)
        if largest is None or not size:
            return findings
        no_space = structs.replace(fault, reason=NO_SPACE_REASON)
        return first_of(findings, where(unmatched & (largest < size), no_space, largest=largest))


class VolumeBinding(InTreePlugin):
    points = ("preFilter", "filter", "preScore", "score", "reserve", "preBind")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        shape = tuple((point.get("utilization", 0), point.get("score", 0) * 10) for point in args.get("shape", ()))
        self._shape = shape or ((0, 100), (100, 0))

    def pre_filter(self, cycle: Cycle) -> Check | Fault | None:
        pod, snapshot = cycle.pod, cycle.snapshot
        claims = []
        for use in pod.shape.claims:
            claim = _usable_claim(use, pod, snapshot)
            if isinstance(claim, Fault):
                return claim
            claims.append(claim)
        if not claims:
            return None
        unbound = [claim for claim in claims if not pvc.is_bound(claim)]
        for claim in unbound:
            storage_class = pvc.class_of(claim, snapshot)
            if pvc.volume_name(claim) or not pvc.waits_for_consumer(storage_class):
                volume, exists = pvc.volume_name(claim), storage_class is not None
                return ClaimUnbound(UNBOUND_REASON, **_about(claim), volume=volume, class_exists=exists)
        return BindingCheck([claim for claim in claims if pvc.is_bound(claim)], unbound, snapshot, self.release)

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        check = cycle.checks.get(self.name)
        if not self.release.scores_storage_capacity or not isinstance(check, BindingCheck):
            return None
        matched_any: Mask = np.zeros(len(rows), np.bool_)
        for matches in check.matches:
            matched_any |= matches.chosen[rows] != NO_MATCH
        total, classes = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
        for name in dict.fromkeys(pvc.class_name(matches.claim) for matches in check.matches):
            of_class = [matches for matches in check.matches if pvc.class_name(matches.claim) == name]
            requested, capacity = _storage_use(of_class, rows, matched_any, cycle.snapshot)
            used = percent(np.minimum(requested, capacity), np.maximum(capacity, 1), int(capacity.max()))
            total += broken_line(self._shape, used) * (capacity > 0)
            classes += capacity > 0
        raw = round_half_away(total / np.maximum(classes, 1))
        return Scores(raw, raw)


def _about(claim: Resource) -> Manifest:
    return {"claim": claim.name, "storage_class": pvc.class_name(claim), "requested": pvc.requested_bytes(claim)}


def _usable_claim(use: ClaimUse, pod: Pod, snapshot: Snapshot) -> Resource | Fault:
    claim = snapshot.get(pvc.CLAIM, use.name, pod.namespace)
    quoted = f'persistentvolumeclaim "{use.name}"'
    if claim is None:
        waiting = ClaimNotCreated(f"waiting for ephemeral volume controller to create the {quoted}", claim=use.name)
        return waiting if use.ephemeral else claim_not_found(use.name)
    if claim.status.get("phase") == "Lost":
        volume = pvc.volume_name(claim)
        reason = f'{quoted} bound to non-existent persistentvolume "{volume}"'
        return VolumeNotFound(reason, claim=use.name, volume=volume)
    if claim.terminating:
        return ClaimBeingDeleted(f"{quoted} is being deleted", claim=use.name)
    if use.ephemeral:
        owner = controller_of(claim.metadata)
        # Unapplied manifests have no UIDs, so compare names.
        if owner is None or (owner.uid != pod.uid if pod.uid else owner.name != pod.name):
            return ClaimNotOwned(
                f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)", claim=use.name
            )
    return claim


def _hosts_of(bound: Sequence[Resource], snapshot: Snapshot) -> frozenset[str] | None:
    """Returns the hostnames that the bound volumes' node affinities have in common, or None if none names any."""
    eligible: frozenset[str] | None = None
    for claim in bound:
        if (volume := snapshot.get(pvc.VOLUME, pvc.volume_name(claim))) is None:
            return None
        hosts: frozenset[str] = frozenset()
        for term in pvc.volume_terms(volume) or ():
            listed = [frozenset(e.values) for e in term.expressions if e.key == HOSTNAME and e.operator == "In"]
            hosts |= frozenset.intersection(*listed) if listed else frozenset()
        if hosts:
            eligible = hosts if eligible is None else eligible & hosts
    return eligible


def _storage_use(
    of_class: Sequence[VolumeMatches], rows: Rows, matched_any: Mask, snapshot: Snapshot
) -> tuple[Ints, Ints]:
    """Returns the requested and available bytes per node: of matched volumes, or else of those to provision."""
    requested, capacity = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    for claim, table, _, chosen in of_class:
        requested += pvc.requested_bytes(claim) * ((chosen[rows] != NO_MATCH) | ~matched_any)
        capacity += table.capacities[chosen[rows]]
    storage_class = pvc.class_of(of_class[0].claim, snapshot)
    largest = largest_volumes(storage_class, snapshot) if storage_class else None
    return requested, capacity if largest is None else np.where(matched_any, capacity, largest[rows].clip(min=0))
