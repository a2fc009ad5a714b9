"""Where a DaemonSet runs, and what its controller adds to each pod."""

from scheduling.kube.manifest import Manifest, merge_patch, section
from scheduling.kube.node import Node
from scheduling.kube.placement import REQUIRED, NodeRules
from scheduling.kube.pod import Pod, node_pin
from scheduling.kube.taints import Toleration, untolerated

_TOLERATED = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


def node_or_pin(pod: Pod) -> str:
    """Returns the name of the node that the pod is on or is pinned to, or ""."""
    return pod.node_name or str((pod.extras or {}).get("pin", ""))


def with_daemon_tolerations(spec: Manifest) -> Manifest:
    tolerated = (*_TOLERATED, ("network-unavailable", "NoSchedule")) if spec.get("hostNetwork") else _TOLERATED
    added = [{"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect} for key, effect in tolerated]
    replaced = set(map(Toleration.parse, added))
    kept = [entry for entry in spec.get("tolerations", ()) if Toleration.parse(entry) not in replaced]
    return spec | {"tolerations": kept + added}


def pinned_to(spec: Manifest, node_name: str) -> Manifest:
    return merge_patch(spec, {"affinity": {"nodeAffinity": {REQUIRED: node_pin(node_name)}}})


class DaemonRules:
    """Decides which nodes a DaemonSet runs on, from the pod spec of its template."""

    def __init__(self, spec: Manifest) -> None:
        self._only_on = spec.get("nodeName", "")
        self._rules = NodeRules.parse(section(spec, "nodeSelector"), section(spec, "affinity", "nodeAffinity"))
        self._tolerations = tuple(map(Toleration.parse, with_daemon_tolerations(spec)["tolerations"]))

    def starts_on(self, node: Node) -> bool:
        return self._allows(node, ("NoSchedule", "NoExecute"))

    def stays_on(self, node: Node) -> bool:
        return self._allows(node, ("NoExecute",))

    def _allows(self, node: Node, effects: tuple[str, ...]) -> bool:
        return (
            self._only_on in ("", node.name)
            and self._rules.matches(node.name, node.labels)
            and not any(taint.effect in effects for taint in untolerated(node.taints, self._tolerations))
        )
