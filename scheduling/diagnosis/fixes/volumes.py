"""Remedies for claims and volumes. Those that lose data cost the most, and say so."""

from collections.abc import Iterator, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Edit, Remedy, compact, kubectl, merging, piped_in, re_created
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.real_scheduler import refusal_of
from scheduling.engine.attempt import Failure
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.provisioning import provisioner_of
from scheduling.kube.kinds import is_full_export
from scheduling.kube.kinds.storage import DEFAULT_CLASS
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.quantity import format_amount
from scheduling.text.words import show_amount

_EMPTY_CLAIM = "The claim must be re-created; it holds no data yet."


def volume_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    data, snapshot, node = failure.fault.data, case.snapshot, case.table.nodes[row]
    if "claim" not in data or failure.fault.reason.endswith("(pod is not owner)"):
        return
    claim = snapshot.get(pvc.CLAIM, data["claim"], case.pod.namespace)
    if claim is None:
        if _was_exported(pvc.CLAIM, case) or failure.fault.reason in refusal_of(case.pod):
            yield from _for_missing_claim(case, data["claim"])
    elif not _was_exported(pvc.VOLUME, case) or (pvc.class_name(claim) and not _was_exported(pvc.CLASS, case)):
        return
    elif claim.terminating or claim.status.get("phase") == "Lost" or pvc.is_bound(claim):
        yield _starting_afresh(claim)
    elif pvc.volume_name(claim):
        volume = snapshot.get(pvc.VOLUME, pvc.volume_name(claim))
        yield _binding(claim, volume.name, ()) if volume else _starting_afresh(claim)
    elif "selectedNode" in data:
        edit = merging(claim, {"metadata": {"annotations": {pvc.SELECTED_NODE: None}}})
        command = kubectl("annotate", "pvc", claim.name, f"{pvc.SELECTED_NODE}-", namespace=claim.namespace)
        text = f"let claim {claim.name} be provisioned for a node other than {data['selectedNode']}"
        yield Remedy("reselect-node", 3, text, [edit], commands=[command])
    else:
        yield from _for_unbound_claim(case, node, claim, failure)


def _was_exported(kind: str, case: Case) -> bool:
    """Whether an object of that kind is really absent if the snapshot lacks it. A hand-typed cluster is whole."""
    snapshot = case.snapshot
    if not case.pod.uid and not any(node.uid for node in snapshot.nodes.nodes):
        return True
    found = snapshot.all(kind, case.pod.namespace if kind == pvc.CLAIM else None)
    return bool(found) or is_full_export({"Node", *snapshot.kinds})


def _for_missing_claim(case: Case, name: str) -> Iterator[Remedy]:
    pod = case.pod
    if any(use.ephemeral and use.name == name for use in pod.shape.claims):
        return  # its controller makes it
    own = {use.name for use in pod.shape.claims}
    for near in similar(name, [c.name for c in case.snapshot.all(pvc.CLAIM, pod.namespace) if c.name not in own]):
        yield Remedy("rename-claim", 2, f"use claim {near} instead of {name}", [_renaming(case, name, near)])
    classes = _provisioning_classes(case.snapshot)
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeMode": "Filesystem"}
    spec["storageClassName"] = classes[0].name if classes else ""
    claim = {
        "apiVersion": "v1",
        "kind": pvc.CLAIM,
        "metadata": {"namespace": pod.namespace, "name": name},
        "spec": spec,
    }
    text = f"create claim {name}" + (f" with class {classes[0].name}" if classes else "")
    note = "It starts empty; 1Gi is only a placeholder for the size that it needs."
    yield Remedy("create-claim", 5, text, creates=[claim], commands=[piped_in(claim)], disruption=note)


def _renaming(case: Case, old: str, new: str) -> Edit:
    def apply(pod: Manifest) -> None:
        for source in (section(volume, "persistentVolumeClaim") for volume in pod["spec"]["volumes"]):
            if source.get("claimName") == old:
                source["claimName"] = new

    return Edit(case.pod, apply)


