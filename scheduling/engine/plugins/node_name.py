"""NodeName: a pod that names its node."""

from scheduling.engine.plugin import Check, Cycle, FixedCheck, InTreePlugin
from scheduling.engine.verdict import Fault, where


class NodeName(InTreePlugin):
    points = ("filter",)

    def pre_filter(self, cycle: Cycle) -> Check:
        if not (wanted := cycle.pod.node_name):
            return FixedCheck(())
        fault = Fault("node(s) didn't match the requested node name", data={"nodeName": wanted})
        return FixedCheck(where(~cycle.snapshot.nodes.named([wanted]), fault))
