"""NodeName: a pod that names its node."""

from scheduling.engine.plugin import Check, Cycle, FixedCheck, InTreePlugin
from scheduling.engine.verdict import Fault, where


class OtherNodeName(Fault, frozen=True, kw_only=True):
    node_name: str


class NodeName(InTreePlugin):
    points = ("filter",)

    def pre_filter(self, cycle: Cycle) -> Check:
        if not (wanted := cycle.pod.node_name):
            return FixedCheck(())
        fault = OtherNodeName("node(s) didn't match the requested node name", node_name=wanted)
        return FixedCheck(where(~cycle.snapshot.nodes.named([wanted]), fault))
