"""The three forms in which a Kubernetes object is held. Each has `kind`, `namespace`, `name`, `uid`, `key`,
`labels` and `manifest`."""

from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod, PodParser

KubeObject = Node | Pod | Resource


def parse_object(manifest: Manifest, pods: PodParser | None = None) -> KubeObject:
    """Parses a trimmed, defaulted manifest. Pods share shapes when they come through the same parser."""
    kind = "" if "/" in manifest.get("apiVersion", "") else manifest["kind"]  # other groups have a Node too
    if kind == "Pod":
        return (pods or PodParser()).parse(manifest)
    return Node.parse(manifest) if kind == "Node" else Resource.parse(manifest)
