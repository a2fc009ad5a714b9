"""Binding the claims that Kubernetes binds before scheduling, which would otherwise hold every new pod back."""

from collections.abc import Iterable

from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes.claims import BIND_COMPLETED, capacity_bytes, class_name, class_of, waits_for_consumer
from scheduling.engine.volumes.matching import suitable_among
from scheduling.kube.manifest import Manifest, Resource, section

NO_PROVISIONER = "kubernetes.io/no-provisioner"


def available_volumes(snapshot: Snapshot) -> dict[str, Resource]:
    """Returns the Available PersistentVolumes by name, the smallest first."""
    available = (volume for volume in snapshot.all("PersistentVolume") if volume.status.get("phase") == "Available")
    return {volume.name: volume for volume in sorted(available, key=capacity_bytes)}


def bind_claim(snapshot: Snapshot, claim: Resource, available: Iterable[Resource]) -> list[Resource]:
    """Returns the volume and the claim once bound, or [] if the claim is bound, waits for a pod or cannot bind."""
    if claim.status.get("phase") == "Bound" or BIND_COMPLETED in claim.annotations:
        return []
    storage_class = class_of(claim, snapshot)
    if name := claim.spec.get("volumeName"):
        volume = snapshot.get("PersistentVolume", name)
        volume = volume if volume and _is_free_for(volume, claim) else None
    elif waits_for_consumer(storage_class):
        return []
    else:
        of_class = ((capacity_bytes(each), each) for each in available if class_name(each) == class_name(claim))
        volume = next(suitable_among(claim, of_class), None) or (storage_class and _provisioned(claim, storage_class))
    if not volume:
        return []
    reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    bound = {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "status": {"phase": "Bound"}}
    return [
        volume.patched({"spec": {"claimRef": reference}, "status": {"phase": "Bound"}}),
        claim.patched(bound | {"spec": {"volumeName": volume.name}}),
    ]


def _is_free_for(volume: Resource, claim: Resource) -> bool:
    holder = section(volume.spec, "claimRef")
    return not holder or (holder.get("namespace"), holder.get("name")) == (claim.namespace, claim.name)


def _provisioned(claim: Resource, storage_class: Resource) -> Resource | None:
    provisioner = storage_class.manifest["provisioner"]
    if provisioner == NO_PROVISIONER:
        return None
    name = f"pvc-{claim.uid or claim.namespace + '-' + claim.name}"
    spec: Manifest = {
        "storageClassName": storage_class.name,
        "capacity": section(claim.spec, "resources", "requests"),
        "accessModes": claim.spec.get("accessModes", []),
        "volumeMode": claim.spec.get("volumeMode", "Filesystem"),
        "csi": {"driver": provisioner, "volumeHandle": name},
    }
    if terms := [
        {"matchExpressions": [wanted | {"operator": "In"} for wanted in term.get("matchLabelExpressions", ())]}
        for term in storage_class.manifest.get("allowedTopologies", ())
    ]:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return Resource.parse({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
