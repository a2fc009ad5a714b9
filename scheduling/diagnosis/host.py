"""A node with its pods: who holds what."""

from collections.abc import Iterable, Mapping

from scheduling.diagnosis.workloads import can_evict
from scheduling.engine.demand import demand_of
from scheduling.engine.release import Release
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.text.words import show_amount

HOLDERS_SHOWN = 3


class Host:
    """Without a node, sentences say only what the attempt itself recorded.

    `unlisted` says, by resource, how many smaller holders were left out of `pods`.
    """

    def __init__(
        self, node: Node | None, pods: Iterable[Pod], release: Release, unlisted: Mapping[str, int] | None = None
    ) -> None:
        self.node, self.release, self.unlisted = node, release, unlisted or {}
        self.pods = sorted(pods, key=lambda pod: pod.key)
        self._holders: dict[str, list[tuple[int, Pod]]] = {}
        self._evictable: dict[str, list[tuple[int, Pod]]] = {}
        self._shown: dict[str, list[Manifest]] = {}

    def holders(self, resource: str) -> list[tuple[int, Pod]]:
        """The pods that request it, the largest first."""
        if resource not in self._holders:
            held = ((self.held_by(pod, resource), pod) for pod in self.pods)
            self._holders[resource] = sorted((entry for entry in held if entry[0]), key=lambda entry: -entry[0])
        return self._holders[resource]

    def evictable(self, resource: str) -> list[tuple[int, Pod]]:
        if resource not in self._evictable:
            self._evictable[resource] = [entry for entry in self.holders(resource) if can_evict(entry[1])]
        return self._evictable[resource]

    def held_by(self, pod: Pod, resource: str) -> int:
        return 1 if resource == "pods" else demand_of(pod.shape, self.release.accounting).requests.get(resource, 0)

    def largest_holders(self, resource: str) -> list[Manifest]:
        if resource not in self._shown:
            self._shown[resource] = [
                {"pod": pod.key, "amount": amount, "text": show_amount(resource, amount) + passing_state(pod)}
                for amount, pod in self.holders(resource)[:HOLDERS_SHOWN]
            ]
        return self._shown[resource]

    def label(self, key: str) -> str | None:
        return self.node.labels.get(key) if self.node else None


def passing_state(pod: Pod) -> str:
    return ", terminating" if pod.shape.terminating else "" if pod.node_name else ", nominated"
