"""Devices: what a ResourceClaim asks for, and who holds the ones that it could have."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.devices.claims import ClaimUnavailable, allocated_devices, choices_of, claims_of
from scheduling.engine.devices.inventory import device_holders, devices_by_node
from scheduling.kube.manifest import Manifest, Resource
from scheduling.text.words import capitalised, counted, listing, sentences

_TITLES = MappingProxyType(
    {"taken": "The devices that it claims are taken", "no-class": "A device class does not exist"}
)


def device_cause(case: Case, among: Mask, row: int) -> Cause:
    if "wanted" in case.failures(row, Stage.DEVICES)[0].fault.data:
        row = _best_stocked(case, among, row)
    text, state = _story(case, row)
    if (passing := ~case.survey.failed[Stage.DEVICES]).any():
        other = case.survey.closest(1, passing)[0]
        name, against = case.matrix.names[other], objections(case, other)
        if state == "elsewhere":
            text += f", and {name} rejects it: {against}"
        elif state == "no-match":
            text += f"; {name} has, but rejects it: {against}"
        else:
            text = sentences(text, f"{name} has the devices, but rejects it: {against}")
    elif state == "elsewhere" and len(findings := case.findings("DynamicResources")) > 1:
        other = case.survey.closest(1, next(found.failed for found in findings if not found.failed[row]))[0]
        text += f", and on {case.matrix.names[other]}, {case.detail(case.failures(other, Stage.DEVICES)[0], other)}"
    return Cause.of(sentences(text), "device", state, title=_TITLES.get(state, "Its device claims cannot be met"))


def _best_stocked(case: Case, among: Mask, row: int) -> int:
    """The closest of the nodes with the most matching devices that are free."""
    for finding in case.findings("DynamicResources"):
        stock = {code: (f.data.get("free", 0), f.data.get("matching", 0)) for code, f in enumerate(finding.faults, 1)}
        if codes := np.unique(finding.codes[among & finding.failed]).tolist():
            return case.survey.closest(1, among & (finding.codes == max(codes, key=stock.__getitem__)))[0]
    return row


def _story(case: Case, row: int) -> tuple[str, str]:
    """The text, and the state for the cause's key."""
    failure = case.failures(row, Stage.DEVICES)[0]
    data, detail = failure.fault.data, case.detail(failure, row)
    if data.get("matching"):
        text = f"On the closest node, {case.matrix.names[row]}, {detail}"
        if holders := [key for claim in claims_holding(case, row) for key in users_of(claim) or [f"claim {claim.key}"]]:
            text += f"; devices there are held by {listing(holders)}"
        return text, "taken" if data["matching"] >= data["wanted"] else "too-few"
    if "wanted" in data:
        wanted = f"{counted(data['wanted'], 'device')} of class {data['deviceClass']}"
        return f"Claim {data['claim']} needs {wanted}, and no suitable node has one that matches", "no-match"
    if "deviceClass" in data:
        near = similar(data["deviceClass"], [found.name for found in case.snapshot.all("DeviceClass")])
        return capitalised(detail) + (f"; there is {near[0]}" if near else ""), "no-class"
    return capitalised(detail), "elsewhere" if "terms" in data else "unmet"


def device_facts(case: Case) -> Iterator[Manifest]:
    try:
        claims = claims_of(case.pod, case.snapshot) if Stage.DEVICES in case.survey.failed else []
    except ClaimUnavailable:
        return
    for claim in claims:
        if devices := [f"{found.get('device')} of pool {found.get('pool')}" for found in allocated_devices(claim)]:
            text = f"Claim {claim.name} already has {listing(devices)}."
        else:
            wanted = [" or ".join(_wish(choice.manifest) for choice in choices) for choices in choices_of(claim)]
            text = f"Claim {claim.name} asks for {listing(wanted)}."
        yield {"claim": claim.name, "text": text}


def claims_holding(case: Case, row: int) -> list[Resource]:
    holders = device_holders(case.snapshot)
    claims = (holders.get(device.id) for device in devices_by_node(case.snapshot)[row].devices)
    return list({claim.key: claim for claim in claims if claim}.values())


def users_of(claim: Resource) -> list[str]:
    return [f"{claim.namespace}/{entry.get('name')}" for entry in claim.status.get("reservedFor", ())]


def _wish(request: Manifest) -> str:
    count = "all devices" if request.get("allocationMode") == "All" else counted(request.get("count", 1), "device")
    tests = [selector.get("cel", {}).get("expression", "") for selector in request.get("selectors", ())]
    return f"{count} of class {request.get('deviceClassName')}" + (
        f" where {' && '.join(tests)[:200]}" if tests else ""
    )
