"""Gates, priorities and preemption."""

from tests.diagnosis.scenarios.parts import Scenario, priority_class
from tests.engine.manifests import node, pod

SCENARIOS = {
    "gated, and too large as well": Scenario(
        [node("a"), pod("new", "4100m", schedulingGates=[{"name": "hold"}])],
        "gated:hold",
        ["gate hold is removed", "It would not fit either: Needs 4100m CPU"],
        "Remove the scheduling gate hold; and lower",
    ),
    "preempts": Scenario(
        [
            priority_class("high", 100),
            node("a"),
            pod("x", "3", nodeName="a"),
            pod("new", "2", priorityClassName="high"),
        ],
        "preempting",
        ["It can preempt default/x on a (priority 100 against 0)"],
        "from 2 to 1",
    ),
    "never preempts": Scenario(
        [
            priority_class("polite", 100, preemptionPolicy="Never"),
            priority_class("urgent", 100),
            node("a"),
            pod("x", "4", nodeName="a"),
            pod("new", "2", priorityClassName="polite"),
        ],
        "resources:cpu:full",
        ["a is 2 CPU short"],
        "Add a node like a",
    ),
}
