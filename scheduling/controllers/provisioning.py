"""Binding the claims that Kubernetes binds before scheduling, which would otherwise hold every new pod back."""

from collections.abc import Iterable

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.quantity import thousandths
from scheduling.kube.schema.pod import BETA_STORAGE_CLASS
from scheduling.kube.selectors import Selector

NO_PROVISIONER = "kubernetes.io/no-provisioner"


def available_volumes(snapshot: Snapshot) -> dict[str, Resource]:
    """Returns the Available PersistentVolumes by name, the smallest first."""
    available = (volume for volume in snapshot.all("PersistentVolume") if volume.status.get("phase") == "Available")
    return {volume.name: volume for volume in sorted(available, key=lambda v: _size(section(v.spec, "capacity")))}


def bind_claim(snapshot: Snapshot, claim: Resource, available: Iterable[Resource]) -> list[Resource]:
    """Returns the volume and the claim once bound, or [] if the claim is bound, waits for a pod or cannot bind."""
    if claim.status.get("phase") == "Bound" or "pv.kubernetes.io/bind-completed" in claim.annotations:
        return []
    class_name = claim.annotations.get(BETA_STORAGE_CLASS) or str(claim.spec.get("storageClassName", ""))
    storage_class = snapshot.get("StorageClass", class_name)
    if name := claim.spec.get("volumeName"):
        volume = snapshot.get("PersistentVolume", name)
        volume = volume if volume and _is_free_for(volume, claim) else None
    elif storage_class and storage_class.manifest.get("volumeBindingMode") == "WaitForFirstConsumer":
        return []
    else:
        volume = _first_match(available, claim, class_name) or (storage_class and _provisioned(claim, storage_class))
    if not volume:
        return []
    reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}
    bound = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "status": {"phase": "Bound"}}
    return [
        volume.patched({"spec": {"claimRef": reference}, "status": {"phase": "Bound"}}),
        claim.patched(bound | {"spec": {"volumeName": volume.name}}),
    ]


def _size(quantities: Manifest) -> int:
    return thousandths(quantities.get("storage", "0"))


def _is_free_for(volume: Resource, claim: Resource) -> bool:
    holder = section(volume.spec, "claimRef")
    return not holder or (holder.get("namespace"), holder.get("name")) == (claim.namespace, claim.name)


def _first_match(available: Iterable[Resource], claim: Resource, class_name: str) -> Resource | None:
    selector = Selector.parse(claim.spec.get("selector")) or Selector()
    matches = (
        volume
        for volume in available
        if _is_free_for(volume, claim)
        and volume.spec.get("storageClassName", "") == class_name
        and volume.spec.get("volumeMode") == claim.spec.get("volumeMode")
        and set(claim.spec.get("accessModes", ())) <= set(volume.spec.get("accessModes", ()))
        and _size(section(volume.spec, "capacity")) >= _size(section(claim.spec, "resources", "requests"))
        and selector.matches(volume.labels)
    )
    return next(matches, None)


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
