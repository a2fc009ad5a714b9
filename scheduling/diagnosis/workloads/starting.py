"""Why a pod that has a node, or has been promised one, does not run."""

from collections import defaultdict
from collections.abc import Sequence
from types import MappingProxyType

from scheduling.controllers.attachments import claims_of, is_for_one_node, needs_attaching
from scheduling.controllers.events import latest_event
from scheduling.controllers.ownership import Workload, wanted_by
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import kubectl
from scheduling.diagnosis.workloads.documents import Stop
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes.claims import awaited_node, class_of
from scheduling.kube.manifest import epoch_seconds, section
from scheduling.kube.node import is_down
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import SERVICE_KINDS, template_of, workload_of
from scheduling.text.references import ObjectRef, Text, quoted, with_command
from scheduling.text.words import counted

_MOUNT_SECONDS = 60
_STARTING_SECONDS = 600  # a Deployment's default progress deadline
_OTHER_SCHEDULERS = (
    "A static pod or another scheduler may have taken the room first, or the node shrank after a restart"
)
_WHY_THERE = MappingProxyType(
    {
        "NodeAffinity": "The node's labels did not match when the kubelet checked, as can happen when it restarts",
        "NodePorts": _OTHER_SCHEDULERS,
        "TaintToleration": "The node was tainted after the pod was scheduled",
        "TopologyAffinityError": "The node has the room, but not within one NUMA zone, which the scheduler cannot see",
        "UnexpectedAdmissionError": "A device plugin could not deliver what the node advertises, which the scheduler "
        "cannot see",
    }
)


def kubelet_stop(workload: Workload, failed: Sequence[Pod], snapshot: Snapshot) -> Stop | None:
    """Returns the kubelet's refusal of the failed pods, unless pods that run or start elsewhere have replaced them."""
    retired = {each.name for each in workload.controllers if not wanted_by(each, 1)}
    current = [pod for pod in failed if not (pod.shape.owner and pod.shape.owner.name in retired)]
    if not current:
        return None
    pod, hosts = max(current, key=lambda pod: (pod.created, pod.name)), {pod.node_name for pod in current}
    elsewhere = [each for each in workload.active_pods if _runs(each) or each.node_name not in hosts]
    if workload.desired is None:
        lacking = 0 if any(each.created >= pod.created for each in elsewhere) else 1
    else:
        lacking = sum(map(wanted_by, workload.children)) or workload.desired
        lacking -= len(elsewhere)
    if lacking <= 0:
        return None
    status, owner = section(pod.shape.manifest, "status"), pod.shape.owner
    controller = (snapshot.get(owner.kind, owner.name, pod.namespace) or workload.resource) if owner else None
    headline = Text(
        "The kubelet of ", ObjectRef("Node", "", pod.node_name), " refused ", pod, " (", quoted(status["reason"]), ")"
    )
    if is_pinned := bool(controller and section(template_of(controller), "spec").get("nodeName")):
        why = "Its template names that node in nodeName, so the scheduler never checks it, and every new pod goes there"
    else:
        why = _WHY_THERE.get(status["reason"], _OTHER_SCHEDULERS if status["reason"].startswith("OutOf") else "")
        if controller is None or not template_of(controller):
            why = f"If its manifest names that node in nodeName, no scheduler checked it. {why}".strip()
    others = f"{counted(len(current), 'pod')} of it failed so" if len(current) > 1 else ""
    cause = Cause.of(
        ("pinned" if is_pinned else "kubelet", status["reason"]), "Refused by the kubelet", headline, why, others
    )
    steps = () if is_pinned else (with_command("Check the node: ", kubectl("describe", "node", pod.node_name)),)
    reported = status.get("message") or status["reason"]
    return Stop("starting", cause, lacking, reported, pod.started or pod.created, steps, pod)


