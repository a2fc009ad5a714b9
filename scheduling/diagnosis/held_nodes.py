"""Pending pods that the scheduler already counts on a node, because it waits for their volumes to be provisioned."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from scheduling.controllers.attachments import claims_of
from scheduling.diagnosis.fixes.offline import without_extenders
from scheduling.diagnosis.real_scheduler import refusal_of
from scheduling.engine.attempt import Attempt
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
        if node in snapshot.nodes.row_of and not (pod.shape.terminating or pod.shape.spec.get("schedulingGates")):
            with suppress(SchedulingError):
                if without_extenders(scheduler).filter(pod, snapshot).matrix.feasible[snapshot.nodes.row_of[node]]:
                    holding.append(pod.bound_to(node))
                    snapshot.update(holding[-1:])
    return holding


def has_later_pod(snapshot: Snapshot) -> bool:
    """Tells whether a pending pod is known to come after the others: it was refused, or is yet to join them.

    A claim that names a node is no proof that a scheduler has seen its pod before the neighbours.
    """
    pending = snapshot.pending.values()
    created = [bool(pod.created) for pod in pending]
    return any(map(refusal_of, pending)) or (any(created) and not all(created))


class HeldNodes:
    """Building one puts such pods on their nodes. Each is taken off again while it is itself evaluated."""

    def __init__(
        self, scheduler: Scheduler, snapshot: Snapshot, on_change: Callable[[list[Pod]], None] = lambda pods: None
    ) -> None:
        self._scheduler, self._snapshot, self._on_change = scheduler, snapshot, on_change
        holding = hold_nodes(scheduler, snapshot) if has_later_pod(snapshot) else []
        self.holding = {pod.key: pod for pod in holding}
        on_change(holding)

    def in_turns(self, pods: Iterable[Pod]) -> Iterator[list[Pod]]:
        """Yields the pending pods in their order, some at a time, while the snapshot is as those see it."""
        for held, some in groupby(pods, lambda pod: self.holding.get(pod.key)):
            turn = list(some)
            if held:
                self._put(turn)
            yield turn
            if held:
                self._put([held])

    def explain(self, pods: Iterable[Pod]) -> Iterator[Attempt]:
        """Use each attempt before asking for the next, since the snapshot may then change."""
        for turn in self.in_turns(pods):
            yield from self._scheduler.explain(turn, self._snapshot)

    def _put(self, pods: list[Pod]) -> None:
        self._snapshot.update(pods)
        self._on_change(pods)
