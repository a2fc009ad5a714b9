"""Requests that do not fit."""

from tests.diagnosis.scenarios.parts import GPU, Scenario, gpu_pod, offering, owned
from tests.engine.manifests import container, node, obj, pod

SCENARIOS = {
    "really full": Scenario(
        [node("a"), node("b"), pod("x", "3900m", nodeName="a"), pod("y", "3800m", nodeName="b"), pod("new", "1")],
        "resources:cpu:full",
        ["Needs 1 CPU", "b, is 800m short", "default/y holds 3800m", "only 300m CPU is free"],
        "Add a node like b",
    ),
    "two resources on different nodes": Scenario(
        [node("a", "2", "16Gi"), node("b", "8", "4Gi"), pod("x", "200m", nodeName="a"), pod("new", "2", "8Gi")],
        "resources:cpu+memory:uneven",
        ["Needs 2 CPU and 8Gi memory", "a, is 200m CPU short"],
        "from 2 to 1800m",
    ),
    "init container": Scenario(
        [
            node("a"),
            pod("x", "1", nodeName="a"),
            pod(
                "new",
                initContainers=[
                    container("proxy", cpu="250m") | {"restartPolicy": "Always"},
                    container("load", cpu="3"),
                ],
            ),
        ],
        "resources:cpu:full",
        ["Needs 3250m CPU (the peak of init container load)", "a is 250m short"],
        "container load from 3 to 2750m",
    ),
    "default of a LimitRange": Scenario(
        [
            obj(
                "v1", "LimitRange", "big", "default", spec={"limits": [{"type": "Container", "default": {"cpu": "5"}}]}
            ),
            node("a"),
            pod("new", containers=[container()]),
        ],
        "resources:cpu:too-large",
        ["Needs 5 CPU", "default of LimitRange big", "has 4 in all"],
        "from 5 to 4",
    ),
    "pod-level request": Scenario(
        [node("a"), pod("x", "500m", nodeName="a"), pod("new", "3800m", resources={"requests": {"cpu": "4"}})],
        "resources:cpu:full",
        ["Needs 4 CPU", "500m short"],
        "container main from 3800m to 3500m and the CPU request of the pod from 4 to 3500m",
    ),
    "cores for millicores": Scenario(
        [node("a"), pod("new", "500")], "resources:cpu:too-large", ["Needs 500 CPU"], "as 500m, not 500"
    ),
    "too few GPUs": Scenario(
        [offering("a", {GPU: "4"}), offering("b", {GPU: "1"}), owned(gpu_pod("x", 1, nodeName="a")), gpu_pod("new", 4)],
        f"resources:{GPU}:fragmented",
        [f"Needs 4 {GPU}", f"a, is 1 {GPU} short"],
        "Evict default/x",
    ),
    "misspelt resource": Scenario(
        [offering("a", {"nvidia.com/GPU": "1"}), gpu_pod("new", 1)],
        f"resources:{GPU}:not-offered",
        ["no node advertises; some have nvidia.com/GPU"],
        f"at least 1 {GPU}",
    ),
    "pod limit": Scenario(
        [offering("a", {"pods": "1"}), pod("x", nodeName="a"), pod("new")],
        "pod-count",
        ["a holds 1 pod and allows 1"],
        "Add a node like a",
    ),
}
