"""Taints, cordons and node selectors."""

from tests.diagnosis.scenarios.parts import DEDICATED, GPU, Scenario, gpu_pod, offering, zonal_volume
from tests.engine.manifests import REQUIRED, ZONE, node, pod

SCENARIOS = {
    "the GPU nodes are tainted": Scenario(
        [node("cpu"), offering("gpu", {GPU: "1"}, taints=[{"key": GPU, "effect": "NoSchedule"}]), gpu_pod("new", 1)],
        f"taint:{GPU}",
        [f"does not tolerate {GPU}:NoSchedule on gpu"],
        f"Tolerate {GPU}:NoSchedule",
    ),
    "toleration of another value": Scenario(
        [node("a", taints=[DEDICATED]), pod("new", tolerations=[DEDICATED | {"value": "DB"}])],
        "taint:dedicated",
        ["dedicated=db:NoSchedule", "for the value 'DB'"],
        "Tolerate dedicated=db:NoSchedule",
    ),
    "two changes at once": Scenario(
        [node("a", taints=[DEDICATED]), pod("x", "3", nodeName="a"), pod("new", "1100m")],
        "taint:dedicated",
        ["a has more against it: 100m CPU short"],
        "Tolerate dedicated=db:NoSchedule; and lower the CPU request of container main from 1100m to 1",
    ),
    "the free node is cordoned": Scenario(
        [
            node("a"),
            node("b", unschedulable=True, taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
            pod("x", "4", nodeName="a"),
            pod("new", "1"),
        ],
        "resources:cpu:full",
        ["a is 1 CPU short; it would fit on b, which is cordoned. default/x holds 4 CPU"],
        "Uncordon b.",
    ),
    "not ready": Scenario(
        [node("a", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]), pod("new")],
        "cordon:not-ready",
        ["a is not ready"],
        "Add a node like a",
        "Check its kubelet",
    ),
    "misspelt label key": Scenario(
        [node("a", labels={ZONE: "east"}), pod("new", nodeSelector={"zone": "east"})],
        "selector:zone",
        ["zone=east matches no node", f"a has {ZONE}=east"],
        f"Select {ZONE}=east instead of zone=east",
    ),
    "labels on different nodes": Scenario(
        [
            node("a", labels={"disk": "ssd", ZONE: "east"}),
            node("b", labels={ZONE: "west"}),
            pod("new", nodeSelector={"disk": "ssd", ZONE: "west"}),
        ],
        "selector:combination",
        ["disk=ssd matches 1", f"{ZONE}=west matches 1"],
        "Label b with disk=ssd",
    ),
    "the only affinity term": Scenario(
        [
            node("a", labels={ZONE: "zone-a"}),
            pod(
                "new", affinity={"nodeAffinity": {REQUIRED: zonal_volume("zone-b")["spec"]["nodeAffinity"]["required"]}}
            ),
        ],
        f"selector:{ZONE}",
        ["matches no node: nodes have zone-a"],
        f"Stop requiring {ZONE}=zone-b",
    ),
    "no node of its architecture": Scenario(
        [node("a", labels={"kubernetes.io/arch": "amd64"}), pod("new", nodeSelector={"kubernetes.io/arch": "arm64"})],
        "selector:kubernetes.io/arch",
        ["kubernetes.io/arch=arm64 matches no node: nodes have amd64"],
        "Add a node like a, but with kubernetes.io/arch=arm64",
    ),
    "the free node is tainted": Scenario(
        [node("a"), node("b", taints=[DEDICATED]), pod("x", "4", nodeName="a"), pod("new", "1")],
        "resources:cpu:full",
        ["It would fit on b, but does not tolerate dedicated=db:NoSchedule"],
        "Tolerate dedicated=db:NoSchedule.",
    ),
    "tied to a node that is gone": Scenario(
        [
            node("a"),
            pod(
                "new",
                affinity={
                    "nodeAffinity": {
                        REQUIRED: {
                            "nodeSelectorTerms": [
                                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
                            ]
                        }
                    }
                },
            ),
        ],
        "selector:absent-node",
        ["tied to b, which is not in the cluster"],
        "Remove its required node affinity",
    ),
}
