"""How far back a cluster's history reaches, and how far it will."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct, convert

from scheduling.models import Cluster
from scheduling.services.retention.footprint import Footprint
from scheduling.services.retention.records import policy_of

_MEGABYTE = 1 << 20


class HistoryReach(Struct):
    """`since` is the oldest moment that can be replayed. Failures and pinned attempts may go back to
    `failures_since`.

    At the last day's rate the whole history will cover `expected_days`, which is `limited_by` age or size. Both are
    null without a limit, or until the rate is known. The sizes are as of `measured_at`, and null before that.
    """

    since: datetime | None
    failures_since: datetime | None = None
    expected_days: float | None = None
    limited_by: Literal["age", "size"] | None = None
    megabytes: float | None = None
    megabytes_per_day: float | None = None
    megabytes_needed: int | None = None  # for the age limit to come first
    measured_at: datetime | None = None

    @property
    def expected(self) -> timedelta | None:
        return None if self.expected_days is None else timedelta(days=self.expected_days)

    @property
    def is_short(self) -> bool:
        """Whether the size limit keeps it from its age limit."""
        return self.limited_by == "size" and self.megabytes_needed is not None


def reach_of(cluster: Cluster) -> HistoryReach:
    """It needs no query."""
    reach, limits = HistoryReach(cluster.history_from), policy_of(cluster)
    if limits.days and not limits.megabytes:
        reach.expected_days, reach.limited_by = limits.days, "age"
    if not cluster.footprint:
        return reach
    found = convert(cluster.footprint, Footprint)
    reach.megabytes, reach.measured_at = round(found.size / _MEGABYTE, 1), found.measured_at
    if found.first_revision_at and reach.since and found.first_revision_at < reach.since:
        reach.failures_since = found.first_revision_at
    if found.per_day is None:
        return reach
    reach.megabytes_per_day = round(found.per_day / _MEGABYTE, 1)
    room = max(limits.megabytes * _MEGABYTE - found.present, 0)
    if limits.days:
        reach.megabytes_needed = -(-(found.present + limits.days * found.per_day) // _MEGABYTE)
        reach.expected_days, reach.limited_by = limits.days, "age"
    if limits.megabytes and found.per_day and (not limits.days or room < limits.days * found.per_day):
        reach.expected_days, reach.limited_by = round(min(room / found.per_day, 36_500), 3), "size"
    return reach
