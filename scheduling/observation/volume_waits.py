"""Pods that wait for a volume. The scheduler counts each on its node from the moment that it annotates the claim."""

from collections.abc import Iterable

from scheduling.engine.volumes.claims import SELECTED_NODE, awaited_node
from scheduling.kube.manifest import Resource
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.observation.steps import failure_of


class VolumeWaits:
    """Knows the pending pods that have claims, as the API server has them, and which of them hold a node."""

    def __init__(self, pods: Iterable[Pod], holding: Iterable[Pod]) -> None:
        """`holding` has a copy of each pod that already holds a node, on that node."""
        self._pending = {pod.key: pod for pod in pods if pod.pending and pod.shape.claims}
        self._node_of = {pod.key: pod.node_name for pod in holding}
        self._early: set[str] = set()  # claims that were given a node before their pod was heard of

    def as_seen(self, key: str, pod: Pod | None) -> Pod | None:
        """Takes a pod's new version, and returns it as the scheduler counts it."""
        before = self._pending.get(key)
        if not (pod and pod.pending and pod.shape.claims):
            self._pending.pop(key, None)
        else:
            self._pending[key] = pod
            if key in self._node_of and before and (before.uid, failure_of(before)) == (pod.uid, failure_of(pod)):
                return pod.bound_to(self._node_of[key])
        self._node_of.pop(key, None)
        return pod

    def held_node(self, key: str) -> str:
        return self._node_of.get(key, "")

    def hold(self, pod: Pod, node: str) -> None:
        self._node_of[pod.key] = node

    def release(self, key: str) -> Pod:
        del self._node_of[key]
        return self._pending[key]

    def note_claim(self, before: KubeObject, after: KubeObject | None) -> None:
        """Takes a change of a claim. Its watch is not that of pods, and may be ahead."""
        if not (isinstance(after, Resource) and awaited_node(after)):
            self._early.discard(before.key)
        elif selected_node(before) != selected_node(after) and not self.users_of(after):
            self._early.add(after.key)

    def take_early_claims(self, pod: Pod) -> list[str]:
        """Returns the keys of the claims that were given a node for this new pod."""
        keys = sorted(self._early.intersection(f"{pod.namespace}/{use.name}" for use in pod.shape.claims))
        self._early.difference_update(keys)
        return keys

    def users_of(self, claim: KubeObject) -> list[Pod]:
        """Returns the pending pods that mount it, in queue order."""
        near = (pod for pod in self._pending.values() if pod.namespace == claim.namespace)
        users = (pod for pod in near if any(use.name == claim.name for use in pod.shape.claims))
        return sorted(users, key=lambda pod: -pod.shape.priority)


def selected_node(claim: KubeObject | None) -> str:
    return str(claim.annotations.get(SELECTED_NODE, "")) if isinstance(claim, Resource) else ""
