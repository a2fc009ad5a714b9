"""Volumes: the chain from claim to volume to the nodes that can reach it. Remedies that lose data cost the most."""

from collections import Counter
from collections.abc import Iterator, Sequence
from types import MappingProxyType

import numpy as np
from msgspec import Struct, structs

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.real_scheduler import refusal_of
from scheduling.diagnosis.remedy import Edit, Remedy, compact, kubectl, merging, piped_in, re_created
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.attachments import ATTACHMENT
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.faults import (
    ClaimBeingDeleted,
    ClaimFault,
    ClaimNotFound,
    ClaimNotOwned,
    ClaimUnbound,
    NoVolume,
    OutsideVolumeHosts,
    ProvisioningElsewhere,
    StorageClassNotFound,
    VolumeInOtherZone,
    VolumeNotFound,
    VolumeOutOfReach,
    ZoneUnknown,
)
from scheduling.engine.volumes.provisioning import allowed_topologies, largest_volumes, provisioner_of
from scheduling.kube.kinds import is_full_export
from scheduling.kube.kinds.storage import DEFAULT_CLASS
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.node import BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE, Node
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import format_amount
from scheduling.kube.selectors import NodeTerm, Requirement, Selector
from scheduling.text.references import ObjectRef, Piece, Text
from scheduling.text.words import capitalised, counted, listing, show_amount

VolumeFault = ClaimFault | OutsideVolumeHosts
_EMPTY_CLAIM = "The claim must be re-created; it holds no data yet."
_TITLES = MappingProxyType(
    {
        "missing": "A claim does not exist",
        "deleted": "A claim is being deleted",
        "lost": "A claim's volume is gone",
        "unbound": "A claim is not bound",
        "bound": "Its volume is out of reach",
        "waiting": "No volume can be found or made for a claim",
    }
)


class VolumeFact(Struct, rename="camel"):
    """One claim. `where` is what its volume is confined to, and `nodes` counts those on which it can have one."""

    claim: str
    state: str
    storage_class: str
    volume: str
    where: str
    nodes: int
    text: Text


def _describe(failure: Failure[VolumeFault], pod: Pod, node: NodeWithPods) -> Description:
    if isinstance(fault := failure.fault, OutsideVolumeHosts):
        return Description(f"its volumes are tied to {_either(fault.only)}")
    claim = f"claim {fault.claim}"
    if isinstance(fault, VolumeInOtherZone):
        here, where = node.label(fault.label), f"volume {fault.volume} is in {fault.label}={_either(fault.values)}"
        return Description(f"{claim}'s {where}" + (f", and the node is in {here}" if here else ""), data={"here": here})
    if not isinstance(fault, NoVolume):
        return Description(f"{claim} {_trouble(fault)}")
    size = show_amount("storage", fault.requested)
    if (largest := failure.operands.get("largest")) is not None:
        offer = "reports no capacity" if largest < 0 else f"offers at most {show_amount('storage', largest)}"
        return Description(f"{claim} needs {size}, and {fault.storage_class} {offer} here")
    limit = f"provisions only in {_either(fault.allowed_topologies)}" if fault.provisioner else "has no provisioner"
    return Description(
        f"no free volume of {size} reaches this node for {claim}, and class {fault.storage_class} {limit}"
    )


def _trouble(fault: ClaimFault) -> str:
    match fault:
        case VolumeOutOfReach():
            return f"is bound to volume {fault.volume}, which needs {_either(fault.terms)}"
        case ProvisioningElsewhere():
            return f"is already being provisioned for {fault.selected_node}"
        case ClaimUnbound() if fault.volume:
            return f"names volume {fault.volume}, but the binding is not complete"
        case VolumeNotFound() | ZoneUnknown() if fault.volume:
            return f"is bound to volume {fault.volume}, which does not exist"
        case ClaimUnbound(storage_class="") | ZoneUnknown(storage_class=""):
            return "is not bound, and names no storage class"
        case ClaimUnbound(class_exists=False) | StorageClassNotFound():
            return f"is not bound, and its storage class {fault.storage_class} does not exist"
        case ClaimUnbound() | ZoneUnknown():
            return f"is not bound, and class {fault.storage_class} binds before scheduling"
        case ClaimNotFound():
            return "does not exist"
        case ClaimBeingDeleted():
            return "is being deleted"
    return "belongs to another pod" if isinstance(fault, ClaimNotOwned) else "has not been created yet"


