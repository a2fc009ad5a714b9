"""Whether a node is in service, and if not, why it takes no new pods."""

from collections.abc import Iterable
from types import MappingProxyType
from typing import Literal, get_args

from scheduling.kube.known_taints import known_taint
from scheduling.kube.taints import CORDON, Taint

NodeState = Literal["unreachable", "not-ready", "unhealthy", "leaving", "cordoned", "starting", "schedulable"]
NODE_STATES: tuple[NodeState, ...] = get_args(NodeState)  # the worst first
OUT_OF_SERVICE = NODE_STATES[:-1]
_BY_KEY = MappingProxyType[str, NodeState](
    {
        "node.kubernetes.io/unreachable": "unreachable",
        "node.kubernetes.io/not-ready": "not-ready",
        CORDON.key: "cordoned",
    }
)
_BY_PHASE = MappingProxyType[str, NodeState]({"condition": "unhealthy", "shut-down": "leaving", "start-up": "starting"})


def node_states(unschedulable: bool, taints: Iterable[Taint]) -> tuple[NodeState, ...]:
    """Returns the states that apply, the worst first. A taint that only reserves a node leaves it schedulable."""
    found = {"cordoned" if unschedulable else None}
    for taint in taints:
        if taint.blocks and (known := known_taint(taint.key)):
            found.add(_BY_KEY.get(taint.key) or _BY_PHASE.get(known.phase))
    return tuple(state for state in OUT_OF_SERVICE if state in found) or ("schedulable",)
