"""What the API server adds to a new object, as far as a scheduler sees it."""

from collections.abc import Callable, Iterable

import msgspec

from scheduling.kube.errors import InputError, Warn
from scheduling.kube.intake.device_schema import device_requests
from scheduling.kube.intake.fields import FieldError
from scheduling.kube.intake.pod_admission import admit_pod
from scheduling.kube.intake.pod_schema import BETA_STORAGE_CLASS
from scheduling.kube.intake.schemas import DEFAULT_CLASS
from scheduling.kube.intake.trimming import title
from scheduling.kube.manifest import Manifest, Resource, section

Lookup = Callable[[str], Iterable[Resource]]  # the objects of a kind


def admit(manifest: Manifest, lookup: Lookup, warn: Warn | None = None, *, label_keys: bool = True) -> Manifest:
    """A trimmed manifest as the API server would store it. Raises InputError where that would refuse it.
    `label_keys` is whether its release has matchLabelKeys in affinity terms."""
    # Through JSON, since a deep copy would keep two containers sharing what a caller gave to both.
    admitted: Manifest = msgspec.json.decode(msgspec.json.encode(manifest))
    try:
        if manifest["kind"] == "Pod":
            admit_pod(admitted, lookup, lambda text: warn(f"{title(manifest)}: {text}") if warn else None, label_keys)
        else:
            _set_defaults(admitted, lookup)
    except FieldError as error:
        raise InputError(f"{title(manifest)}: {error}") from None
    return admitted


def _set_defaults(manifest: Manifest, lookup: Lookup) -> None:
    match manifest["kind"]:
        case "Namespace":
            manifest["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = manifest["metadata"]["name"]
        case "Node" if capacity := section(manifest, "status", "capacity"):
            manifest["status"]["allocatable"] = manifest["status"].get("allocatable") or dict(capacity)
        case "PersistentVolume":
            manifest.setdefault("spec", {}).setdefault("volumeMode", "Filesystem")
            manifest.setdefault("status", {}).setdefault("phase", "Available")  # as its controller soon has it
        case "PersistentVolumeClaim":
            _default_claim(manifest, lookup)
        case "StorageClass":
            manifest.setdefault("volumeBindingMode", "Immediate")
        case "PriorityClass":
            manifest.setdefault("value", 0)
            manifest.setdefault("preemptionPolicy", "PreemptLowerPriority")
        case "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController" | "Job":
            _default_workload(manifest)
        case "ResourceClaim" | "ResourceClaimTemplate":
            for request in device_requests(manifest):
                for wanted in request.get("firstAvailable") or [request["exactly"]]:
                    if wanted.setdefault("allocationMode", "ExactCount") == "ExactCount":
                        wanted.setdefault("count", 1)


def _default_claim(claim: Manifest, lookup: Lookup) -> None:
    spec = claim.setdefault("spec", {})
    spec.setdefault("volumeMode", "Filesystem")
    claim.setdefault("status", {}).setdefault("phase", "Pending")
    if "storageClassName" in spec or BETA_STORAGE_CLASS in section(claim, "metadata", "annotations"):
        return
    defaults = [found for found in lookup("StorageClass") if "true" in map(found.annotations.get, DEFAULT_CLASS)]
    if defaults:
        by_name = sorted(defaults, key=lambda found: found.name)
        spec["storageClassName"] = max(by_name, key=lambda found: found.metadata.get("creationTimestamp", "~")).name


def _default_workload(workload: Manifest) -> None:
    spec = workload["spec"]
    if workload["kind"] != "Job":
        spec.setdefault("replicas", 1)
    elif "parallelism" not in spec:
        spec["parallelism"] = 1
        spec.setdefault("completions", 1)
    labels = section(spec, "template", "metadata", "labels")
    if workload["kind"] == "ReplicationController" and labels and not spec.get("selector"):
        spec["selector"] = dict(labels)
