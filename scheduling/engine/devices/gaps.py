"""Sentences for "not evaluated", about device fields that are visible in the input and are not modelled."""

from collections.abc import Iterator, Sequence

from scheduling.engine.devices.claims import choices_of
from scheduling.engine.devices.inventory import SLICE, Device
from scheduling.engine.devices.matching import TAINT_RULE, Matcher
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds.devices import LIST_ATTRIBUTES, NODE_RESOURCE_FIELDS
from scheduling.kube.manifest import Resource, section
from scheduling.kube.quantity import thousandths
from scheduling.text.words import listing


def node_resource_gaps(snapshot: Snapshot) -> list[str]:
    """Such devices bear on every pod, since the claims of others then take a node's CPU or memory."""

    def build() -> list[str]:
        devices = (device for piece in snapshot.all(SLICE) for device in piece.spec.get("devices", ()))
        fields = {field for device in devices for field in NODE_RESOURCE_FIELDS if device.get(field)}
        return [f"The node resources that claimed devices take ({field}) are not counted." for field in sorted(fields)]

    return snapshot.memo("devices with node resources", (SLICE,), build)


def claim_gaps(claims: Sequence[Resource], matcher: Matcher, snapshot: Snapshot, release: Release) -> Iterator[str]:
    """Yields what was left out or assumed for these unallocated claims, once the matcher has seen every node."""
    requests = [(claim, request.manifest) for claim in claims for choices in choices_of(claim) for request in choices]
    if any(request.get("derivedAttributes") for _, request in requests):
        yield "A request's derivedAttributes: its constraints saw only the attributes that drivers publish."
    known = snapshot.memo("device gaps", (SLICE,), dict[Device, tuple[str, ...]])
    known |= {device: tuple(_device_gaps(device)) for device in matcher.met if device not in known}
    yield from sorted({gap for device in matcher.met for gap in known[device]})
    if matcher.rules_met and not release.device_taint_rules:
        rules = f"{TAINT_RULE} {listing(sorted(matcher.rules_met))}"
        yield f"Feature gates: {rules} was applied, though taint rules are off by default before 1.37."
    # An object from a cluster shows that the gate is on, since the API server would have dropped the field.
    is_unproven = not release.extended_devices and not any(device.is_shared for device in matcher.met)
    if is_unproven and any(request.get("capacity") and not claim.uid for claim, request in requests):
        yield "Feature gates: capacity requests were applied, though they are off by default before 1.36."


def _device_gaps(device: Device) -> Iterator[str]:
    manifest = device.manifest
    if manifest.get("bindingConditions"):
        yield "A device's bindingConditions: the pod is bound only once its driver reports them as met."
    if any(use.get("compatibilityGroups") for use in manifest.get("consumesCounters", ())):
        yield "The compatibilityGroups of partitions: only their counters were checked."
    if any(not LIST_ATTRIBUTES.keys().isdisjoint(value) for value in section(manifest, "attributes").values()):
        yield "Device attributes that are lists: constraints compared them as whole values, and not as sets."
    for capacity in section(manifest, "capacity").values():
        span = section(capacity, "requestPolicy", "validRange")
        if "step" in span and any(thousandths(amount) % 1000 for amount in span.values()):
            yield "A validRange in fractions: requests were rounded exactly, and kube-scheduler may use whole units."
