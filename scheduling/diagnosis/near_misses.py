"""Names that were probably meant."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from scheduling.engine.node_table import NodeTable
from scheduling.kube.selectors import Requirement

_MOST_COMPARED = 300
_SERIAL = re.compile(r"(?<=[\d-])[a-z]$|\d")


class NearMiss(NamedTuple):
    meant: Requirement
    nodes: int
    example: str


def similar(name: str, known: Collection[str]) -> list[str]:
    """Those that differ only in case, punctuation or prefix; failing that, those a letter or two away."""
    others = sorted(other for other in known if other != name)
    alike = [other for other in others if _essence(other) == _essence(name)]
    if alike or len(others) > _MOST_COMPARED:
        return alike[:2]
    return [other for other in get_close_matches(name, others, n=4, cutoff=0.75) if not _are_siblings(name, other)][:2]


def similar_keys(key: str, table: NodeTable) -> list[str]:
    keys = table.memo("label keys", lambda: {key for node in table.nodes for key in node.labels})
    return table.memo(("similar keys", key), lambda: similar(key, keys))


def label_values(key: str, table: NodeTable) -> list[str]:
    def build() -> list[str]:
        labels = table.label(key)
        return sorted(value for code in np.unique(labels.codes).tolist() if (value := labels.values[code]) is not None)

    return table.memo(("label values", key), build)


def near_misses(requirement: Requirement, table: NodeTable) -> list[NearMiss]:
    """For a requirement that no node meets."""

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


def _are_siblings(name: str, other: str) -> bool:
    """As `zone-a` and `zone-b`, or `data-0` and `data-1`: two things of one series, and no slip."""
    return _SERIAL.sub("", name) == _SERIAL.sub("", other)


def _essence(name: str) -> str:
    return "".join(filter(str.isalnum, name.rpartition("/")[2].lower()))
