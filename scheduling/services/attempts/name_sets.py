"""The names that many matrices share, stored once: their nodes', and the victims' of large preemptions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.attempt import Preemption
from scheduling.engine.lazy_names import NamesByIndex
from scheduling.services.attempts.packing import Packer, unpack
from scheduling.services.bulk import digest_of

NOT_SHARED = -1
_MOST_OWN_VICTIMS = 256  # a matrix spells out this many itself, in about 2 KB
_MOST_GROWTH = 4  # times the victims that are needed now; past it, the older ones have probably gone


class StoredNames(Struct, frozen=True):
    """This is stored, so its fields are fixed. A set without victims is stored as the plain list of nodes."""

    nodes: tuple[str, ...]
    victims: tuple[str, ...] = ()


class NameSet(NamedTuple):
    digest: str
    blob: bytes


class ChosenNameSet(NamedTuple):
    name_set: NameSet
    victim_places: Rows | None = None  # where the set has each victim, or NOT_SHARED


def names_in(blob: bytes | memoryview) -> StoredNames:
    stored: StoredNames | tuple[str, ...] = unpack(blob, StoredNames | tuple[str, ...])  # type: ignore[arg-type]
    return stored if isinstance(stored, StoredNames) else StoredNames(stored)


class NameSetBuilder:
    """Finds a set for one matrix after another, and keeps to the last one for as long as that serves."""

    def __init__(self) -> None:
        self._packer = Packer()
        self._nodes: tuple[str, ...] = ()
        self._plain = self._with_victims = self._pack(())
        self._forget_victims(())

    def name(self, nodes: tuple[str, ...], preemption: Preemption | None) -> ChosenNameSet:
        if nodes is not self._nodes and nodes != self._nodes:
            self._plain = self._pack(nodes)
            self._forget_victims(())
        self._nodes = nodes
        if preemption is None or len(preemption.all_victims) <= _MOST_OWN_VICTIMS:
            return ChosenNameSet(self._plain)
        victims, hosts = preemption.all_victims, preemption.candidate_nodes
        if not (isinstance(victims, NamesByIndex) and isinstance(hosts, NamesByIndex)):
            return ChosenNameSet(self._plain)
        if victims.names is not self._keys:
            self._forget_victims(victims.names)
        if np.count_nonzero((places := self._places_of(victims)) == NOT_SHARED) > _MOST_OWN_VICTIMS:
            self._take_in(victims.places, np.repeat(hosts.places, preemption.victim_counts), places == NOT_SHARED)
            places = self._places_of(victims)
        return ChosenNameSet(self._with_victims, places)

    def _forget_victims(self, keys: Sequence[str]) -> None:
        self._keys = keys
        # Of each shared victim: its number in `keys`, and its node's row.
        self._numbers = self._rows = np.zeros(0, np.intp)
        self._place_of_number = np.full(1, NOT_SHARED)

    def _places_of(self, victims: NamesByIndex) -> Rows:
        return self._place_of_number.take(victims.places, mode="clip")  # the last entry stands for all newer pods

    def _take_in(self, numbers: Rows, rows: Rows, new: Mask) -> None:
        if len(self._numbers) <= _MOST_GROWTH * len(numbers):
            numbers, rows = np.append(self._numbers, numbers[new]), np.append(self._rows, rows[new])
        # Node by node, as a preemption lists them, so that each place is close to the one before.
        order = np.argsort(rows, kind="stable")
        self._numbers, self._rows = numbers[order], rows[order]
        self._place_of_number = np.full(len(self._keys) + 1, NOT_SHARED)
        self._place_of_number[self._numbers] = np.arange(len(order))
        self._with_victims = self._pack(StoredNames(self._nodes, tuple(NamesByIndex(self._keys, self._numbers))))

    def _pack(self, names: StoredNames | tuple[str, ...]) -> NameSet:
        blob = self._packer.finish(names)
        return NameSet(digest_of(blob), blob)
