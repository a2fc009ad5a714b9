"""A verified plan as a fix: the changes, who is disrupted, and the commands to copy."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import Struct, structs

from scheduling.diagnosis.fixes.patches import is_allowed_in_place, merge_diff, pod_merge_patch, strategic_patches
from scheduling.diagnosis.fixes.search import Verified
from scheduling.diagnosis.likely_typos import containers_of
from scheduling.diagnosis.remedy import compact, kubectl, re_created
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds import KINDS, WORKLOAD_KINDS
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef, template_of, workload_of
from scheduling.text.redaction import Redactable, redact
from scheduling.text.references import ObjectRef, Text

_JOB_IDENTITY = ("controller-uid", "batch.kubernetes.io/controller-uid")


class Deletion(Struct, tag="delete", tag_field="action"):
    kind: str
    namespace: str
    name: str


class Patch(Deletion, tag="patch"):
    """A JSON merge patch."""

    patch: Manifest


class Creation(Struct, tag="create", tag_field="action"):
    object: Manifest

    @property
    def namespace(self) -> str:
        return str(self.object["metadata"].get("namespace", ""))


class WorkloadPatch(WorkloadRef, frozen=True, kw_only=True):
    """The workload to edit, with a strategic merge patch if we know its kind."""

    patch: Manifest | None


class Fix(Redactable, kw_only=True):
    """A change under which the pod fits. `nodes` has some of those that then fit; `not_evaluated` may still refuse."""

    summary: Text
    nodes: list[str]
    node_count: int
    not_evaluated: list[str] = []
    changes: list[Patch | Deletion | Creation]
    disruption: Text
    recreates_pod: bool = False
    preempts: list[str]
    workload: WorkloadPatch | None = None
    commands: list[str]

    def is_within(self, namespaces: Collection[str]) -> bool:
        return all(not change.namespace or change.namespace in namespaces for change in self.changes)

    def redacted(self, visible: Collection[str]) -> "Fix":
        """Leaves the changes and commands whole: they come only from the objects that `is_within` has checked."""
        names = ("summary", "disruption", "preempts", "not_evaluated")
        return structs.replace(self, **{name: redact(getattr(self, name), visible) for name in names})


class _PodEdit(NamedTuple):
    merge_patch: Manifest
    own_patch: Manifest  # strategic, for the pod
    template_patch: Manifest  # strategic, for the spec in its workload's template


class SharedFix:
    """What a plan comes to for every pod of one shape."""

    def __init__(self, verified: Verified) -> None:
        plan, self._pod_edit = verified.plan, None
        patches, creations = [], []
        for old, new in plan.changes:
            if old is None:
                creations.append(Creation(new))
            elif isinstance(old, Pod):
                own, template = strategic_patches(old.manifest["spec"], new["spec"])
                self._pod_edit = _PodEdit(pod_merge_patch(old.manifest, new), {"spec": own}, template)
            else:
                patches.append(Patch(old.kind, old.namespace, old.name, merge_diff(old.manifest, new)))
        *first, last = (remedy.text for remedy in plan.remedies)
        victims = Text.listing([ObjectRef.of("Pod", key) for key in verified.victims])
        notes = dict.fromkeys(remedy.disruption for remedy in plan.remedies)
        self._fix = Fix(
            summary=Text.join("; and ", (Text.join("; ", first), last)).capitalised() + ".",
            nodes=verified.nodes,
            node_count=verified.node_count,
            not_evaluated=verified.not_evaluated,
            changes=[*patches, *(Deletion(each.kind, each.namespace, each.name) for each in plan.deletes), *creations],
            disruption=Text.sentences(victims and Text("The scheduler would evict ", victims), *notes),
            preempts=list(verified.victims),
            commands=list(dict.fromkeys(command for remedy in plan.remedies for command in remedy.commands)),
        )

    def for_pod(self, pod: Pod, snapshot: Snapshot) -> Fix:
        fix, note = structs.replace(self._fix, commands=list(self._fix.commands)), ""
        if self._pod_edit:
            fix.changes = [Patch(pod.kind, pod.namespace, pod.name, self._pod_edit.merge_patch), *fix.changes]
            note = _add_pod_commands(fix, pod, snapshot, self._pod_edit)
        fix.disruption = Text.sentences(fix.disruption, note) or Text("Nobody is disrupted.")
        return fix


def _add_pod_commands(fix: Fix, pod: Pod, snapshot: Snapshot, edit: _PodEdit) -> str:
    """Fills in how to make the change to the pod, and returns what that disrupts."""
    workload, own, template = workload_of(pod, snapshot.get), edit.own_patch, edit.template_patch
    in_place = is_allowed_in_place(own["spec"])
    fix.recreates_pod = not in_place
    if in_place:
        fix.commands.append(kubectl("patch", "pod", pod.name, "-p", compact(own), namespace=pod.namespace))
    if workload is None or not template:
        fix.commands += [] if in_place else [re_created("pod", pod.namespace, pod.name, own)]
        return "" if in_place else "The pod must be re-created, since that field cannot change"
    fix.workload = WorkloadPatch(**structs.asdict(workload), patch=None)
    if workload.group or workload.kind not in WORKLOAD_KINDS:
        return f"Make the change in {workload}, which makes this pod"
    if injected := _injected(snapshot, workload, template):
        return f"Container {injected[0]} is not in the template of {workload}; change it in whatever injects it"
    for key in reversed((*KINDS[workload.kind].template, "spec")):
        template = {key: template}
    fix.workload = structs.replace(fix.workload, patch=template)
    if workload.kind == "Job":
        labels = {"metadata": {"labels": dict.fromkeys(_JOB_IDENTITY)}}
        fresh: Manifest = dict(labels)
        fresh["spec"] = {"selector": None, "template": template["spec"]["template"] | labels}
        fix.commands += [] if in_place else [re_created("job", workload.namespace, workload.name, fresh)]
        return "" if in_place else f"{workload} must be re-created, since its template cannot change, and starts over"
    words = ("patch", workload.kind.lower(), workload.name, "-p", compact(template))
    fix.commands.append(kubectl(*words, namespace=workload.namespace))
    if workload.kind == "CronJob":
        return f"Edit {workload}; only its later Jobs get the change"
    if workload.kind not in ("Deployment", "DaemonSet") and not in_place:  # nothing else replaces a pending pod
        fix.commands.append(kubectl("delete", "pod", pod.name, namespace=pod.namespace))
    rolls = workload.kind in ("Deployment", "DaemonSet", "StatefulSet")
    return f"Editing {workload} {'rolls all of its pods' if rolls else 'changes only its new pods'}"


def _injected(snapshot: Snapshot, workload: WorkloadRef, patch: Manifest) -> list[str]:
    known = snapshot.get(workload.kind, workload.name, workload.namespace)
    names = {c["name"] for c in containers_of(section(template_of(known), "spec"))} if known else set()
    return [container["name"] for container in containers_of(patch) if names and container["name"] not in names]
