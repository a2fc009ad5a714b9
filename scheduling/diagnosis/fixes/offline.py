"""A scheduler for trying fixes. It calls no extender, since some extenders write to the cluster when they are asked."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace

from scheduling.engine.attempt import Attempt
from scheduling.engine.extender import Extender, Victims
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod


def offline_scheduler(scheduler: Scheduler, attempt: Attempt, snapshot: Snapshot) -> Scheduler:
    """Returns a scheduler whose extenders repeat their refusals in this attempt, and pass every other node."""
    extenders = scheduler.configuration.extenders
    if not extenders:
        return scheduler
    offline, vetoed = copy(scheduler), set[str]()
    stand_ins = [_KnownRefusals(extender, attempt, vetoed) for extender in extenders]
    offline.configuration = replace(scheduler.configuration, extenders=stand_ins)
    if attempt.outcome == "unschedulable" and any("preempt" in extender.verbs for extender in extenders):
        # An attempt keeps only the preemption candidates that the extenders left, so the rest are found again.
        before, after = offline.schedule(attempt.pod, snapshot, attempt.cursor).preemption, attempt.preemption
        vetoed |= set(before.candidate_nodes if before else ()) - set(after.candidate_nodes if after else ())
    return offline


def without_extenders(scheduler: Scheduler) -> Scheduler:
    if not scheduler.configuration.extenders:
        return scheduler
    offline = copy(scheduler)
    offline.configuration = replace(scheduler.configuration, extenders=[])
    return offline


def not_evaluated(scheduler: Scheduler, pod: Pod, preempts: bool = False) -> list[str]:
    """Returns a sentence for each extender or missing plugin that could still refuse what a trial passed."""
    verbs = {"filter", "preempt"} if preempts else {"filter"}
    extenders = [extender.name for extender in scheduler.extenders_for(pod) if extender.verbs & verbs]
    plugins = scheduler.framework_for(pod).profile.missing_plugins
    return [
        *(f"Extender {name} was not asked about this change, and may still refuse the pod." for name in extenders),
        *(f"Plugin {name} is not available, and may still refuse the pod." for name in plugins),
    ]


class _KnownRefusals:
    """Stands in for an extender. `vetoed` holds the nodes on which the extenders refused to preempt."""

    def __init__(self, real: Extender, attempt: Attempt, vetoed: Collection[str]) -> None:
        self.name, self.ignorable, self.weight = real.name, real.ignorable, real.weight
        self.node_cache_capable = real.node_cache_capable
        self._real, self._vetoed = real, vetoed
        self._refused = {
            node: finding.faults[code - 1]
            for column in attempt.matrix.filters
            if column.plugin == real.name
            for finding in column.findings
            for node, code in zip(attempt.matrix.names, finding.codes.tolist(), strict=True)
            if code
        }
        # Evicting pods from a node that the filter refused would not place the pod either.
        self.verbs = real.verbs | {"preempt"} if self._refused else real.verbs

    def is_interested(self, pod: Pod) -> bool:
        return self._real.is_interested(pod)

    def filter(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, Fault]:
        return {node.name: self._refused[node.name] for node in nodes if node.name in self._refused}

    def prioritize(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, int]:
        return {}

    def preempt(self, pod: Pod, candidates: Mapping[str, Victims], snapshot: Snapshot) -> Mapping[str, Victims]:
        return {node: on for node, on in candidates.items() if node not in self._refused and node not in self._vetoed}
