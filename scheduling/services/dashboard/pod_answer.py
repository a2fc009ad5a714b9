"""What explains one pod: the attempt that speaks for it, and what keeps it from starting."""

from typing import NamedTuple

from django.db.models import Q, QuerySet

from scheduling.diagnosis.workloads.documents import WorkloadState
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, PodVersion, StoredAttempt
from scheduling.services import attempts, bulk
from scheduling.services.workloads.reading import states_of, versions_at
from scheduling.text.references import Text


class PodCause(NamedTuple):
    attempt: int
    title: str
    text: Text


def causes_of(pending: QuerySet[PodVersion]) -> dict[int, PodCause]:
    """Returns why each of some `pending_with_attempts` waits, by the id of its row."""
    pod_of = {attempt: pod for pod, attempt in bulk.fetch(pending, "id", "attempt_id") if attempt}
    rows = attempts.stored().only("category", "cause_title", "cause_text", "cause_spans")
    return {
        pod_of[row.id]: PodCause(row.id, "Would fit now" if row.category == "scheduled" else row.cause_title, row.cause)
        for ids in bulk.chunks(pod_of or [0])
        for row in rows.filter(id__in=ids)
    }


def answers_about(pod: Pod, tried: QuerySet[StoredAttempt]) -> QuerySet[StoredAttempt]:
    """Returns the attempts that say why it waits, or why it is on its node, the latest first."""
    node = pod.node_name
    about_its_node = Q(observed_node=node) | Q(placed_on=node) | Q(node=node, triage=True)
    own = tried.filter(about_its_node if node else Q(triage=True), namespace=pod.namespace, name=pod.name, uid=pod.uid)
    return own.order_by("-revision", "-id")


def starting_stop(cluster: Cluster, revision: int, pod: Pod, workload: WorkloadRef | None) -> WorkloadState | None:
    """Returns the state of the pod's workload, if pods of it do not start and this one is not ready."""
    ref = workload or WorkloadRef.to(pod)
    named = {"namespace": ref.namespace, "name": ref.name, "kind": ref.qualified_kind}
    rows = list(versions_at(cluster, revision).filter(**named, stage="starting"))
    is_unready = pod.is_rejected or not (pod.is_ready or pod.shape.finished)
    return states_of(cluster, revision, rows)[0] if rows and is_unready else None
