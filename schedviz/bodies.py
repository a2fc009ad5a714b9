"""How large a request's body may be, and the check of its sender that comes before a large one is read."""

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse

from scheduling.services.access.roles import Level
from scheduling.services.access.routes import READING, UPLOADS, level_for, route_at
from schedviz.middleware import Handler, refuse

SMALL_BYTES = 64 << 10  # taken from anyone, and kept in memory
CONTINUE = 100
_FORM_WRAPPING_BYTES = 1 << 20


class HeadersOnly(ASGIRequest):
    """A request whose body has not been read. It passes through the middleware, and never reaches a view."""


def stop_before_view(get_response: Handler) -> Handler:
    """Ends a headers-only request. It is the last middleware, and the CSRF check, which parses the body, follows."""

    def middleware(request: HttpRequest) -> HttpResponse:
        return HttpResponse(status=CONTINUE) if isinstance(request, HeadersOnly) else get_response(request)

    return middleware


def limit_for(request: HttpRequest) -> int:
    """Returns the most bytes that the route takes: an export, a pasted manifest or profile, or a short form."""
    route = None if request.method in READING else route_at(request.path_info)
    if route in UPLOADS and request.method == "POST":
        return settings.MAX_UPLOAD_BYTES + _FORM_WRAPPING_BYTES
    if route and level_for(route, "POST") >= Level.OPERATOR:
        return settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    return SMALL_BYTES


def too_large(request: HttpRequest) -> HttpResponse:
    if route_at(request.path_info) in UPLOADS and request.method == "POST":
        return refuse(request, 413, f"The upload is over the limit of {settings.MAX_UPLOAD_BYTES:,} bytes. Gzip it.")
    return refuse(request, 413, f"The request is over the limit of {limit_for(request):,} bytes. Send less at once.")
