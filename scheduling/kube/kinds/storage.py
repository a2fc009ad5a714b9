"""Volumes, claims, storage classes and CSI objects."""

from functools import partial

from scheduling.kube.kinds.kind import Kind, Lookup
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.schema.common import NODE_SELECTOR, SELECTOR, metadata
from scheduling.kube.schema.fields import ListOf, Record
from scheduling.kube.schema.pod import ACCESS_MODES, BETA_STORAGE_CLASS, CLAIM_SPEC, DISKS, VOLUME_MODE
from scheduling.kube.schema.scalars import COUNT, FLAG, QUANTITIES, QUANTITY, TEXT, TEXTS, one_of

DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_VOLUME_SPEC = Record(
    DISKS,
    capacity=QUANTITIES,
    accessModes=ACCESS_MODES,
    storageClassName=TEXT,
    volumeAttributesClassName=TEXT,
    volumeMode=VOLUME_MODE,
    claimRef=Record(namespace=TEXT, name=TEXT, uid=TEXT),
    nodeAffinity=Record(required=NODE_SELECTOR),
    csi=Record(driver=TEXT, volumeHandle=TEXT, needs=("driver", "volumeHandle")),
    local=Record(path=TEXT),
    hostPath=Record(path=TEXT),
)


_TOPOLOGY_TERM = Record(matchLabelExpressions=ListOf(Record(key=TEXT, values=TEXTS, needs=("key", "values"))))


def _default_volume(volume: Manifest, _: Lookup) -> None:
    volume.setdefault("spec", {}).setdefault("volumeMode", "Filesystem")
    volume.setdefault("status", {}).setdefault("phase", "Available")  # the volume controller would set this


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


def _default_class(storage_class: Manifest, _: Lookup) -> None:
    storage_class.setdefault("volumeBindingMode", "Immediate")


_kind = partial(Kind, read_by="volumes")
KINDS = (
    _kind(
        "",
        "PersistentVolume",
        "persistentvolumes",
        Record(metadata=metadata(BETA_STORAGE_CLASS), spec=_VOLUME_SPEC, status=Record(phase=TEXT)),
        namespaced=False,
        set_defaults=_default_volume,
    ),
    _kind(
        "",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        Record(
            metadata=metadata(
                BETA_STORAGE_CLASS, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node"
            ),
            spec=CLAIM_SPEC,
            status=Record(phase=TEXT),
        ),
        set_defaults=_default_claim,
    ),
    _kind(
        "storage.k8s.io",
        "StorageClass",
        "storageclasses",
        Record(
            metadata=metadata(*DEFAULT_CLASS),
            provisioner=TEXT,
            volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
            allowedTopologies=ListOf(_TOPOLOGY_TERM),
            needs=("provisioner",),
        ),
        namespaced=False,
        set_defaults=_default_class,
    ),
    _kind(
        "storage.k8s.io",
        "CSINode",
        "csinodes",
        Record(
            metadata=metadata("storage.alpha.kubernetes.io/migrated-plugins"),
            spec=Record(
                drivers=ListOf(Record(name=TEXT, topologyKeys=TEXTS, allocatable=Record(count=COUNT), needs=("name",)))
            ),
        ),
        namespaced=False,
    ),
    _kind(
        "storage.k8s.io",
        "CSIDriver",
        "csidrivers",
        Record(
            metadata=metadata(),
            spec=Record(attachRequired=FLAG, storageCapacity=FLAG, preventPodSchedulingIfMissing=FLAG),
        ),
        namespaced=False,
    ),
    _kind(
        "storage.k8s.io",
        "CSIStorageCapacity",
        "csistoragecapacities",
        Record(
            metadata=metadata(),
            storageClassName=TEXT,
            nodeTopology=SELECTOR,
            capacity=QUANTITY,
            maximumVolumeSize=QUANTITY,
            needs=("storageClassName",),
        ),
    ),
    _kind(
        "storage.k8s.io",
        "VolumeAttachment",
        "volumeattachments",
        Record(
            metadata=metadata(),
            spec=Record(attacher=TEXT, nodeName=TEXT, source=Record(persistentVolumeName=TEXT)),
            status=Record(attached=FLAG),
        ),
        namespaced=False,
    ),
)
