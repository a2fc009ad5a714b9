"""Renders a page inside the frame of base.html."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from scheduling.models import Cluster
from scheduling.views.scope import CLUSTER_COOKIE, Scope, last_scope
from scheduling.views.tables import with_query


def page(
    request: HttpRequest, template: str, scope: Scope | None, section: str, *, status: int = 200, **values: object
) -> HttpResponse:
    """`section` is the route of the navigation entry to mark. `live=True` lets the page refresh itself."""
    scope = scope or last_scope(request)
    frame = {
        "scope": scope,
        "section": section,
        "cluster_names": Cluster.objects.order_by("name").values_list("name", flat=True),
        "moment_action": request.path,
        "moment_keeps": [(name, value) for name, value in request.GET.items() if name not in ("at", "page")],
        "latest_url": with_query(request, at=None),
    }
    response = render(request, template, frame | values, status=status)
    if scope:
        response.set_cookie(CLUSTER_COOKIE, scope.cluster.name, path=settings.SESSION_COOKIE_PATH, samesite="Lax")
    return response
