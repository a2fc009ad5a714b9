"""The ways in which a pod's claims can fail, shared by the volume plugins."""

from scheduling.engine.verdict import Fault, OnlyNodes


class OutsideVolumeHosts(OnlyNodes, frozen=True):
    """The pod's volumes are on other nodes."""


class ClaimFault(Fault, frozen=True, kw_only=True):
    claim: str


class ClaimNotFound(ClaimFault, frozen=True):
    """No claim has this name."""


class ClaimNotCreated(ClaimFault, frozen=True):
    """The ephemeral volume controller has yet to make it."""


class ClaimBeingDeleted(ClaimFault, frozen=True):
    """It has a deletion timestamp."""


class ClaimNotOwned(ClaimFault, frozen=True):
    """It has the name that an ephemeral volume needs, but belongs to another pod."""


class VolumeNotFound(ClaimFault, frozen=True, kw_only=True):
    volume: str


class VolumeOutOfReach(ClaimFault, frozen=True, kw_only=True):
    volume: str
    terms: list[str]


class VolumeInOtherZone(ClaimFault, frozen=True, kw_only=True):
    volume: str
    label: str
    values: list[str]


class ZoneUnknown(ClaimFault, frozen=True, kw_only=True):
    """VolumeZone finds no volume behind the claim, and none will be made for the pod."""

    volume: str
    storage_class: str


class StorageClassNotFound(ZoneUnknown, frozen=True):
    """That is because its class does not exist."""


class ClaimUnbound(ClaimFault, frozen=True, kw_only=True):
    """It must be bound before the pod is scheduled."""

    storage_class: str
    requested: int
    volume: str
    class_exists: bool


class ProvisioningElsewhere(ClaimFault, frozen=True, kw_only=True):
    storage_class: str
    requested: int
    selected_node: str


class NoVolume(ClaimFault, frozen=True, kw_only=True):
    """No volume can be found or made here. Where capacity is what lacks, the operand is `largest`."""

    storage_class: str
    requested: int
    provisioner: str
    allowed_topologies: list[str]
    suitable_volumes: int


def claim_not_found(name: str) -> ClaimNotFound:
    return ClaimNotFound(f'persistentvolumeclaim "{name}" not found', claim=name)
