"""A verified plan as JSON: the changes, who is disrupted, and the commands to copy."""

from types import MappingProxyType

from scheduling.diagnosis.fixes.patches import is_allowed_in_place, merge_diff, pod_merge_patch, strategic_patch
from scheduling.diagnosis.fixes.remedy import compact, kubectl, re_created
from scheduling.diagnosis.fixes.search import Verified
from scheduling.diagnosis.slips import containers_of
from scheduling.diagnosis.words import capitalised, listing, sentences
from scheduling.diagnosis.workloads import Workload, workload_of
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod

_TEMPLATE = ("spec", "template", "spec")
_TEMPLATE_PATHS = MappingProxyType(
    dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"), _TEMPLATE)
    | {"CronJob": ("spec", "jobTemplate", *_TEMPLATE)}
)
_JOB_IDENTITY = ("controller-uid", "batch.kubernetes.io/controller-uid")


def fix_json(pod: Pod, snapshot: Snapshot, verified: Verified) -> Manifest:
    """The plan may have been found for another pod of the same shape."""
    plan = verified.plan
    texts = [remedy.text for remedy in plan.remedies]
    fix: Manifest = {
        "summary": capitalised(texts[0] if len(texts) == 1 else f"{'; '.join(texts[:-1])}; and {texts[-1]}") + ".",
        "nodes": verified.nodes,
        "node_count": verified.node_count,
        "changes": [],
        "disruption": "",
        "recreates_pod": False,
        "preempts": list(verified.victims),
        "workload": None,
        "commands": list(dict.fromkeys(command for remedy in plan.remedies for command in remedy.commands)),
    }
    notes = [f"The scheduler would evict {listing(verified.victims)}"] if verified.victims else []
    notes += dict.fromkeys(remedy.disruption for remedy in plan.remedies)
    created = {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in plan.creates}
    for target, manifest in plan.edited:
        if (target.kind, target.name) in created:
            created[target.kind, target.name] = manifest
        elif isinstance(target, Pod):
            fix["changes"].append(_change("patch", pod) | {"patch": pod_merge_patch(target.manifest, manifest)})
            notes.append(_add_pod_commands(fix, pod, snapshot, manifest["spec"]))
        else:
            fix["changes"].append(_change("patch", target) | {"patch": merge_diff(target.manifest, manifest)})
    fix["changes"] += [_change("delete", target) for target in plan.deletes]
    fix["changes"] += [{"action": "create", "object": manifest} for manifest in created.values()]
    fix["disruption"] = sentences(*notes) or "Nobody is disrupted."
    return fix


def _change(action: str, target: KubeObject) -> Manifest:
    return {"action": action, "kind": target.kind, "namespace": target.namespace, "name": target.name}


def _add_pod_commands(fix: Manifest, pod: Pod, snapshot: Snapshot, spec: Manifest) -> str:
    """Fills in how to make the change to the pod, and returns what that disrupts."""
    workload, old = workload_of(pod, snapshot), pod.manifest["spec"]
    own = {"spec": strategic_patch(old, spec, for_template=False)}
    in_place = is_allowed_in_place(own["spec"])
    fix["recreates_pod"] = not in_place
    if in_place:
        fix["commands"].append(kubectl("patch", "pod", pod.name, "-p", compact(own), namespace=pod.namespace))
    template = strategic_patch(old, spec, for_template=True)
    if workload is None or not template:
        fix["commands"] += [] if in_place else [re_created("pod", pod.namespace, pod.name, own)]
        return "" if in_place else "The pod must be re-created, since that field cannot change"
    fix["workload"] = workload._asdict() | {"patch": None}
    if workload.kind not in _TEMPLATE_PATHS:
        return f"Make the change in {workload}, which makes this pod"
    if injected := _injected(snapshot, workload, template):
        return f"Container {injected[0]} is not in the template of {workload}; change it in whatever injects it"
    for key in reversed(_TEMPLATE_PATHS[workload.kind]):
        template = {key: template}
    fix["workload"]["patch"] = template
    if workload.kind == "Job":
        labels = {"metadata": {"labels": dict.fromkeys(_JOB_IDENTITY)}}
        fresh: Manifest = dict(labels)
        fresh["spec"] = {"selector": None, "template": template["spec"]["template"] | labels}
        fix["commands"] += [] if in_place else [re_created("job", workload.namespace, workload.name, fresh)]
        return "" if in_place else f"{workload} must be re-created, since its template cannot change, and starts over"
    words = ("patch", workload.kind.lower(), workload.name, "-p", compact(template))
    fix["commands"].append(kubectl(*words, namespace=workload.namespace))
    if workload.kind == "CronJob":
        return f"Edit {workload}; only its later Jobs get the change"
    if workload.kind not in ("Deployment", "DaemonSet") and not in_place:  # nothing else replaces a pending pod
        fix["commands"].append(kubectl("delete", "pod", pod.name, namespace=pod.namespace))
    rolls = workload.kind in ("Deployment", "DaemonSet", "StatefulSet")
    return f"Editing {workload} {'rolls all of its pods' if rolls else 'changes only its new pods'}"


def _injected(snapshot: Snapshot, workload: Workload, patch: Manifest) -> list[str]:
    known = snapshot.get(workload.kind, workload.name, workload.namespace)
    names = (
        {c["name"] for c in containers_of(section(known.manifest, *_TEMPLATE_PATHS[known.kind]))} if known else set()
    )
    return [container["name"] for container in containers_of(patch) if names and container["name"] not in names]
