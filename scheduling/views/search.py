"""Finds pods, workloads and nodes by a part of their name. Pods and nodes that are gone are found too."""

from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from scheduling.models import NodeVersion
from scheduling.services import inventory
from scheduling.views.frame import page
from scheduling.views.narrowing import named
from scheduling.views.scope import scope_of

_SHOWN = 20
_READ = 500


@require_safe
def search(request: HttpRequest, cluster: str) -> HttpResponse:
    scope, text = scope_of(request, cluster), request.GET.get("q", "").strip()
    if not text:
        return page(request, "search.html", scope, "search")
    versions = named(inventory.pod_versions(scope.cluster).exclude(from_revision__gt=scope.revision), text)
    fields = ("namespace", "name", "node_name", "phase", "to_revision", "shape")
    # The versions of one pod come oldest first, so its last one stays.
    read = versions.order_by("namespace", "name", "to_revision").only(*fields).prefetch_related("shape")[:_READ]
    pods = sorted({pod.key: pod for pod in read}.values(), key=lambda pod: pod.to_revision <= scope.revision)
    workloads = {(pod.namespace, pod.shape.workload_name, pod.shape.workload_kind) for pod in pods}
    nodes = NodeVersion.objects.filter(cluster=scope.cluster, name__icontains=text).exclude(
        from_revision__gt=scope.revision
    )
    return page(
        request,
        "search.html",
        scope,
        "search",
        searched=text,
        shown=_SHOWN,
        pods=pods[:_SHOWN],
        workloads=sorted(workload for workload in workloads if workload[1])[:_SHOWN],
        nodes=list(nodes.values("name").annotate(until=Max("to_revision")).order_by("name")[:_SHOWN]),
    )
