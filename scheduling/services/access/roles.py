"""What a user may do, from the grants to them and to their groups."""

from dataclasses import dataclass
from enum import IntEnum

from django.contrib.auth.models import User
from django.db.models import Q

from scheduling.models import Grant


class Level(IntEnum):
    """Each includes those before it."""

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
    """The strongest role wins, and limited viewers' namespaces add up."""
    own = Q(holder=Grant.Holder.USER, name=user.username)
    grants = Grant.objects.filter(own | Q(holder=Grant.Holder.GROUP, name__in=user.groups.values("name")))
    level = max(map(_level, grants), default=Level.LOGGED_IN)
    if level >= Level.VIEWER:
        return Access(level)
    return Access(level, frozenset(namespace for grant in grants for namespace in grant.namespaces))


def _level(grant: Grant) -> Level:
    return Level.LIMITED_VIEWER if grant.namespaces else Level[grant.role.upper()]
