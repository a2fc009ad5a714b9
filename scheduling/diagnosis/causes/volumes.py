"""Volumes: the chain from claim to volume to the nodes that can reach it."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from types import MappingProxyType

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.claim_details import contested
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.plugins import node_volume_limits
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.provisioning import allowed_topologies, largest_volumes, provisioner_of
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduling.kube.selectors import NodeTerm, Requirement, Selector
from scheduling.text.words import agreeing, capitalised, counted, listing, sentences, show_amount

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


def volume_cause(case: Case, among: Mask, row: int) -> Cause:
    failure = next((f for f in case.failures(row, Stage.VOLUME) if "claim" in f.fault.data), None)
    fact = claim_fact(case, failure.fault.data["claim"] if failure else case.pod.shape.claims[0].name)
    text, reach = fact["text"], _reach(case, fact["claim"])
    if failure and failure.fault.reason.endswith("(pod is not owner)"):
        text = f"Claim {fact['claim']} has the name that its ephemeral volume needs, but belongs to another pod."
    elif reach.any():
        closest = case.survey.closest(1, reach)[0]
        rejection = f"the closest there, {case.matrix.names[closest]}, rejects it: {objections(case, closest)}"
        text = f"{capitalised(_confined_by(fact))}, and {rejection}."
    return Cause.of(text, "volume", fact["state"], title=_TITLES[fact["state"]])


def attachment_cause(case: Case, among: Mask, row: int) -> Cause:
    failure, name = case.failures(row, Stage.ATTACHMENT)[0], case.matrix.names[row]
    if "claims" in failure.fault.data:
        holders = [
            f"{p.key} on {p.node_name}" for t in contested(failure, case.pod) for p in islice(case.counted_by(t), 2)
        ]
        claims = listing(failure.fault.data["claims"])
        having = f"{listing(holders)} {agreeing(len(holders), 'has', 'have')}" if holders else "another pod has"
        text = f"Claim {claims} is ReadWriteOncePod, and {having} it."
        return Cause.of(text, "volume", "in-use", title="A ReadWriteOncePod claim is in use")
    others = int(np.count_nonzero(among)) - 1
    rest = f"It cannot attach to {counted(others, 'other node')} with room either" if others else ""
    text = sentences(f"On {name}, {case.detail(failure, row)}", rest)
    if failure.fault.reason == node_volume_limits.REASON:
        return Cause.of(text, "volume", "limit", title="Nodes are at their volume limit")
    return Cause.of(text, "volume", "disk", title="A disk is in use on the node")


def confinement(case: Case) -> str:
    """The claim that leaves the fewest nodes."""
    return _confined_by(min(volume_facts(case), key=lambda fact: fact["nodes"]))


def _confined_by(fact: Manifest) -> str:
    if fact["state"] == "bound" and fact["where"]:
        volume = f"volume {fact['volume']} (claim {fact['claim']})"
        return f"{volume} confines it to {fact['where']}, with {counted(fact['nodes'], 'node')}"
    return f"claim {fact['claim']} can get a volume on only {counted(fact['nodes'], 'node')}"


def volume_facts(case: Case) -> Iterator[Manifest]:
    return (claim_fact(case, name) for name in dict.fromkeys(use.name for use in case.pod.shape.claims))


def claim_fact(case: Case, name: str) -> Manifest:
    snapshot, nodes = case.snapshot, int(np.count_nonzero(_reach(case, name)))
    claim = snapshot.get(pvc.CLAIM, name, case.pod.namespace)
    volume = snapshot.get(pvc.VOLUME, pvc.volume_name(claim)) if claim else None
    where = listing([str(term) for term in confining_terms(volume)], joint="or") if volume else ""
    if claim is None:
        state, story = "missing", _absence(case, name)
    elif claim.terminating:
        state, story = "deleted", "is being deleted"
    elif pvc.volume_name(claim) and (volume is None or claim.status.get("phase") == "Lost"):
        state, story = "lost", f"is bound to volume {pvc.volume_name(claim)}, which {_missing(pvc.VOLUME, snapshot)}"
    elif volume and pvc.is_bound(claim):
        reached = f"is confined to {where}: {counted(nodes, 'node') if nodes else 'no node is there'}"
        state, story = "bound", f"is bound to volume {volume.name}, which {reached if where else 'any node can reach'}"
    else:
        state, story = _unbound(claim, snapshot)
    names = {"storageClass": pvc.class_name(claim) if claim else "", "volume": pvc.volume_name(claim) if claim else ""}
    return {"claim": name, "state": state, **names, "where": where, "nodes": nodes, "text": f"Claim {name} {story}."}


def confining_terms(volume: Resource) -> list[NodeTerm]:
    """From its node affinity and its zone labels together."""
    keys = [key for key in (ZONE, BETA_ZONE, REGION, BETA_REGION) if key in volume.labels]
    labelled = tuple(Requirement(key, "In", tuple(volume.labels[key].split("__"))) for key in keys)
    terms = pvc.volume_terms(volume) or ([NodeTerm()] if labelled else [])
    return [NodeTerm(tuple(dict.fromkeys(term.expressions + labelled))) for term in terms]


def _reach(case: Case, claim: str) -> Mask:
    reach = np.ones(case.table.size, np.bool_)
    for finding in case.findings("VolumeBinding") + case.findings("VolumeZone"):
        data = finding.faults[0].data
        if data.get("claim") == claim or "only" in data:
            reach &= ~finding.failed
    return reach


def _missing(kind: str, snapshot: Snapshot) -> str:
    return (
        "does not exist" if kind in snapshot.kinds else f"does not exist, or was not exported (the input has no {kind})"
    )


def _absence(case: Case, name: str) -> str:
    if any(use.ephemeral and use.name == name for use in case.pod.shape.claims):
        return "has not yet been created by the ephemeral volume controller"
    near = similar(name, [claim.name for claim in case.snapshot.all(pvc.CLAIM, case.pod.namespace)])
    return _missing(pvc.CLAIM, case.snapshot) + (f"; its namespace has {near[0]}" if near else "")


def _unbound(claim: Resource, snapshot: Snapshot) -> tuple[str, str]:
    name, storage_class = pvc.class_name(claim), pvc.class_of(claim, snapshot)
    if pvc.volume_name(claim):
        return "unbound", f"names volume {pvc.volume_name(claim)}, but the binding is not complete"
    if not name:
        return "unbound", f"is not bound and has no storage class, so nothing provisions it; {_stock(claim, snapshot)}"
    if storage_class is None:
        classes = [other.name for other in snapshot.all(pvc.CLASS)]
        known = f"; there is {listing(similar(name, classes) or classes)}" if classes else ""
        return "unbound", f"is not bound, and its storage class {name} {_missing(pvc.CLASS, snapshot)}{known}"
    provisioner, size = provisioner_of(storage_class), show_amount("storage", pvc.requested_bytes(claim))
    if not pvc.waits_for_consumer(storage_class):
        why = f"{provisioner} has not made its volume" if provisioner else _stock(claim, snapshot)
        return "unbound", f"is not bound: class {name} binds before scheduling, and {why}"
    if selected := claim.annotations.get(pvc.SELECTED_NODE):
        gone = "" if snapshot.nodes.get(selected) else ", which no longer exists"
        return "waiting", f"is being provisioned for node {selected}{gone}"
    story = f"needs {size} of class {name}, which "
    if not provisioner:
        return "waiting", f"{story}has no provisioner; {_stock(claim, snapshot)}"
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


def _stock(claim: Resource, snapshot: Snapshot) -> str:
    """The existing volumes of the claim's class, by what is wrong with them."""
    name = pvc.class_name(claim)
    volumes = snapshot.memo(
        ("volumes of class", name),
        (pvc.VOLUME,),
        lambda: [v for v in snapshot.all(pvc.VOLUME) if pvc.class_name(v) == name],
    )
    if not volumes:
        return "no volume of that class exists"
    if len(volumes) <= 2:
        return listing([f"volume {volume.name} is {_objection(volume, claim)}" for volume in volumes])
    objections_made = Counter(_objection(volume, claim).partition(" (")[0] for volume in volumes)
    return (
        f"of its {len(volumes):,} volumes: {listing([f'{n:,} {why}' for why, n in objections_made.most_common()], 4)}"
    )


