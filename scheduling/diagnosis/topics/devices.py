"""Devices: what a ResourceClaim asks for, who holds the ones that it could have, and how to get them."""

import dataclasses
from collections.abc import Collection, Iterator
from types import MappingProxyType

import numpy as np
from msgspec import Struct

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import compact, kubectl
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.remedy import Edit, Remedy, merging
from scheduling.diagnosis.stages import Stage
from scheduling.diagnosis.topics.device_holders import claims_in_the_way, freeing, releasing, users_of
from scheduling.diagnosis.topics.device_wording import describe, obstacle, supply, wanted, wish
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.devices.claims import CLAIM, ClaimUnavailable, allocated_devices, choices_of, claims_of
from scheduling.engine.devices.faults import (
    AllocatedElsewhere,
    CapacityNotOffered,
    CapacityTaken,
    ConflictingClaims,
    DeviceFault,
    MissedAllocation,
    SkippedPool,
    TaintedDevices,
    TooFewCounters,
    TooFewDevices,
    UnknownDeviceClass,
    UnusableDevices,
)
from scheduling.engine.devices.matching import TAINT_RULE
from scheduling.engine.verdict import Fault
from scheduling.kube.manifest import Manifest, Resource, merge_patch, section
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import thousandths
from scheduling.text.references import Piece, Text, with_command
from scheduling.text.words import listing

_TEMPLATE = "ResourceClaimTemplate"
_TITLES = MappingProxyType(
    {
        "taken": "The devices that it claims are taken",
        "no-class": "A device class does not exist",
        "tainted": "The devices that it claims are tainted",
        "pool": "A pool of devices is incomplete or invalid",
    }
)


class DeviceFact(Struct):
    claim: str
    text: Text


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
    fault = context.failures(row, DEVICES)[0].fault
    story = _shortage(context, row, fault) if isinstance(fault, UnusableDevices) else [text]
    is_held = isinstance(fault, TooFewDevices) and (not isinstance(fault, UnusableDevices) or fault.usable > fault.free)
    if not is_held or not (holders := _holders(context, row)):
        return Cause.of(key, title, *story, elsewhere)
    held = Text("Devices there are held by ", Text.listing(holders))
    if state == "taken" and _outranked(context, row):
        headline = (
            "Pods of lower priority hold the devices that it claims, and kube-scheduler never preempts for devices"
        )
        useless = f"Its priority of {context.pod.shape.priority:,} does nothing here"
        return Cause.of(key, title, headline, *story, held, useless, elsewhere)
    return Cause.of(key, title, *story, held, elsewhere)


def _shortage(context: DiagnosisContext, row: int, fault: UnusableDevices) -> list[Text]:
    """Returns several sentences, so that the first is short enough for a headline and still names the shortage."""
    lead = Text(f"Claim {fault.claim} cannot be met on ", context.node(row), ": ")
    counts = Text(f"It needs {wanted(fault)}, and on that node, the closest, {supply(fault)}")
    if fault.are_only_taken and not isinstance(fault, CapacityTaken | TooFewCounters):
        return [Text(lead, "the devices that it could use are taken"), counts, Text(f"Besides, {obstacle(fault)}")]
    return [Text(lead, obstacle(fault)), counts]


def _holders(context: DiagnosisContext, row: int) -> list[Piece]:
    holders: list[Piece] = []
    for claim in _claims_holding(context, row):
        holders += users_of(claim) or (Text("claim ", claim),)
    return list({str(holder): holder for holder in holders}.values())


def _outranked(context: DiagnosisContext, row: int) -> list[Pod]:
    """Returns the pods of lower priority that hold devices on the node."""
    users = (context.snapshot.pods.get(str(ref)) for claim in _claims_holding(context, row) for ref in users_of(claim))
    return list({pod.key: pod for pod in users if pod and pod.shape.priority < context.pod.shape.priority}.values())


