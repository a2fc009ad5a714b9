"""VolumeRestrictions: inline disks that cannot be shared on a node, and ReadWriteOncePod claims."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduling.engine.plugin import Check, Cycle, InTreePlugin
from scheduling.engine.tally import ShapeIndex, ShapeScope, Tally
from scheduling.engine.verdict import Fault, Finding, first_of, where
from scheduling.engine.view import View
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.faults import claim_not_found
from scheduling.kube.shape import Shape

DISK_REASON = "node(s) had no available disk"


class DiskInUse(Fault, frozen=True, kw_only=True):
    source: str
    disk: str


class ClaimsInUse(Fault, frozen=True, kw_only=True):
    """Another pod uses these ReadWriteOncePod claims."""

    claims: list[str]


class Disk(NamedTuple):
    source: str
    name: str
    read_only: bool
    monitors: frozenset[str] | None = None

    def clashes_with(self, other: "Disk") -> bool:
        return (
            (self.source, self.name) == (other.source, other.name)
            and not (self.read_only and other.read_only)
            and (self.monitors is None or bool(self.monitors & (other.monitors or frozenset())))
        )


def exclusive_disks(shape: Shape) -> Iterator[Disk]:
    for source, disk in shape.disks:
        read_only = disk.get("readOnly", False)
        if source == "awsElasticBlockStore":
            yield Disk(source, disk.get("volumeID", ""), read_only=False)  # never shared, even to read
        elif source in ("gcePersistentDisk", "iscsi"):
            yield Disk(source, disk.get("pdName" if source == "gcePersistentDisk" else "iqn", ""), read_only)
        elif source == "rbd":
            image = f"{disk.get('pool', 'rbd')}/{disk.get('image', '')}"
            yield Disk(source, image, read_only, frozenset(disk.get("monitors", ())))


class ByDisk(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return [disk.name for disk in exclusive_disks(shape)] if shape.disks else ()


class ByClaim(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return [use.name for use in shape.claims if not use.ephemeral]


class DiskHolders(Tally, frozen=True):
    wanted: Disk

    def amount(self, shape: Shape) -> int:
        return any(self.wanted.clashes_with(disk) for disk in exclusive_disks(shape))

    def scopes(self) -> Iterable[ShapeScope]:
        return ((ByDisk(), (self.wanted.name,)),)


class ClaimUses(Tally, frozen=True):
    """Counts the volumes that use one of these claims. A `namespace` of None means any namespace."""

    names: frozenset[str]
    namespace: str | None

    def amount(self, shape: Shape) -> int:
        if self.namespace not in (None, shape.namespace):
            return 0
        return sum(use.name in self.names and not use.ephemeral for use in shape.claims)

    def scopes(self) -> Iterable[ShapeScope]:
        return ((ByClaim(), self.names),)


class _RestrictionsCheck(Check):
    def __init__(self, disks: Sequence[Disk], exclusive: frozenset[str], in_use: Sequence[str], reason: str) -> None:
        self._disks, self._in_use = disks, len(in_use)
        # Upstream adjusts its counter by claim name alone, whatever the namespace.
        self._uses = ClaimUses(exclusive, None)
        self._fault = ClaimsInUse(reason, False, claims=list(in_use or sorted(exclusive)))

    def filter(self, view: View) -> Sequence[Finding]:
        clashes = [
            where(view.count(DiskHolders(disk)) > 0, DiskInUse(DISK_REASON, False, source=disk.source, disk=disk.name))
            for disk in self._disks
        ]
        change = view.change(self._uses) if self._uses.names else None
        taken = np.full(view.size, self._in_use > 0) if change is None else self._in_use + change > 0
        return first_of(*clashes, where(taken, self._fault))


class VolumeRestrictions(InTreePlugin):
    points = ("preFilter", "filter")

    def pre_filter(self, cycle: Cycle) -> Check | Fault | None:
        shape, snapshot = cycle.pod.shape, cycle.snapshot
        if not shape.claims and not shape.disks:
            return None
        exclusive = set()
        for name in (use.name for use in shape.claims if not use.ephemeral):
            if (claim := snapshot.get(pvc.CLAIM, name, shape.namespace)) is None:
                return claim_not_found(name)
            if "ReadWriteOncePod" in claim.spec.get("accessModes", ()):
                exclusive.add(name)
        in_use = [
            n for n in sorted(exclusive) if snapshot.placed.counted_by(ClaimUses(frozenset([n]), shape.namespace))
        ]
        disks = list(exclusive_disks(shape))
        if not disks and not in_use:
            return None
        return _RestrictionsCheck(disks, frozenset(exclusive), in_use, self.release.read_write_once_pod_reason)
