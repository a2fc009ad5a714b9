"""A resolved profile: which plugins run where, in what order, with what weights and arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduling.engine.attempt import Matrix
from scheduling.engine.extender import Extender
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod

# Given the matrix, a number drawn from the seed for this pod, and the cursor: the chosen row and the next cursor.
Chooser = Callable[[Matrix, int, int], tuple[int | None, int]]


@dataclass(frozen=True, slots=True)
class Profile:
    scheduler_name: str
    points: Mapping[str, Sequence[str]]  # plugin names by extension point
    weights: Mapping[str, int]  # for each plugin at `score`
    args: Mapping[str, Manifest] = field(default_factory=dict)
    percentage_of_nodes_to_score: int | None = None  # None scores every node; 0 is adaptive
    missing_plugins: Sequence[str] = ()  # named by the configuration, and shown as not evaluated
    chooser: Chooser | None = None  # replaces "the highest total wins"
    no_fit_message: Callable[[Pod, Matrix], str] | None = None  # replaces kube-scheduler's message


@dataclass(frozen=True, slots=True)
class Configuration:
    profiles: Sequence[Profile]
    extenders: Sequence[Extender] = ()
    takes_every_pod: bool = False  # the first profile stands in for any `schedulerName`
    initial_backoff_seconds: int = 1
    max_backoff_seconds: int = 10
