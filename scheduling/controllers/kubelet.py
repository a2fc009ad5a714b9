"""The checks that a kubelet makes of a pod which names its node, and so has passed no scheduler."""

from scheduling.controllers.admission.refusal import Refusal
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.taints import untolerated

_FILTERS = ("NodeResourcesFit", "NodeAffinity", "NodePorts")  # in the kubelet's order


def kubelet_refusal(pod: Pod, snapshot: Snapshot, default: Scheduler) -> Refusal | None:
    """`default` has the default profile, whose filters a kubelet shares. The refusal is in those filters' words."""
    if (row := snapshot.nodes.row_of.get(pod.node_name)) is None:
        return Refusal("Kubelet", pod.node_name, "there is no such node")
    columns = {column.plugin: column.findings for column in default.filter(pod.unplaced(), snapshot).matrix.filters}
    findings = (finding for plugin in _FILTERS for finding in columns.get(plugin, ()) if finding.failed[row])
    reasons = [finding.faults[finding.codes[row] - 1].reason for finding in findings]
    taints = untolerated(snapshot.nodes.nodes[row].taints, pod.shape.tolerations)
    reasons += [f"it does not tolerate {taint}" for taint in taints if taint.effect == "NoExecute"]
    return Refusal("Kubelet", pod.node_name, reasons[0]) if reasons else None
