"""A node with its pods, and which of them hold each resource."""

from collections.abc import Collection, Iterable, Mapping

from scheduling.diagnosis.replicas import can_evict
from scheduling.engine.demand import demand_of
from scheduling.engine.release import Release
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.text.redaction import HIDDEN, Redactable
from scheduling.text.references import ObjectRef, Text
from scheduling.text.words import show_amount

HOLDERS_SHOWN = 3


class PodEntry(Redactable, omit_defaults=True):
    """A pod, as `namespace/name`, with what a failure or a fact says of it."""

    pod: str
    amount: int | None = None
    text: str | None = None
    node: str | None = None
    selector: str | None = None
    priority: int | None = None
    workload: str | None = None

    def redacted(self, visible: Collection[str]) -> "PodEntry":
        is_visible = ObjectRef.of("Pod", self.pod).namespace in visible
        return self if is_visible else PodEntry(HIDDEN, self.amount, self.text, self.node)


class NodeWithPods:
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
        self._shown: dict[str, list[PodEntry]] = {}
        self._clauses: dict[str, Text] = {}

    def holders(self, resource: str) -> list[tuple[int, Pod]]:
        """Returns the pods that request the resource with their amounts, the largest first."""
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

    def largest_holders(self, resource: str) -> list[PodEntry]:
        if resource not in self._shown:
            self._shown[resource] = [
                PodEntry(pod.key, amount, show_amount(resource, amount) + passing_state(pod))
                for amount, pod in self.holders(resource)[:HOLDERS_SHOWN]
            ]
        return self._shown[resource]

    def held_by_whom(self, resource: str) -> Text:
        """Returns a clause that names the largest holders, or nothing if there are none."""
        if resource not in self._clauses:
            holders, entries = self.holders(resource), self.largest_holders(resource)
            named = [Text(pod, f" ({entry.text})") for (_, pod), entry in zip(holders, entries, strict=False)]
            total = len(holders) + self.unlisted.get(resource, 0)
            self._clauses[resource] = Text("held by ", Text.listing(named, total=total)) if named else Text()
        return self._clauses[resource]

    def label(self, key: str) -> str | None:
        return self.node.labels.get(key) if self.node else None


def passing_state(pod: Pod) -> str:
    return ", terminating" if pod.shape.terminating else "" if pod.node_name else ", nominated"
