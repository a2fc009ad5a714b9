"""Our answer against the real scheduler's."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from scheduling.engine.attempt import Attempt, Preemption
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.observation.steps import Decision

Agreement = Literal["agrees", "tied", "outranked", "disagrees"]


class Verdict(NamedTuple):
    agreement: Agreement
    rank: int | None = None  # of the real node by our totals: 1 plus the number that score higher
    why: str = ""

    @property
    def matches(self) -> bool:
        return self.agreement in ("agrees", "tied")


def judge(attempt: Attempt, decision: Decision, snapshot: Snapshot) -> Verdict:
    """The snapshot is the one that the attempt was made on."""
    if decision.node:
        return _judge_binding(attempt, decision.node, snapshot)
    if attempt.node:
        return Verdict("disagrees", why=f"The scheduler found no node, but {attempt.node} fits.")
    if attempt.message != decision.message:
        return Verdict("disagrees", why="The scheduler gave other reasons.")
    if attempt.preemption:
        return _judge_preemption(attempt.preemption, decision, snapshot)
    return Verdict("agrees")


def _judge_binding(attempt: Attempt, node: str, snapshot: Snapshot) -> Verdict:
    matrix, row = attempt.matrix, snapshot.nodes.row_of.get(node)
    if row is None:
        return Verdict("disagrees", why=f"The record has no node {node} at this moment.")
    if not matrix.feasible[row]:
        plugins = ", ".join(dict.fromkeys(failure.plugin for failure in matrix.failures(row)))
        return Verdict("disagrees", why=f"The pod was bound to {node}, which fails {plugins or 'a filter'}.")
    position = matrix.score_position(row)
    rank = None if position is None else 1 + int((matrix.totals > matrix.totals[position]).sum())
    if attempt.node == node:
        return Verdict("agrees", rank)
    if attempt.decided_by == "nomination":
        return Verdict("outranked", rank, f"{node} fits, but so does its nominated node, {attempt.node}.")
    if rank == 1 and attempt.decided_by != "algorithm":
        return Verdict("tied", rank)
    place = f"ranks {rank:,} of {len(matrix.scored):,}" if rank else "was not scored"
    return Verdict("outranked", rank, f"{node} fits, and {place}.")


def _judge_preemption(preemption: Preemption, decision: Decision, snapshot: Snapshot) -> Verdict:
    node = decision.nominated_node
    if node not in preemption.candidates:
        real = f"preempted on {node}, where that would not help" if node else "did not preempt"
        return Verdict("disagrees", why=f"The scheduler {real}.")
    on_real, on_ours = ([snapshot.pods[key] for key in preemption.candidates[n]] for n in (node, preemption.node))
    # Victims that were leaving already are not marked again, so the real ones may be fewer.
    same_victims = decision.victims.keys() <= {pod.key for pod in on_real}
    if not same_victims and not _could_swap(decision.victims.values(), on_real, node):
        return Verdict("disagrees", why=f"The scheduler evicted other pods from {node}.")
    if node == preemption.node and same_victims:
        return Verdict("agrees")
    if node == preemption.node:
        return Verdict("tied", why="Kubernetes ranks pods of one priority and start time in no fixed order.")
    violations = dict(zip(preemption.candidate_nodes, preemption.budget_violations.tolist(), strict=True))
    real_cost, our_cost = _cost(violations[node], on_real), _cost(violations[preemption.node], on_ours)
    if real_cost == our_cost:
        return Verdict("tied")
    if real_cost[:2] == our_cost[:2] and (not same_victims or _has_unlike_peers(on_ours, snapshot)):
        return Verdict("tied", why="The choice turns on how pods of one priority and start time are ranked.")
    return Verdict("outranked", why=f"Preemption works on {node}, but costs less on {preemption.node}.")


def _cost(violations: int, victims: list[Pod]) -> tuple[object, ...]:
    priorities = [pod.shape.priority for pod in victims]
    top = max(priorities, default=None)
    starts = [pod.started for pod in victims if pod.shape.priority == top and pod.started]
    return violations, top, sum(priorities), len(victims), min(starts, default="")


def _importance(pod: Pod) -> tuple[int, str]:
    return pod.shape.priority, pod.started


def _could_swap(real: Iterable[Pod], ours: list[Pod], node: str) -> bool:
    """Whether another order among equally important pods accounts for the difference."""
    real = list(real)
    return all(pod.node_name == node for pod in real) and _top(real) == _top(ours)


def _top(pods: list[Pod]) -> tuple[int, str] | None:
    """The importance of the most important one. Victims are chosen from the top down, so the rest follow from it."""
    ranked = sorted(pods, key=lambda pod: (-pod.shape.priority, not pod.started, pod.started))
    return _importance(ranked[0]) if ranked else None


def _has_unlike_peers(victims: list[Pod], snapshot: Snapshot) -> bool:
    """Whether a victim is exactly as important as a pod of another size on its node."""
    return any(
        _importance(other) == _importance(victim) and _requests(other) != _requests(victim)
        for victim in victims
        for other in snapshot.pods_on(victim.node_name)
    )


def _requests(pod: Pod) -> list[object]:
    return [container.requests for container in pod.shape.containers]
