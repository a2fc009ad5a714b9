"""Finds pods, workloads and nodes by a part of their name. Those that are gone are found too."""

from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from scheduling.models import NodeVersion
from scheduling.services.dashboard.search import SHOWN, pods_named, workloads_named
from scheduling.views.frame import page
from scheduling.views.scope import scope_of


@require_safe
def search(request: HttpRequest, cluster: str) -> HttpResponse:
    scope, text = scope_of(request, cluster), request.GET.get("q", "").strip()
    if not text:
        return page(request, "search.html", scope, "search")
    pods = pods_named(scope.cluster, scope.revision, text)
    nodes = NodeVersion.objects.filter(cluster=scope.cluster, name__icontains=text)
    known = nodes.exclude(from_revision__gt=scope.revision).values("name").annotate(until=Max("to_revision"))
    return page(
        request,
        "search.html",
        scope,
        "search",
        searched=text,
        pods=pods,
        workloads=workloads_named(scope.cluster, scope.revision, text, pods),
        nodes=list(known.order_by("name")[:SHOWN]),
    )
