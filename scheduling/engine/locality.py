"""Tells whether a pod's filters depend only on the node being checked. If so, nodes can be filled independently."""

import numpy as np

from scheduling.engine.arrays import Mask
from scheduling.engine.framework import Judgement
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod


def is_local(judgement: Judgement) -> bool:
    cycle = judgement.cycle
    return (
        cycle.checks.keys() <= NODE_LOCAL_FILTERS and not cycle.extenders and judgement.pre_filtered.rejection is None
    )


def passing_local_filters(judgement: Judgement) -> Mask:
    passes = np.ones(len(judgement.matrix.names), np.bool_)
    for column in judgement.matrix.filters:
        if column.plugin in NODE_LOCAL_FILTERS and (failed := column.failed) is not None:
            passes &= ~failed
    return passes


def filter_without_extenders(scheduler: Scheduler, pod: Pod, snapshot: Snapshot) -> Judgement:
    """Runs the filters without extenders or scoring, as cluster-autoscaler does. Raises SchedulingError."""
    cycle = scheduler.cycle(pod, snapshot)
    cycle.extenders = ()
    return scheduler.framework_for(pod).judge(cycle, 0, scoring=False)