def attachment_stop(pods: Sequence[Pod], snapshot: Snapshot) -> Stop | None:
    """Returns the stop of bound pods whose ReadWriteOnce volume another node will not give up."""
    starting = (pod for pod in pods if pod.node_name and pod.is_starting and pod.shape.claims)
    if not (held := [(pod, *found) for pod in starting if (found := _attached_elsewhere(pod, snapshot))]):
        return None
    pod, claim, node, holder = held[0]
    volume = f"its ReadWriteOnce volume (claim {claim}) is attached to {node}"
    headline, category = Text(pod, f" is bound to {pod.node_name} but cannot start: {volume}"), "attached"
    is_sibling = holder and workload_of(holder, snapshot.get) == workload_of(pod, snapshot.get)
    if holder and is_sibling and holder.shape.owner != pod.shape.owner:
        category, step = "attached-to-old-pod", "A ReadWriteOnce volume needs the strategy Recreate, or a StatefulSet."
        detail = Text("The old pod ", holder, " uses it, and the rollout will not stop that until the new one is ready")
    elif holder and not holder.shape.terminating:
        detail = Text(holder, " uses it there")
        step = "Give each pod a claim of its own, use a ReadWriteMany volume, or keep these pods on one node."
    else:
        detail = Text("No running pod uses it there, but it has not been detached")
        step = f"Check that {node} is up. A volume leaves a dead node only once its pods are deleted."
    event = latest_event(snapshot, pod, "FailedAttachVolume", "FailedMount")
    cause = Cause.of((category,), "Its volume is attached to another node", headline, detail)
    return Stop("starting", cause, len(held), event.get("message", ""), event.get("lastTimestamp", ""), (step,), pod)


def provisioning_stop(pods: Sequence[Pod], snapshot: Snapshot) -> Stop | None:
    """Returns the stop of pods that have been given a node, and wait for a volume to be made for it."""
    waiting = [
        (pod, claim)
        for pod in pods
        if pod.shape.claims and (pod.is_starting or not pod.node_name)
        for claim in claims_of(pod, snapshot)
        if awaited_node(claim)
    ]
    if not waiting:
        return None
    pod, claim = waiting[0]
    storage_class, event = class_of(claim, snapshot), latest_event(snapshot, claim, "ProvisioningFailed")
    maker = storage_class.manifest["provisioner"] if storage_class else "its provisioner"
    headline = Text(pod, f" waits for {maker} to provision the volume of claim {claim.name}, for {awaited_node(claim)}")
    detail = Text("That has failed: ", quoted(event["message"])) if event else "That usually takes seconds"
    steps = (
        with_command(
            f"If it lasts, check {maker}: ", kubectl("describe", "pvc", claim.name, namespace=claim.namespace)
        ),
    )
    cause = Cause.of(("provisioning",), "Its volume is being provisioned", headline, detail)
    count = len({pod for pod, _ in waiting})
    return Stop("starting", cause, count, event.get("message", ""), event.get("lastTimestamp", ""), steps, pod)


def container_stop(pods: Sequence[Pod], snapshot: Snapshot) -> Stop | None:
    """Returns the stop of pods that fail for a reason that is not about placement."""
    unready = (pod for pod in pods if pod.node_name and not pod.is_ready)
    if not (failing := [(pod, *found) for pod in unready if (found := _failure_of(pod, snapshot))]):
        return None
    pod, what, reason, reported, time = failing[0]
    headline = Text(
        "This is not about placement: ", pod, f" is on {pod.node_name}, and its {what} fails with ", quoted(reason)
    )
    steps = (with_command("See why: ", kubectl("describe", "pod", pod.name, namespace=pod.namespace)),)
    cause = Cause.of(("container", reason), "Placed, but failing", headline)
    return Stop("starting", cause, len(failing), reported, time, steps, pod)


