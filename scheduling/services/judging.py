"""What explanations and simulations share: their options, and their account of the work done."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from scheduling.models import Cluster, Setup
from scheduling.profiles import SchedulerSpec
from scheduling.services import attempts, history
from scheduling.services.profiles import spec_for, spec_named


class Options(NamedTuple):
    """What is left out is as the cluster has it now."""

    revision: int | None = None
    profile: str = ""
    algorithm: str = ""
    kube_version: str = ""
    seed: int = 0


def freeze(cluster: Cluster, options: Options) -> dict[str, Any]:
    """Parameters for a run, which no later change to the cluster or to a profile can alter. Raises InputError."""
    revision = history.revision(cluster, options.revision).number
    spec = spec_named(options.profile) if options.profile else spec_for(cluster)
    if options.algorithm:
        chosen = SchedulerSpec.of(algorithm=options.algorithm)
        spec = replace(spec, algorithm=chosen.algorithm) if options.profile else chosen
    setup = attempts.setup_for(
        cluster, spec=spec, kube_version=options.kube_version, seed=options.seed, revision=revision
    )
    own = not (options.profile or options.algorithm or options.kube_version)
    return {"revision": revision, "setup": setup.id, "triage": own}


def setup_in(parameters: Mapping[str, Any]) -> Setup:
    return Setup.objects.get(id=parameters["setup"])


class Account:
    """Counts outcomes and seconds in a JSON dict, such as a checkpoint."""

    def __init__(self, book: dict[str, Any]) -> None:
        self.outcomes: dict[str, int] = book.setdefault("outcomes", {})
        self.seconds: dict[str, float] = book.setdefault("seconds", {})

    def count(self, outcome: str) -> None:
        self.outcomes[outcome] = self.outcomes.get(outcome, 0) + 1

    def spend(self, activity: str, seconds: float) -> None:
        self.seconds[activity] = self.seconds.get(activity, 0) + seconds

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.spend(activity, time.perf_counter() - started)

    def result(self, parts: Iterable[Mapping[str, Any]] = ()) -> dict[str, Any]:
        outcomes, seconds = Counter(self.outcomes), Counter(self.seconds)
        for part in parts:
            outcomes.update(part["outcomes"])
            seconds.update(part["seconds"])
        rounded = {activity: round(spent, 4) for activity, spent in seconds.items()}
        return {"attempts": outcomes.total(), "outcomes": dict(outcomes), "seconds": rounded}
