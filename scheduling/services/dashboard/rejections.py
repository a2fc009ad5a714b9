"""What one node says to the pending pods."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import Count, Max, Min, QuerySet

from scheduling.diagnosis.node_entries import NodeEntry, node_entry
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.release import release_for
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, StoredAttempt
from scheduling.models.visibility import redact_for_viewer
from scheduling.services import attempts, backlog


class NodeVerdict(NamedTuple):
    record: StoredAttempt
    others: int  # pods of the same workload that wait for the same cause
    entry: NodeEntry | None  # None if that attempt did not evaluate this node


def waiting_groups(cluster: Cluster, revision: int) -> QuerySet[Any]:
    """Returns one attempt for each kind of pending pod, the highest priority first."""
    return (
        backlog.latest_attempts(cluster, revision)
        .values("shape", "cause_key")
        .annotate(attempt=Min("id"), pods=Count("id"), top=Max("priority"))
        .order_by("-top", "-pods", "attempt")
    )


def verdicts_of(node: str, groups: Sequence[Any]) -> list[NodeVerdict]:
    """Returns the node's verdict in each group's stored attempt, as that attempt saw it."""
    stored = attempts.stored().select_related("setup", "shape", "matrix__node_set")
    records = stored.in_bulk([0, *(group["attempt"] for group in groups)])
    found = [(records[group["attempt"]], group["pods"]) for group in groups if group["attempt"] in records]
    return [NodeVerdict(record, pods - 1, _entry(record, node)) for record, pods in found]


def _entry(record: StoredAttempt, node: str) -> NodeEntry | None:
    try:
        attempt = attempts.load(record).attempt
    except InputError:
        return None
    matrix = attempt.matrix
    if node not in matrix.names or not (matrix.filters or matrix.feasible.any()):
        return None
    unknown = NodeWithPods(None, (), release_for(record.setup.release))
    return redact_for_viewer(node_entry(matrix, matrix.names.index(node), attempt.pod, unknown))
