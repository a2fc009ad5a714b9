"""The parts of an attempt that have no column of their own. They are stored, so their names are fixed."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.json import decode

from scheduling.kube.manifest import Manifest
from scheduling.models import StoredAttempt
from scheduling.models.visibility import redact_for_viewer


class LastSpace(Struct, frozen=True):
    """The pod that took the last room which this one could have used."""

    pod: str
    node: str
    resources: list[str]
    at: str


class ObservedDetails(Struct, frozen=True, omit_defaults=True, kw_only=True):
    nominated_node: str | None = None
    victims: list[str] | None = None
    agreement_as_recorded: str | None = None  # where another order of decisions explains it better
    last_space: LastSpace | None = None
    uncertain: bool | None = None  # the state that the scheduler saw is not known for certain


class AttemptDetails(Struct, frozen=True, omit_defaults=True):
    victims: list[str] = []
    not_evaluated: list[str] = []
    rejected_by: list[str] = []
    changed: list[Manifest] = []
    clears_nomination: bool = False
    observed: ObservedDetails | None = None


class Observed(NamedTuple):
    """What the real scheduler did."""

    agreement: str
    node: str = ""
    message: str = ""
    rank: int | None = None
    note: str = ""
    details: ObservedDetails | None = None
    by_sampling: bool = False


def details_of(row: StoredAttempt) -> AttemptDetails:
    return redact_for_viewer(decode(row.details, type=AttemptDetails))
