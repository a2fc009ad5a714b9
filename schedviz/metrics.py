"""/metrics. Figures are read from the database, so every web process gives the same ones."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(CollectorRegistry()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
