"""Who is asking: by an API token, by a trusted proxy's headers, or by a session."""

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest

from scheduling.services.access import people, tokens
from schedviz.access.addresses import is_from_trusted_proxy


def identify(request: HttpRequest) -> User | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and token.strip().startswith(tokens.PREFIX):
        return tokens.authenticate(token.strip())
    if settings.AUTH == "proxy":
        return _user_from_proxy(request)
    return request.user if isinstance(request.user, User) and request.user.is_active else None


def _user_from_proxy(request: HttpRequest) -> User | None:
    if not is_from_trusted_proxy(request):
        return None
    groups = _header(request, settings.PROXY_GROUPS_HEADER).split(",")
    return people.admit(_header(request, settings.PROXY_USER_HEADER), (group.strip() for group in groups))


def _header(request: HttpRequest, name: str) -> str:
    """The header's value as UTF-8, which proxies write. Django reads it as Latin-1."""
    return request.headers.get(name, "").encode("latin-1", "replace").decode(errors="replace").strip()
