"""What a user may do, from the grants to them and to their groups."""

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
    grants = Grant.objects.filter(holders)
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
