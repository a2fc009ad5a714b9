"""Names that were probably meant."""

import re
from collections.abc import Collection
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import ByNamespace
from scheduling.kube.selectors import Requirement, Selector

_SHORTEST_TYPO = 4  # `cpu` is no typo for `gpu`
_SERIAL = re.compile(r"(?<=[\d-])[a-z]$|\d")


class NearMiss(NamedTuple):
    meant: Requirement
    nodes: int
    example: str


def similar(name: str, known: Collection[str]) -> list[str]:
    """Returns the names that differ only in case, punctuation or prefix, or else by one typo.

    A looser measure would take `amd64` for `arm64`, and `east` for `west`.
    """
    others, essence = sorted(other for other in known if other != name), _essence(name)
    alike = [other for other in others if _essence(other) == essence]
    return (alike or [other for other in others if _one_edit_apart(name, other) and not _are_siblings(name, other)])[:2]


def similar_keys(key: str, table: NodeTable) -> list[str]:
    keys = table.memo("label keys", lambda: {key for node in table.nodes for key in node.labels})
    return table.memo(("similar keys", key), lambda: similar(key, keys))


def label_values(key: str, table: NodeTable) -> list[str]:
    def build() -> list[str]:
        labels = table.label(key)
        return sorted(value for code in np.unique(labels.codes).tolist() if (value := labels.values[code]) is not None)

    return table.memo(("label values", key), build)


def near_misses(requirement: Requirement, table: NodeTable) -> list[NearMiss]:
    """Returns what was probably meant by a requirement that no node meets."""

    def build() -> list[NearMiss]:
        key, values = requirement.key, requirement.values
        if requirement.operator not in ("In", "Exists") or table.meeting(requirement).any():
            return []
        meant = [
            Requirement(key, "In", (near,)) for value in values for near in similar(value, label_values(key, table))
        ]
        meant += [Requirement(near, requirement.operator, values) for near in similar_keys(key, table)]
        found = ((near, np.flatnonzero(table.meeting(near))) for near in dict.fromkeys(meant))
        return [NearMiss(near, len(rows), table.names[rows[0]]) for near, rows in found if len(rows)][:3]

    return table.memo(("near misses", requirement), build)


def near_miss_of_pods(selector: Selector, namespace: str, snapshot: Snapshot) -> tuple[Requirement, Requirement] | None:
    """Finds a requirement that no placed pod of the namespace meets, and a similar one that some do."""
    shapes = snapshot.placed.shapes_under(ByNamespace(), [namespace])
    for wanted in (found for found in selector.requirements if found.operator == "In" and len(found.values) == 1):
        values = {shape.labels[wanted.key] for shape in shapes if wanted.key in shape.labels}
        if wanted.values[0] not in values and (near := similar(wanted.values[0], values)):
            return wanted, Requirement(wanted.key, "In", (near[0],))
    return None


def _one_edit_apart(name: str, other: str) -> bool:
    """Returns whether they differ by a letter added, dropped or changed, or by two swapped."""
    if max(len(name), len(other)) < _SHORTEST_TYPO:
        return False
    for _ in ("start", "end"):
        shared = next((at for at, pair in enumerate(zip_longest(name, other)) if pair[0] != pair[1]), len(name))
        name, other = name[shared:][::-1], other[shared:][::-1]
    return max(len(name), len(other)) == 1 or (len(name) == 2 and name == other[::-1])


def _are_siblings(name: str, other: str) -> bool:
    """Returns whether they are two of a series, as `zone-a` and `zone-b` are, and so not a typo."""
    return _SERIAL.sub("", name) == _SERIAL.sub("", other)


def _essence(name: str) -> str:
    return "".join(filter(str.isalnum, name.rpartition("/")[2].lower()))
