"""Devices: what a ResourceClaim asks for, who holds the ones that it could have, and how to get them."""

import dataclasses
from collections.abc import Collection, Iterator
from types import MappingProxyType

import numpy as np
from msgspec import Struct

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import compact
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.eviction import evicting
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.remedy import Edit, Remedy, merging
from scheduling.diagnosis.stages import Description, Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.devices.claims import CLAIM, ClaimUnavailable, allocated_devices, choices_of, claims_of
from scheduling.engine.devices.inventory import device_holders, devices_by_node
from scheduling.engine.plugins.dynamic_resources import (
    INVALID_POOLS_REASON,
    TIMEOUT_REASON,
    AllocatedElsewhere,
    ConflictingClaims,
    DeviceFault,
    TooFewDevices,
    UnknownDeviceClass,
)
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.pod import Pod
from scheduling.text.references import ObjectRef, Piece, Text, quoted
from scheduling.text.words import counted, listing

_TEMPLATE = "ResourceClaimTemplate"
_TITLES = MappingProxyType(
    {"taken": "The devices that it claims are taken", "no-class": "A device class does not exist"}
)


class DeviceFact(Struct):
    claim: str
    text: Text


def _describe(failure: Failure[DeviceFault], pod: Pod, node: NodeWithPods) -> Description:
    invalid = "a resource pool here is invalid" if failure.fault.reason == INVALID_POOLS_REASON else ""
    match fault := failure.fault:
        case AllocatedElsewhere():
            where = listing(fault.terms, joint="or") or "no node"
            return Description(f"claim {fault.claim} already has its devices, on {where}")
        case TooFewDevices():
            found = f"{fault.free} free of {fault.matching} that match" if fault.matching else "none here matches"
            return Description(f"claim {fault.claim} needs {_wanted(fault)}", Text.join("; ", (found, invalid)))
        case ConflictingClaims():
            claims = listing(fault.claims)
            return Description(f"each request of {claims} can be met alone, but not all of them together", invalid)
        case UnknownDeviceClass():
            return Description(f"claim {fault.claim} asks for device class {fault.device_class}, which does not exist")
    if fault.reason == TIMEOUT_REASON:
        return Description("the search for a combination of devices was cut short")
    return Description(quoted(fault.reason))


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    if isinstance(context.failures(row, DEVICES)[0].fault, TooFewDevices):
        row = _best_stocked(context, among, row)
    (text, state), elsewhere = _story(context, row), Text()
    if (passing := ~context.analysis.failed[DEVICES]).any():
        other = context.analysis.closest(1, passing)[0]
        node, rejects = context.node(other), Text("rejects it: ", context.objections(other))
        elsewhere = Text(node, " " if state == "elsewhere" else " has the devices, but ", rejects)
    elif state == "elsewhere" and len(findings := context.findings(DeviceFault)) > 1:
        other = context.analysis.closest(1, next(found.failed for found in findings if not found.failed[row]))[0]
        described = context.describe(context.failures(other, DEVICES)[0], other)
        elsewhere = Text("On ", context.node(other), ", ", described.text)
    key, title = ("device", state), _TITLES.get(state, "Its device claims cannot be met")
    if state not in ("taken", "too-few") or not (holders := _holders(context, row)):
        return Cause.of(key, title, text, elsewhere)
    held = Text("Devices there are held by ", Text.listing(holders))
    if state == "taken" and _outranked(context, row):
        headline = (
            "Pods of lower priority hold the devices that it claims, and kube-scheduler never preempts for devices"
        )
        useless = f"Its priority of {context.pod.shape.priority:,} does nothing here"
        return Cause.of(key, title, headline, text, held, useless, elsewhere)
    return Cause.of(key, title, text, held, elsewhere)


def _holders(context: DiagnosisContext, row: int) -> list[Piece]:
    holders: list[Piece] = []
    for claim in _claims_holding(context, row):
        holders += _users(claim) or (Text("claim ", claim),)
    return holders


def _outranked(context: DiagnosisContext, row: int) -> list[Pod]:
    """Returns the pods of lower priority that hold devices on the node."""
    users = (context.snapshot.pods.get(str(ref)) for claim in _claims_holding(context, row) for ref in _users(claim))
    return [pod for pod in users if pod and pod.shape.priority < context.pod.shape.priority]


