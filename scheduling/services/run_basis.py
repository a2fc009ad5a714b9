"""What the runs that make attempts share: their moment and scheduler, and their counts of the work done."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from scheduling.models import Cluster
from scheduling.profiles import SchedulerSpec
from scheduling.services import attempts, history
from scheduling.services.profiles import spec_for, spec_named
from scheduling.services.runs.context import Checkpoint


class RunOptions(NamedTuple):
    """What is left out is as the cluster has it now."""

    revision: int | None = None
    profile: str = ""
    algorithm: str = ""
    kube_version: str = ""
    seed: int = 0


class RunBasis(Struct):
    """A run's moment and scheduler, which no later change to the cluster or to a profile can alter."""

    revision: int
    setup: int
    triage: bool  # whether it is the cluster's own scheduler


def basis_for(cluster: Cluster, options: RunOptions) -> RunBasis:
    """Raises InputError if there is no such revision or profile."""
    revision = history.revision(cluster, options.revision).number
    spec = spec_named(options.profile) if options.profile else spec_for(cluster)
    if options.algorithm:
        chosen = SchedulerSpec.of(algorithm=options.algorithm)
        spec = replace(spec, algorithm=chosen.algorithm) if options.profile else chosen
    setup = attempts.setup_for(
        cluster, spec=spec, kube_version=options.kube_version, seed=options.seed, revision=revision
    )
    own = not (options.profile or options.algorithm or options.kube_version)
    return RunBasis(revision, setup.id, own)


class AttemptCounts(Struct, kw_only=True):
    attempts: int
    outcomes: dict[str, int]
    seconds: dict[str, float]  # by activity
    revision: int = 0


class RunStats(Checkpoint, kw_only=True):
    """A checkpoint that counts outcomes and seconds."""

    outcomes: dict[str, int] = {}
    seconds: dict[str, float] = {}

    def count(self, outcome: str) -> None:
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def spend(self, activity: str, seconds: float) -> None:
        self.seconds[activity] = self.seconds.get(activity, 0) + seconds

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.spend(activity, time.perf_counter() - started)

    def counts(self, revision: int, parts: Iterable[AttemptCounts] = ()) -> AttemptCounts:
        outcomes, seconds = Counter(self.outcomes), Counter(self.seconds)
        for part in parts:
            outcomes.update(part.outcomes)
            seconds.update(part.seconds)
        rounded = {activity: round(float(spent), 4) for activity, spent in seconds.items()}
        return AttemptCounts(attempts=outcomes.total(), outcomes=dict(outcomes), seconds=rounded, revision=revision)
