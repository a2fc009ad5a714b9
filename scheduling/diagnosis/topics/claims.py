"""What to do about a claim that keeps its pod from a node. A bound claim is never given up, as it holds data."""

from collections.abc import Iterator

from scheduling.diagnosis.commands import compact, kubectl, patched_copy, patching, piped_in, re_created
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.real_scheduler import refusal_of
from scheduling.diagnosis.remedy import Edit, Remedy, merging
from scheduling.engine.attempt import Failure
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.faults import ClaimFault, ClaimNotOwned, OutsideVolumeHosts, ProvisioningElsewhere
from scheduling.engine.volumes.provisioning import largest_volumes, provisioner_of
from scheduling.kube.kinds import is_full_export
from scheduling.kube.kinds.storage import DEFAULT_CLASS
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.node import HOSTNAME, Node
from scheduling.kube.quantity import format_amount
from scheduling.text.references import Piece, Text, with_command
from scheduling.text.words import show_amount

_EMPTY_CLAIM = "The claim is re-created from a saved copy; it holds no data yet."
_DATA_LOSS = "A new claim would start without its data."
_IN_TREE = "kubernetes.io/"


def claim_remedies(
    context: DiagnosisContext, row: int, failure: Failure[ClaimFault | OutsideVolumeHosts]
) -> Iterator[Remedy]:
    fault, snapshot, node = failure.fault, context.snapshot, context.node(row)
    if isinstance(fault, OutsideVolumeHosts | ClaimNotOwned):
        return
    claim = snapshot.get(pvc.CLAIM, fault.claim, context.pod.namespace)
    if claim is None:
        if _was_exported(pvc.CLAIM, context) or fault.reason in refusal_of(context.pod):
            yield from _for_missing_claim(context, fault.claim)
    elif (
        not _was_exported(pvc.VOLUME, context)
        or (pvc.class_name(claim) and not _was_exported(pvc.CLASS, context))
        or claim.terminating
        or pvc.volume_name(claim)
    ):
        return
    elif isinstance(fault, ProvisioningElsewhere):
        edit = merging(claim, {"metadata": {"annotations": {pvc.SELECTED_NODE: None}}})
        command = kubectl("annotate", "pvc", claim.name, f"{pvc.SELECTED_NODE}-", namespace=claim.namespace)
        text = f"let claim {claim.name} be provisioned for a node other than {fault.selected_node}"
        yield Remedy("reselect-node", 3, text, [edit], commands=[command])
    else:
        yield from _for_unbound_claim(context, node, claim, failure)


def _was_exported(kind: str, context: DiagnosisContext) -> bool:
    """Returns whether an object of that kind is really absent if the snapshot lacks it."""
    snapshot = context.snapshot
    if not context.pod.uid and not any(node.uid for node in snapshot.nodes.nodes):
        return True
    found = snapshot.all(kind, context.pod.namespace if kind == pvc.CLAIM else None)
    return bool(found) or is_full_export({"Node", *snapshot.kinds})


def _for_missing_claim(context: DiagnosisContext, name: str) -> Iterator[Remedy]:
    pod = context.pod
    if any(use.ephemeral and use.name == name for use in pod.shape.claims):
        return  # its controller makes it
    own = {use.name for use in pod.shape.claims}
    for near in similar(name, [c.name for c in context.snapshot.all(pvc.CLAIM, pod.namespace) if c.name not in own]):
        yield Remedy("rename-claim", 2, f"use claim {near} instead of {name}", [_renaming(context, name, near)])
    classes = _provisioning_classes(context.snapshot)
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


def _renaming(context: DiagnosisContext, old: str, new: str) -> Edit:
    def apply(pod: Manifest) -> None:
        for source in (section(volume, "persistentVolumeClaim") for volume in pod["spec"]["volumes"]):
            if source.get("claimName") == old:
                source["claimName"] = new

    return Edit(context.pod, apply)


