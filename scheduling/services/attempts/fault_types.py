"""Gives a stored fault its class back."""

from collections.abc import Iterator
from functools import cache
from types import MappingProxyType
from typing import Any

from msgspec import ValidationError, convert, structs

from scheduling.discovery import modules_in
from scheduling.engine.verdict import Fault
from scheduling.services.attempts.packing import damaged

# Formats 1 and 2 name no class. There it is the first of these whose fields are exactly the fault's data, and whose
# words, if any, are in the plugin's name or in kube-scheduler's reason.
_UNTAGGED = MappingProxyType(
    {"Cordoned": "NodeUnschedulable", "DeviceFault": "DynamicResources", "ConflictingClaims": "DynamicResources"}
    | {"NotTheNamedNode": "NodeAffinity", "OutsideVolumeHosts": "VolumeBinding", "ClaimNotOwned": "is not owner"}
    | {"ClaimNotCreated": "waiting for ephemeral", "ClaimBeingDeleted": "being deleted"}
    | {"StorageClassNotFound": "storageclass.storage.k8s.io"}
    | dict.fromkeys(("Insufficient", "UntoleratedTaints", "PortTaken", "MissingFeatures", "OtherNodeName"), "")
    | dict.fromkeys(("UnmetSelector", "UnmetTerms", "UnmetTerm", "MissingTopologyLabel", "TooMuchSkew"), "")
    | dict.fromkeys(("ClaimNotFound", "ClaimUnbound", "VolumeNotFound", "VolumeOutOfReach", "VolumeInOtherZone"), "")
    | dict.fromkeys(("ZoneUnknown", "NoVolume", "ProvisioningElsewhere", "TooManyVolumes", "DiskInUse"), "")
    | dict.fromkeys(("ClaimsInUse", "UnknownDeviceClass", "TooFewDevices", "AllocatedElsewhere", "OnlyNodes"), "")
    | dict.fromkeys(("Conflict", "OtherHost", "LabelPresence", "LabelValue", "Fault"), "")
)


def stored_fault(name: str, plugin: str, reason: str, unresolvable: bool, data: dict[str, Any], detail: str) -> Fault:
    """Raises DamagedRecord if the data does not suit the class of that name."""
    fields = {**data, "reason": reason, "unresolvable": unresolvable, "detail": detail}
    said = "" if detail else reason  # an extender may say anything
    suitable = (each for each, words in _untagged_with(frozenset(fields)) if words == plugin or words in said)
    try:
        return convert(fields, _classes()[name or next(suitable, "")])
    except (KeyError, ValidationError):
        raise damaged(f"a verdict of {plugin} has an unknown form") from None


@cache
def _classes() -> dict[str, type[Fault]]:
    for package in ("scheduling.engine.plugins", "scheduling.engine.plugins.classic"):
        modules_in(package)  # defines every class of fault

    def family(parent: type[Fault]) -> Iterator[type[Fault]]:
        yield parent
        yield from (member for child in parent.__subclasses__() for member in family(child))

    return {member.__name__: member for member in family(Fault)}


@cache
def _untagged_with(fields: frozenset[str]) -> list[tuple[str, str]]:
    named = {name: {field.encode_name for field in structs.fields(_classes()[name])} for name in _UNTAGGED}
    return [(name, words) for name, words in _UNTAGGED.items() if named[name] == fields]