def _either(alternatives: Sequence[str]) -> str:
    return listing(alternatives, joint="or") or "no node"


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    fault = next((f.fault for f in context.failures(row, VOLUME) if isinstance(f.fault, ClaimFault)), None)
    fact = _claim(context, fault.claim if fault else context.pod.shape.claims[0].name)
    text, reach = fact.text, _reach(context, fact.claim)
    if isinstance(fault, ClaimNotOwned):
        text = Text(f"Claim {fact.claim} has the name that its ephemeral volume needs, but belongs to another pod")
    elif reach.any():
        closest = context.analysis.closest(1, reach)[0]
        rejects = Text(context.node(closest), ", rejects it: ", context.objections(closest))
        text = Text(capitalised(_confined_by(fact)), ", and the closest there, ", rejects)
    return Cause.of(("volume", fact.state), _TITLES[fact.state], text)


def confinement(context: DiagnosisContext) -> str:
    """Returns a clause on the claim that leaves the fewest nodes."""
    return _confined_by(min(volume_facts(context), key=lambda fact: fact.nodes))


def _confined_by(fact: VolumeFact) -> str:
    nodes = counted(fact.nodes, "node")
    if fact.state == "bound" and fact.where:
        return f"volume {fact.volume} (claim {fact.claim}) confines it to {fact.where}, with {nodes}"
    return f"claim {fact.claim} can get a volume on only {nodes}"


def volume_facts(context: DiagnosisContext) -> list[VolumeFact]:
    stages = context.analysis.failed
    claims = context.pod.shape.claims if VOLUME in stages or ATTACHMENT in stages else ()
    facts = (_claim(context, name) for name in dict.fromkeys(use.name for use in claims))
    return [structs.replace(fact, text=fact.text + ".") for fact in facts]


def _claim(context: DiagnosisContext, name: str) -> VolumeFact:
    """Returns the fact about a claim, with a clause for its text."""
    story: Piece
    snapshot, nodes = context.snapshot, int(np.count_nonzero(_reach(context, name)))
    claim = snapshot.get(pvc.CLAIM, name, context.pod.namespace)
    volume = snapshot.get(pvc.VOLUME, pvc.volume_name(claim)) if claim else None
    where = listing([str(term) for term in confining_terms(volume)], joint="or") if volume else ""
    if claim is None:
        state, story = "missing", _absence(context, name)
    elif claim.terminating:
        state, story = "deleted", "is being deleted"
    elif pvc.volume_name(claim) and (volume is None or claim.status.get("phase") == "Lost"):
        state, story = "lost", f"is bound to volume {pvc.volume_name(claim)}, which {_missing(pvc.VOLUME, snapshot)}"
    elif volume and pvc.is_bound(claim):
        reached = f"is confined to {where}: {counted(nodes, 'node') if nodes else 'no node is there'}"
        state, story = "bound", f"is bound to volume {volume.name}, which {reached if where else 'any node can reach'}"
    else:
        state, story = _unbound(claim, snapshot)
    names = (pvc.class_name(claim), pvc.volume_name(claim)) if claim else ("", "")
    return VolumeFact(name, state, *names, where, nodes, Text(f"Claim {name} ", story))


def confining_terms(volume: Resource) -> list[NodeTerm]:
    """Returns where a volume can be used, from its node affinity and its zone labels together."""
    keys = [key for key in (ZONE, BETA_ZONE, REGION, BETA_REGION) if key in volume.labels]
    labelled = tuple(Requirement(key, "In", tuple(volume.labels[key].split("__"))) for key in keys)
    terms = pvc.volume_terms(volume) or ([NodeTerm()] if labelled else [])
    return [NodeTerm(tuple(dict.fromkeys(term.expressions + labelled))) for term in terms]


def _reach(context: DiagnosisContext, claim: str) -> Mask:
    reach = np.ones(context.table.size, np.bool_)
    for finding in context.findings(*VOLUME.faults):
        if not isinstance(fault := finding.faults[0], ClaimFault) or fault.claim == claim:
            reach &= ~finding.failed
    return reach


def _missing(kind: str, snapshot: Snapshot) -> str:
    return (
        "does not exist" if kind in snapshot.kinds else f"does not exist, or was not exported (the input has no {kind})"
    )


def _absence(context: DiagnosisContext, name: str) -> str:
    if any(use.ephemeral and use.name == name for use in context.pod.shape.claims):
        return "has not yet been created by the ephemeral volume controller"
    near = similar(name, [claim.name for claim in context.snapshot.all(pvc.CLAIM, context.pod.namespace)])
    return _missing(pvc.CLAIM, context.snapshot) + (f"; its namespace has {near[0]}" if near else "")