def _next_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    row = _best_stocked(context, among, context.analysis.closest(1, among)[0])
    fault = context.failures(row, DEVICES)[0].fault
    if isinstance(fault, TooFewDevices) and fault.matching >= fault.wanted:
        if lower := _outranked(context, row):
            yield Text(
                "If its work can be lost, stop ", Text.listing(lower, joint="or"), " by hand, through its owner."
            )
        claims = [claim for claim in _claims_holding(context, row) if not _users(claim)]
    else:
        claim = _source(context, fault.claim) if isinstance(fault, AllocatedElsewhere) else None
        claims = [claim] if claim and not _users(claim) else []
    if claims:
        yield Text(
            "No pod uses claim ", Text.listing(claims), ". Find out why its devices are not released, or delete it."
        )


def _best_stocked(context: DiagnosisContext, among: Mask, row: int) -> int:
    """Returns the closest of the nodes with the most matching devices that are free."""
    for finding in context.findings(DeviceFault):
        stock = [(f.free, f.matching) if isinstance(f, TooFewDevices) else (0, 0) for f in finding.faults]
        if codes := np.unique(finding.codes[among & finding.failed]).tolist():
            best = max(codes, key=lambda code: stock[code - 1])
            return context.analysis.closest(1, among & (finding.codes == best))[0]
    return row


def _story(context: DiagnosisContext, row: int) -> tuple[Text, str]:
    """Returns the cause's text, and the state for its key."""
    failure = context.failures(row, DEVICES)[0]
    fault, described = failure.fault, context.describe(failure, row).text
    if isinstance(fault, TooFewDevices) and fault.matching:
        text = Text("On the closest node, ", context.node(row), ", ", described)
        return text, "taken" if fault.matching >= fault.wanted else "too-few"
    if isinstance(fault, TooFewDevices):
        return Text(
            f"Claim {fault.claim} needs {_wanted(fault)}, and no suitable node has one that matches"
        ), "no-match"
    if isinstance(fault, UnknownDeviceClass):
        near = _similar_classes(context, fault)
        return described.capitalised() + (f"; there is {near[0]}" if near else ""), "no-class"
    return described.capitalised(), "elsewhere" if isinstance(fault, AllocatedElsewhere) else "unmet"


def device_facts(context: DiagnosisContext) -> Iterator[DeviceFact]:
    try:
        claims = claims_of(context.pod, context.snapshot) if DEVICES in context.analysis.failed else []
    except ClaimUnavailable:
        return
    for claim in claims:
        if devices := [f"{found.get('device')} of pool {found.get('pool')}" for found in allocated_devices(claim)]:
            text = f"Claim {claim.name} already has {listing(devices)}."
        else:
            wanted = [" or ".join(_wish(choice.manifest) for choice in choices) for choices in choices_of(claim)]
            text = f"Claim {claim.name} asks for {listing(wanted)}."
        yield DeviceFact(claim.name, Text(text))


def _wish(request: Manifest) -> str:
    count = "all devices" if request.get("allocationMode") == "All" else counted(request.get("count", 1), "device")
    tests = [selector.get("cel", {}).get("expression", "") for selector in request.get("selectors", ())]
    return f"{count} of class {request.get('deviceClassName')}" + (
        f" where {' && '.join(tests)[:200]}" if tests else ""
    )


def _remedies(context: DiagnosisContext, row: int, failure: Failure[DeviceFault]) -> Iterator[Remedy]:
    fault = failure.fault
    if isinstance(fault, AllocatedElsewhere) and (claim := _source(context, fault.claim)):
        yield from _releasing(context, claim, f"so that claim {claim.name} can move")
    elif isinstance(fault, UnknownDeviceClass) and (claim := _source(context, fault.claim)):
        for near in _similar_classes(context, fault):
            text = f"use device class {near} instead of {fault.device_class}"
            yield _changing("device-class", 1.5, text, claim, fault.request, {"deviceClassName": near})
    elif isinstance(fault, ConflictingClaims):
        for found in filter(None, (_source(context, name) for name in fault.claims)):
            if found.kind == CLAIM and section(found.spec, "devices").get("constraints"):
                patch = {"spec": {"devices": {"constraints": None}}}
                text = f"drop the constraints of {CLAIM} {found.name}"
                yield Remedy(
                    "any-device",
                    12,
                    text,
                    [merging(found, patch)],
                    disruption=f"The {CLAIM} must be re-created by hand.",
                )
        yield from _freeing(context, row, None)
    elif isinstance(fault, TooFewDevices):
        claim = _source(context, fault.claim)
        if claim and fault.matching < fault.wanted and "selectors" in compact(claim.spec):
            text = f"drop the selectors of request {fault.request}"
            yield _changing("any-device", 12, text, claim, fault.request, {"selectors": []})
        if claim and 0 < fault.free < fault.wanted:
            fewer, cost = {"allocationMode": "ExactCount", "count": fault.free}, 21 - 16 * fault.free / fault.wanted
            text = f"ask for {fault.free} instead of {fault.wanted} devices for {fault.request}"
            yield _changing("fewer-devices", cost, text, claim, fault.request, fewer)
        if fault.matching >= fault.wanted:
            yield from _freeing(context, row, fault.device_class)


