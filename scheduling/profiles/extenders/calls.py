"""The engine's Extender interface, built on any function that returns an extender's answers.

An answer is what the engine needs of a reply, as small JSON, so that it can be stored:

    filter      {"failed": [[reason, unresolvable, [node, ...]], ...]}
    prioritize  {"scores": {node: score}}
    preempt     {"victims": {node: [["namespace/name", ...], budget violations]}}
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scheduling.engine.extender import DROPPED, NotAskedError, Victims
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.profiles.extenders.config import ExtenderConfig


@dataclass(frozen=True, slots=True)
class ExtenderCall:
    verb: str
    pod: Pod
    nodes: Sequence[Node]
    candidates: Mapping[str, Victims] = field(default_factory=dict)
    snapshot: Snapshot | None = None  # for preempt, whose reply may name any pod of a node


Ask = Callable[[ExtenderCall], Manifest]  # raises SchedulingError
Connect = Callable[[ExtenderConfig], Ask]


def never_asking(why: str) -> Ask:
    def ask(question: ExtenderCall) -> Manifest:
        raise NotAskedError(why)

    return ask


class ConnectedExtender:
    def __init__(self, config: ExtenderConfig, ask: Ask) -> None:
        self.name, self.weight, self.ignorable = config.name, config.weight, config.ignorable
        self.verbs, self.node_cache_capable = frozenset(config.urls), config.node_cache_capable
        self._managed, self._ask = config.managed_resources, ask

    def is_interested(self, pod: Pod) -> bool:
        named = (name for container in pod.shape.containers for name in (*container.requests, *container.limits))
        return not self._managed or any(name in self._managed for name in named)

    def filter(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, Fault]:
        faults: dict[str, Fault] = {}
        for reason, unresolvable, names in self._ask(ExtenderCall("filter", pod, nodes))["failed"]:
            faults |= dict.fromkeys(names, Fault(reason, unresolvable, detail=reason or DROPPED.detail))
        return faults

    def prioritize(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, int]:
        scores: dict[str, int] = self._ask(ExtenderCall("prioritize", pod, nodes))["scores"]
        return scores

    def preempt(self, pod: Pod, candidates: Mapping[str, Victims], snapshot: Snapshot) -> Mapping[str, Victims]:
        nodes = [snapshot.nodes.nodes[snapshot.nodes.row_of[name]] for name in candidates]
        chosen: dict[str, Any] = self._ask(ExtenderCall("preempt", pod, nodes, candidates, snapshot))["victims"]
        return {
            name: Victims([resident for resident in snapshot.pods_on(name) if resident.key in keys], violations)
            for name, (keys, violations) in chosen.items()
        }
