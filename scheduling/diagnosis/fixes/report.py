"""A verified plan as JSON: the changes, who is disrupted, and the commands to copy."""

from typing import NamedTuple

from msgspec import to_builtins

from scheduling.diagnosis.fixes.patches import is_allowed_in_place, merge_diff, pod_merge_patch, strategic_patches
from scheduling.diagnosis.fixes.remedy import compact, kubectl, re_created
from scheduling.diagnosis.fixes.search import Verified
from scheduling.diagnosis.slips import containers_of
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds import KINDS, WORKLOAD_KINDS
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef, template_of, workload_of
from scheduling.text.words import capitalised, listing, sentences

_JOB_IDENTITY = ("controller-uid", "batch.kubernetes.io/controller-uid")


class PodEdit(NamedTuple):
    merge_patch: Manifest
    own_patch: Manifest  # strategic, for the pod
    template_patch: Manifest  # strategic, for the spec in its workload's template

    @classmethod
    def between(cls, old: Manifest, new: Manifest) -> "PodEdit":
        own, template = strategic_patches(old["spec"], new["spec"])
        return cls(pod_merge_patch(old, new), {"spec": own}, template)


class Fix(NamedTuple):
    """What a plan comes to for every pod of one shape."""

    fields: Manifest
    notes: list[str]
    pod_edit: PodEdit | None

    @classmethod
    def of(cls, verified: Verified) -> "Fix":
        plan, pod_edit = verified.plan, None
        patches, creates = [], []
        for old, new in plan.changes:
            if old is None:
                creates.append({"action": "create", "object": new})
            elif isinstance(old, Pod):
                pod_edit = PodEdit.between(old.manifest, new)
            else:
                patches.append(_change("patch", old) | {"patch": merge_diff(old.manifest, new)})
        *first, last = (remedy.text for remedy in plan.remedies)
        fields = {
            "summary": capitalised("; ".join((*first, f"and {last}")) if first else last) + ".",
            "nodes": verified.nodes,
            "node_count": verified.node_count,
            "not_evaluated": verified.not_evaluated,
            "changes": [*patches, *(_change("delete", target) for target in plan.deletes), *creates],
            "disruption": "",
            "recreates_pod": False,
            "preempts": list(verified.victims),
            "workload": None,
            "commands": list(dict.fromkeys(command for remedy in plan.remedies for command in remedy.commands)),
        }
        notes = [f"The scheduler would evict {listing(verified.victims)}"] if verified.victims else []
        return cls(fields, [*notes, *dict.fromkeys(remedy.disruption for remedy in plan.remedies)], pod_edit)


def fix_json(pod: Pod, snapshot: Snapshot, fix: Fix) -> Manifest:
    document, note = dict(fix.fields), ""
    if fix.pod_edit:
        document["changes"] = [_change("patch", pod) | {"patch": fix.pod_edit.merge_patch}, *document["changes"]]
        document["commands"] = list(document["commands"])
        note = _add_pod_commands(document, pod, snapshot, fix.pod_edit)
    document["disruption"] = sentences(*fix.notes, note) or "Nobody is disrupted."
    return document


def _change(action: str, target: KubeObject) -> Manifest:
    return {"action": action, "kind": target.kind, "namespace": target.namespace, "name": target.name}


def _add_pod_commands(fix: Manifest, pod: Pod, snapshot: Snapshot, edit: PodEdit) -> str:
    """Fills in how to make the change to the pod, and returns what that disrupts."""
    workload, own, template = workload_of(pod, snapshot.get), edit.own_patch, edit.template_patch
    in_place = is_allowed_in_place(own["spec"])
    fix["recreates_pod"] = not in_place
    if in_place:
        fix["commands"].append(kubectl("patch", "pod", pod.name, "-p", compact(own), namespace=pod.namespace))
    if workload is None or not template:
        fix["commands"] += [] if in_place else [re_created("pod", pod.namespace, pod.name, own)]
        return "" if in_place else "The pod must be re-created, since that field cannot change"
    fix["workload"] = to_builtins(workload) | {"patch": None}
    if workload.group or workload.kind not in WORKLOAD_KINDS:
        return f"Make the change in {workload}, which makes this pod"
    if injected := _injected(snapshot, workload, template):
        return f"Container {injected[0]} is not in the template of {workload}; change it in whatever injects it"
    for key in reversed((*KINDS[workload.kind].template, "spec")):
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


def _injected(snapshot: Snapshot, workload: WorkloadRef, patch: Manifest) -> list[str]:
    known = snapshot.get(workload.kind, workload.name, workload.namespace)
    names = {c["name"] for c in containers_of(section(template_of(known), "spec"))} if known else set()
    return [container["name"] for container in containers_of(patch) if names and container["name"] not in names]
