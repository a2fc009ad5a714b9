"""Finding, on every node, an existing volume for each claim that waits for its first consumer."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduling.engine.arrays import Rows
from scheduling.engine.memo import Memo
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes.claims import (
    VOLUME,
    capacity_bytes,
    class_name,
    nodes_in_affinity,
    requested_bytes,
    volume_terms,
)
from scheduling.kube.manifest import Resource
from scheduling.kube.selectors import Selector

NO_MATCH = -1


class VolumeMatches(NamedTuple):
    claim: Resource
    volumes: Sequence[Resource]  # the suitable ones, wherever they are
    chosen: Rows  # for each node, a position in `volumes` or NO_MATCH


def match_claims(claims: Sequence[Resource], snapshot: Snapshot) -> list[VolumeMatches]:
    """Matches claims to volumes on every node. The smallest claim goes first and takes the smallest that suits."""
    results: list[VolumeMatches] = []
    for claim in sorted(claims, key=requested_bytes):
        volumes = _suitable(claim, snapshot)
        chosen = np.full(snapshot.nodes.size, NO_MATCH, np.intp)
        taken = [({volume.name: n for n, volume in enumerate(other.volumes)}, other.chosen) for other in results]
        unmatched = len(chosen)
        for position, volume in enumerate(volumes):
            if not unmatched:
                break
            rows = _rows_reached(volume, snapshot)
            rows = rows[chosen[rows] == NO_MATCH]
            for positions, others_chosen in taken:
                if volume.name in positions:
                    rows = rows[others_chosen[rows] != positions[volume.name]]
            chosen[rows] = position
            unmatched -= len(rows)
        results.append(VolumeMatches(claim, volumes, chosen))
    return results


def suitable_among(claim: Resource, volumes: Iterable[tuple[int, Resource]]) -> Iterator[Resource]:
    """Yields the volumes that the claim could bind. It is given those of the claim's class, with their capacities."""
    size, selector = requested_bytes(claim), Selector.parse(claim.spec.get("selector")) or Selector()
    modes, kind = set(claim.spec.get("accessModes", ())), _kind_of_storage(claim)
    for capacity, volume in volumes:
        if capacity < size or volume.terminating or _kind_of_storage(volume) != kind:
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


def _suitable(claim: Resource, snapshot: Snapshot) -> list[Resource]:
    found = list(suitable_among(claim, _by_class(snapshot).get(class_name(claim), ())))
    return [volume for volume in found if "claimRef" in volume.spec][:1] or found


def _by_class(snapshot: Snapshot) -> dict[str, list[tuple[int, Resource]]]:
    def build() -> dict[str, list[tuple[int, Resource]]]:
        groups: dict[str, list[tuple[int, Resource]]] = {}
        for volume in sorted(snapshot.all(VOLUME), key=capacity_bytes):
            groups.setdefault(class_name(volume), []).append((capacity_bytes(volume), volume))
        return groups

    return snapshot.memo("volumes by class", (VOLUME,), build)


def _kind_of_storage(claim_or_volume: Resource) -> tuple[str, str]:
    spec = claim_or_volume.spec
    return spec.get("volumeMode", "Filesystem"), spec.get("volumeAttributesClassName", "")


def _is_promised(volume: Resource, claim: Resource) -> bool:
    reference = volume.spec["claimRef"]
    named = (reference.get("namespace"), reference.get("name")) == (claim.namespace, claim.name)
    return named and reference.get("uid", "") in ("", claim.uid)


def _rows_reached(volume: Resource, snapshot: Snapshot) -> Rows:
    # Local volumes each have their own affinity, and would crowd everything else out of the table's cache.
    table, terms = snapshot.nodes, volume_terms(volume)
    return table.memo("volume reach", lambda: Memo(50_000)).get(
        terms, lambda: np.flatnonzero(nodes_in_affinity(terms, table))
    )
