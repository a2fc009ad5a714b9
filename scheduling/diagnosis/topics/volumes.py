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
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.attachments import ATTACHMENT
from scheduling.diagnosis.topics.claims import claim_remedies, claim_steps, needs_default_class
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.snapshot import Snapshot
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
from scheduling.engine.volumes.volume_table import volumes_of_class
from scheduling.kube.manifest import Resource
from scheduling.kube.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import NodeTerm, Requirement, Selector
from scheduling.text.references import Break, ObjectRef, Piece, Text
from scheduling.text.words import capitalised, counted, listing, show_amount

VolumeFault = ClaimFault | OutsideVolumeHosts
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
        rejects = Text("The closest there, ", context.node(closest), ", rejects it: ", context.objections(closest))
        text = Text(
            capitalised(_confined_by(fact)),
            f", and {'it cannot' if fact.nodes == 1 else 'none can'} take the pod",
            Break(),
            rejects,
        )
    return Cause.of(("volume", fact.state), _TITLES[fact.state], *text.items())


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
    return [structs.replace(fact, text=Text.sentences(*fact.text.items())) for fact in facts]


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
        if needs_default_class(claim, snapshot):
            return "unbound", "names no StorageClass, and none is marked default, so nothing provisions it"
        return "unbound", _with_stock("names no StorageClass, so nothing provisions it", claim, snapshot)
    if storage_class is None:
        classes = [other.name for other in snapshot.all(pvc.CLASS)]
        known = f"; there is {listing(similar(name, classes) or classes)}" if classes else ""
        return "unbound", f"is not bound, and its storage class {name} {_missing(pvc.CLASS, snapshot)}{known}"
    provisioner, size = provisioner_of(storage_class), show_amount("storage", pvc.requested_bytes(claim))
    if not pvc.waits_for_consumer(storage_class):
        story = f"is not bound: class {name} binds before scheduling, and "
        if provisioner:
            return "unbound", f"{story}{provisioner} has not made its volume"
        return "unbound", _with_stock(f"{story}has no provisioner", claim, snapshot)
    if selected := claim.annotations.get(pvc.SELECTED_NODE):
        gone = "" if snapshot.nodes.get(selected) else ", which no longer exists"
        return "waiting", f"is being provisioned for node {selected}{gone}"
    story = f"needs {size} of class {name}, which "
    if not provisioner:
        return "waiting", _with_stock(f"{story}has no provisioner", claim, snapshot)
    terms = [str(term) for term in allowed_topologies(storage_class)]
    story += f"provisions only in {listing(terms, joint='or')}" if terms else f"is provisioned by {provisioner}"
    if (largest := largest_volumes(storage_class, snapshot)) is not None:
        most = int(largest.max(initial=-1))
        story += (
            f", whose CSIStorageCapacity reports room for at most {show_amount('storage', most)}"
            if most >= 0
            else ", but no CSIStorageCapacity reports room"
        )
    return "waiting", story


def _with_stock(story: str, claim: Resource, snapshot: Snapshot) -> Text:
    return Text(story, Break(), Text(_stock(claim, snapshot)).capitalised())


def _stock(claim: Resource, snapshot: Snapshot) -> Piece:
    """Returns a clause on the existing volumes of the claim's class, by what is wrong with them."""
    table = volumes_of_class(pvc.class_name(claim), snapshot)
    if table.size > 2:
        counts: Counter[str] = Counter()
        for volume, alike in table.samples_for(claim):
            counts[_suitability(volume, claim)[0]] += alike
        tallies = [f"{count:,} {verdict}" for verdict, count in counts.most_common()]
        return f"of its {table.size:,} volumes: {listing(tallies, 4)}"
    verdicts = [(volume.name, *_suitability(volume, claim)) for volume in sorted(table.volumes, key=lambda v: v.name)]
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


def _next_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    failures = context.failures(context.analysis.closest(1, among)[0], VOLUME)
    for name in dict.fromkeys(each.fault.claim for each in failures if isinstance(each.fault, ClaimFault)):
        if claim := context.snapshot.get(pvc.CLAIM, name, context.pod.namespace):
            yield from claim_steps(claim, context.snapshot, context.analysis.decisive is VOLUME)
        elif context.snapshot.knows(pvc.CLAIM):
            yield f"If claim {name} once held data, restore it from a backup, or bind it to its old volume."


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
TOPICS = (Topic(VOLUME, _cause, claim_remedies, lambda *_: False, _next_steps),)
