"""Whether the cluster's autoscaler would make a workload whole again, by the plan that `scale-up` gives."""

import shlex
from collections.abc import Sequence

from scheduling.audit.documents import Rescue
from scheduling.audit.playing import Effort
from scheduling.audit.probes import Failure, Probe
from scheduling.autoscale.plan import Planner, ScaleUpPlan, Settings
from scheduling.controllers.karpenter.pools import fleet_in
from scheduling.diagnosis.autoscalers.node_groups import scaling_groups
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.workloads import subject_of
from scheduling.steps import Steps
from scheduling.text.references import Text, quoted, with_command
from scheduling.text.words import counted, listing

_PODS_AN_ATTEMPT, _SIMULATIONS = 50, 4  # a plan reads every pod, and plays the change several times


class Rescues:
    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, effort: Effort) -> None:
        self._scheduler, self._snapshot, self._effort = scheduler, snapshot, effort
        self._plans: dict[Probe, ScaleUpPlan | None] = {}
        self._has_autoscaler = bool(fleet_in(snapshot).pools or scaling_groups(snapshot))

    def of(self, failures: Sequence[Failure]) -> Steps[Rescue | None]:
        """Returns None if the input shows no autoscaler, or if it is not a node that the pods lack."""
        if not (self._has_autoscaler and failures[0].wants_nodes):
            return None
        first = None
        for failure in self._one_of_each_kind(failures):
            if failure.probe not in self._plans:
                self._plans[failure.probe] = yield from self._plan(failure.probe)
            rescue = self._verdict(failure, self._plans[failure.probe])
            if not rescue.rescues:
                return rescue
            first = first or rescue
        return first

    def _one_of_each_kind(self, failures: Sequence[Failure]) -> list[Failure]:
        """Keeps the worst failure of each pool and zone. A pod that is tied to its node fails in a way of its own."""
        kinds: dict[object, Failure] = {}
        for failure in sorted(failures, key=lambda each: each.severity, reverse=True):
            node = self._snapshot.nodes.get(failure.probe.target)
            kind = (node.pool, node.zone, failure.wants_nodes) if node else failure.probe
            kinds.setdefault(kind, failure)
        return list(kinds.values())

    def _plan(self, probe: Probe) -> Steps[ScaleUpPlan | None]:
        snapshot, effort = self._snapshot, self._effort
        lost = [node for node in snapshot.nodes.nodes if probe.target in (node.name, node.zone)]
        if effort.left < _SIMULATIONS * sum(len(snapshot.pods_on(node.name)) for node in lost) or not effort:
            return None
        effort.left -= len(snapshot.pods) / _PODS_AN_ATTEMPT
        with snapshot.trial():
            snapshot.update(remove=list(snapshot.pending.values()))
            try:
                planner = Planner(self._scheduler, snapshot, Settings(changes=[probe.change]), ())
                return (yield from effort.charged(planner.steps()))
            except InputError:
                return None

    def _verdict(self, failure: Failure, plan: ScaleUpPlan | None) -> Rescue:
        if plan is None:
            command = shlex.join(("schedviz", "scale-up", f"--{failure.probe.change.action}", failure.probe.target))
            return Rescue(
                None, with_command("Whether the autoscaler would rescue it was not worked out. Run ", command, ".")
            )
        own = [key for key in plan.not_helped if self._is_of(key, failure)]
        if own and set(own) <= set(plan.undecided):
            return Rescue(None, Text("A NodePool allows it, but no instance type that was seen suits it."))
        if own:
            reasons, home = plan.not_helped[own[0]], self._snapshot.nodes.get(failure.was_on)
            homes = (each.name for each in plan.groups if home and each.name == home.pool and each.name in reasons)
            group = next(homes, next(iter(reasons), ""))
            why = group and Text(f"In {group}: ", quoted(reasons[group]))
            return Rescue(False, Text.sentences("The autoscaler would not rescue it", why))
        is_held = any(self._is_of(key, failure) for blocker in plan.blockers for key in blocker.pods)
        if is_held or any(each.ref == failure.ref for each in plan.refused):
            return Rescue(False, Text("A new node would not be enough."))
        if not plan.steps:
            return Rescue(
                None, Text("It would fit once the nodes on their way have come, but they are for other pods.")
            )
        groups = [each.step.group for each in plan.steps]
        nodes = counted(sum(len(each.nodes) for each in plan.steps), "node")
        adding = f"add {nodes} to {listing(list(dict.fromkeys(group.name for group in groups)))}"
        if all(group.ids or (group.pool and group.pool.resource) for group in groups):
            return Rescue(True, Text(f"The autoscaler would {adding}. The pods wait for that, often for minutes."))
        return Rescue(None, Text(f"The autoscaler would have to {adding}. The input does not say whether it may."))

    def _is_of(self, key: str, failure: Failure) -> bool:
        """A rollout's new pods are not in today's snapshot, and no other pod has to wait for a rollout."""
        pod = self._snapshot.pods.get(key)
        return subject_of(pod, self._snapshot.get) == failure.ref if pod else failure.probe.scenario == "rollout"
