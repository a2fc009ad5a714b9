"""One what-if: manifests are applied, nodes and workloads change, and the scheduler and the rollouts take turns."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain

from scheduling.controllers.cluster import OnUpdate, Origin, SimulatedCluster
from scheduling.controllers.drains import Blocker
from scheduling.controllers.rollouts import RolloutState
from scheduling.controllers.workload_controllers import WorkloadControllers, WorkloadEdit
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.shape import controller_of
from scheduling.kube.workloads import WorkloadRef, subject_of, workload_above
from scheduling.whatif.applying import AppliedManifests
from scheduling.whatif.changes import Change, checked_changes
from scheduling.whatif.node_changes import NodeChanges
from scheduling.whatif.refused import BlockedWorkload, RefusedPods, grouped
from scheduling.whatif.targets import workload_named
from scheduling.whatif.unhelped_pods import unhelped_pods
from scheduling.whatif.workload_edits import edited


class WhatIf:
    """Building one applies the changes to the snapshot. Iterating gives the attempts, as a Simulation does.

    `on_change` is told of each change that is not the effect of an attempt, after it is made. `edits` are
    made to workloads as they are, where a manifest would first be checked and merged with the live object.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        snapshot: Snapshot,
        manifests: Sequence[KubeObject] = (),
        changes: Sequence[Change] = (),
        on_change: OnUpdate | None = None,
        *,
        edits: Sequence[WorkloadEdit] = (),
    ) -> None:
        self.snapshot, self.scheduler, self._on_change = snapshot, scheduler, on_change
        self.changes = checked_changes(changes)
        self._simulation: Simulation | None = None
        self.cluster = SimulatedCluster(snapshot, self._update, scheduler.release)
        self._nodes, self._controllers = NodeChanges(self.cluster), WorkloadControllers(self.cluster)
        self._victims: list[Pod] = []
        self._nodes.altered.update(found.name for found in manifests if isinstance(found, Node))
        applied = AppliedManifests(self.cluster, manifests)
        self.objections, self.autoscalers = applied.objections, applied.autoscalers
        self.edits = applied.edits | {(edit.new.kind, edit.new.key): edit for edit in edits}
        self._update([edit.new for edit in edits], ())
        for change in self.changes:
            if change.edits_workload:
                workloads = {WorkloadRef.to(each): each for kind in WORKLOAD_KINDS for each in snapshot.all(kind)}
                workload = workload_named(workloads, change.target)
                key = (workload.kind, workload.key)
                self.edits[key] = edited(self.edits.get(key, WorkloadEdit(workload, workload)), change)
                self._update([self.edits[key].new], ())
                if change.action == "scale":
                    self.autoscalers.pop(key, None)
                elif change.action == "set-requests":
                    self.cluster.gate.edited.add(WorkloadRef.to(workload))
        self._nodes.apply([change for change in self.changes if not change.edits_workload])
        self._reconcile(self.edits)
        self._roll()

    @property
    def notes(self) -> list[str]:
        return list(self.cluster.notes)

    @property
    def waiting(self) -> int:
        """About how many attempts are due."""
        return self._simulation.queue.waiting if self._simulation else len(self.snapshot.pending)

    def __iter__(self) -> Iterator[Attempt]:
        return self.attempts()

    def attempts(self, backlog: bool = True, of: WorkloadRef | None = None) -> Iterator[Attempt]:
        """Yields the attempts. Without `backlog`, the pods that were pending all along are left as they are."""
        pods = [pod for key, pod in self.snapshot.pending.items() if backlog or key in self.cluster.origins]
        pods = [pod for pod in pods if subject_of(pod, self.snapshot.get) == of] if of else pods
        self._simulation = Simulation(self.scheduler, self.snapshot, pods)
        for attempt in chain(self._simulation, self._rolling(self._simulation)):
            self._victims += (
                [self.snapshot.pods[key] for key in attempt.preemption.victims] if attempt.preemption else []
            )
            yield attempt
        self._simulation = None

    def origin_of(self, pod_key: str) -> Origin:
        return self.cluster.origins.get(pod_key) or Origin("backlog")

    def blockers(self) -> list[Blocker]:
        return self._nodes.drain.blockers({*self.snapshot.pending, *self.cluster.refused})

    @property
    def rolled(self) -> list[Resource]:
        return self._controllers.rolled

    @cached_property
    def edited(self) -> set[WorkloadRef]:
        return {workload_above(edit.new) for edit in self.edits.values()}

    def refused(self) -> list[RefusedPods]:
        return grouped(self.cluster)

    def untouched(self, blocked: Mapping[WorkloadRef, BlockedWorkload]) -> list[BlockedWorkload]:
        """Returns those of the workloads that this what-if has not edited, and so says nothing else of."""
        return [entry for ref, entry in blocked.items() if ref not in self.edited]

    def rollouts(self) -> list[RolloutState]:
        return [rollout.state() for rollout in self._controllers.rollouts]

    def _reconcile(self, edits: dict[tuple[str, str], WorkloadEdit]) -> None:
        for _, edit in sorted(edits.items()):
            if not self._is_managed(edit.new):
                self._controllers.reconcile(edit)
        nodes = [node for name in sorted(self._nodes.altered) if (node := self.snapshot.nodes.get(name))]
        for daemon_set in self.snapshot.all("DaemonSet") if nodes else ():
            if ("DaemonSet", daemon_set.key) not in edits and "template" in daemon_set.spec:
                self._controllers.daemon_set(WorkloadEdit(daemon_set, daemon_set), nodes)

    def _is_managed(self, workload: Resource) -> bool:
        """Returns whether another workload makes this one's pods, as a Deployment does for its ReplicaSet."""
        if workload.kind != "ReplicaSet":
            return False
        owner = controller_of(workload.metadata)
        if owner is None and "pod-template-hash" not in workload.labels:
            return False
        name = owner.name if owner else workload.name.rpartition("-")[0]
        return self.snapshot.get("Deployment", name, workload.namespace) is not None

    def _rolling(self, simulation: Simulation) -> Iterator[Attempt]:
        """Yields the rollouts' attempts. An old pod that leaves wakes the backlog; repeated failures are skipped."""
        pods, failed = self.snapshot.pods, set(self.snapshot.pending.values())
        old = [pods[key] for rollout in self._controllers.rollouts for key in rollout.old_pods() if key in pods]
        set_aside = [pod for pod in unhelped_pods(self.scheduler, self.snapshot, old) if pod.key in simulation.queue]
        for pod in set_aside:
            simulation.queue.forget(pod.key)
        while self._roll():
            for attempt in simulation:
                pod = attempt.pod
                if attempt.node or attempt.preemption or attempt.changed or pod.nominated_node or pod not in failed:
                    yield attempt
                if not attempt.node:
                    failed.add(pod)
                if attempt.preemption:
                    for aside in set_aside:
                        simulation.queue.add(aside)
                    set_aside = []

    def _roll(self) -> bool:
        victims, self._victims = self._victims, []
        self.cluster.released(victims)
        return sum(rollout.step() for rollout in self._controllers.rollouts) + self.cluster.retry() > 0

    def _update(self, put: Sequence[KubeObject], remove: Sequence[KubeObject]) -> None:
        if put or remove:
            (self._simulation or self.snapshot).update(put, remove)
            if self._on_change:
                self._on_change(put, remove)
