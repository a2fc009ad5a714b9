"""The three forms in which a Kubernetes object is held. Each has `kind`, `namespace`, `name`, `uid`, `key`,
`labels` and `manifest`."""

from collections.abc import Sequence

from msgspec import Struct

from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod, PodParser

KubeObject = Node | Pod | Resource


class Update(Struct, frozen=True):
    """Objects to add or replace, and objects to remove. One that is in both lists is put."""

    put: Sequence[KubeObject] = ()
    remove: Sequence[KubeObject] = ()


def parse_object(manifest: Manifest, pods: PodParser | None = None) -> KubeObject:
    """Parses a trimmed, defaulted manifest. Pods share shapes when they come through the same parser."""
    kind = "" if "/" in manifest.get("apiVersion", "") else manifest["kind"]  # other groups have a Node too
    if kind == "Pod":
        return (pods or PodParser()).parse(manifest)
    return Node.parse(manifest) if kind == "Node" else Resource.parse(manifest)
