"""NodeDeclaredFeatures: pods that need something of the kubelet."""

from collections.abc import Iterator

from scheduling.engine.plugin import Check, Cycle, FixedCheck, InTreePlugin
from scheduling.engine.verdict import Fault, by_category
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.node import Node

REASON = "node(s) didn't match Pod's required features"


class MissingFeatures(Fault, frozen=True, kw_only=True):
    features: list[str]


class NodeDeclaredFeatures(InTreePlugin):
    points = ("preFilter", "filter")

    def pre_filter(self, cycle: Cycle) -> Check | None:
        needed = tuple(_features_needed(cycle.pod.shape.spec))
        if not needed:
            return None
        return FixedCheck(
            by_category(
                cycle.snapshot.nodes.column("declared features", _declared, tuple[str, ...]()),
                lambda declared: tuple(feature for feature in needed if feature not in declared) or None,
                lambda missing: MissingFeatures(REASON, features=list(missing)),
            )
        )


def _declared(node: Node) -> tuple[str, ...]:
    return tuple(section(node.manifest, "status").get("declaredFeatures", ()))


def _features_needed(spec: Manifest) -> Iterator[str]:
    containers = (*spec.get("containers", ()), *spec.get("initContainers", ()))
    if any(
        rule.get("action") == "RestartAllContainers" for c in containers for rule in c.get("restartPolicyRules", ())
    ):
        yield "RestartAllContainersOnContainerExits"
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        yield "UserNamespacesHostNetworkSupport"
