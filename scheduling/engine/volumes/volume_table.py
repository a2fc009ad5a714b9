"""The PersistentVolumes of each storage class as columns, so that a claim is matched without reading each volume."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.node_table import Categories, NodeTable, meeting
from scheduling.engine.snapshot import ResourceIndex, Snapshot
from scheduling.engine.volumes.claims import (
    VOLUME,
    capacity_bytes,
    class_name,
    requested_bytes,
    rows_in_affinity,
    volume_terms,
)
from scheduling.kube.manifest import Resource
from scheduling.kube.selectors import NodeTerm, Selector

# The bits of a volume's state. One with none of them is free.
_UNAVAILABLE, _RELEASED, _TERMINATING, _RESERVED, _NAMES_A_CLAIM = (1 << bit for bit in range(5))
_STATES = 1 << 5
_FIXED_FIELDS = ("capacity", "nodeAffinity", "accessModes", "volumeMode", "volumeAttributesClassName")
_Offer = tuple[str | None, str | None, frozenset[str]]  # volume mode, attributes class and access modes, as written


class VolumeTable:
    """One class's volumes, by capacity and then by name. A *position* is an index in that order.

    Binding a volume changes it in place. Volumes with the same node affinity are at one *site*.
    """

    def __init__(self, class_name: str, volumes: Iterable[Resource]) -> None:
        self._class_name, self._identity = class_name, object()  # node tables hold the second, and not the volumes
        entries = sorted((capacity_bytes(volume), volume.name, volume) for volume in volumes)
        self.volumes = [volume for _, _, volume in entries]
        self.size = len(entries)
        self.capacities: Ints = np.array([*(capacity for capacity, _, _ in entries), 0], np.int64)  # 0 for no volume
        self._position_of = {volume.name: position for position, volume in enumerate(self.volumes)}
        self._states = np.array(list(map(_state, self.volumes)), np.uint8)
        self._reserved: dict[tuple[str | None, str | None], set[int]] = {}
        for position, volume in enumerate(self.volumes):
            self._reserve(volume, position)
        self._offers = Categories.of(map(_offer, self.volumes))
        self._labels: dict[str, Categories[str | None]] = {}

    def replace(self, volume: Resource) -> bool:
        """Takes a volume's new form. Returns False, and does nothing, if more than its binding and state differ."""
        position = self._position_of[volume.name]
        old = self.volumes[position]
        if old.labels != volume.labels or any(old.spec.get(key) != volume.spec.get(key) for key in _FIXED_FIELDS):
            return False
        if holders := self._reserved.get(key := _claim_key(old)):
            holders.discard(position)
            if not holders:
                del self._reserved[key]
        self.volumes[position], self._states[position] = volume, _state(volume)
        self._reserve(volume, position)
        return True

    def reserved_for(self, claim: Resource) -> list[int]:
        """Returns the volumes whose `claimRef` has the claim's namespace and name."""
        return sorted(self._reserved.get((claim.namespace, claim.name), ()))

    def free_for(self, claim: Resource) -> Rows:
        """Returns the available volumes that no claim holds, and that this one could bind."""
        wanted, modes = kind_of_storage(claim), set(claim.spec.get("accessModes", ()))

        def suits(offer: _Offer) -> bool:
            return _with_defaults(*offer[:2]) == wanted and modes <= offer[2]

        free = self._states == 0
        free[: self._too_small(claim)] = False
        if not all(map(suits, self._offers.values)):
            free &= self._offers.map(suits, np.bool_)
        if (selected := self._selected_by(claim)) is not None:
            free &= selected
        return np.flatnonzero(free)

    def samples_for(self, claim: Resource) -> list[tuple[Resource, int]]:
        """Groups the volumes that compare with the claim in the same way. Returns the first by name of each group,
        in that order, with the group's size."""
        kinds = (self._offers.codes * _STATES + self._states) * 4
        kinds[: self._too_small(claim)] += 1
        if (selected := self._selected_by(claim)) is not None:
            kinds += 2 * selected
        own = self.reserved_for(claim)
        kinds[own] = len(self._offers.values) * _STATES * 4 + np.arange(len(own))
        counts = np.bincount(kinds)
        firsts = np.full(len(counts), self.size)
        np.minimum.at(firsts, kinds.take(self._by_name), np.arange(self.size))
        found = sorted(zip(firsts[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True))
        return [(self.volumes[self._by_name[first]], count) for first, count in found]

    @cached_property
    def sites(self) -> Categories[tuple[NodeTerm, ...] | None]:
        return Categories.of(map(volume_terms, self.volumes))

    def reach(self, nodes: NodeTable) -> tuple[Rows, Rows]:
        """Returns every pair of a site and a node that it reaches, as two parallel arrays."""

        def build() -> tuple[Rows, Rows]:
            rows = [rows_in_affinity(terms, nodes) for terms in self.sites.values]
            return np.repeat(np.arange(len(rows)), list(map(len, rows))), np.concatenate(rows)

        return nodes.memo(("volume reach", self._class_name), build, self._identity)

    @cached_property
    def _by_name(self) -> Rows:
        return np.array([position for _, position in sorted(self._position_of.items())], np.intp)

    def _too_small(self, claim: Resource) -> int:
        return int(self.capacities[:-1].searchsorted(requested_bytes(claim)))

    def _selected_by(self, claim: Resource) -> Mask | None:
        selected = None
        for requirement in (Selector.parse(claim.spec.get("selector")) or Selector()).requirements:
            if (key := requirement.key) not in self._labels:
                self._labels[key] = Categories.of(volume.labels.get(key) for volume in self.volumes)
            meets = meeting(self._labels[key], requirement)
            selected = meets if selected is None else selected & meets
        return selected

    def _reserve(self, volume: Resource, position: int) -> None:
        if volume.spec.get("claimRef"):
            self._reserved.setdefault(_claim_key(volume), set()).add(position)


class _VolumesByClass(ResourceIndex):
    kind = VOLUME

    def __init__(self) -> None:
        self._volumes: dict[str, dict[str, Resource]] = {}
        self._tables: dict[str, VolumeTable] = {}

    def change(self, old: Resource | None, new: Resource | None) -> None:
        before, after = old and class_name(old), new and class_name(new)
        if old:
            del self._volumes[class_name(old)][old.name]
        if new:
            self._volumes.setdefault(class_name(new), {})[new.name] = new
        table = self._tables.get(class_name(new)) if new and before == after else None
        if not (new and table and table.replace(new)):
            for volume in filter(None, (old, new)):
                self._tables.pop(class_name(volume), None)

    def table(self, name: str) -> VolumeTable:
        if name not in self._tables:
            self._tables[name] = VolumeTable(name, self._volumes.get(name, {}).values())
        return self._tables[name]


def volumes_of_class(name: str, snapshot: Snapshot) -> VolumeTable:
    return snapshot.index(_VolumesByClass).table(name)


def kind_of_storage(claim_or_volume: Resource) -> tuple[str, str]:
    spec = claim_or_volume.spec
    return _with_defaults(spec.get("volumeMode"), spec.get("volumeAttributesClassName"))


def _with_defaults(volume_mode: str | None, attributes_class: str | None) -> tuple[str, str]:
    return "Filesystem" if volume_mode is None else volume_mode, attributes_class or ""


def _offer(volume: Resource) -> _Offer:
    spec = volume.spec
    return spec.get("volumeMode"), spec.get("volumeAttributesClassName"), frozenset(spec.get("accessModes", ()))


def _state(volume: Resource) -> int:
    spec, phase = volume.spec, volume.status.get("phase")
    return (
        _UNAVAILABLE * (phase != "Available")
        + _RELEASED * (phase == "Released")
        + _TERMINATING * volume.terminating
        + _RESERVED * ("claimRef" in spec)
        + _NAMES_A_CLAIM * bool(spec.get("claimRef"))
    )


def _claim_key(volume: Resource) -> tuple[str | None, str | None]:
    reference = volume.spec.get("claimRef") or {}
    return reference.get("namespace"), reference.get("name")