def _objection(volume: Resource, claim: Resource) -> str:
    phase, reference = volume.status.get("phase"), volume.spec.get("claimRef")
    if reference and (reference.get("namespace"), reference.get("name")) != (claim.namespace, claim.name):
        owner = f"{reference.get('namespace')}/{reference.get('name')}"
        return f"{'released but still reserved' if phase == 'Released' else 'taken'} (by {owner})"
    if reference and reference.get("uid", "") not in ("", claim.uid):
        return "reserved for an earlier claim of this name"
    if pvc.capacity_bytes(volume) < pvc.requested_bytes(claim):
        return f"too small ({show_amount('storage', pvc.capacity_bytes(volume))})"
    if not set(claim.spec.get("accessModes", ())) <= set(volume.spec.get("accessModes", ())):
        return f"of other access modes ({listing(volume.spec.get('accessModes', []))})"
    if any(volume.spec.get(key) != claim.spec.get(key) for key in ("volumeMode", "volumeAttributesClassName")):
        return "of another volume mode or attributes class"
    if not (Selector.parse(claim.spec.get("selector")) or Selector()).matches(volume.labels):
        return "outside the claim's selector"
    if volume.terminating or (not reference and phase != "Available"):
        return "not available"
    terms = confining_terms(volume)
    return f"suitable (on {terms[0]})" if terms else "suitable"
