"""The failures of the volume and device plugins, in words and numbers."""

from collections.abc import Sequence

from scheduling.diagnosis.host import Host
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins import dynamic_resources, node_volume_limits, volume_binding, volume_restrictions
from scheduling.engine.plugins.volume_restrictions import ClaimUses, DiskHolders, exclusive_disks
from scheduling.engine.tally import Tally
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.text.words import counted, listing, show_amount

Described = tuple[str, Manifest]  # the detail, and what to add to the fault's data


def describe_volume(failure: Failure, pod: Pod, host: Host) -> Described:
    reason, data, operands = failure.fault.reason, failure.fault.data, failure.operands
    if reason == node_volume_limits.REASON:
        attached = f"{data['driver']} has {operands['used']:,} of {counted(operands['limit'], 'volume')} attached"
        users = sorted((other for other in host.pods if other.shape.claims), key=lambda other: -len(other.shape.claims))
        return _with_holders(f"{attached}, and the pod needs {operands['new']} more", "; volumes are used by", users)
    if reason == volume_restrictions.DISK_REASON:
        holders = [other for other in host.pods if any(t.amount(other.shape) for t in contested(failure, pod))]
        return _with_holders(f"{data['source']} disk {data['disk']} is in use here", " by", holders)
    if "claims" in data:
        holders = [other for other in host.pods if any(t.amount(other.shape) for t in contested(failure, pod))]
        return _with_holders(f"claim {listing(data['claims'])} is ReadWriteOncePod and in use", " by", holders)
    claim = f"claim {data.get('claim')}"
    if "terms" in data:
        return f"{claim} is bound to volume {data['volume']}, which needs {_either(data['terms'])}", {}
    if "label" in data:
        here = host.label(data["label"])
        where = f"volume {data['volume']} is in {data['label']}={_either(data['values'])}"
        return f"{claim}'s {where}" + (f", and the node is in {here}" if here else ""), {"here": here}
    if "selectedNode" in data:
        return f"{claim} is already being provisioned for {data['selectedNode']}", {}
    if reason == volume_binding.NO_SPACE_REASON:
        largest = operands["largest"]
        offer = "reports no capacity" if largest < 0 else f"offers at most {show_amount('storage', largest)}"
        return f"{claim} needs {show_amount('storage', data['requested'])}, and {data['storageClass']} {offer} here", {}
    if reason == volume_binding.NO_VOLUME_REASON:
        limit = (
            f"provisions only in {_either(data['allowedTopologies'])}" if data["provisioner"] else "has no provisioner"
        )
        wanted = f"no free volume of {show_amount('storage', data['requested'])} reaches this node"
        return f"{wanted} for {claim}, and class {data['storageClass']} {limit}", {}
    return _about_claim(reason, data), {}


def describe_device(failure: Failure, pod: Pod, host: Host) -> Described:
    reason, data = failure.fault.reason, failure.fault.data
    if reason == dynamic_resources.ELSEWHERE_REASON:
        return f"claim {data['claim']} already has its devices, on {_either(data['terms'])}", {}
    if reason == dynamic_resources.TIMEOUT_REASON:
        return "the search for a combination of devices was cut short", {}
    invalid = "; a resource pool here is invalid" if reason == dynamic_resources.INVALID_POOLS_REASON else ""
    if "wanted" in data:
        wanted = f"claim {data['claim']} needs {counted(data['wanted'], 'device')} of class {data['deviceClass']}"
        found = f"{data['free']} free of {data['matching']} that match" if data["matching"] else "none here matches"
        return f"{wanted}; {found}{invalid}", {}
    if "claims" in data:
        return f"each request of {listing(data['claims'])} can be met alone, but not all of them together{invalid}", {}
    if "deviceClass" in data:
        return f"claim {data['claim']} asks for device class {data['deviceClass']}, which does not exist", {}
    return reason, {}


def contested(failure: Failure, pod: Pod) -> list[Tally]:
    """The pods that hold the disk or the claims of a VolumeRestrictions failure."""
    data = failure.fault.data
    if "claims" in data:
        return [ClaimUses(frozenset(data["claims"]), pod.namespace)]
    return [DiskHolders(disk) for disk in exclusive_disks(pod.shape) if disk.name == data.get("disk")]


def _about_claim(reason: str, data: Manifest) -> str:
    """For the reasons that stand on every node."""
    claim, volume, storage_class = f"claim {data.get('claim')}", data.get("volume"), data.get("storageClass")
    if "storageClass" in data and not volume:
        if not storage_class:
            return f"{claim} is not bound, and names no storage class"
        if data.get("classExists") is False or reason.startswith("storageclass"):
            return f"{claim} is not bound, and its storage class {storage_class} does not exist"
        return f"{claim} is not bound, and class {storage_class} binds before scheduling"
    if reason == volume_binding.UNBOUND_REASON:
        return f"{claim} names volume {volume}, but the binding is not complete"
    if volume:
        return f"{claim} is bound to volume {volume}, which does not exist"
    for ending, state in (("not found", "does not exist"), ("being deleted", "is being deleted")):
        if reason.endswith(ending):
            return f"{claim} {state}"
    return f"{claim} has not been created yet" if reason.startswith("waiting") else f"{claim} belongs to another pod"


def _either(alternatives: Sequence[str]) -> str:
    return listing(alternatives, joint="or") or "no node"


def _with_holders(detail: str, joint: str, holders: Sequence[Pod]) -> Described:
    names = [holder.key for holder in holders]
    return detail + (f"{joint} {listing(names)}" if names else ""), {"holders": [{"pod": name} for name in names[:3]]}
