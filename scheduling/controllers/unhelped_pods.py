"""The pending pods that no step of a rollout can help.

Each old pod that leaves wakes the whole backlog, so a rollout costs its steps times the backlog. But a pod that finds
no room even with all the old pods gone finds none on the way there, since more pods never ease a node-local filter.
"""

import math
from collections.abc import Container, Sequence

from scheduling.engine.errors import SchedulingError
from scheduling.engine.locality import is_local, passing_local_filters
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape


def unhelped_pods(
    scheduler: Scheduler, snapshot: Snapshot, leaving: Sequence[Pod], queued: Container[str]
) -> list[Pod]:
    """Returns the queued pods that cannot fit even once `leaving` have gone. That holds until a pod is preempted."""
    if not leaving or not snapshot.pending or snapshot.nominated or scheduler.configuration.extenders:
        return []
    if any(framework.profile.chooser for framework in scheduler.frameworks.values()):
        return []  # it places pods whatever the filters say
    with snapshot.trial():
        snapshot.update(remove=leaving)
        # Pods that are placed later may be preempted too, but that frees no more than is free now.
        lowest = min((shape.priority for shape in snapshot.placed.shapes), default=math.inf)
        verdicts: dict[Shape, bool] = {}
        pods = [pod for key, pod in snapshot.pending.items() if key in queued]
        for pod in pods:
            if pod.shape not in verdicts:
                verdicts[pod.shape] = _is_out_of_reach(scheduler, snapshot, pod, pod.shape.priority > lowest)
        return [pod for pod in pods if verdicts[pod.shape]]


def _is_out_of_reach(scheduler: Scheduler, snapshot: Snapshot, pod: Pod, outranks_some: bool) -> bool:
    try:
        evaluation = scheduler.filter(pod, snapshot)
    except SchedulingError:
        return False
    if passing_local_filters(evaluation).any():
        return False
    return not outranks_some or (is_local(evaluation) and not scheduler.schedule(pod, snapshot).preemption)
