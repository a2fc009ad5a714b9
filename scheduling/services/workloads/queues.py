"""The stored states of a cluster's queues at a revision."""

from datetime import datetime

import msgspec
from msgspec import Struct

from scheduling.diagnosis.workloads.queue_states import QueueState
from scheduling.models import Cluster, QueueVersion
from scheduling.models.visibility import is_limited, redact_for_viewer
from scheduling.services.archive import select
from scheduling.services.workloads.reading import survey_at


class ClusterQueues(Struct):
    """`queues` has Kueue's by cohort, and then Volcano's. They are as of `surveyed_revision`, which can lag."""

    revision: int
    surveyed_revision: int | None
    is_current: bool
    cohorts: list[QueueState]
    queues: list[QueueState]


def queues_at(cluster: Cluster, revision: int, time: datetime) -> ClusterQueues:
    """A viewer of some namespaces gets only the queues that those use, since a queue is often named after its team."""
    survey, is_current = survey_at(cluster, revision, time)
    rows = [state for (state,) in select(QueueVersion, cluster).at(revision).rows("state")]
    states = redact_for_viewer([msgspec.json.decode(row, type=QueueState) for row in rows])
    queues = [each for each in states if each.kind != "Cohort" and (each.counts or not is_limited())]
    above = {name for queue in queues for name in queue.cohorts}
    cohorts = [each for each in states if each.kind == "Cohort" and (each.name in above or not is_limited())]
    surveyed = survey.from_revision if survey else None
    return ClusterQueues(revision, surveyed, is_current, sorted(cohorts, key=_order), sorted(queues, key=_order))


def _order(state: QueueState) -> tuple[bool, bool, bool, list[str], str]:
    return state.kind == "Queue", not state.name, not state.cohorts, state.cohorts[::-1], state.name
