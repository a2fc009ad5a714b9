"""Whether an attempt still holds: what has become of its pod, and of the pods and nodes that it names."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal

from django.utils import timezone
from msgspec import Struct

from scheduling.diagnosis.fixes.report import Creation, Fix
from scheduling.models import Cluster, PodVersion, StoredAttempt
from scheduling.models.history import OPEN
from scheduling.services import bulk, inventory
from scheduling.services.archive import select
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.history.revisions import known_times
from scheduling.text.references import ObjectRef, Text

_OLD_AFTER = timedelta(minutes=10)


class Aftermath(Struct):
    """What has become of the pod of an old attempt, and `at` what time. `later_attempt` is its newest."""

    summary: str
    pod_state: Literal["pending", "placed", "finished", "gone"]
    node: str | None
    at: datetime | None
    later_attempt: int | None


def aftermath_of(row: StoredAttempt) -> Aftermath | None:
    """Returns None for an attempt that is recent and still says how things stand, or is about no real pod."""
    if row.purpose == StoredAttempt.Purpose.WHAT_IF or row.revision >= row.cluster.revision:
        return None
    same_pod = {"namespace": row.namespace, "name": row.name, "uid": row.uid}
    versions = [
        each
        for each in inventory.versions_of_pod(row.cluster, row.namespace, row.name, row.revision)
        if each.uid == row.uid
    ]
    later = select(StoredAttempt, row.cluster).with_value(**same_pod, triage=True).between("revision", row.revision)
    if versions:
        later = later.between("revision", most=versions[0].to_revision)
    later_id = max(later.between("id", row.id + 1).rows("revision", "id"), default=(0, None))[1]
    if not versions or versions[0].to_revision != OPEN:
        last = versions[0] if versions else None
        node = last.node_name or None if last else None
        at = _time_of(row.cluster, last.to_revision) if last else None
        return Aftermath(f"The pod is gone{f', after running on {node}' if node else ''}.", "gone", node, at, later_id)
    now = versions[0]
    if now.phase in FINISHED_PHASES:
        at = _time_of(row.cluster, min(each.from_revision for each in versions if each.phase == now.phase))
        return Aftermath(f"The pod has ended, as {now.phase}.", "finished", now.node_name or None, at, later_id)
    is_as_told = now.node_name == (row.observed_node or row.placed_on) and not later_id
    if is_as_told and timezone.now() - row.at < _OLD_AFTER:
        return None
    if not now.node_name:
        return Aftermath("The pod is still pending.", "pending", None, None, later_id)
    at = _time_of(row.cluster, min(each.from_revision for each in versions if each.node_name))
    return Aftermath(
        f"The pod was bound to {now.node_name}, and is still there.", "placed", now.node_name, at, later_id
    )


def naming_what_is_gone(cluster: Cluster, revision: int, said: Mapping[int, Iterable[Text | Fix]]) -> set[int]:
    """Returns the keys of those causes and fixes that name a pod or a node which is not there at the revision."""
    named = {key: {ref for each in items for ref in _references(each)} for key, items in said.items()}
    every = set[ObjectRef]().union(*named.values())
    present: set[ObjectRef] = set()
    if pods := [(ref.namespace, ref.name) for ref in every if ref.kind == "Pod"]:
        columns = "namespace", "name", "from_revision", "to_revision", "phase"
        found = bulk.fetch_by_key(PodVersion, {"cluster_id": cluster.id}, columns[:2], pods, columns)
        found += select(PodVersion, cluster).at(revision).among(name={name for _, name in pods}).archived(*columns)
        running = (row for row in found if row[2] <= revision < row[3] and row[4] not in FINISHED_PHASES)
        present |= {ObjectRef("Pod", *row[:2]) for row in running}
    for names in bulk.chunks(ref.name for ref in every if ref.kind == "Node"):
        nodes = bulk.fetch(inventory.nodes(cluster, revision).filter(name__in=names), "name")
        present |= {ObjectRef("Node", "", name) for (name,) in nodes}
    return {key for key, refs in named.items() if any(ref.kind in ("Pod", "Node") for ref in refs - present)}


def _references(said: Text | Fix) -> Iterator[ObjectRef]:
    if isinstance(said, Text):
        yield from (part for part in said.parts if isinstance(part, ObjectRef))
        return
    yield from _references(said.summary)
    yield from (ObjectRef(c.kind, c.namespace, c.name) for c in said.changes if not isinstance(c, Creation))
    yield from (ObjectRef.of("Pod", key) for key in said.preempts)
    if not any(isinstance(change, Creation) for change in said.changes):  # else some of its nodes are new ones
        yield from (ObjectRef("Node", "", name) for name in said.nodes)


def _time_of(cluster: Cluster, number: int) -> datetime | None:
    return known_times(cluster, [number]).get(number)
