"""Tells whether a pod's filters depend only on the node being checked. If so, nodes can be filled independently."""

import numpy as np

from scheduling.engine.arrays import Mask
from scheduling.engine.framework import Evaluation
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod


def is_local(evaluation: Evaluation) -> bool:
    cycle = evaluation.cycle
    return (
        cycle.checks.keys() <= NODE_LOCAL_FILTERS and not cycle.extenders and evaluation.pre_filtered.rejection is None
    )


def passing_local_filters(evaluation: Evaluation) -> Mask:
    passes = np.ones(len(evaluation.matrix.names), np.bool_)
    for column in evaluation.matrix.filters:
        if column.plugin in NODE_LOCAL_FILTERS and (failed := column.failed) is not None:
            passes &= ~failed
    return passes


def filter_without_extenders(
    scheduler: Scheduler, pod: Pod, snapshot: Snapshot, only: frozenset[str] | None = None
) -> Evaluation:
    """Runs the filters, or `only` those, without extenders or scoring, as cluster-autoscaler does.

    Raises SchedulingError.
    """
    cycle, framework = scheduler.cycle(pod, snapshot), scheduler.framework_for(pod)
    cycle.extenders = ()
    return (framework if only is None else framework.with_only(only)).evaluate(cycle, 0, scoring=False)
