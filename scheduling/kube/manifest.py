"""Helpers for Kubernetes objects as plain JSON, and `Resource`, which wraps one."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

Manifest = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    """Any object but a node or a pod. Its manifest is shared, so it is never edited in place."""

    kind: str  # as `qualified_kind` gives it
    namespace: str
    name: str
    uid: str
    manifest: Manifest

    @classmethod
    def parse(cls, manifest: Manifest) -> "Resource":
        metadata = manifest["metadata"]
        kind = qualified_kind(group_of(manifest.get("apiVersion")), manifest["kind"])
        return cls(kind, metadata.get("namespace", ""), metadata["name"], metadata.get("uid", ""), manifest)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def metadata(self) -> Manifest:
        return section(self.manifest, "metadata")

    @property
    def labels(self) -> dict[str, str]:
        return section(self.manifest, "metadata", "labels")

    @property
    def annotations(self) -> dict[str, str]:
        return section(self.manifest, "metadata", "annotations")

    @property
    def spec(self) -> Manifest:
        return section(self.manifest, "spec")

    @property
    def status(self) -> Manifest:
        return section(self.manifest, "status")

    @property
    def terminating(self) -> bool:
        return "deletionTimestamp" in self.metadata

    def patched(self, patch: Manifest) -> "Resource":
        return Resource.parse(merge_patch(self.manifest, patch))


def section(manifest: Manifest, *path: str) -> Manifest:
    """Returns the mapping at a path, or an empty one if any key on the path is absent."""
    for key in path:
        manifest = manifest.get(key) or {}
    return manifest


def merge_patch(target: Manifest, patch: Manifest) -> Manifest:
    """Applies a JSON merge patch (RFC 7386) and returns a copy that shares the unchanged parts."""
    merged = dict(target)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            old = merged.get(key)
            merged[key] = merge_patch(old if isinstance(old, dict) else {}, value)
        else:
            merged[key] = value
    return merged


def epoch_seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def stamp(time: datetime) -> str:
    """Formats a time in UTC as Kubernetes does, so that it sorts among an object's timestamps."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def group_of(api_version: object) -> str:
    return api_version.rpartition("/")[0] if isinstance(api_version, str) else ""


def qualified_kind(group: str, kind: str) -> str:
    """Adds the group of a custom resource, as in `Job.batch.volcano.sh`. Kubernetes' own kinds go without."""
    return f"{kind}.{group}" if is_custom(group) else kind


def is_custom(group: str) -> bool:
    return "." in group and not group.endswith(".k8s.io")
