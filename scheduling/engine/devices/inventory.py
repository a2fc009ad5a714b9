"""The devices that each node can reach, and those that are taken."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np

from scheduling.engine.devices.claims import CLAIM, allocated_devices
from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.selectors import node_terms

DeviceId = tuple[str, str, str]  # driver, pool, name


@dataclass(frozen=True, slots=True, eq=False)
class Device:
    id: DeviceId
    manifest: Manifest
    placement: Manifest  # whichever of the slice and the device says which nodes reach it
    traits: bytes  # equal for devices that no selector can tell apart

    def attribute(self, qualified: str) -> Manifest | None:
        attributes, (domain, _, name) = section(self.manifest, "attributes"), qualified.rpartition("/")
        found: Manifest | None = attributes.get(qualified) or (attributes.get(name) if domain == self.id[0] else None)
        return found


@dataclass(slots=True)
class NodeDevices:
    devices: list[Device] = field(default_factory=list)
    incomplete_pools: set[tuple[str, str]] = field(default_factory=set)
    invalid_pools: dict[tuple[str, str], str] = field(default_factory=dict)


def devices_by_node(snapshot: Snapshot) -> list[NodeDevices]:
    def build() -> list[NodeDevices]:
        by_node = [NodeDevices() for _ in snapshot.nodes.names]
        for pool, slices in _pools(snapshot):
            devices = [_device(pool, entry, piece.spec) for piece in slices for entry in piece.spec.get("devices", ())]
            repeated = [name for (_, _, name), count in Counter(device.id for device in devices).items() if count > 1]
            incomplete = len(slices) != section(slices[0].spec, "pool").get("resourceSliceCount", len(slices))
            rows_of: dict[int, list[int]] = {}
            for device in devices:
                if id(device.placement) not in rows_of:
                    rows_of[id(device.placement)] = _rows_reached(device.placement, snapshot.nodes)
                for row in rows_of[id(device.placement)]:
                    by_node[row].devices.append(device)
                    if incomplete:
                        by_node[row].incomplete_pools.add(pool)
                    if repeated:
                        by_node[row].invalid_pools[pool] = f"duplicate device name {repeated[0]}"
        return by_node

    return snapshot.memo("devices by node", ("ResourceSlice", "Node"), build)


def device_holders(snapshot: Snapshot) -> dict[DeviceId, Resource]:
    """Returns the claim that holds each allocated device. Admin access does not hold a device."""

    def build() -> dict[DeviceId, Resource]:
        return {
            (result.get("driver", ""), result.get("pool", ""), result.get("device", "")): claim
            for claim in snapshot.all(CLAIM)
            for result in allocated_devices(claim)
            if not result.get("adminAccess")
        }

    return snapshot.memo("device holders", (CLAIM,), build)


def _pools(snapshot: Snapshot) -> Iterator[tuple[tuple[str, str], list[Resource]]]:
    """Yields each pool with the ResourceSlices of its newest generation."""
    pools: dict[tuple[str, str], dict[int, list[Resource]]] = {}
    for piece in snapshot.all("ResourceSlice"):
        pool = section(piece.spec, "pool")
        generations = pools.setdefault((piece.spec.get("driver", ""), pool.get("name", "")), {})
        generations.setdefault(pool.get("generation", 0), []).append(piece)
    return ((key, generations[max(generations)]) for key, generations in sorted(pools.items()))


def _device(pool: tuple[str, str], entry: Manifest, slice_spec: Manifest) -> Device:
    traits = (pool[0], *(entry.get(key) for key in ("attributes", "capacity", "allowMultipleAllocations")))
    placement = entry if slice_spec.get("perDeviceNodeSelection") else slice_spec
    return Device((*pool, entry.get("name", "")), entry, placement, msgspec.json.encode(traits, order="sorted"))


def _rows_reached(placement: Manifest, table: NodeTable) -> list[int]:
    if name := placement.get("nodeName"):
        return [table.row_of[name]] if name in table.row_of else []
    if placement.get("allNodes"):
        return list(range(table.size))
    rows: list[int] = np.flatnonzero(table.matching_terms(node_terms(placement.get("nodeSelector")) or ())).tolist()
    return rows
