"""What a user may do, from the grants to them and to their groups."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from scheduling.models import Grant


class Level(IntEnum):
    """The roles, weakest first. Each may do all that those before it may."""

    ANYONE = 0
    LOGGED_IN = 1
    LIMITED_VIEWER = 2  # of some namespaces
    VIEWER = 3
    OPERATOR = 4
    ADMIN = 5


@dataclass(frozen=True)
class Access:
    level: Level
    namespaces: frozenset[str] | None = None  # None for all

    @property
    def has_role(self) -> bool:
        return self.level >= Level.LIMITED_VIEWER

    @property
    def title(self) -> str:
        if self.level == Level.LIMITED_VIEWER:
            return f"viewer of {', '.join(sorted(self.namespaces or ()))}"
        return self.level.name.lower() if self.level >= Level.VIEWER else "no role"


NOBODY = Access(Level.ANYONE, frozenset())
UNRESTRICTED = Access(Level.ADMIN)


def access_of(user: User) -> Access:
    """Returns the strongest role of the user and of their groups. A limited viewer's namespaces add up."""
    holders = Q(holder=Grant.Holder.USER, name=user.username)
    if groups_are_current(user):
        holders |= Q(holder=Grant.Holder.GROUP, name__in=user.groups.values("name"))
    return _strongest(Grant.objects.filter(holders))


def access_by_user(users: Iterable[User], grants: Iterable[Grant]) -> dict[User, Access]:
    """Returns what `access_of` does for each user, without a query if their groups are prefetched."""
    by_holder = {(grant.holder, grant.name): grant for grant in grants}

    def own(user: User) -> list[Grant]:
        groups = user.groups.all() if groups_are_current(user) else ()
        holders = [(Grant.Holder.USER, user.username), *((Grant.Holder.GROUP, group.name) for group in groups)]
        return [by_holder[holder] for holder in holders if holder in by_holder]

    return {user: _strongest(own(user)) for user in users}


def _strongest(grants: Collection[Grant]) -> Access:
    level = max(map(_level, grants), default=Level.LOGGED_IN)
    if level >= Level.VIEWER:
        return Access(level)
    return Access(level, frozenset(namespace for grant in grants for namespace in grant.namespaces))


def groups_are_current(user: User) -> bool:
    """Returns whether the user's groups still count. A provider or a proxy reports them only at a login."""
    if settings.AUTH not in ("oidc", "proxy"):
        return True
    oldest = timezone.now() - timedelta(days=min(settings.TOKEN_GROUPS_DAYS, 36_500))
    return user.last_login is not None and user.last_login > oldest


def _level(grant: Grant) -> Level:
    return Level.LIMITED_VIEWER if grant.namespaces else Level[grant.role.upper()]
