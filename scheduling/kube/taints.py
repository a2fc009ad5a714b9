"""Taints and tolerations."""

from collections.abc import Iterable

from msgspec import Struct

from scheduling.kube.manifest import Manifest


class Taint(Struct, frozen=True, order=True):
    key: str
    value: str
    effect: str

    @classmethod
    def parse(cls, manifest: Manifest) -> "Taint":
        return cls(manifest.get("key", ""), manifest.get("value", ""), manifest.get("effect", ""))

    @property
    def blocks(self) -> bool:
        return self.effect in ("NoSchedule", "NoExecute")

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Struct, frozen=True, cache_hash=True):
    key: str
    operator: str
    value: str
    effect: str

    @classmethod
    def parse(cls, manifest: Manifest) -> "Toleration":
        get = manifest.get
        return cls(get("key", ""), get("operator") or "Equal", get("value", ""), get("effect", ""))

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value))
        )


CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(toleration.tolerates(taint) for toleration in tolerations)]
