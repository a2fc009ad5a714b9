"""Each workload with its controllers and pods, and how many pods those controllers still have to make."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from scheduling.controllers.revisions import revision_of
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import ByNamespace
from scheduling.kube.kinds import KINDS, WORKLOAD_KINDS
from scheduling.kube.kinds.events import FAILED_CREATE
from scheduling.kube.kinds.workloads import REVISION
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import INTERMEDIATE_KINDS, WorkloadRef, is_mirror, workload_above, workload_of


class Shortage(NamedTuple):
    controller: Resource
    missing: int


@dataclass(slots=True, eq=False)
class Workload:
    ref: WorkloadRef
    resource: Resource | None = None  # None if its kind is not modelled, or it is not in the input
    children: list[Resource] = field(default_factory=list)  # its ReplicaSets or Jobs
    pods: list[Pod] = field(default_factory=list)  # with those that are terminating

    @property
    def controllers(self) -> list[Resource]:
        """The objects that make its pods. A Deployment stands in for ReplicaSets that the input lacks."""
        return self.children or ([self.resource] if self.resource and self.resource.kind != "CronJob" else [])

    @property
    def active_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.shape.terminating]

    @property
    def pending_pods(self) -> list[Pod]:
        return [pod for pod in self.active_pods if not pod.node_name]

    @property
    def desired(self) -> int | None:
        """How many pods it should have now, or None if nothing in the input says."""
        if self.resource and self.resource.kind != "CronJob":
            return wanted_by(self.resource, len(self.active_pods))
        return sum(map(wanted_by, self.children)) if self.resource or self.children else None

    @property
    def is_past_deadline(self) -> bool:
        conditions = self.resource.status.get("conditions", ()) if self.resource else ()
        return any(each.get("reason") == "ProgressDeadlineExceeded" for each in conditions)

    @property
    def rolling_to(self) -> str:
        """The revision label of the rollout that is under way, or "" if there is none."""
        revisions = {revision_of(pod) for pod in {pod.shape: pod for pod in self.active_pods}.values()}
        if self.resource is None or self.resource.spec.get("paused"):
            return ""
        if self.resource.kind == "Deployment" and self.children:
            newest = self.newest_first()[0].name.rpartition("-")[2]
        elif self.resource.kind == "DaemonSet" and revisions:
            newest = revision_of(max(self.active_pods, key=_daemon_generation))
        else:
            newest = self.resource.status.get("updateRevision", "")
        return newest if revisions - {newest, ""} else ""

    def newest_first(self) -> list[Resource]:
        """Returns its ReplicaSets. Of two that look equally old, one that waits for all its pods is the newer."""

        def age(replica_set: Resource) -> tuple[object, bool, bool]:
            pods = self.pods_of(replica_set)
            return revision_order(replica_set), bool(pods or wanted_by(replica_set)), not any(p.is_ready for p in pods)

        return sorted(self.children, key=age, reverse=True)

    def pods_of(self, controller: Resource) -> list[Pod]:
        if not self.children:
            return self.active_pods
        return [pod for pod in self.active_pods if pod.shape.owner and pod.shape.owner.name == controller.name]

    def shortages(self) -> list[Shortage]:
        """Returns the controllers that lack pods, the newest first."""
        found = []
        for controller in self.controllers:
            if (wanted := wanted_by(controller)) and not (controller.terminating or controller.spec.get("suspend")):
                # The controller's own count tells a pod that the input lacks from one that does not exist.
                counted = 0 if failure_of(controller) else _counted_by(controller)
                if (missing := wanted - max(len(self.pods_of(controller)), counted)) > 0:
                    found.append(Shortage(controller, missing))
        deployment = self.resource if self.ref.qualified_kind == "Deployment" else None
        failure = failure_of(deployment) if deployment and not found else {}
        if deployment and failure and (not self.children or failure["type"] == "Progressing"):
            found.append(Shortage(deployment, 1))  # its surge pod, or its ReplicaSet
        return sorted(found, key=lambda shortage: revision_order(shortage.controller), reverse=True)


class _UnchangingWorkload(Workload):
    """One whose pods are all there, so that the many searches for its fixes need to go through them only once."""

    active_pods = cached_property(vars(Workload)["active_pods"].fget)
    pending_pods = cached_property(vars(Workload)["pending_pods"].fget)
    rolling_to = cached_property(vars(Workload)["rolling_to"].fget)


def workloads_in(snapshot: Snapshot) -> dict[WorkloadRef, Workload]:
    """Returns every workload that has an object or a pod. Static pods and pods without a controller have none."""
    found: dict[WorkloadRef, Workload] = {}

    def entry(ref: WorkloadRef) -> Workload:
        return found.get(ref) or found.setdefault(ref, Workload(ref))

    for kind in (*WORKLOAD_KINDS, *sorted(snapshot.kinds - KINDS.keys())):
        for resource in snapshot.all(kind):
            if (ref := workload_above(resource)) == WorkloadRef.to(resource):
                entry(ref).resource = resource
            else:
                entry(ref).children.append(resource)
    by_shape: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in snapshot.pods.values():
        by_shape[pod.shape.digest].append(pod)
    for pods in by_shape.values():
        if not is_mirror(pods[0]) and (owner := workload_of(pods[0], snapshot.get)):
            entry(owner).pods += pods
    return found


def workload_with(pod: Pod, snapshot: Snapshot) -> Workload:
    """Returns a pod's workload without reading every pod. One without a controller stands for itself."""
    if (ref := workload_of(pod, snapshot.get)) is None:
        return Workload(WorkloadRef.to(pod), pods=[pod])
    return snapshot.memo(("workload", ref), ("Node", "Pod", *WORKLOAD_KINDS), lambda: _gathered(ref, snapshot))