def _freeing(context: DiagnosisContext, row: int, device_class: str | None) -> Iterator[Remedy]:
    others = [held for held in _claims_holding(context, row) if context.pod.key not in map(str, _users(held))]
    others.sort(key=lambda held: (not _uses_class(held, device_class), -len(allocated_devices(held))))
    for held in others[:3]:
        yield from _releasing(context, held, f"to free devices on {context.node(row).name}")


def _source(context: DiagnosisContext, name: str) -> Resource | None:
    """Returns the claim, or for a pod that is not applied yet, the template that it will be made from."""
    pod = context.pod
    for entry in pod.shape.spec.get("resourceClaims", ()):
        if name == f"{pod.name}-{entry['name']}" and not context.snapshot.get(CLAIM, name, pod.namespace):
            return context.snapshot.get(_TEMPLATE, entry.get("resourceClaimTemplateName", ""), pod.namespace)
    return context.snapshot.get(CLAIM, name, pod.namespace)


def _uses_class(claim: Resource, device_class: str | None) -> bool:
    return any(c.manifest.get("deviceClassName") == device_class for choices in choices_of(claim) for c in choices)


def _releasing(context: DiagnosisContext, claim: Resource, purpose: str) -> Iterator[Remedy]:
    """Evicts the claim's users, since Kubernetes takes its devices back when the last has gone."""
    release = merging(claim, {"status": {"allocation": None, "reservedFor": None}})
    users = [
        pod for ref in _users(claim) if (pod := context.snapshot.pods.get(str(ref))) and pod.key != context.pod.key
    ]
    return (dataclasses.replace(remedy, consequences=[release]) for remedy in evicting(context, users, purpose))


def _changing(kind: str, cost: float, text: str, claim: Resource, request_name: str, fields: Manifest) -> Remedy:
    def apply(manifest: Manifest) -> None:
        spec = manifest["spec"]["spec"] if claim.kind == _TEMPLATE else manifest["spec"]
        for choices in choices_of(dataclasses.replace(claim, manifest={"spec": spec})):
            for choice in (choice for choice in choices if choice.name == request_name):
                choice.manifest.update(fields)

    note = f"The {claim.kind} must be re-created by hand, since its spec cannot change."
    return Remedy(kind, cost, f"{text} in {claim.kind} {claim.name}", [Edit(claim, apply)], disruption=note)


def _stays_on_a_copy(context: DiagnosisContext, row: int, fault: DeviceFault, labels: Collection[str]) -> bool:
    are_only_taken = isinstance(fault, TooFewDevices) and fault.matching >= fault.wanted
    return not (are_only_taken or isinstance(fault, ConflictingClaims))


def _claims_holding(context: DiagnosisContext, row: int) -> list[Resource]:
    holders = device_holders(context.snapshot)
    claims = (holders.get(device.id) for device in devices_by_node(context.snapshot)[row].devices)
    return list({claim.key: claim for claim in claims if claim}.values())


def _users(claim: Resource) -> list[ObjectRef]:
    return [ObjectRef("Pod", claim.namespace, user.get("name", "")) for user in claim.status.get("reservedFor", ())]


def _similar_classes(context: DiagnosisContext, fault: UnknownDeviceClass) -> list[str]:
    return similar(fault.device_class, [found.name for found in context.snapshot.all("DeviceClass")])


def _wanted(fault: TooFewDevices) -> str:
    return f"{counted(fault.wanted, 'device')} of class {fault.device_class}"


DEVICES = Stage(
    "devices",
    120,
    (DeviceFault,),
    _describe,
    category=("device", "Devices"),
    passing_nodes="have the devices that it claims",
    obstacle="devices",
    distance=8,
)
TOPICS = (Topic(DEVICES, _cause, _remedies, _stays_on_a_copy, _next_steps),)