def _unbound(claim: Resource, snapshot: Snapshot) -> tuple[str, Piece]:
    name, storage_class = pvc.class_name(claim), pvc.class_of(claim, snapshot)
    if pvc.volume_name(claim):
        return "unbound", f"names volume {pvc.volume_name(claim)}, but the binding is not complete"
    if not name:
        return "unbound", Text(
            "is not bound and has no storage class, so nothing provisions it; ", _stock(claim, snapshot)
        )
    if storage_class is None:
        classes = [other.name for other in snapshot.all(pvc.CLASS)]
        known = f"; there is {listing(similar(name, classes) or classes)}" if classes else ""
        return "unbound", f"is not bound, and its storage class {name} {_missing(pvc.CLASS, snapshot)}{known}"
    provisioner, size = provisioner_of(storage_class), show_amount("storage", pvc.requested_bytes(claim))
    if not pvc.waits_for_consumer(storage_class):
        why = f"{provisioner} has not made its volume" if provisioner else _stock(claim, snapshot)
        return "unbound", Text(f"is not bound: class {name} binds before scheduling, and ", why)
    if selected := claim.annotations.get(pvc.SELECTED_NODE):
        gone = "" if snapshot.nodes.get(selected) else ", which no longer exists"
        return "waiting", f"is being provisioned for node {selected}{gone}"
    story = f"needs {size} of class {name}, which "
    if not provisioner:
        return "waiting", Text(f"{story}has no provisioner; ", _stock(claim, snapshot))
    terms = [str(term) for term in allowed_topologies(storage_class)]
    story += f"provisions only in {listing(terms, joint='or')}" if terms else f"is provisioned by {provisioner}"
    if (largest := largest_volumes(storage_class, snapshot)) is not None:
        most = int(largest.max(initial=-1))
        story += (
            f", and reports room for at most {show_amount('storage', most)}"
            if most >= 0
            else ", but reports no capacity"
        )
    return "waiting", story


def _stock(claim: Resource, snapshot: Snapshot) -> Piece:
    """Returns a clause on the existing volumes of the claim's class, by what is wrong with them."""
    name = pvc.class_name(claim)
    volumes = snapshot.memo(
        ("volumes of class", name),
        (pvc.VOLUME,),
        lambda: [v for v in snapshot.all(pvc.VOLUME) if pvc.class_name(v) == name],
    )
    verdicts = [(volume.name, *_suitability(volume, claim)) for volume in volumes]
    if len(volumes) > 2:
        counts = Counter(verdict for _, verdict, _ in verdicts).most_common()
        return f"of its {len(volumes):,} volumes: {listing([f'{n:,} {verdict}' for verdict, n in counts], 4)}"
    each = [Text(f"volume {name} is {verdict}", aside and Text(" (", aside, ")")) for name, verdict, aside in verdicts]
    return Text.listing(each) or "no volume of that class exists"


def _suitability(volume: Resource, claim: Resource) -> tuple[str, str | Text]:
    """Returns what keeps a volume from a claim, and the particulars."""
    phase, reference = volume.status.get("phase"), volume.spec.get("claimRef")
    if reference and (reference.get("namespace"), reference.get("name")) != (claim.namespace, claim.name):
        owner = ObjectRef(pvc.CLAIM, reference.get("namespace", ""), reference.get("name", ""))
        return "released but still reserved" if phase == "Released" else "taken", Text("by ", owner)
    if reference and reference.get("uid", "") not in ("", claim.uid):
        return "reserved for an earlier claim of this name", ""
    if pvc.capacity_bytes(volume) < pvc.requested_bytes(claim):
        return "too small", show_amount("storage", pvc.capacity_bytes(volume))
    if not set(claim.spec.get("accessModes", ())) <= set(volume.spec.get("accessModes", ())):
        return "of other access modes", listing(volume.spec.get("accessModes", []))
    if any(volume.spec.get(key) != claim.spec.get(key) for key in ("volumeMode", "volumeAttributesClassName")):
        return "of another volume mode or attributes class", ""
    if not (Selector.parse(claim.spec.get("selector")) or Selector()).matches(volume.labels):
        return "outside the claim's selector", ""
    if volume.terminating or (not reference and phase != "Available"):
        return "not available", ""
    return "suitable", next((f"on {term}" for term in confining_terms(volume)), "")