def _gathered(ref: WorkloadRef, snapshot: Snapshot) -> Workload:
    def controllers_by_workload() -> dict[WorkloadRef, list[Resource]]:
        found = defaultdict(list)
        for controller in (each for kind in INTERMEDIATE_KINDS for each in snapshot.all(kind)):
            found[workload_above(controller)].append(controller)
        return found

    def pods_by_workload() -> dict[WorkloadRef | None, list[Pod]]:
        """Has the pending pods, and one pod of each shape that is placed."""
        found = defaultdict(list)
        for shape in snapshot.placed.shapes_under(ByNamespace(), [ref.namespace]):
            sample = Pod("", "", "", shape, snapshot.placed.hosts(shape)[0])
            found[workload_of(sample, snapshot.get)].append(sample)
        for pod in (pod for pod in snapshot.pending.values() if pod.namespace == ref.namespace):
            found[workload_of(pod, snapshot.get)].append(pod)
        return found

    kinds = ("Node", "Pod", *INTERMEDIATE_KINDS)
    known = snapshot.memo(("pods by workload", ref.namespace), kinds, pods_by_workload).get(ref, [])
    shapes = {pod.shape for pod in known if pod.node_name}
    hosts = {name for shape in shapes for name in snapshot.placed.hosts(shape)}
    pods = [pod for name in hosts for pod in snapshot.pods_on(name) if pod.shape in shapes]
    pods = sorted([*pods, *(pod for pod in known if not pod.node_name)], key=lambda pod: pod.key)
    controllers = snapshot.memo("controllers by workload", INTERMEDIATE_KINDS, controllers_by_workload).get(ref, [])
    resource = snapshot.get(ref.qualified_kind, ref.name, ref.namespace)
    return _UnchangingWorkload(ref, resource, [each for each in controllers if each is not resource], pods)


def wanted_by(controller: Resource, otherwise: int = 0) -> int:
    """Returns how many pods it keeps. `otherwise` is for a DaemonSet whose controller has not counted its nodes."""
    spec, status = controller.spec, controller.status
    if controller.kind == "DaemonSet":
        return int(status.get("desiredNumberScheduled", otherwise))
    if controller.kind != "Job":
        return int(spec.get("replicas", 1))
    if ending_of(controller):
        return 0
    if "completions" in spec:
        return int(max(min(spec.get("parallelism", 1), spec["completions"] - status.get("succeeded", 0)), 0))
    return int(status.get("active", 0) if status.get("succeeded") else spec.get("parallelism", 1))


def ending_of(job: Resource) -> Manifest:
    """Returns the condition with which a Job has ended or is ending, or an empty dict."""
    endings = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
    conditions = job.status.get("conditions", ())
    return next((each for each in conditions if each.get("type") in endings and each.get("status") == "True"), {})


def failure_of(controller: Resource) -> Manifest:
    """Returns the condition in which a controller says that it cannot create something, or an empty dict."""
    reasons = (FAILED_CREATE, "ReplicaSetCreateError")
    return next((each for each in controller.status.get("conditions", ()) if each.get("reason") in reasons), {})


def revision_order(controller: Resource) -> tuple[int, str]:
    number = controller.annotations.get(REVISION, "")
    return int(number[:18]) if number.isdecimal() else 0, controller.metadata.get("creationTimestamp", "")


def _daemon_generation(pod: Pod) -> tuple[int, str, str]:
    number = pod.labels.get("pod-template-generation", "")
    return len(number), number, pod.created


def _counted_by(controller: Resource) -> int:
    status = controller.status
    return int(status.get("replicas") or status.get("currentNumberScheduled") or status.get("active", 0))