def _next_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    row = _best_stocked(context, among, context.analysis.closest(1, among)[0])
    fault = context.failures(row, DEVICES)[0].fault
    if isinstance(fault, TaintedDevices):
        yield from _about_taints(fault)
    elif isinstance(fault, SkippedPool):
        yield f"Check the driver that publishes pool {fault.pool}: kube-scheduler skips all of that pool's devices."
    elif isinstance(fault, MissedAllocation):
        yield "Upgrade kube-scheduler: the known bugs in its search for devices are fixed in 1.37."
    if isinstance(fault, TooFewDevices) and fault.are_only_taken:
        if lower := _outranked(context, row):
            yield Text(
                "If its work can be lost, stop ", Text.listing(lower, joint="or"), " by hand, through its owner."
            )
        claims = [claim for claim in _claims_holding(context, row) if not users_of(claim)]
    else:
        claim = _source(context, fault.claim) if isinstance(fault, AllocatedElsewhere) else None
        claims = [claim] if claim and not users_of(claim) else []
    if claims:
        yield Text(
            "No pod uses claim ", Text.listing(claims), ". Find out why its devices are not released, or delete it."
        )


def _about_taints(fault: TaintedDevices) -> Iterator[Piece]:
    """A device's taint usually tells of a fault or of maintenance, so no fix removes or tolerates it."""
    if fault.rules:
        command = kubectl("delete", "devicetaintrule", *fault.rules[:3])
        yield with_command(
            f"Find out why {TAINT_RULE} {listing(fault.rules)} was made. Once the devices are sound: ", command
        )
    else:
        yield "The device's driver publishes that taint, and takes it away. Look at the device's health and its logs."
    yield f"If the pod can work with such a device, give request {fault.request} of its claim a toleration."


def _best_stocked(context: DiagnosisContext, among: Mask, row: int) -> int:
    """Returns the closest of the nodes with the most matching devices that are free."""
    for finding in context.findings(DeviceFault):
        stock = list(map(_stock, finding.faults))
        if codes := np.unique(finding.codes[among & finding.failed]).tolist():
            best = max(codes, key=lambda code: stock[code - 1])
            return context.analysis.closest(1, among & (finding.codes == best))[0]
    return row


def _stock(fault: Fault) -> tuple[int, bool, float, int]:
    if not isinstance(fault, TooFewDevices):
        return 0, False, 0, 0
    part = 0.0
    if isinstance(fault, CapacityTaken | TooFewCounters):
        part = thousandths(fault.left) / (thousandths(fault.needed) or 1)
    elif isinstance(fault, CapacityNotOffered):
        part = thousandths(fault.most or "0") / (thousandths(fault.requested) or 1)
    elif isinstance(fault, TaintedDevices | SkippedPool) and not fault.are_only_taken:
        part = 1.0  # its devices are of the right kind
    return fault.free, fault.are_only_taken, part, fault.matching


def _story(context: DiagnosisContext, row: int) -> tuple[Text, str]:
    """Returns the cause's text, and the state for its key."""
    failure = context.failures(row, DEVICES)[0]
    fault, described = failure.fault, context.describe(failure, row).text
    if isinstance(fault, TooFewDevices) and fault.matching:
        text = Text("On the closest node, ", context.node(row), ", ", described)
        if isinstance(fault, TaintedDevices | SkippedPool) and not fault.are_only_taken:
            return text, "tainted" if isinstance(fault, TaintedDevices) else "pool"
        return text, "taken" if fault.are_only_taken else "too-few"
    if isinstance(fault, TooFewDevices):
        return Text(f"Claim {fault.claim} needs {wanted(fault)}, and no suitable node has one that matches"), "no-match"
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
            wishes = [" or ".join(map(wish, choices)) for choices in choices_of(claim)]
            text = f"Claim {claim.name} asks for {listing(wishes)}."
        yield DeviceFact(claim.name, Text(text))