def unready_stop(workload: Workload, pods: Sequence[Pod], snapshot: Snapshot) -> Stop | None:
    """Returns the stop of a service's pods that are too old to be starting, and are not ready all the same."""
    if workload.ref.qualified_kind not in (*SERVICE_KINDS, "DaemonSet"):
        return None
    newest = snapshot.memo("newest pod", ("Pod",), lambda: max(pod.created for pod in snapshot.pods.values()))

    def is_overdue(pod: Pod) -> bool:
        runs_since = pod.started if newest and not pod.is_starting else ""
        return bool(runs_since) and epoch_seconds(newest) - epoch_seconds(runs_since) > _STARTING_SECONDS

    if not (late := [pod for pod in pods if pod.node_name and (workload.is_past_deadline or is_overdue(pod))]):
        return None
    pod, node = late[0], snapshot.nodes.get(late[0].node_name)
    why = "that node is not ready" if node and is_down(node) else "is not ready"
    headline = Text("This is not about placement: ", pod, f" is on {pod.node_name}, and {why}")
    detail = (
        "Its rollout is past its progress deadline" if workload.is_past_deadline else f"It started at {pod.started}"
    )
    steps = (with_command("See why: ", kubectl("describe", "pod", pod.name, namespace=pod.namespace)),)
    cause = Cause.of(("unready",), "Placed, but not ready", headline, detail)
    return Stop("starting", cause, len(late), next_steps=steps, pod=pod)


def _runs(pod: Pod) -> bool:
    """A what-if's new pod counts as ready, but shows nothing of what a kubelet would do."""
    return pod.is_ready and pod.shape.phase == "Running"


def _failure_of(pod: Pod, snapshot: Snapshot) -> tuple[str, str, str, str] | None:
    """Returns what fails, the reason, the cluster's words and their time."""
    status = section(pod.shape.manifest, "status")
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        for state in section(container, "state").values():
            return f"container {container.get('name', '')}", state["reason"], state["reason"], ""
    # One such event is usual while a pod starts, so it counts only once it has gone on for a while.
    event = latest_event(snapshot, pod, "FailedMount", "FailedAttachVolume") if pod.is_starting else {}
    if (time := event.get("lastTimestamp")) and epoch_seconds(time) - epoch_seconds(pod.created) > _MOUNT_SECONDS:
        return "volume", event["reason"], event["message"], time
    return None


def _attached_elsewhere(pod: Pod, snapshot: Snapshot) -> tuple[str, str, Pod | None] | None:
    """Returns the claim, the node that has its volume, and the pod that uses it there."""
    for claim in claims_of(pod, snapshot):
        if not is_for_one_node(claim, snapshot):
            continue
        users = {each.node_name: each for each in _users_by_claim(snapshot).get(claim.key, ()) if not each.is_starting}
        if snapshot.all("VolumeAttachment"):
            nodes = _attachments_by_volume(snapshot).get(claim.spec.get("volumeName", ""), [])
        else:
            nodes = list(users) if needs_attaching(claim, snapshot) else []
        for name in () if pod.node_name in nodes else nodes:
            holder, node = users.get(name), snapshot.nodes.get(name)
            # A volume that nobody uses leaves a working node within moments.
            if (holder and not holder.shape.terminating) or node is None or is_down(node):
                return claim.name, name, holder
    return None


def _users_by_claim(snapshot: Snapshot) -> dict[str, list[Pod]]:
    def build() -> dict[str, list[Pod]]:
        users = defaultdict(list)
        for pod in snapshot.pods.values():
            for use in pod.shape.claims if pod.node_name else ():
                users[f"{pod.namespace}/{use.name}"].append(pod)
        return users

    return snapshot.memo("users by claim", ("Pod",), build)


def _attachments_by_volume(snapshot: Snapshot) -> dict[str, list[str]]:
    def build() -> dict[str, list[str]]:
        nodes = defaultdict(list)
        for each in snapshot.all("VolumeAttachment"):
            if each.status.get("attached"):
                nodes[section(each.spec, "source").get("persistentVolumeName", "")].append(
                    each.spec.get("nodeName", "")
                )
        return nodes

    return snapshot.memo("attachments by volume", ("VolumeAttachment",), build)
