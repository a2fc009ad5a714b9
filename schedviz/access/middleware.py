"""Checks the sender of every request against the role that its route needs, before the view runs."""

from collections.abc import Iterator

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.cache import patch_cache_control
from django_htmx.http import HttpResponseClientRefresh

from scheduling.models.visibility import limited_to
from scheduling.services.access import people, tokens
from scheduling.services.access.roles import NOBODY, UNRESTRICTED, Access, Level, access_of, groups_are_current
from scheduling.services.access.routes import READING, level_for, route_at
from scheduling.views.drafts import form_page_of
from schedviz.access.addresses import is_from_trusted_proxy
from schedviz.middleware import Handler, StorageFailures, refuse


def require_role(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not settings.LOGIN_REQUIRED:
            vars(request)["access"] = UNRESTRICTED
            return get_response(request)
        try:
            user = identify(request)
            access = access_of(user) if user else NOBODY
        except Exception as error:  # Django offers only a view's exceptions to other middleware
            if response := StorageFailures(get_response).process_exception(request, error):
                return response
            raise
        vars(request).update(user=user or AnonymousUser(), access=access)
        route = route_at(request.path_info)
        needed = level_for(route, request.method or "") if route else Level.LOGGED_IN
        with limited_to(access.namespaces):
            if access.level >= needed:
                response = get_response(request)
            else:
                response = _forbid(request, user, access, needed) if user else _ask_for_login(request)
        if isinstance(response, StreamingHttpResponse) and access.namespaces is not None:
            response.streaming_content = _limited(iter(response.streaming_content), access)
        patch_cache_control(response, private=True)
        return response

    return middleware


def _limited(chunks: Iterator[bytes], access: Access) -> Iterator[bytes]:
    """Limits a download to the viewer's namespaces. Its chunks are made after the view has returned."""
    while True:
        with limited_to(access.namespaces):
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield chunk


def _is_for_scripts(request: HttpRequest) -> bool:
    return request.path_info.startswith(("/api/", "/metrics")) and request.path_info != "/api/v1/docs/"


def _ask_for_login(request: HttpRequest) -> HttpResponse:
    if _is_for_scripts(request) or settings.AUTH == "proxy":
        detail = "A login is needed. Send a valid API token as `Authorization: Bearer TOKEN`"
        detail += ", or come through the trusted proxy." if settings.AUTH == "proxy" else "."
        if (token := _token_in(request)) and tokens.has_expired(token):
            detail = "This API token has expired. Make a new one on your account page."
        return JsonResponse({"detail": detail}, status=401, headers={"WWW-Authenticate": "Bearer"})
    if "HX-Request" in request.headers:  # a fragment must not become the login page
        response = HttpResponseClientRefresh()
        response.status_code = 401
        return response
    if request.method in READING:
        return redirect_to_login(request.get_full_path())
    return redirect(reverse("login", query={"next": form_page_of(request), "unsent": 1}))


def _forbid(request: HttpRequest, user: User, access: Access, needed: Level) -> HttpResponse:
    role = {Level.LIMITED_VIEWER: "a role", Level.VIEWER: "a view of all namespaces"}.get(needed)
    detail = f"This needs {role or f'the {needed.name.lower()} role'}. You have: {access.title}. "
    if groups_are_current(user) or not user.groups.exists():
        detail += "Ask an admin."
    else:
        detail += f"Your groups count for {settings.TOKEN_GROUPS_DAYS} days after a login. Log in again to renew them."
    if _is_for_scripts(request):
        return JsonResponse({"detail": detail}, status=403)
    if "HX-Request" in request.headers:
        return refuse(request, 403, detail)
    return render(request, "access/forbidden.html", {"detail": detail}, status=403)


def _token_in(request: HttpRequest) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" and token.strip().startswith(tokens.PREFIX) else ""


def identify(request: HttpRequest) -> User | None:
    if token := _token_in(request):
        return tokens.authenticate(token)
    if settings.AUTH == "proxy":
        return _user_from_proxy(request)
    return request.user if isinstance(request.user, User) and request.user.is_active else None


def _user_from_proxy(request: HttpRequest) -> User | None:
    if not is_from_trusted_proxy(request):
        return None
    groups = _header(request, settings.PROXY_GROUPS_HEADER).split(",")
    return people.admit(_header(request, settings.PROXY_USER_HEADER), (group.strip() for group in groups))


def _header(request: HttpRequest, name: str) -> str:
    """Returns the header's value as UTF-8, which proxies write. Django reads it as Latin-1."""
    return request.headers.get(name, "").encode("latin-1", "replace").decode(errors="replace").strip()
