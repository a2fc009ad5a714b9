"""Finding a revision by its number or its time."""

from collections.abc import Collection, Iterable
from datetime import datetime

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Revision
from scheduling.services.bulk import chunks


class RevisionGone(InputError):
    pass


def revision(cluster: Cluster, number: int | None = None) -> Revision:
    """Returns that revision, or the newest."""
    number = cluster.revision if number is None else number
    if found := Revision.objects.filter(cluster=cluster, number=number).first():
        return found
    raise _gone(cluster, number)


def revision_at(cluster: Cluster, when: datetime) -> Revision | None:
    """Returns the revision in force at a time, if that is known."""
    found = Revision.objects.filter(cluster=cluster, at__lte=when).order_by("-at", "-number").first()
    if found and found.valid_until and found.at < when and found.valid_until <= when:
        return None
    return found


def why_unknown(cluster: Cluster, when: datetime) -> str:
    """Returns a sentence for a time at which `revision_at` finds nothing."""
    if cluster.history_from is None:
        return "Its history is empty."
    if when < cluster.history_from:
        return f"Its history starts at {cluster.history_from.isoformat()}."
    return "Retention has removed that part of its history."


def resumed_at(cluster: Cluster, number: int) -> Revision | None:
    """Returns the first revision after the last break that retention left before that one, if there is a break."""
    stored = Revision.objects.filter(cluster=cluster).order_by("number")
    breaks = stored.filter(valid_until__isnull=False, number__lt=number).reverse()
    return stored.filter(number__gt=breaks.values("number")[:1]).first()


def known_times(cluster: Cluster, numbers: Iterable[int]) -> dict[int, datetime]:
    """Returns the time of each of the revisions that retention has left."""
    return {number: at for number, (at, _) in origins(cluster, numbers).items()}


def origins(cluster: Cluster, numbers: Iterable[int]) -> dict[int, tuple[datetime, str]]:
    """Returns their times and sources. Asked for the time alone, SQLite would read through the index of all times."""
    found: dict[int, tuple[datetime, str]] = {}
    for chunk in chunks(set(numbers)):
        rows = Revision.objects.filter(cluster=cluster, number__in=chunk).values_list("number", "at", "source")
        found |= {number: (at, source) for number, at, source in rows.order_by("number")}
    return found


def times_of(cluster: Cluster, numbers: Collection[int]) -> dict[int, datetime]:
    """Returns the time of each revision. Raises RevisionGone unless all of them can still be rebuilt."""
    times = {0: cluster.created_at} | known_times(cluster, set(numbers) - {0})
    if missing := set(numbers) - times.keys():
        raise _gone(cluster, min(missing))
    return times


def _gone(cluster: Cluster, number: int) -> RevisionGone:
    if not cluster.revision:
        return RevisionGone(f"The cluster {cluster.name} has no data yet. Import an export, or watch it.")
    why = "was removed by retention" if 0 < number < cluster.revision else "does not exist"
    return RevisionGone(f"Revision {number} of {cluster.name} {why}. The newest is {cluster.revision}.")