def _remedies(context: DiagnosisContext, row: int, failure: Failure[DeviceFault]) -> Iterator[Remedy]:
    fault = failure.fault
    if isinstance(fault, AllocatedElsewhere) and (claim := _source(context, fault.claim)):
        yield from releasing(context, [claim], f"so that claim {claim.name} can move")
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
        yield from freeing(context, row)
    elif isinstance(fault, TooFewDevices):
        claim = _source(context, fault.claim)
        if claim and fault.matching < fault.wanted and "selectors" in compact(claim.spec):
            text = f"drop the selectors of request {fault.request}"
            yield _changing("any-device", 12, text, claim, fault.request, {"selectors": []})
        if claim and 0 < fault.free < fault.wanted:
            fewer, cost = {"allocationMode": "ExactCount", "count": fault.free}, 21 - 16 * fault.free / fault.wanted
            text = f"ask for {fault.free} instead of {fault.wanted} devices for {fault.request}"
            yield _changing("fewer-devices", cost, text, claim, fault.request, fewer)
        if claim and isinstance(fault, CapacityTaken | CapacityNotOffered) and fault.most:
            yield _smaller_share(claim, fault)
        if fault.are_only_taken:
            yield from freeing(context, row)


def _smaller_share(claim: Resource, fault: CapacityTaken | CapacityNotOffered) -> Remedy:
    before = fault.needed if isinstance(fault, CapacityTaken) and not fault.requested else fault.requested
    amount = (fault.most_now or fault.most) if isinstance(fault, CapacityNotOffered) else fault.most
    cost = 21 - 16 * thousandths(amount) / thousandths(before)
    text = f"ask for {amount} instead of {before} {fault.capacity} for {fault.request}"
    smaller = {"capacity": {"requests": {fault.capacity: amount}}}
    return _changing("smaller-share", cost, text, claim, fault.request, smaller)


def _source(context: DiagnosisContext, name: str) -> Resource | None:
    """Returns the claim, or for a pod that is not applied yet, the template that it will be made from."""
    pod = context.pod
    for entry in pod.shape.spec.get("resourceClaims", ()):
        if name == f"{pod.name}-{entry['name']}" and not context.snapshot.get(CLAIM, name, pod.namespace):
            return context.snapshot.get(_TEMPLATE, entry.get("resourceClaimTemplateName", ""), pod.namespace)
    return context.snapshot.get(CLAIM, name, pod.namespace)


def _changing(kind: str, cost: float, text: str, claim: Resource, request_name: str, fields: Manifest) -> Remedy:
    def apply(manifest: Manifest) -> None:
        spec = manifest["spec"]["spec"] if claim.kind == _TEMPLATE else manifest["spec"]
        for choices in choices_of(dataclasses.replace(claim, manifest={"spec": spec})):
            for choice in (choice for choice in choices if choice.name == request_name):
                choice.manifest.update(merge_patch(choice.manifest, fields))

    note = f"The {claim.kind} must be re-created by hand, since its spec cannot change."
    return Remedy(kind, cost, f"{text} in {claim.kind} {claim.name}", [Edit(claim, apply)], disruption=note)


def _stays_on_a_copy(context: DiagnosisContext, row: int, fault: DeviceFault, labels: Collection[str]) -> bool:
    if isinstance(fault, TaintedDevices) and fault.rules:
        return False  # a rule may name only this node's pool
    are_only_taken = isinstance(fault, TooFewDevices) and fault.are_only_taken
    return not (are_only_taken or isinstance(fault, ConflictingClaims))


def _claims_holding(context: DiagnosisContext, row: int) -> list[Resource]:
    return claims_in_the_way(context, row, context.failures(row, DEVICES)[0].fault)


def _similar_classes(context: DiagnosisContext, fault: UnknownDeviceClass) -> list[str]:
    return similar(fault.device_class, [found.name for found in context.snapshot.all("DeviceClass")])


DEVICES = Stage(
    "devices",
    120,
    (DeviceFault,),
    describe,
    category=("device", "Devices"),
    passing_nodes="have the devices that it claims",
    obstacle="devices",
    distance=8,
)
TOPICS = (Topic(DEVICES, _cause, _remedies, _stays_on_a_copy, _next_steps),)
