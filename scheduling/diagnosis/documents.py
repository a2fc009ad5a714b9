"""An attempt in the JSON shapes that the command line and the API share."""

from collections.abc import Iterable, Mapping

from scheduling.diagnosis.details import describe
from scheduling.diagnosis.host import Host
from scheduling.engine.attempt import Attempt, Matrix, Preemption
from scheduling.engine.release import Release
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod


def attempt_summary(attempt: Attempt) -> Manifest:
    return {
        "pod": attempt.pod.key,
        "outcome": attempt.outcome,
        "node": attempt.node,
        "message": attempt.message,
        "preemption": preemption_json(attempt.preemption),
    }


def attempt_json(attempt: Attempt, diagnosis: Manifest) -> Manifest:
    """All but `nodes`."""
    assumed = {"profile": attempt.profile, "decided_by": attempt.decided_by}
    return {**attempt_summary(attempt), **diagnosis, **assumed, "not_evaluated": list(attempt.not_evaluated)}


def preemption_json(preemption: Preemption | None) -> Manifest | None:
    if preemption is None:
        return None
    return {"node": preemption.node, "victims": preemption.victims, "candidates": preemption.candidates}


def node_entry(
    matrix: Matrix,
    row: int,
    pod: Pod,
    node: Node | None,
    pods_on_node: Iterable[Pod],
    release: Release,
    unlisted: Mapping[str, int] | None = None,
) -> Manifest:
    others = (other for other in pods_on_node if other.key != pod.key)
    return host_entry(matrix, row, pod, Host(node, others, release, unlisted))


def host_entry(matrix: Matrix, row: int, pod: Pod, host: Host) -> Manifest:
    feasible = bool(matrix.feasible[row])
    entry: Manifest = {"name": matrix.names[row], "feasible": feasible, "scores": {}, "total": None, "failures": []}
    if not feasible:
        entry["failures"] = [describe(failure, pod, host) for failure in matrix.failures(row)]
    elif (position := matrix.score_position(row)) is not None:
        for plugin, weight, raw, normalized in matrix.scores:
            score = normalized.item(position)
            scores = {"raw": raw.item(position), "normalized": score, "weight": weight, "weighted": score * weight}
            entry["scores"][plugin] = scores
        entry["total"] = matrix.totals.item(position)
    if matrix.sampled is not None and not matrix.sampled[row]:
        entry["sampled"] = False
    if unasked := [column.plugin for column in matrix.filters if column.asked is not None and not column.asked[row]]:
        entry["not_evaluated"] = unasked
    return entry
