"""Finding a revision by its number or its time."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from heapq import nlargest
from operator import attrgetter

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Revision
from scheduling.services.archive import Selection, select
from scheduling.services.archive.blocks import columns_of, instance_of
from scheduling.services.bulk import chunks


class RevisionGone(InputError):
    pass


def revision(cluster: Cluster, number: int | None = None) -> Revision:
    """Returns that revision, or the newest."""
    number = cluster.revision if number is None else number
    if found := find_revision(cluster, number):
        return found
    raise _gone(cluster, number)


def find_revision(cluster: Cluster, number: int) -> Revision | None:
    found = Revision.objects.filter(cluster=cluster, number=number).first()
    return found or next(_archived(select(Revision, cluster).with_value(number=number), 1), None)


def newest_revisions(cluster: Cluster, most: int, until: int | None = None) -> list[Revision]:
    """Returns that many, up to the one with the number `until`."""
    earlier = select(Revision, cluster).between("number", most=until)
    found = list(earlier.live().order_by("-number")[:most])
    more = _archived(earlier.between("number", found[-1].number if len(found) == most else None), most)
    return nlargest(most, {row.number: row for row in (*found, *more)}.values(), attrgetter("number"))


def last_revision(cluster: Cluster, until: datetime) -> Revision | None:
    """Returns the last one of that time or earlier that is kept. It may have ended before then."""
    found = Revision.objects.filter(cluster=cluster, at__lte=until).order_by("-at", "-number").first()
    if found is None or found.number == cluster.revision:
        return found
    return next(
        _archived(select(Revision, cluster).between("number", found.number).between("at", most=until), 1), found
    )


def revision_at(cluster: Cluster, when: datetime) -> Revision | None:
    """Returns the revision in force at a time, if that is known."""
    found = last_revision(cluster, when)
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
    for chunk in chunks(wanted := set(numbers)):
        rows = Revision.objects.filter(cluster=cluster, number__in=chunk).values_list("number", "at", "source")
        found |= {number: (at, source) for number, at, source in rows.order_by("number")}
    archived = select(Revision, cluster).among(number=wanted - found.keys()).archived("number", "at", "source")
    return found | {number: (at, source) for number, at, source in archived}


def times_of(cluster: Cluster, numbers: Collection[int]) -> dict[int, datetime]:
    """Returns the time of each revision. Raises RevisionGone unless all of them can still be rebuilt."""
    times = {0: cluster.created_at} | known_times(cluster, set(numbers) - {0})
    if missing := set(numbers) - times.keys():
        raise _gone(cluster, min(missing))
    return times


def _archived(rows: Selection, most: int) -> Iterator[Revision]:
    """Yields the newest first."""
    return (instance_of(Revision, row[1:]) for row in rows.first_archived(most, "number", *columns_of(Revision)))


def _gone(cluster: Cluster, number: int) -> RevisionGone:
    if not cluster.revision:
        return RevisionGone(f"The cluster {cluster.name} has no data yet. Import an export, or watch it.")
    why = "was removed by retention" if 0 < number < cluster.revision else "does not exist"
    return RevisionGone(f"Revision {number} of {cluster.name} {why}. The newest is {cluster.revision}.")
