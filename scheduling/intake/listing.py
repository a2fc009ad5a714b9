"""The undecoded documents and streamed lists that a file is read as."""

from collections.abc import Iterable
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec import Struct

from scheduling.kube.manifest import Manifest

# The lists of a kube-scheduler-simulator snapshot. Their items may name no kind.
SNAPSHOT_LISTS = MappingProxyType(
    {
        "nodes": "NodeList",
        "pods": "PodList",
        "pvs": "PersistentVolumeList",
        "pvcs": "PersistentVolumeClaimList",
        "storageClasses": "StorageClassList",
        "priorityClasses": "PriorityClassList",
        "namespaces": "NamespaceList",
    }
)
SNAPSHOT_CONFIGURATION = "schedulerConfig"


class StreamedList(NamedTuple):
    """A list that is read item by item. kubectl writes `items` before `kind`, so `head`, which holds the
    list's other fields, is complete only once the items have been used up."""

    items: Iterable[Any]
    head: Manifest
    all_namespaces: bool = False  # known to be so, whatever the items show


class JsonText(Struct, gc=False):
    """Well-formed JSON, left undecoded so that only the wanted fields need be built."""

    data: bytes


def snapshot_parts(document: Manifest) -> list[StreamedList | Manifest]:
    """Returns the lists and configuration of a kube-scheduler-simulator snapshot, or [] for other documents."""
    lists = {key: document[key] or [] for key in SNAPSHOT_LISTS if key in document}
    if "kind" in document or not lists.keys() >= {"nodes", "pods"}:
        return []
    if not all(isinstance(items, list) and all(isinstance(i, dict) for i in items) for items in lists.values()):
        return []
    parts: list[StreamedList | Manifest] = [
        StreamedList(items, {"kind": SNAPSHOT_LISTS[k]}, True) for k, items in lists.items()
    ]
    return [*parts, {"kind": "KubeSchedulerConfiguration"}] if document.get(SNAPSHOT_CONFIGURATION) else parts
