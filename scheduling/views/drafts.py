"""The server's part in the drafts that a browser keeps of its forms (static/js/drafts.js).

A draft never reaches the database. The server only confirms that it got the form, and names what it made of it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit, urlunsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from scheduling.models import ProfileVersion, Run

_COOKIE, _RECORD_HEADER = "schedviz_received", "Schedviz-Record"
_DRAFT_ID = re.compile(r"[a-z0-9]{1,40}")
_COOKIE_SECONDS = 600


def record_name(row: Run | ProfileVersion) -> str:
    """Returns the name under which a browser keeps the text that made this row. Another database may reuse its id."""
    return f"{row._meta.model_name}-{row.id}-{int(row.created_at.timestamp())}"


def saved_as(row: Run | ProfileVersion, response: HttpResponse) -> HttpResponse:
    response[_RECORD_HEADER] = record_name(row)
    return response


def confirm_drafts(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Middleware that tells the next page which form a view has answered. Until then the browser keeps its draft."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        is_page = request.resolver_match and not request.resolver_match.namespace
        is_answered = response.status_code in (200, 302) and is_page
        if is_answered and _DRAFT_ID.fullmatch(draft := request.POST.get("draft", "")):
            value, path = f"{draft}.{response.get(_RECORD_HEADER, '')}", settings.SESSION_COOKIE_PATH
            response.set_cookie(_COOKIE, value, _COOKIE_SECONDS, path=path, secure=settings.HTTPS, samesite="Lax")
        return response

    return middleware


def form_page_of(request: HttpRequest) -> str:
    """Returns the address of the page whose form sent this request, or else of the home page."""
    with suppress(ValueError):
        page = urlsplit(request.headers.get("Referer", ""))
        address = urlunsplit(("", "", page.path, page.query, ""))
        if address.startswith(reverse("home")) and url_has_allowed_host_and_scheme(address, None):
            return address
    return reverse("home")


def outdated_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Answers a form whose CSRF token is refused, as it is after a login in another tab."""
    return render(request, "access/outdated.html", {"back": form_page_of(request)}, status=403)
