"""Admits the new pods and claims of a what-if, and keeps the quotas' usage up to date."""

from collections.abc import Callable, Sequence
from functools import cached_property

from scheduling.controllers.admission import policy_refusals
from scheduling.controllers.admission.quotas import QUOTA, charged, synced
from scheduling.controllers.admission.refusal import Refusal
from scheduling.controllers.admission.reported import last_refusals, pod_security_level, still_holds
from scheduling.controllers.admission.wording import reported_time
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import Warn
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef, workload_of


class AdmissionGate:
    """Usage is kept in the snapshot's own ResourceQuotas, so that a later what-if on that snapshot starts from it."""

    def __init__(self, snapshot: Snapshot, put: Callable[[Sequence[Resource]], None], note: Warn) -> None:
        self._snapshot, self._put, self._note = snapshot, put, note
        self.reported = last_refusals(snapshot)  # now, since the what-if will change what the controllers lack
        self.edited: set[WorkloadRef] = set()  # their templates are no longer those that the reports are about

    def admit(self, new: Pod | Resource) -> Refusal | None:
        """Returns the refusal, or else charges the quotas."""
        snapshot, refusal = self._snapshot, None
        if snapshot.all("LimitRange", new.namespace) or snapshot.all(QUOTA, new.namespace):
            refusal = next(policy_refusals(new, snapshot), None)
        if isinstance(new, Pod):
            refusal = refusal or self._reported_for(new)
            if not refusal and (level := pod_security_level(new.namespace, snapshot)) in ("baseline", "restricted"):
                self._note(f"Not evaluated: Pod Security, which namespace {new.namespace} enforces as {level}.")
            if self._may_lack_quotas:
                self._note(
                    f"The input has no ResourceQuotas. If the cluster has any, export {KINDS[QUOTA].plural} too."
                )
        if refusal is None:
            self._charge([new], 1)
        return refusal

    def release(self, gone: Sequence[Pod | Resource]) -> None:
        self._charge(gone, -1)

    def with_status(self, quota: Resource, earlier: Resource | None) -> Resource:
        """Returns an applied quota as its controller would leave it."""
        pods = (pod for pod in self._snapshot.pods.values() if pod.namespace == quota.namespace)
        return synced(quota, earlier, [*pods, *self._snapshot.all("PersistentVolumeClaim", quota.namespace)])

    def _charge(self, users: Sequence[Pod | Resource], sign: int) -> None:
        for namespace in {user.namespace for user in users}:
            if quotas := self._snapshot.all(QUOTA, namespace):
                own = [user for user in users if user.namespace == namespace]
                self._put([new for old in quotas if (new := charged(old, own, sign)) is not old])

    def _reported_for(self, pod: Pod) -> Refusal | None:
        workload = workload_of(pod, self._snapshot.get) if self.reported else None
        if workload is None or (reported := self.reported.get(workload)) is None:
            return None
        if still_holds(reported, pod.namespace, self._snapshot, workload not in self.edited):
            if workload in self.edited:
                self._note(
                    f"Not evaluated: whether the change to {workload} ends its refusal. Only the API server can say."
                )
            return reported
        self._note(
            f"The last real attempt to create a pod of {workload} was refused{reported_time(reported)}: "
            f"{reported.message}. That no longer applies to the pods that are admitted here."
        )
        return None

    @cached_property
    def _may_lack_quotas(self) -> bool:
        is_exported = any(node.exported for node in self._snapshot.nodes.nodes)
        return is_exported and not self._snapshot.knows(QUOTA)
