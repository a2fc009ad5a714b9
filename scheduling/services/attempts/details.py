"""The parts of an attempt that have no column of their own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct, convert
from msgspec.json import decode

from scheduling.kube.manifest import Manifest
from scheduling.models import StoredAttempt
from scheduling.models.visibility import is_limited, shown


class Details(Struct, frozen=True, omit_defaults=True):
    """This is stored, so its names are fixed."""

    victims: list[str] = []
    not_evaluated: list[str] = []
    rejected_by: list[str] = []
    changed: list[Manifest] = []
    clears_nomination: bool = False
    observed: dict[str, Any] = {}


class Observed(NamedTuple):
    """What the real scheduler did."""

    agreement: str
    node: str = ""
    message: str = ""
    rank: int | None = None
    note: str = ""
    details: Mapping[str, Any] | None = None


def details_of(row: StoredAttempt) -> Details:
    return convert(shown(decode(row.details)), Details) if is_limited() else decode(row.details, type=Details)
