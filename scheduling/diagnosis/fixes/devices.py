"""Remedies for ResourceClaims: free the devices, ask for fewer, or name the right class."""

import dataclasses
from collections.abc import Iterator

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.causes.devices import claims_holding, users_of
from scheduling.diagnosis.fixes.eviction import evicting
from scheduling.diagnosis.fixes.remedy import Edit, Remedy, compact, kubectl, merging
from scheduling.diagnosis.near_misses import similar
from scheduling.engine.attempt import Failure
from scheduling.engine.devices.claims import CLAIM, allocated_devices, choices_of
from scheduling.kube.manifest import Manifest, Resource, section

_TEMPLATE = "ResourceClaimTemplate"


def device_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    data = failure.fault.data
    claim = _source(case, data.get("claim", ""))
    if "terms" in data and claim:
        yield from _releasing(case, claim, f"so that claim {claim.name} can move")
    elif "deviceClass" in data and "wanted" not in data and claim:
        for near in similar(data["deviceClass"], [found.name for found in case.snapshot.all("DeviceClass")]):
            text = f"use device class {near} instead of {data['deviceClass']}"
            yield _changing("device-class", 1.5, text, claim, data["request"], {"deviceClassName": near})
    elif "wanted" in data or "claims" in data:
        yield from _loosening(case, claim, data)
        if claim and 0 < data["free"] < data["wanted"]:
            fewer = {"allocationMode": "ExactCount", "count": data["free"]}
            text, cost = (
                f"ask for {data['free']} instead of {data['wanted']} devices for {data['request']}",
                5 + 16 * (1 - data["free"] / data["wanted"]),
            )
            yield _changing("fewer-devices", cost, text, claim, data["request"], fewer)
        if data.get("matching", 0) >= data.get("wanted", 0):
            others = [held for held in claims_holding(case, row) if case.pod.key not in users_of(held)]
            others.sort(
                key=lambda held: (not _uses_class(held, data.get("deviceClass")), -len(allocated_devices(held)))
            )
            for held in others[:3]:
                yield from _releasing(case, held, f"to free devices on {case.matrix.names[row]}")


def _loosening(case: Case, claim: Resource | None, data: Manifest) -> Iterator[Remedy]:
    if claim and data["matching"] < data["wanted"] and "selectors" in compact(claim.spec):
        text = f"drop the selectors of request {data['request']}"
        yield _changing("any-device", 12, text, claim, data["request"], {"selectors": []})
    for found in filter(None, (_source(case, name) for name in data.get("claims", ()))):
        if found.kind == CLAIM and section(found.spec, "devices").get("constraints"):
            edit = merging(found, {"spec": {"devices": {"constraints": None}}})
            text = f"drop the constraints of {CLAIM} {found.name}"
            yield Remedy("any-device", 12, text, [edit], disruption=f"The {CLAIM} must be re-created.")


def _source(case: Case, name: str) -> Resource | None:
    """The claim, or for a pod that is not applied yet, the template that it will be made from."""
    pod = case.pod
    for entry in pod.shape.spec.get("resourceClaims", ()):
        if name == f"{pod.name}-{entry['name']}" and not case.snapshot.get(CLAIM, name, pod.namespace):
            return case.snapshot.get(_TEMPLATE, entry.get("resourceClaimTemplateName", ""), pod.namespace)
    return case.snapshot.get(CLAIM, name, pod.namespace)


def _uses_class(claim: Resource, device_class: str | None) -> bool:
    return any(c.manifest.get("deviceClassName") == device_class for choices in choices_of(claim) for c in choices)


def _releasing(case: Case, claim: Resource, purpose: str) -> Iterator[Remedy]:
    """Kubernetes takes a claim's devices back when its last pod has gone."""
    release = merging(claim, {"status": {"allocation": None, "reservedFor": None}})
    users = [pod for key in users_of(claim) if key != case.pod.key and (pod := case.snapshot.pods.get(key))]
    if users:
        yield from (dataclasses.replace(remedy, edits=[release]) for remedy in evicting(case, users, purpose))
    else:
        command = kubectl("describe", "resourceclaim", claim.name, namespace=claim.namespace)
        text = f"release the devices of claim {claim.key}, which no running pod uses, {purpose}"
        yield Remedy("release", 3, text, [release], commands=[command])


def _changing(kind: str, cost: float, text: str, claim: Resource, request_name: str, fields: Manifest) -> Remedy:
    def apply(manifest: Manifest) -> None:
        spec = manifest["spec"]["spec"] if claim.kind == _TEMPLATE else manifest["spec"]
        for choices in choices_of(dataclasses.replace(claim, manifest={"spec": spec})):
            for choice in (choice for choice in choices if choice.name == request_name):
                choice.manifest.update(fields)

    note = f"The {claim.kind} must be re-created, since its spec cannot change."
    return Remedy(kind, cost, f"{text} in {claim.kind} {claim.name}", [Edit(claim, apply)], disruption=note)
