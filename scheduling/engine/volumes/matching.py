"""Finding, on every node, an existing volume for each claim that waits for its first consumer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduling.engine.arrays import Rows
from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes.claims import class_name, requested_bytes
from scheduling.engine.volumes.volume_table import VolumeTable, kind_of_storage, volumes_of_class
from scheduling.kube.manifest import Resource
from scheduling.kube.selectors import Selector

NO_MATCH = -1


class VolumeMatches(NamedTuple):
    claim: Resource
    table: VolumeTable  # the volumes of its class
    suitable: int  # how many of them it could bind, wherever they are
    chosen: Rows  # for each node, a position in `table` or NO_MATCH

    @classmethod
    def none(cls, claim: Resource, snapshot: Snapshot) -> "VolumeMatches":
        return cls(claim, VolumeTable("", ()), 0, np.full(snapshot.nodes.size, NO_MATCH))


def match_claims(claims: Sequence[Resource], snapshot: Snapshot) -> list[VolumeMatches]:
    """Matches claims to volumes on every node. The smallest claim goes first and takes the smallest that suits."""
    results: list[VolumeMatches] = []
    for claim in sorted(claims, key=requested_bytes):
        table = volumes_of_class(class_name(claim), snapshot)
        suitable, taken = _suitable(claim, table), [other.chosen for other in results if other.table is table]
        results.append(VolumeMatches(claim, table, len(suitable), _smallest(suitable, table, snapshot.nodes, taken)))
    return results


def suitable_among(claim: Resource, volumes: Iterable[tuple[int, Resource]]) -> Iterator[Resource]:
    """Yields the volumes that the claim could bind. It is given those of the claim's class, with their capacities."""
    size, selector = requested_bytes(claim), Selector.parse(claim.spec.get("selector")) or Selector()
    modes, kind = set(claim.spec.get("accessModes", ())), kind_of_storage(claim)
    for capacity, volume in volumes:
        if capacity < size or volume.terminating or kind_of_storage(volume) != kind:
            continue
        if "claimRef" in volume.spec:
            if _is_promised(volume, claim):
                yield volume
        elif (
            volume.status.get("phase") == "Available"
            and selector.matches(volume.labels)
            and modes.issubset(volume.spec.get("accessModes", ()))
        ):
            yield volume


def _suitable(claim: Resource, table: VolumeTable) -> Rows:
    """Returns the positions of the volumes that the claim could bind. If one is reserved for it, that is the only."""
    for position in table.reserved_for(claim):
        if any(suitable_among(claim, [(table.capacities.item(position), table.volumes[position])])):
            return np.array([position])
    return table.free_for(claim)


def _smallest(positions: Rows, table: VolumeTable, nodes: NodeTable, taken: Sequence[Rows]) -> Rows:
    """Returns, for each node, the first of these volumes that reaches it and that no earlier claim took there."""
    chosen = np.full(nodes.size, table.size)
    # Each round offers every site's next volume. A node needs one more round for each volume that is taken there.
    while len(positions):
        (sites, rows), own_sites = table.reach(nodes), table.sites.codes.take(positions)
        firsts = np.full(len(table.sites.values), table.size)
        np.minimum.at(firsts, own_sites, positions)
        offered, is_taken = firsts.take(sites), np.zeros(len(sites), np.bool_)
        for others in taken:
            is_taken |= others.take(rows) == offered
        np.minimum.at(chosen, rows, np.where(is_taken, table.size, offered) if taken else offered)
        if not is_taken.any():
            break
        positions = positions[firsts.take(own_sites) != positions]
    chosen[chosen == table.size] = NO_MATCH
    return chosen


def _is_promised(volume: Resource, claim: Resource) -> bool:
    reference = volume.spec["claimRef"]
    named = (reference.get("namespace"), reference.get("name")) == (claim.namespace, claim.name)
    return named and reference.get("uid", "") in ("", claim.uid)
