"""A snapshot that a what-if is changing, with a record of the pods that were created, displaced or lost."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from scheduling.controllers.pod_making import CLAIM, PodMaker, claims_left_by
from scheduling.controllers.provisioning import available_volumes, bind_claim
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Resource
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_tied_to_node

MAX_PODS = 150_000
OnUpdate = Callable[[Sequence[KubeObject], Sequence[KubeObject]], None]  # put, remove


class Origin(NamedTuple):
    """Why a pod needs a node: it is new, it lost the one that it `was_on`, or it was pending all along."""

    kind: Literal["new", "displaced", "backlog"]
    was_on: str = ""


class SimulatedCluster:
    def __init__(self, snapshot: Snapshot, update: OnUpdate, release: Release) -> None:
        self.snapshot, self.update = snapshot, update
        self.maker = PodMaker(snapshot, release.affinity_label_keys)
        self.origins: dict[str, Origin] = {}
        self.lost: list[Pod] = []  # evicted, with no controller to bring them back
        self.notes: dict[str, None] = {}
        self._promised = 0

    def note(self, text: str) -> None:
        self.notes[text] = None

    def count_new_pods(self, count: int, who: str) -> None:
        """Counts pods that are about to be made. Raises InputError past the limit, so that a typo fails fast."""
        self._promised += max(count, 0)
        if self._promised > MAX_PODS:
            raise InputError(
                f"{who} brings this what-if to {self._promised:,} new pods; "
                f"the limit is {MAX_PODS:,}, which is Kubernetes' own"
            )

    def create(self, pods: Sequence[Pod]) -> None:
        for pod in pods:
            self.origins.setdefault(pod.key, Origin("new"))
            if pod.node_name:
                self.note(f"Not evaluated: whether {pod.node_name} has room for the new pods that name it in nodeName.")
        made = [found for pod in pods for found in self.maker.with_own_claims(pod)]
        if made:
            self.update(made, ())
        for pod in pods:
            self._bind_claims(pod)

    def delete(self, pods: Sequence[Pod]) -> None:
        if pods:
            shared, gone = claims_left_by(self.snapshot, pods)
            self.update(shared, [*gone, *pods])

    def evict(self, pods: Sequence[Pod]) -> None:
        """Deletes placed pods and creates their replacements, which keep their names so they are easy to follow."""
        movable = [pod for pod in pods if not (is_tied_to_node(pod) or pod.shape.terminating)]
        self.lost += [pod for pod in movable if pod.shape.owner is None]
        replaced = [pod for pod in movable if pod.shape.owner]
        self.origins |= {pod.key: Origin("displaced", pod.node_name) for pod in replaced}
        self.delete(pods)
        self.create([self.maker.successor(pod) for pod in replaced])

    def _bind_claims(self, pod: Pod) -> None:
        for use in pod.shape.claims:
            claim = self.snapshot.get(CLAIM, use.name, pod.namespace)
            if claim and (bound := bind_claim(self.snapshot, claim, self._still_available())):
                if not self.snapshot.get("PersistentVolume", bound[0].name):
                    self.note(
                        f"Storage class {bound[0].spec['storageClassName']} makes volumes before pods are scheduled. "
                        "They are taken to reach every node that the class allows; a real one may be in one zone."
                    )
                self.update(bound, ())
                self._available.pop(bound[0].name, None)

    def _still_available(self) -> Iterator[Resource]:
        """Yields the available volumes, skipping any that changed since, as the scheduler binds volumes too."""
        for name, volume in self._available.items():
            if self.snapshot.get("PersistentVolume", name) is volume:
                yield volume

    @cached_property
    def _available(self) -> dict[str, Resource]:
        """Returns the available volumes, listed once because each new volume would make the snapshot sort again."""
        return available_volumes(self.snapshot)
