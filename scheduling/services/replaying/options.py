"""What a replay may change: the scheduler, and the moment."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Revision, Setup
from scheduling.profiles import SchedulerSpec
from scheduling.replay.difference import SchedulerSetup
from scheduling.services import attempts, history
from scheduling.services.profiles import DEFAULT_PROFILE, spec_named

Moment = datetime | int | None  # a time, a revision's number, or the default


class Variation(NamedTuple):
    """Another scheduler. What is left out stays as it was."""

    profile: str = ""
    algorithm: str = ""
    kube_version: str = ""
    seed: int | None = None
    config: SchedulerSpec | None = None  # in place of a stored profile

    def applied_to(self, setup: Setup) -> Setup:
        """Returns the varied setup. Raises InputError if there is no such profile, or the release would refuse it."""
        if self == Variation():
            return setup
        chosen = self.config
        if self.profile:
            chosen = spec_named(self.profile)
        if self.algorithm:
            chosen = replace(chosen or SchedulerSpec(), algorithm=SchedulerSpec.of(algorithm=self.algorithm).algorithm)
        return attempts.setup_for(
            setup.cluster,
            spec=chosen or attempts.spec_of(setup),
            kube_version=self.kube_version or setup.release,
            seed=setup.seed if self.seed is None else self.seed,
        )


def variation_of(setup: Setup, usual: SchedulerSpec, release: str = "", seed: int = 0) -> Variation:
    """Returns the variation that leads to this setup from the usual scheduler, release and seed."""
    spec = attempts.spec_of(setup)
    version = setup.release if setup.release_source == "requested" and setup.release != release else ""
    rest = Variation(kube_version=version, seed=None if setup.seed == seed else setup.seed)
    if spec == usual:
        return rest
    profile = spec.stored_as or ("" if spec.algorithm else DEFAULT_PROFILE)
    return rest._replace(profile=profile, algorithm=spec.algorithm or "")


def scheduler_used(setup: Setup) -> SchedulerSetup:
    spec = attempts.spec_of(setup)
    title = f"{spec.algorithm}, with {setup.title}" if spec.algorithm and spec.stored_as else setup.title
    return SchedulerSetup(title, setup.release, setup.seed)


def parse_moment(text: str) -> datetime | int:
    """Parses a revision's number, or a time, which is in UTC unless it says otherwise."""
    if text.isascii() and text.isdigit() and len(text) < 10:
        return int(text)
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{text[:40]!r} is not a moment. Give a revision, or a time such as 2026-01-31T03:15Z."
        ) from None


def revision_in_force(cluster: Cluster, moment: Moment) -> Revision:
    """Returns the revision at a time, with a number, or the newest."""
    if not isinstance(moment, datetime):
        return history.revision(cluster, moment)
    # Pages and messages show whole seconds, which mean all that happened in that second.
    if found := history.revision_at(cluster, moment.replace(microsecond=moment.microsecond or 999_999)):
        return found
    raise InputError(
        f"Nothing is known of {cluster.name} at {moment.isoformat()}. {history.why_unknown(cluster, moment)}"
    )


class TimeSpan(NamedTuple):
    since: datetime
    until: datetime
    first: int  # the revisions before and after all that happened in it
    last: int


def span_of(cluster: Cluster, since: Moment, until: Moment) -> TimeSpan:
    """Returns the span between two moments, cut down to what is on record, which is also the default."""
    newest = history.revision(cluster)
    last = revision_in_force(cluster, until)
    resumed = history.resumed_at(cluster, last.number)
    start = resumed.at if resumed else cluster.history_from or newest.at
    end = max(newest.at, cluster.confirmed_at or newest.at)
    closes = max(last.at, min(end, last.at if isinstance(until, int) else until or end))
    if isinstance(since, int):
        first = history.revision(cluster, since)
        opens = first.at
    else:
        # Many revisions can share a time, and those at the start of a span are part of it.
        kept = Revision.objects.filter(cluster=cluster, at__gte=start).order_by("at", "number")
        before = history.last_revision(cluster, since - timedelta.resolution) if since and since > start else None
        first = before if before and before.at >= start else kept.first() or last
        opens = min(max(since or start, start), closes)
    backwards = isinstance(since, datetime) and isinstance(until, datetime) and since > until
    if backwards or first.number > last.number:
        raise InputError("The start of the span comes after its end.")
    if opens < start:
        raise InputError(f"The unbroken history of {cluster.name} starts only at {start.isoformat()}.")
    return TimeSpan(opens, closes, first.number, last.number)
