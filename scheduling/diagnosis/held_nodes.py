"""Pending pods that the scheduler already counts on a node, because it waits for their volumes to be provisioned."""

from contextlib import suppress

from scheduling.controllers.attachments import claims_of
from scheduling.diagnosis.fixes.offline import without_extenders
from scheduling.diagnosis.real_scheduler import refusal_of
from scheduling.engine.errors import SchedulingError
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes.claims import awaited_node
from scheduling.kube.pod import Pod


def hold_nodes(scheduler: Scheduler, snapshot: Snapshot) -> list[Pod]:
    """Puts each such pod on its node in the snapshot, and returns them as they then are."""
    holding = []
    with_claims = [pod for pod in snapshot.pending.values() if pod.shape.claims and scheduler.handles(pod)]
    for pod in sorted(with_claims, key=lambda pod: (bool(refusal_of(pod)), -pod.shape.priority, pod.key)):
        node = next(filter(None, map(awaited_node, claims_of(pod, snapshot))), "")
        # A pod that was refused once keeps that message while it waits, so only the filters can tell.
        if node in snapshot.nodes.row_of and not pod.shape.terminating:
            with suppress(SchedulingError):
                if without_extenders(scheduler).filter(pod, snapshot).matrix.feasible[snapshot.nodes.row_of[node]]:
                    holding.append(pod.bound_to(node))
                    snapshot.update(holding[-1:])
    return holding