def _for_unbound_claim(
    context: DiagnosisContext, node: Node, claim: Resource, failure: Failure[Fault]
) -> Iterator[Remedy]:
    snapshot, size = context.snapshot, pvc.requested_bytes(claim)
    storage_class, name = pvc.class_of(claim, snapshot), pvc.class_name(claim)
    others = [other.name for other in _provisioning_classes(snapshot) if other.name != name]
    meant = similar(name, others) if storage_class is None else []
    if "storageClassName" not in claim.spec and not name:
        yield from _naming_a_class(claim, snapshot)
    else:
        for other in meant or others[:2]:
            text = f"give claim {claim.name} the storage class {other}" + (f" instead of {name}" if name else "")
            cost = 1.5 if meant else 8 if storage_class or not name else 3
            yield _respecified("class", cost, text, claim, {"storageClassName": other})
        if name and storage_class is None and (like := snapshot.get(pvc.CLASS, next(iter(meant or others), ""))):
            yield _copying_class(like, name)
    if (largest := failure.operands.get("largest", 0)) > 0:
        text = f"lower claim {claim.name} from {show_amount('storage', size)} to {format_amount('storage', largest)}"
        smaller = {"resources": {"requests": {"storage": format_amount("storage", largest)}}}
        yield _respecified("shrink", 2 + 16 * (1 - largest / size), text, claim, smaller)
    if storage_class is None or provisioner_of(storage_class) or not pvc.waits_for_consumer(storage_class):
        return  # its volumes are not made by hand, or it is not for the scheduler to choose one
    for released in (found for found in snapshot.all(pvc.VOLUME) if found.status.get("phase") == "Released"):
        reaches = pvc.nodes_in_affinity(pvc.volume_terms(released), context.table)[context.table.row_of[node.name]]
        if reaches and pvc.class_name(released) == name and pvc.capacity_bytes(released) >= size:
            yield _reclaiming(released)
            break
    volume = _new_volume(context, claim, node)
    text = f"provide a volume of {show_amount('storage', size)} and class {name} on {node.name} for claim {claim.name}"
    note = "The volume's path is only an example, and must exist on the node."
    yield Remedy("provide", 6, text, creates=[volume], commands=[piped_in(volume)], disruption=note)


def _provisioning_classes(snapshot: Snapshot, waiting: bool = True) -> list[Resource]:
    """Returns the classes that make a volume wherever the pod lands: the default first, and in-tree ones last."""
    classes = [
        each for each in snapshot.all(pvc.CLASS) if provisioner_of(each) and pvc.waits_for_consumer(each) == waiting
    ]
    return sorted(classes, key=lambda each: (not _is_default(each), provisioner_of(each).startswith(_IN_TREE)))


def _is_default(storage_class: Resource) -> bool:
    return "true" in map(storage_class.annotations.get, DEFAULT_CLASS)


def needs_default_class(claim: Resource, snapshot: Snapshot) -> bool:
    """Returns whether the claim waits for a default class, which Kubernetes would then give it."""
    classes = snapshot.all(pvc.CLASS)
    is_open = "storageClassName" not in claim.spec and not pvc.class_name(claim)
    return is_open and bool(classes) and not any(map(_is_default, classes))


def _naming_a_class(claim: Resource, snapshot: Snapshot) -> Iterator[Remedy]:
    """A claim that has no class at all may be given one in place."""
    for best in _provisioning_classes(snapshot)[:1]:
        patch = {"spec": {"storageClassName": best.name}}
        edit, command = merging(claim, patch), patching(claim.kind, claim.namespace, claim.name, patch)
        yield Remedy("class", 3, f"give claim {claim.name} the storage class {best.name}", [edit], commands=[command])
        if needs_default_class(claim, snapshot):
            marking = merging(best, {"metadata": {"annotations": {DEFAULT_CLASS[0]: "true"}}})
            others = [
                each
                for each in snapshot.all(pvc.CLAIM)
                if needs_default_class(each, snapshot) and not pvc.volume_name(each)
            ]
            yield Remedy(
                "default-class",
                2,
                f"mark StorageClass {best.name} as the default",
                [marking, *(merging(each, patch) for each in others if each.namespace == claim.namespace)],
                commands=[_marking_default(best), command],
                disruption="Every claim that names no class then gets that one, also those that already wait.",
            )


def _marking_default(storage_class: Resource) -> str:
    return kubectl("annotate", "--overwrite", "storageclass", storage_class.name, f"{DEFAULT_CLASS[0]}=true")


