"""What every request passes through before a view sees it."""

import logging
from collections.abc import Callable
from types import MappingProxyType
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from scheduling.kube.errors import DamagedRecord
from scheduling.services.access.routes import READING
from scheduling.services.runs.storage_faults import storage_fault
from schedviz import health
from schedviz.environment import is_loopback

Handler = Callable[[HttpRequest], HttpResponse]

PROBES = MappingProxyType({"/healthz": health.healthz, "/readyz": health.readyz})

log = logging.getLogger(__name__)


def probes(get_response: Handler) -> Handler:
    """Answers the health probes before the host name is checked, since a kubelet uses the pod's address."""

    def middleware(request: HttpRequest) -> HttpResponse:
        probe = PROBES.get(request.path_info) if settings.LOGIN_REQUIRED else None
        return (probe or get_response)(request)

    return middleware


def same_site_only(get_response: Handler) -> Handler:
    """Refuses foreign host names, writes from other sites' pages and, without a login, other machines."""

    def middleware(request: HttpRequest) -> HttpResponse:
        try:
            host = request.get_host()
        except DisallowedHost:
            return refuse(request, 400, "This server does not answer to that host name. Set SCHEDVIZ_PUBLIC_URL.")
        if not settings.LOGIN_REQUIRED and not is_loopback(request.META.get("REMOTE_ADDR", "")):
            return refuse(request, 403, "Without a login, only this machine is served. Set SCHEDVIZ_AUTH.")
        if request.method not in READING and _is_cross_site(request, host):
            return refuse(request, 403, "Cross-site writes are refused.")
        return get_response(request)

    return middleware


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", settings.CONTENT_SECURITY_POLICY)
        return response

    return middleware


class StorageFailures(MiddlewareMixin):
    """Turns a full disk or an unreachable database into a 503 that says so, and a damaged record into a 410."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, DamagedRecord):
            return refuse(request, 410, str(exception))
        if (fault := storage_fault(exception)) is None:
            return None
        log.error("%s (%s)", fault.value, exception)
        return refuse(request, 503, fault.value)


def _is_cross_site(request: HttpRequest, host: str) -> bool:
    """Returns whether another site's page sent this. Browsers send one of the two headers with a write."""
    origin = request.headers.get("Origin")
    if origin in settings.CSRF_TRUSTED_ORIGINS:
        return False
    if request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none"):
        return True
    try:
        return origin is not None and urlsplit(origin).netloc != host
    except ValueError:
        return True


def refuse(request: HttpRequest, status: int, reason: str) -> HttpResponse:
    """Answers with the reason: as JSON for the API, and otherwise as plain text."""
    headers = {"Retry-After": "5"} if status == 503 else {}
    if request.path_info.startswith("/api/"):
        return JsonResponse({"detail": reason}, status=status, headers=headers)
    return HttpResponse(f"{reason}\n", content_type="text/plain; charset=utf-8", status=status, headers=headers)
