"""A snapshot that a what-if is changing, with a record of the pods that were created, refused, displaced or lost."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from scheduling.controllers.admission.gate import AdmissionGate
from scheduling.controllers.admission.refusal import Refusal
from scheduling.controllers.daemons import DaemonRules, node_or_pin
from scheduling.controllers.kubelet import kubelet_refusal
from scheduling.controllers.kueue.gate import QueueGate
from scheduling.controllers.pod_making import CLAIM, PodMaker, claims_left_by
from scheduling.controllers.provisioning import available_volumes, bind_claim
from scheduling.engine.release import Release
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Resource, section
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_daemon, is_mirror, is_tied_to_node, template_of

MAX_PODS = 150_000
OnUpdate = Callable[[Sequence[KubeObject], Sequence[KubeObject]], None]  # put, remove


class Origin(NamedTuple):
    """Why a pod needs a node: it is new, it lost the one that it `was_on`, or it was pending all along."""

    kind: Literal["new", "displaced", "backlog"]
    was_on: str = ""


class RefusedPod(NamedTuple):
    pod: Pod
    refusal: Refusal
    claims: Sequence[Resource]  # that must be created before it


class SimulatedCluster:
    def __init__(self, snapshot: Snapshot, update: OnUpdate, release: Release) -> None:
        self.snapshot, self.update, self._release = snapshot, update, release
        self.maker = PodMaker(snapshot, release.affinity_label_keys)
        self.origins: dict[str, Origin] = {}
        self.lost: list[Pod] = []  # evicted, with no controller to bring them back
        self.notes: dict[str, None] = {}
        self.gate = AdmissionGate(snapshot, lambda quotas: update(quotas, ()), self.note)
        self.queues = QueueGate(snapshot, update, self.note)
        self.refused: dict[str, RefusedPod] = {}
        self._promised = 0
        self._has_freed = False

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

    def create(self, pods: Sequence[Pod], claims: Mapping[str, Sequence[Resource]] | None = None) -> None:
        """Creates the pods that admission lets through. `claims` has those that each one needs first."""
        for pod in pods:
            self.origins.setdefault(pod.key, Origin("new"))
        pods = [pod for pod in pods if self._admit(pod, (claims or {}).get(pod.key, ()))]
        pods = self.queues.plain_pods(pods, lambda pod: self.origins[pod.key].kind == "new")
        made = [found for pod in pods for found in self.maker.with_own_claims(pod) if self._is_let_in(found)]
        if made:
            self.update(made, ())
        for pod in pods:
            self._bind_claims(pod)

    def create_queued(self, job: Resource, queue: str, pods: Sequence[Pod]) -> None:
        """Creates the pods of a Job in one of Kueue's queues: all of them, or none."""
        pods, refusal = self.queues.job_pods(job, queue, pods)
        if refusal:
            self.origins |= {pod.key: Origin("new") for pod in pods}
            self.refused |= {pod.key: RefusedPod(pod, refusal, ()) for pod in pods}
        else:
            self.create(pods)

    @property
    def may_retry(self) -> bool:
        return self._has_freed

    def retry(self) -> bool:
        """Tries the refused pods again if others have left since, and returns whether any was created."""
        if not self._has_freed:
            return False
        waiting, self._has_freed = [each for each in self.refused.values() if each.refusal.rule != "Kueue"], False
        has_started = self.queues.retry()
        self.create([each.pod for each in waiting], {each.pod.key: each.claims for each in waiting})
        return has_started or any(each.pod.key not in self.refused for each in waiting)

    def delete(self, pods: Sequence[Pod]) -> None:
        if pods:
            shared, gone = claims_left_by(self.snapshot, pods)
            self.update(shared, [*gone, *pods])
            self.released([*pods, *(claim for claim in gone if claim.kind == CLAIM)])

    def released(self, gone: Sequence[Pod | Resource]) -> None:
        """Gives back the quota of pods and claims that have left the snapshot."""
        self.gate.release(gone)
        # A pod that is displaced comes back, and keeps its place.
        pods = (each for each in gone if isinstance(each, Pod))
        self.queues.release([pod for pod in pods if self.origins.get(pod.key, Origin("new")).kind == "new"])
        self._has_freed |= bool(gone)

    def is_waiting(self, key: str) -> bool:
        """Returns whether a pod has no node, or has not even been created."""
        return key in self.snapshot.pending or key in self.refused

    def evict(self, pods: Sequence[Pod]) -> None:
        """Takes pods off nodes that they may not return to. Those that are tied to their node are not replaced."""
        self.delete([pod for pod in pods if is_tied_to_node(pod)])
        self.replace([pod for pod in pods if not is_tied_to_node(pod)])

    def replace(self, pods: Sequence[Pod]) -> None:
        """Deletes pods and creates their replacements, which keep their names so they are easy to follow."""
        movable = [pod for pod in pods if not pod.shape.terminating]
        self.lost += [pod for pod in movable if pod.shape.owner is None]
        replaced = [pod for pod in movable if pod.shape.owner]
        self.origins |= {pod.key: Origin("displaced", pod.node_name) for pod in replaced}
        self.delete(pods)
        self.create([self.maker.replacement(pod) for pod in replaced])

    def preempted(self, victims: Sequence[Pod], preemptor: Pod) -> None:
        """Replaces victims that have left. Those of a pod that was pending all along belong to the backlog too."""
        is_backlog = self.origins.get(preemptor.key, Origin("backlog")).kind == "backlog"
        leaving = [pod for pod in victims if not (is_mirror(pod) or pod.shape.terminating or self.is_misscheduled(pod))]
        self.lost += [pod for pod in leaving if pod.shape.owner is None]
        self.origins |= {pod.key: Origin("backlog" if is_backlog else "displaced", pod.node_name) for pod in leaving}
        self.delete(victims)
        self.create([self.maker.replacement(pod) for pod in leaving if pod.shape.owner])

    def is_misscheduled(self, pod: Pod) -> bool:
        """Returns whether its DaemonSet would start no pod on its node now. If so, it notes that none replaces it."""
        owner = pod.shape.owner if is_daemon(pod) else None
        daemon_set = owner and self.snapshot.get(owner.kind, owner.name, pod.namespace)
        rules = daemon_set and self.snapshot.memo(
            ("daemon rules", daemon_set.kind, daemon_set.key), (daemon_set.kind,), lambda: _rules_of(daemon_set)
        )
        if not rules or ((node := self.snapshot.nodes.get(node_or_pin(pod))) and rules.starts_on(node)):
            return False
        self.note(f"Its DaemonSet starts no pod on {node_or_pin(pod)} any more, so none replaces {pod.key}.")
        return True

    def _admit(self, pod: Pod, claims: Sequence[Resource]) -> bool:
        for place, claim in enumerate(claims):
            if refusal := self.gate.admit(claim):
                self.refused[pod.key] = RefusedPod(pod, refusal._replace(claim=claim.name), claims[place:])
                return False
            self.update([claim], ())
        if refusal := self.maker.refusal_of(pod) or self.gate.admit(pod) or self._kubelet_refusal(pod):
            self.refused[pod.key] = RefusedPod(pod, refusal, ())
        else:
            self.refused.pop(pod.key, None)
        return refusal is None

    def _kubelet_refusal(self, pod: Pod) -> Refusal | None:
        if not pod.node_name:
            return None
        if refusal := kubelet_refusal(pod, self.snapshot, self._default_scheduler):
            self.gate.release([pod])
        else:
            self.update([pod], ())  # at once, since the next pod may name the same node
        return refusal

    @cached_property
    def _default_scheduler(self) -> Scheduler:
        return Scheduler(self._release)

    def _is_let_in(self, made: KubeObject) -> bool:
        """Admits the claim of an ephemeral volume. If that is refused, its pod exists all the same, and waits."""
        if isinstance(made, Resource) and made.kind == CLAIM and (refusal := self.gate.admit(made)):
            self.note(
                f"The claim of an ephemeral volume is refused by {refusal.rule} {refusal.name}: {refusal.message}."
            )
            return False
        return True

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


def _rules_of(daemon_set: Resource) -> DaemonRules | None:
    spec = section(template_of(daemon_set), "spec")
    return DaemonRules(spec) if spec else None