def _copying_class(like: Resource, name: str) -> Remedy:
    """It helps every claim that names the class, also those that a StatefulSet has yet to make."""
    patch = {"metadata": {"name": name, "annotations": None, "labels": None, "uid": None}}
    command = f"{patched_copy(like.kind, '', like.name, patch, 'merge')} | {kubectl('create', '-f', '-')}"
    text = f"create StorageClass {name} as a copy of {like.name}"
    return Remedy("copy-class", 4, text, creates=[like.patched(patch).manifest], commands=[command])


def _respecified(kind: str, cost: float, text: str, claim: Resource, spec: Manifest) -> Remedy:
    commands = re_created(claim.kind, claim.namespace, claim.name, {"spec": spec}, "merge")
    return Remedy(kind, cost, text, [merging(claim, {"spec": spec})], commands=commands, disruption=_EMPTY_CLAIM)


def claim_steps(claim: Resource, snapshot: Snapshot, is_the_cause: bool) -> Iterator[Piece]:
    """Yields what to do about a claim where that is up to another controller, or would lose data."""
    name, volume, storage_class = claim.name, pvc.volume_name(claim), pvc.class_of(claim, snapshot)
    events = kubectl("describe", "pvc", name, namespace=claim.namespace)
    provisioner = provisioner_of(storage_class) if storage_class else ""
    if claim.terminating:
        yield f"Claim {name} goes once no running pod uses it. To keep its volume, set the reclaim policy Retain."
    elif volume and not (pvc.is_bound(claim) and snapshot.get(pvc.VOLUME, volume)):
        yield with_command(f"Restore volume {volume}, or find out why it does not bind: ", events, f". {_DATA_LOSS}")
    elif volume and is_the_cause:
        yield f"Volume {volume} cannot move. To run elsewhere, restore a snapshot of it there. {_DATA_LOSS}"
    elif volume:
        return
    elif storage_class and provisioner and largest_volumes(storage_class, snapshot) is not None:
        reports = [
            each
            for each in snapshot.all("CSIStorageCapacity")
            if each.manifest["storageClassName"] == storage_class.name
        ]
        named = (
            Text("CSIStorageCapacity ", Text.listing(reports))
            if reports
            else "its CSIStorageCapacity objects, which are missing"
        )
        yield Text(
            f"Free or add storage behind {provisioner}, or check that it reports. The scheduler goes by ", named, "."
        )
    elif provisioner and not pvc.waits_for_consumer(storage_class):
        yield with_command(
            f"Check that {provisioner} runs, and find out why it has made no volume for claim {name}: ", events
        )
    elif needs_default_class(claim, snapshot):
        for best in [] if _provisioning_classes(snapshot) else _provisioning_classes(snapshot, waiting=False)[:1]:
            yield with_command(
                f"Mark StorageClass {best.name} as the default, and claim {name} gets it: ", _marking_default(best)
            )
    elif not (provisioner or pvc.waits_for_consumer(storage_class)) and (storage_class or not pvc.class_name(claim)):
        yield f"Create a PersistentVolume that suits claim {name}, since nothing provisions one."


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


def _new_volume(context: DiagnosisContext, claim: Resource, node: Node) -> Manifest:
    name = f"{claim.namespace}-{claim.name}"[:200].rstrip(".-")
    while context.snapshot.get(pvc.VOLUME, name):
        name += "-new"
    spec: Manifest = {
        "capacity": {"storage": format_amount("storage", pvc.requested_bytes(claim))},
        "accessModes": claim.spec.get("accessModes", ["ReadWriteOnce"]),
        "volumeMode": claim.spec.get("volumeMode", "Filesystem"),
        "storageClassName": pvc.class_name(claim),
        "claimRef": {"namespace": claim.namespace, "name": claim.name},
    }
    if HOSTNAME in node.labels:
        on_node = {"key": HOSTNAME, "operator": "In", "values": [node.labels[HOSTNAME]]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}}
    spec["local" if "nodeAffinity" in spec else "hostPath"] = {"path": f"/mnt/{name}"}
    return {"apiVersion": "v1", "kind": pvc.VOLUME, "metadata": {"name": name}, "spec": spec}
