"""Changes to workloads, as edits of their manifests."""

from copy import deepcopy

from scheduling.controllers.workload_controllers import WorkloadEdit
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.quantity import thousandths
from scheduling.kube.shape import controller_of
from scheduling.kube.workloads import template_of
from scheduling.whatif.changes import Change

_ROLLING = ("Deployment", "StatefulSet", "DaemonSet")


def edited(edit: WorkloadEdit, change: Change) -> WorkloadEdit:
    workload = edit.new
    if (owner := controller_of(workload.metadata)) and owner.kind == "Deployment":
        raise change.refused(f"Deployment {workload.namespace}/{owner.name} would undo this; change that instead")
    if not template_of(workload):
        raise change.refused(f"the data has no pod template for this {workload.kind}")
    if change.action == "scale":
        return edit._replace(new=workload.patched(_scaling(workload, change)))
    if change.action == "set-requests":
        return edit._replace(new=_with_requests(workload, change))
    if workload.kind not in _ROLLING:
        raise change.refused("only a Deployment, a StatefulSet or a DaemonSet can be restarted")
    return edit._replace(restarted=True)


def _scaling(workload: Resource, change: Change) -> Manifest:
    if workload.kind in ("DaemonSet", "CronJob"):
        raise change.refused(f"a {workload.kind} has no replicas to set")
    return {"spec": {"parallelism" if workload.kind == "Job" else "replicas": change.number()}}


def _with_requests(workload: Resource, change: Change) -> Resource:
    """Sets new requests. A limit below one rises with it, and so does a limit that must equal it."""
    copy = Resource.parse(deepcopy(workload.manifest))
    spec = template_of(copy)["spec"]
    containers = {each["name"]: each for each in (*spec["containers"], *spec.get("initContainers", ()))}
    for name, resource, quantity in change.requests():
        container = containers.get(name or next(iter(containers)))
        if container is None:
            raise change.refused(f"it has no container named {name}, only {', '.join(containers)}")
        resources = container.setdefault("resources", {})
        resources.setdefault("requests", {})[resource] = quantity
        limit = resources.get("limits", {}).get(resource)
        if "/" in resource or (limit and thousandths(limit) < thousandths(quantity)):
            resources.setdefault("limits", {})[resource] = quantity
    return copy
