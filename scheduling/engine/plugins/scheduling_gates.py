"""SchedulingGates: a pod with gates is not attempted."""

from scheduling.engine.plugin import InTreePlugin
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod


class SchedulingGates(InTreePlugin):
    points = ("preEnqueue",)

    def pre_enqueue(self, pod: Pod, snapshot: Snapshot) -> str | None:
        gates = [gate.get("name", "") for gate in pod.shape.spec.get("schedulingGates", ())]
        return f"waiting for scheduling gates: [{' '.join(gates)}]" if gates else None
