"""The preemptions that really happened."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from scheduling.models import Cluster, Eviction, StoredAttempt
from scheduling.services import attempts, inventory
from scheduling.services.bulk import chunks


class RealPreemption(NamedTuple):
    at: datetime
    revision: int
    attempt: int
    pod: str
    node: str
    victims: list[tuple[str, str]]  # key and uid


def preemptions_between(
    cluster: Cluster, since: datetime, until: datetime, most: int | None = None
) -> list[RealPreemption]:
    """Returns the preemptions between two times, newest first."""
    made = attempts.stored().filter(cluster=cluster, at__range=(since, until)).order_by("-id")
    if cluster.demo:  # whose history was played by the engine itself
        return _played(cluster, made.filter(run=None, purpose="simulation").exclude(nominated_node="")[:most])
    evictions = Eviction.objects.filter(cluster=cluster)
    rows = made.filter(id__in=evictions.values("attempt")).values_list("id", "at", "revision", "namespace", "name")
    preemptors = {row[0]: row[1:] for row in rows[:most]}
    found: dict[int, RealPreemption] = {}
    for chunk in chunks(preemptors):
        for victim in evictions.filter(attempt__in=chunk).order_by("id"):
            at, revision, namespace, name = preemptors[victim.attempt_id]
            new = RealPreemption(at, revision, victim.attempt_id, f"{namespace}/{name}", victim.node, [])
            found.setdefault(victim.attempt_id, new).victims.append((victim.pod, victim.uid))
    return [found[number] for number in sorted(found, reverse=True)]


def _played(cluster: Cluster, rows: QuerySet[StoredAttempt]) -> list[RealPreemption]:
    found = []
    for row in rows:
        keys = attempts.details_of(row).victims
        pods = inventory.pods(cluster, row.revision).filter(name__in=[key.partition("/")[2] for key in keys])
        victims = sorted((pod.key, pod.uid) for pod in pods if pod.key in keys)
        found.append(RealPreemption(row.at, row.revision, row.id, row.pod, row.nominated_node, victims))
    return found
