"""NodeUnschedulable: cordoned nodes."""

from operator import attrgetter

import numpy as np

from scheduling.engine.plugin import Check, Cycle, FixedCheck, InTreePlugin
from scheduling.engine.verdict import Fault, where
from scheduling.kube.taints import CORDON, untolerated


class Cordoned(Fault, frozen=True):
    """The node is marked unschedulable."""


class NodeUnschedulable(InTreePlugin):
    points = ("filter",)

    def pre_filter(self, cycle: Cycle) -> Check:
        table, tolerations = cycle.snapshot.nodes, cycle.pod.shape.tolerations

        def build() -> Check:
            if not untolerated([CORDON], tolerations):
                return FixedCheck(())
            cordoned = table.column("unschedulable", attrgetter("unschedulable"), False).map(bool, np.bool_)
            return FixedCheck(where(cordoned, Cordoned("node(s) were unschedulable")))

        return table.memo((self.name, tolerations), build)
