"""Finds pods, workloads and nodes by a part of their name. Those that are gone are found too."""

from django.db.models import Max, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from scheduling.filters import named
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import NodeVersion, PodShape, PodVersion, WorkloadVersion
from scheduling.models.visibility import visible
from scheduling.services import bulk, inventory
from scheduling.services.workloads.reading import versions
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
        workloads=_workloads(scope, text, pods),
        nodes=list(known.order_by("name")[:_SHOWN]),
    )


def _pods(scope: Scope, text: str) -> list[PodVersion]:
    """Returns the last version of each matching pod, those that still exist first."""
    versions = named(inventory.pod_versions(scope.cluster).exclude(from_revision__gt=scope.revision), "q", text)
    fields = ("namespace", "name", "node_name", "phase", "to_revision", "shape")
    oldest_first = versions.order_by("namespace", "name", "to_revision").only(*fields)[:_VERSIONS_READ]
    return sorted({pod.key: pod for pod in oldest_first}.values(), key=lambda pod: pod.to_revision <= scope.revision)


def _workloads(scope: Scope, text: str, pods: list[PodVersion]) -> list[tuple[WorkloadRef, WorkloadVersion | None]]:
    """Returns these pods' workloads and those that the text names, each with its state if it has one now."""
    in_namespace, _, name = text.lower().rpartition("/")
    own = visible(PodVersion.objects.filter(shape=OuterRef("id"))).exclude(from_revision__gt=scope.revision)
    shapes = PodShape.objects.filter(cluster=scope.cluster).exclude(workload_name="")
    matching = shapes.filter(workload_name__contains=name) | shapes.filter(id__in={pod.shape_id for pod in pods})
    placed = matching.annotate(namespace=Subquery(own.values("namespace")[:1]))
    found = set(bulk.fetch(placed, "namespace", "workload_name", "workload_kind"))
    surveyed = named(versions(scope.cluster).exclude(from_revision__gt=scope.revision), "q", text)
    found.update(bulk.fetch(surveyed.distinct(), "namespace", "name", "kind"))  # these may never have had a pod
    in_reach = (each for each in found if each[0] and each[0].endswith(in_namespace))
    first = sorted(in_reach, key=lambda each: (each[1] != name, each))[:_SHOWN]
    rows = versions(scope.cluster).at(scope.revision).filter(name__in=[each[1] for each in first] or [""])
    states = {row.ref: row for row in rows.defer("state")}
    refs = (WorkloadRef.of(kind, namespace, own_name) for namespace, own_name, kind in first)
    return [(ref, states.get(ref)) for ref in refs]
