"""What the current request may do, for pages that should offer only that."""

from django.http import HttpRequest

from scheduling.services.access.roles import NOBODY, Access
from scheduling.services.access.routes import level_for


def access_in(request: HttpRequest) -> Access:
    access: Access = getattr(request, "access", NOBODY)
    return access


def may(request: HttpRequest, route: str) -> bool:
    return access_in(request).level >= level_for(route, "GET")