def _for_unbound_claim(case: Case, node: Node, claim: Resource, failure: Failure) -> Iterator[Remedy]:
    snapshot, size = case.snapshot, pvc.requested_bytes(claim)
    storage_class, name = pvc.class_of(claim, snapshot), pvc.class_name(claim)
    others = [other.name for other in _provisioning_classes(snapshot) if other.name != name]
    meant = similar(name, others) if storage_class is None else []
    for other in meant or others[:2]:
        text = f"give claim {claim.name} the storage class {other}" + (f" instead of {name}" if name else "")
        yield _respecified(
            "class", 1.5 if meant else 5 if storage_class else 3, text, claim, {"storageClassName": other}
        )
    if (largest := failure.operands.get("largest", 0)) > 0:
        text = f"lower claim {claim.name} from {show_amount('storage', size)} to {format_amount('storage', largest)}"
        smaller = {"resources": {"requests": {"storage": format_amount("storage", largest)}}}
        yield _respecified("shrink", 2 + 16 * (1 - largest / size), text, claim, smaller)
    if not pvc.waits_for_consumer(storage_class):
        volume = _new_volume(case, claim, None)
        provisioner = provisioner_of(storage_class) if storage_class else ""
        yield _binding(claim, volume["metadata"]["name"], [volume], provisioner)
        return
    for released in (found for found in snapshot.all(pvc.VOLUME) if found.status.get("phase") == "Released"):
        reaches = pvc.reach_of(pvc.volume_terms(released), case.table)[case.table.row_of[node.name]]
        if reaches and pvc.class_name(released) == name and pvc.capacity_bytes(released) >= size:
            yield _reclaiming(released)
            break
    volume = _new_volume(case, claim, node)
    text = f"provide a volume of {show_amount('storage', size)} and class {name} on {node.name} for claim {claim.name}"
    note = "The volume's path is only an example, and must exist on the node."
    yield Remedy("provide", 6, text, creates=[volume], commands=[piped_in(volume)], disruption=note)


def _provisioning_classes(snapshot: Snapshot) -> list[Resource]:
    """Those that make a volume wherever the pod lands; the default first."""
    classes = [found for found in snapshot.all(pvc.CLASS) if pvc.waits_for_consumer(found) and provisioner_of(found)]
    return sorted(classes, key=lambda found: "true" not in map(found.annotations.get, DEFAULT_CLASS))


def _respecified(kind: str, cost: float, text: str, claim: Resource, spec: Manifest) -> Remedy:
    command = re_created("pvc", claim.namespace, claim.name, {"spec": spec}, "merge")
    return Remedy(kind, cost, text, [merging(claim, {"spec": spec})], commands=[command], disruption=_EMPTY_CLAIM)


def _starting_afresh(claim: Resource) -> Remedy:
    """Comes with no command, since it must not be done by a careless paste."""
    metadata = {"annotations": {pvc.BIND_COMPLETED: None, pvc.SELECTED_NODE: None}, "deletionTimestamp": None}
    edit = merging(claim, {"metadata": metadata, "spec": {"volumeName": None}, "status": {"phase": "Pending"}})
    loss = f"The pod loses the data on volume {pvc.volume_name(claim)}." if pvc.volume_name(claim) else ""
    return Remedy("afresh", 25 if loss else 5, f"re-create claim {claim.name}, empty", [edit], disruption=loss)


def _binding(claim: Resource, volume: str, creates: Sequence[Manifest], provisioner: str = "") -> Remedy:
    """What the volume controller does once a volume is there."""
    completed = {"annotations": {pvc.BIND_COMPLETED: "yes"}}
    edit = merging(claim, {"metadata": completed, "spec": {"volumeName": volume}, "status": {"phase": "Bound"}})
    how = f"find out why {provisioner} has made no volume" if provisioner else "provide a volume that suits it"
    text = f"get claim {claim.name} bound" + (f": {how}" if creates else f" to volume {volume}")
    command = kubectl("describe", "pvc", claim.name, namespace=claim.namespace)
    return Remedy("provide", 4 if provisioner or not creates else 6, text, [edit], creates=creates, commands=[command])


def _reclaiming(volume: Resource) -> Remedy:
    patch: Manifest = {"spec": {"claimRef": None}}
    return Remedy(
        "reclaim",
        4,
        f"make the released volume {volume.name} available again",
        [merging(volume, patch | {"status": {"phase": "Available"}})],
        commands=[kubectl("patch", "pv", volume.name, "--type", "merge", "-p", compact(patch))],
        disruption="The pod will see whatever data its last user left there.",
    )


def _new_volume(case: Case, claim: Resource, node: Node | None) -> Manifest:
    name = f"{claim.namespace}-{claim.name}"[:200].rstrip(".-")
    while case.snapshot.get(pvc.VOLUME, name):
        name += "-new"
    spec: Manifest = {
        "capacity": {"storage": format_amount("storage", pvc.requested_bytes(claim))},
        "accessModes": claim.spec.get("accessModes", ["ReadWriteOnce"]),
        "volumeMode": claim.spec.get("volumeMode", "Filesystem"),
        "storageClassName": pvc.class_name(claim),
        "claimRef": {"namespace": claim.namespace, "name": claim.name},
    }
    if node and HOSTNAME in node.labels:
        on_node = {"key": HOSTNAME, "operator": "In", "values": [node.labels[HOSTNAME]]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}}
    spec["local" if "nodeAffinity" in spec else "hostPath"] = {"path": f"/mnt/{name}"}
    return {"apiVersion": "v1", "kind": pvc.VOLUME, "metadata": {"name": name}, "spec": spec}
