"""The names in a role that match no user, group or namespace. Each is a typo, or is yet to come."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from django.contrib.auth.models import Group, User
from django.db.models import Q

from scheduling.diagnosis.near_misses import similar
from scheduling.models import Cluster, Grant, ObjectVersion, WorkloadVersion
from scheduling.models.history import OPEN
from scheduling.services import inventory


class UnknownName(NamedTuple):
    name: str
    absence: str  # the sentence that says so
    meant: list[str]

    def __str__(self) -> str:
        return f"{self.absence} Did you mean {' or '.join(self.meant)}?" if self.meant else self.absence


class KnownNames:
    """Reads each kind of name once, when it is first needed."""

    @cached_property
    def users(self) -> set[str]:
        return set(User.objects.values_list("username", flat=True))

    @cached_property
    def groups(self) -> set[str]:
        return set(Group.objects.filter(user__isnull=False).values_list("name", flat=True).distinct())

    @cached_property
    def namespaces(self) -> set[str]:
        """Those of every cluster. An export may hold a namespace's workloads without its own object."""
        current = Q(cluster__in=Cluster.objects.all(), to_revision=OPEN)
        objects = ObjectVersion.objects.filter(current, kind="Namespace").values_list("name", flat=True)
        return set(objects.union(WorkloadVersion.objects.filter(current).values_list("namespace", flat=True)))

    @cached_property
    def namespaces_of_pods(self) -> set[str]:
        """They take a query for each cluster, so they are read only for a name that is not among `namespaces`."""
        return {name for cluster in Cluster.objects.all() for name in inventory.namespaces(cluster)}

    def unknown_in(self, holder: str, name: str, namespaces: Sequence[str]) -> list[UnknownName]:
        if holder == Grant.Holder.USER:
            found = _unknown([name], self.users, "There is no user {} yet.")
        else:
            found = _unknown([name], self.groups, "Nobody is in the group {} yet.")
        if missing := [each for each in namespaces if each not in self.namespaces]:
            found += _unknown(missing, self.namespaces | self.namespaces_of_pods, "No cluster has a namespace {}.")
        return found


def groups_without_role(groups: Sequence[str]) -> list[UnknownName]:
    granted = set(Grant.objects.filter(holder=Grant.Holder.GROUP).values_list("name", flat=True))
    return _unknown(groups, granted, "The group {} has no role.")


def _unknown(names: Sequence[str], known: Collection[str], absence: str) -> list[UnknownName]:
    return [UnknownName(name, absence.format(name), _meant(name, known)) for name in names if name not in known]


def _meant(name: str, known: Collection[str]) -> list[str]:
    """A provider often names users by their email address, of which an admin may type only the first part."""
    return (
        similar(name, known) or sorted(each for each in known if each.partition("@")[0] == name.partition("@")[0])[:2]
    )