def _remedies(context: DiagnosisContext, row: int, failure: Failure[VolumeFault]) -> Iterator[Remedy]:
    fault, snapshot, node = failure.fault, context.snapshot, context.node(row)
    if isinstance(fault, OutsideVolumeHosts | ClaimNotOwned):
        return
    claim = snapshot.get(pvc.CLAIM, fault.claim, context.pod.namespace)
    if claim is None:
        if _was_exported(pvc.CLAIM, context) or fault.reason in refusal_of(context.pod):
            yield from _for_missing_claim(context, fault.claim)
    elif not _was_exported(pvc.VOLUME, context) or (pvc.class_name(claim) and not _was_exported(pvc.CLASS, context)):
        return
    elif claim.terminating or claim.status.get("phase") == "Lost" or pvc.is_bound(claim):
        yield _starting_afresh(claim)
    elif pvc.volume_name(claim):
        volume = snapshot.get(pvc.VOLUME, pvc.volume_name(claim))
        yield _binding(claim, volume.name, ()) if volume else _starting_afresh(claim)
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
        volume = _new_volume(context, claim, None)
        provisioner = provisioner_of(storage_class) if storage_class else ""
        yield _binding(claim, volume["metadata"]["name"], [volume], provisioner)
        return
    for released in (found for found in snapshot.all(pvc.VOLUME) if found.status.get("phase") == "Released"):
        reaches = pvc.nodes_in_affinity(pvc.volume_terms(released), context.table)[context.table.row_of[node.name]]
        if reaches and pvc.class_name(released) == name and pvc.capacity_bytes(released) >= size:
            yield _reclaiming(released)
            break
    volume = _new_volume(context, claim, node)
    text = f"provide a volume of {show_amount('storage', size)} and class {name} on {node.name} for claim {claim.name}"
    note = "The volume's path is only an example, and must exist on the node."
    yield Remedy("provide", 6, text, creates=[volume], commands=[piped_in(volume)], disruption=note)


def _provisioning_classes(snapshot: Snapshot) -> list[Resource]:
    """Returns the classes that make a volume wherever the pod lands, the default first."""
    classes = [found for found in snapshot.all(pvc.CLASS) if pvc.waits_for_consumer(found) and provisioner_of(found)]
    return sorted(classes, key=lambda found: "true" not in map(found.annotations.get, DEFAULT_CLASS))


def _respecified(kind: str, cost: float, text: str, claim: Resource, spec: Manifest) -> Remedy:
    command = re_created("pvc", claim.namespace, claim.name, {"spec": spec}, "merge")
    return Remedy(kind, cost, text, [merging(claim, {"spec": spec})], commands=[command], disruption=_EMPTY_CLAIM)


def _starting_afresh(claim: Resource) -> Remedy:
    """Re-creates the claim. It comes with no command, since it must not be done by a careless paste."""
    metadata = {"annotations": {pvc.BIND_COMPLETED: None, pvc.SELECTED_NODE: None}, "deletionTimestamp": None}
    edit = merging(claim, {"metadata": metadata, "spec": {"volumeName": None}, "status": {"phase": "Pending"}})
    loss = f"The pod loses the data on volume {pvc.volume_name(claim)}." if pvc.volume_name(claim) else ""
    return Remedy("afresh", 25 if loss else 5, f"re-create claim {claim.name}, empty", [edit], disruption=loss)


def _binding(claim: Resource, volume: str, creates: Sequence[Manifest], provisioner: str = "") -> Remedy:
    """Binds the claim, as the volume controller does once a volume is there."""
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


def _new_volume(context: DiagnosisContext, claim: Resource, node: Node | None) -> Manifest:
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
    if node and HOSTNAME in node.labels:
        on_node = {"key": HOSTNAME, "operator": "In", "values": [node.labels[HOSTNAME]]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}}
    spec["local" if "nodeAffinity" in spec else "hostPath"] = {"path": f"/mnt/{name}"}
    return {"apiVersion": "v1", "kind": pvc.VOLUME, "metadata": {"name": name}, "spec": spec}


def requirements_for(context: DiagnosisContext, fault: VolumeFault) -> Sequence[Requirement] | None:
    """Returns the labels that would let a new node reach the fault's volume, or None if none would."""
    name = fault.volume if isinstance(fault, VolumeOutOfReach | VolumeInOtherZone) else ""
    volume = context.snapshot.get(pvc.VOLUME, name)
    terms = confining_terms(volume) if volume and "local" not in volume.spec else []
    return terms[0].expressions if terms else None


VOLUME = Stage[VolumeFault](
    "volume",
    30,
    (ClaimFault, OutsideVolumeHosts),
    _describe,
    category=("volume", "Volumes"),
    passing_nodes="can have its volumes",
    obstacle="its volumes",
    distance=100,
)
TOPICS = (Topic(VOLUME, _cause, _remedies, lambda *_: False),)
