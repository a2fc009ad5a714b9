"""Who is asking: by an API token, by a trusted proxy's headers, or by a session."""

from ipaddress import ip_address

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest

from scheduling.services.access import people, tokens


def identify(request: HttpRequest) -> User | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and token.strip().startswith(tokens.PREFIX):
        return tokens.owner_of(token.strip())
    if settings.AUTH == "proxy":
        return _vouched_for(request)
    return request.user if isinstance(request.user, User) and request.user.is_active else None


def _vouched_for(request: HttpRequest) -> User | None:
    try:
        peer = ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return None
    if not any(peer in network for network in settings.TRUSTED_PROXIES):
        return None
    groups = _header(request, settings.PROXY_GROUPS_HEADER).split(",")
    return people.admit(_header(request, settings.PROXY_USER_HEADER), (group.strip() for group in groups))


def _header(request: HttpRequest, name: str) -> str:
    """The header's value as UTF-8, which proxies write. Django reads it as Latin-1."""
    return request.headers.get(name, "").encode("latin-1", "replace").decode(errors="replace").strip()
