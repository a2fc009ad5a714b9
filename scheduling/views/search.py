"""Finds pods, workloads and nodes by a part of their name. Pods and nodes that are gone are found too."""

from django.db.models import Max, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from scheduling.filters import named
from scheduling.models import NodeVersion, PodShape, PodVersion
from scheduling.models.visibility import visible
from scheduling.services import bulk, inventory
from scheduling.views.frame import page
from scheduling.views.scope import Scope, scope_of

_SHOWN = 20
_VERSIONS_READ = 500


@require_safe
def search(request: HttpRequest, cluster: str) -> HttpResponse:
    scope, text = scope_of(request, cluster), request.GET.get("q", "").strip()
    if not text:
        return page(request, "search.html", scope, "search")
    pods = _pods(scope, text)
    nodes = NodeVersion.objects.filter(cluster=scope.cluster, name__icontains=text)
    known = nodes.exclude(from_revision__gt=scope.revision).values("name").annotate(until=Max("to_revision"))
    return page(
        request,
        "search.html",
        scope,
        "search",
        searched=text,
        pods=pods[:_SHOWN],
        workloads=_workloads(scope, text, pods)[:_SHOWN],
        nodes=list(known.order_by("name")[:_SHOWN]),
    )


def _pods(scope: Scope, text: str) -> list[PodVersion]:
    """Returns the last version of each matching pod, those that still exist first."""
    versions = named(inventory.pod_versions(scope.cluster).exclude(from_revision__gt=scope.revision), "q", text)
    fields = ("namespace", "name", "node_name", "phase", "to_revision", "shape")
    oldest_first = versions.order_by("namespace", "name", "to_revision").only(*fields)[:_VERSIONS_READ]
    return sorted({pod.key: pod for pod in oldest_first}.values(), key=lambda pod: pod.to_revision <= scope.revision)


def _workloads(scope: Scope, text: str, pods: list[PodVersion]) -> list[tuple[str, str, str]]:
    """Returns these pods' workloads and those that the text names. One large workload can fill the list of pods."""
    in_namespace, _, name = text.lower().rpartition("/")
    own = visible(PodVersion.objects.filter(shape=OuterRef("id"))).exclude(from_revision__gt=scope.revision)
    shapes = PodShape.objects.filter(cluster=scope.cluster).exclude(workload_name="")
    matching = shapes.filter(workload_name__contains=name) | shapes.filter(id__in={pod.shape_id for pod in pods})
    placed = matching.annotate(namespace=Subquery(own.values("namespace")[:1]))
    found = set(bulk.fetch(placed, "namespace", "workload_name", "workload_kind"))
    return sorted(workload for workload in found if workload[0] and workload[0].endswith(in_namespace))
