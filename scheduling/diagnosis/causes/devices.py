"""Devices: what a ResourceClaim asks for, and who holds the ones that it could have."""

from collections.abc import Iterator

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.stages import Stage
from scheduling.diagnosis.words import capitalised, counted, listing, sentences
from scheduling.engine.arrays import Mask
from scheduling.engine.devices.claims import ClaimUnavailable, allocated_devices, choices_of, claims_of
from scheduling.engine.devices.inventory import device_holders, devices_by_node
from scheduling.kube.manifest import Manifest, Resource


def device_cause(case: Case, among: Mask, row: int) -> Cause:
    """Tells of the node with the most matching devices, even if another filter has already rejected it."""
    failure = case.failures(row, Stage.DEVICES)[0]
    for finding in case.findings("DynamicResources"):
        promise = [(fault.data.get("free", 0), fault.data.get("matching", 0)) for fault in finding.faults]
        codes = np.unique(finding.codes[among & finding.failed]).tolist()
        if "wanted" in failure.fault.data and codes:
            best = max(codes, key=lambda code: promise[code - 1])
            row = case.survey.closest(1, among & (finding.codes == best))[0]
            failure = case.failures(row, Stage.DEVICES)[0]
            break
    data, detail, name = failure.fault.data, case.detail(failure, row), case.matrix.names[row]
    elsewhere = ""
    if (passing := ~case.survey.failed[Stage.DEVICES]).any():
        other = case.survey.closest(1, passing)[0]
        elsewhere = f"{case.matrix.names[other]} has the devices, but rejects it: {objections(case, other)}"
    if data.get("matching"):
        holders = [key for claim in claims_holding(case, row) for key in users_of(claim) or [f"claim {claim.key}"]]
        text = f"On the closest node, {name}, {detail}" + (
            f"; devices there are held by {listing(holders)}" if holders else ""
        )
        state = "taken" if data["matching"] >= data["wanted"] else "too-few"
    elif "wanted" in data:
        wanted = f"{counted(data['wanted'], 'device')} of class {data['deviceClass']}"
        text, state = f"Claim {data['claim']} needs {wanted}, and no suitable node has one that matches", "no-match"
    elif "deviceClass" in data:
        near = similar(data["deviceClass"], [found.name for found in case.snapshot.all("DeviceClass")])
        text, state = capitalised(detail) + (f"; there is {near[0]}" if near else ""), "no-class"
    else:
        text, state = capitalised(detail), "elsewhere" if "terms" in data else "unmet"
    titles = {"taken": "The devices that it claims are taken", "no-class": "A device class does not exist"}
    return Cause.of(
        sentences(text, elsewhere), "device", state, title=titles.get(state, "Its device claims cannot be met")
    )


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
