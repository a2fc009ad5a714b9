"""NodeVolumeLimits: how many volumes a CSI driver can attach to a node."""

from collections.abc import Iterable, Sequence

import numpy as np

from scheduling.engine.plugin import Check, Cycle, FixedCheck, InTreePlugin
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.engine.verdict import Fault, Finding, everywhere, first_of, where
from scheduling.engine.view import View
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.attachable import (
    NO_LIMIT,
    Attachable,
    attachables,
    attached_handles,
    attachment_counts,
    limits_of,
)
from scheduling.engine.volumes.faults import ClaimNotFound, claim_not_found
from scheduling.kube.shape import Shape
from scheduling.text.words import listing

REASON = "node(s) exceed max volume count"


class TooManyVolumes(Fault, frozen=True, kw_only=True):
    """The driver cannot attach more. The operands are `used`, `new` and `limit`."""

    driver: str


class VolumeCount(Tally, frozen=True):
    def amount(self, shape: Shape) -> int:
        return len(shape.claims) + len(shape.disks)


class _LimitsCheck(Check):
    def __init__(self, wanted: Sequence[Attachable], snapshot: Snapshot, release: Release) -> None:
        self._wanted, self._snapshot, self._release = wanted, snapshot, release
        self._of_shape: dict[Shape, list[Attachable]] = {}

    def filter(self, view: View) -> Sequence[Finding]:
        return first_of(*(self._over_limit(driver, view) for driver in sorted({v.driver for v in self._wanted})))

    def _over_limit(self, driver: str, view: View) -> list[Finding]:
        snapshot, limits = self._snapshot, view.take(limits_of(driver, self._snapshot))
        if not (limits < NO_LIMIT).any():
            return []
        attached = attached_handles(driver, snapshot) if self._release.counts_volume_attachments else {}
        # Volumes can be shared, so a tally only bounds their number. It spares most nodes the exact count.
        at_most = view.count(VolumeCount()) + len(self._wanted)
        if attached:
            at_most += view.take(attachment_counts(driver, snapshot))
        used, new = np.zeros(view.size, np.int64), np.zeros(view.size, np.int64)
        for position in np.flatnonzero(at_most > limits).tolist():
            name = view.node(position).name
            residents = (volume for pod in view.pods(position) for volume in self._attachables(pod.shape))
            in_use = _handles(residents, driver)
            used[position] = len(in_use | attached.get(name, set()))
            new[position] = len(_handles(self._wanted, driver) - in_use)
        fault = TooManyVolumes(REASON, False, driver=driver)
        return where((new > 0) & (used + new > limits), fault, used=used, new=new, limit=limits)

    def _attachables(self, shape: Shape) -> list[Attachable]:
        if shape not in self._of_shape:
            self._of_shape[shape] = list(attachables(shape, self._snapshot))
        return self._of_shape[shape]


def _handles(volumes: Iterable[Attachable], driver: str) -> set[str]:
    return {volume.handle for volume in volumes if volume.driver == driver}


class NodeVolumeLimits(InTreePlugin):
    points = ("preFilter", "filter")

    def pre_filter(self, cycle: Cycle) -> Check | None:
        shape, snapshot = cycle.pod.shape, cycle.snapshot
        if not shape.claims and not shape.disks:
            return None
        for use in shape.claims:
            if snapshot.get(pvc.CLAIM, use.name, shape.namespace) is None:
                reason = f"looking up PVC {shape.namespace}/{use.name}: {claim_not_found(use.name).reason}"
                return FixedCheck(everywhere(snapshot.nodes.size, ClaimNotFound(reason, claim=use.name)))
        wanted = list(attachables(shape, snapshot))
        if self.release.in_tree_limit_plugins and any(volume.in_tree for volume in wanted):
            cycle.not_evaluated.append("EBSLimits, GCEPDLimits and AzureDiskLimits, which limit unmigrated volumes.")
        for driver in sorted({volume.driver for volume in wanted}):
            if lacking := _nodes_without_required_driver(driver, snapshot):
                cycle.not_evaluated.append(
                    f"CSIDriver {driver} has preventPodSchedulingIfMissing, so kube-scheduler may also reject "
                    f"the nodes where it is not installed: {listing(lacking)}."
                )
        return _LimitsCheck(wanted, snapshot, self.release)


def _nodes_without_required_driver(driver: str, snapshot: Snapshot) -> list[str]:
    def has_driver(node_name: str) -> bool:
        csi_node = snapshot.get("CSINode", node_name)
        return bool(csi_node and any(entry["name"] == driver for entry in csi_node.spec.get("drivers", ())))

    if not (found := snapshot.get("CSIDriver", driver)) or not found.spec.get("preventPodSchedulingIfMissing"):
        return []
    names = snapshot.nodes.names
    return snapshot.memo(("lacking", driver), ("CSINode", "Node"), lambda: [n for n in names if not has_driver(n)])
