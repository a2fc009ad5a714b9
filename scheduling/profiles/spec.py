"""Which scheduler to run, as a value that can be stored beside its attempts."""

import hashlib
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.profiles.documents import scheduler_document

BASELINES = ("random", "round-robin", "first-fit")
PROVIDERS = ("DefaultProvider", "ClusterAutoscalerProvider")
ALGORITHMS = (*BASELINES, "classic", *PROVIDERS)


@dataclass(frozen=True, slots=True)
class SchedulerSpec:
    document: Manifest | None = None  # a KubeSchedulerConfiguration or a Policy
    algorithm: str | None = None
    ignore_unknown_plugins: bool = False
    stored_as: str = ""  # the stored profile that it came from, if any
    version: int = 0

    @classmethod
    def of(
        cls, document: Any = None, algorithm: str | None = None, ignore_unknown_plugins: bool = False
    ) -> "SchedulerSpec":
        """Builds a spec. `document` is a configuration or a Policy, or a ConfigMap or List that holds one."""
        if algorithm and algorithm not in ALGORITHMS:
            raise InputError(f"{algorithm[:60]!r} is not an algorithm; choose from {', '.join(ALGORITHMS)}")
        return cls(
            None if document is None else scheduler_document(document), algorithm or None, ignore_unknown_plugins
        )

    @classmethod
    def from_json(cls, data: Manifest) -> "SchedulerSpec":
        return cls(**data)

    def to_json(self) -> Manifest:
        return asdict(self)

    @property
    def digest(self) -> str:
        return hashlib.blake2b(msgspec.json.encode(self, order="sorted"), digest_size=16).hexdigest()

    @property
    def title(self) -> str:
        if self.stored_as:
            return f"{self.stored_as}, version {self.version}"
        return self.algorithm or (self.document["kind"] if self.document else "default")
