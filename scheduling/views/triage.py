from django.http import HttpRequest, HttpResponse

from scheduling.views.frame import page
from scheduling.views.scope import scope_of


def triage(request: HttpRequest, cluster: str = "", **_: str) -> HttpResponse:
    return page(request, "base.html", scope_of(request, cluster) if cluster else None, "triage")
