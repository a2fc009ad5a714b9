"""The public plugin API. It is documented, so it may only be added to."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar

from scheduling.profiles.out_of_tree.objects import Cluster, Node, Pod, PodTemplate

Index = Callable[[PodTemplate], Iterable[str]]


@dataclass(frozen=True, slots=True)
class Verdict:
    """A filter's answer for one node. A node that does not fit needs a reason, and one that fits has none."""

    fits: bool
    reason: str = ""
    preemption_may_help: bool = False


class Plugin:
    """Define `filter`, `score` or both. The same input must give the same answer, or a replay will differ."""

    # By name: a function that gives the values to file a pod under. `Cluster.indexed` looks them up.
    indexes: ClassVar[Mapping[str, Index]] = MappingProxyType({})

    def __init__(self, args: dict[str, Any]) -> None:
        """`args` is the plugin's entry in the profile's `pluginConfig`."""
        self.args = args

    def filter(self, pod: Pod, node: Node, cluster: Cluster) -> Verdict:
        raise NotImplementedError

    def score(self, pod: Pod, node: Node, cluster: Cluster) -> int:
        """Returns a score from 0 to 100 for a node that passed every filter."""
        raise NotImplementedError
