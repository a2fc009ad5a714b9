"""Kubernetes objects as plain JSON, and the kinds that are kept that way."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

Manifest = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Resource:
    """Any object but a node or a pod. Its manifest is shared, so it is never edited in place."""

    kind: str
    namespace: str
    name: str
    uid: str
    manifest: Manifest

    @classmethod
    def parse(cls, manifest: Manifest) -> "Resource":
        metadata = manifest["metadata"]
        return cls(manifest["kind"], metadata.get("namespace", ""), metadata["name"], metadata.get("uid", ""), manifest)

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
    """The mapping at a path, empty where any step is absent."""
    for key in path:
        manifest = manifest.get(key) or {}
    return manifest


def merge_patch(target: Manifest, patch: Manifest) -> Manifest:
    """A JSON merge patch (RFC 7386) applied to a copy, which shares the parts that stay."""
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
