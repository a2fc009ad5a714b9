"""How many pods of 1, 2, 4 and 8 GPUs the free GPUs could take, since a pod needs all of its GPUs on one node."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import PodCount, Requested
from scheduling.kube.node_states import node_states
from scheduling.kube.taints import Taint

SLOT_SIZES = (1, 2, 4, 8)
_INTEL = ("gpu.intel.com/i915", "gpu.intel.com/xe")


class Slots(Struct):
    gpus: int
    free: int


class GpuSlots(Struct):
    """Of the nodes that take pods. Each size is counted alone, from the same `free` GPUs."""

    resource: str
    allocatable: int
    free: int
    slots: list[Slots]


class LoadedNode(Protocol):
    @property
    def unschedulable(self) -> bool: ...
    @property
    def taints(self) -> Sequence[Taint]: ...
    @property
    def allocatable(self) -> Mapping[str, int]: ...
    @property
    def requested(self) -> Mapping[str, int]: ...


class _LoadedNode(NamedTuple):
    unschedulable: bool
    taints: Sequence[Taint]
    allocatable: Mapping[str, int]
    requested: Mapping[str, int]


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu") or resource in _INTEL


def gpu_resources(offers: Iterable[Mapping[str, int]]) -> list[str]:
    return sorted(filter(is_gpu, {name for offer in offers for name, amount in offer.items() if amount}))


def gpu_slots(nodes: Iterable[LoadedNode]) -> list[GpuSlots]:
    """Counts for each kind of GPU. A node that is cordoned, unhealthy, starting or leaving has no slot."""
    rooms = defaultdict[str, list[tuple[int, int, int]]](list)
    for node in nodes:
        for resource, offered in node.allocatable.items():
            if offered and is_gpu(resource):
                is_closed = "schedulable" not in node_states(node.unschedulable, node.taints)
                gpus, pods = (max(node.allocatable.get(r, 0) - node.requested.get(r, 0), 0) for r in (resource, "pods"))
                rooms[resource].append((0, 0, 0) if is_closed else (offered, gpus, pods))
    return [
        GpuSlots(
            resource,
            sum(offered for offered, _, _ in own),
            sum(gpus for _, gpus, _ in own),
            [Slots(size, sum(min(gpus // size, pods) for _, gpus, pods in own)) for size in SLOT_SIZES],
        )
        for resource, own in sorted(rooms.items())
    ]


def gpu_slots_in(snapshot: Snapshot, release: Release) -> list[GpuSlots]:
    nodes = snapshot.nodes.nodes
    resources = gpu_resources(node.allocatable for node in nodes)
    tallies = {name: Requested(name, release.accounting) for name in resources} | {"pods": PodCount()}
    columns = {name: snapshot.tally(tally).tolist() for name, tally in tallies.items()}
    return gpu_slots(
        _LoadedNode(
            node.unschedulable, node.taints, node.allocatable, {name: each[row] for name, each in columns.items()}
        )
        for row, node in enumerate(nodes)
    )
