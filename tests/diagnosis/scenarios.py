"""Small clusters with one pending pod, `default/new`. What each must say was worked out by hand."""

from typing import NamedTuple

from tests.engine.manifests import (
    REQUIRED,
    ZONE,
    bound_claim,
    claim,
    claiming,
    container,
    device_claim,
    device_class,
    device_slice,
    local_volume,
    mounting,
    node,
    obj,
    pod,
    term,
    volume,
    waiting_class,
)

GPU = "nvidia.com/gpu"
DEDICATED = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}


class Scenario(NamedTuple):
    objects: list
    key: str
    cause: list  # phrases
    first_fix: str


def offering(name, extra, **options):
    room = {"cpu": "4", "memory": "16Gi", "pods": "110", **extra}
    return node(name, status={"allocatable": room, "capacity": room}, **options)


def gpu_pod(name, count, **spec):
    resources = {"requests": {GPU: str(count)}, "limits": {GPU: str(count)}}
    return pod(name, containers=[{"name": "main", "image": "app:1", "resources": resources}], **spec)


def listening(name, **spec):
    return pod(name, containers=[container() | {"ports": [{"containerPort": 80, "hostPort": 8080}]}], **spec)


def spreading(name, key=ZONE, constraint=None, **spec):
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(key, app="web"), **(constraint or {})}
    return pod(name, labels={"app": "web"}, topologySpreadConstraints=[rule], **spec)


def avoiding(name, rule, **spec):
    return pod(name, affinity={"podAntiAffinity": {REQUIRED: [rule]}}, **spec)


def zonal_volume(zone):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    return csi_volume("disk", nodeAffinity={"required": {"nodeSelectorTerms": terms}})


def csi_volume(name, **spec):
    return volume(name, csi={"driver": "csi.example.com", "volumeHandle": name}, **spec)


def priority_class(name, value, **fields):
    return obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def held_device():
    result = {"request": "r", "driver": "gpu.example.com", "pool": "a", "device": "d0"}
    user = {"resource": "pods", "name": "old", "uid": "0b0e7a36-0000-4000-8000-000000000001"}
    return device_claim("held") | {"status": {"allocation": {"devices": {"results": [result]}}, "reservedFor": [user]}}


SCENARIOS = {
    "really full": Scenario(
        [node("a"), node("b"), pod("x", "3900m", nodeName="a"), pod("y", "3800m", nodeName="b"), pod("new", "1")],
        "resources:cpu:full",
        ["Needs 1 CPU", "b, is 800m short", "default/y holds 3800m", "only 300m CPU is free"],
        "Delete default/y",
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
        [offering("a", {GPU: "4"}), gpu_pod("x", 1, nodeName="a"), gpu_pod("new", 4)],
        f"resources:{GPU}:full",
        [f"Needs 4 {GPU}", "a is 1 short"],
        "Delete default/x",
    ),
    "misspelt resource": Scenario(
        [offering("a", {"nvidia.com/GPU": "1"}), gpu_pod("new", 1)],
        f"resources:{GPU}:not-offered",
        ["no node advertises; some have nvidia.com/GPU"],
        f"at least 1 {GPU}",
    ),
    "the GPU nodes are tainted": Scenario(
        [node("cpu"), offering("gpu", {GPU: "1"}, taints=[{"key": GPU, "effect": "NoSchedule"}]), gpu_pod("new", 1)],
        f"taint:{GPU}",
        [f"does not tolerate {GPU}:NoSchedule on gpu"],
        f"Tolerate {GPU}:NoSchedule",
    ),
    "pod limit": Scenario(
        [offering("a", {"pods": "1"}), pod("x", nodeName="a"), pod("new")],
        "pod-count",
        ["a holds 1 pod and allows 1"],
        "Delete default/x",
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
        ["It would fit on b, which is cordoned"],
        "Uncordon b.",
    ),
    "not ready": Scenario(
        [node("a", taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]), pod("new")],
        "cordon:not-ready",
        ["a is not ready"],
        "Bring a back into service",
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
    "host port": Scenario(
        [node("a"), listening("x", nodeName="a"), listening("new")],
        "ports:8080",
        ["host port 8080 (TCP)", "default/x holds it on a"],
        "Remove hostPort 8080",
    ),
    "too few domains": Scenario(
        [
            node("a", labels={ZONE: "east"}),
            spreading("x", nodeName="a"),
            spreading("new", constraint={"minDomains": 3}),
        ],
        f"spread:{ZONE}",
        ["skew 2 against maxSkew 1", "minDomains is 3 and there are only 1"],
        "Set minDomains: 1",
    ),
    "the emptiest zone is full": Scenario(
        [
            node("a", labels={ZONE: "east"}),
            node("b", labels={ZONE: "west"}),
            spreading("x", nodeName="a"),
            pod("y", "4", nodeName="b"),
            spreading("new"),
        ],
        f"spread:{ZONE}",
        ["The minimum of 0 is west", "on b: 100m CPU short"],
        "Set maxSkew: 2",
    ),
    "misspelt topology key": Scenario(
        [node("a", labels={ZONE: "east"}), spreading("new", "zone")],
        "spread:zone:unlabelled",
        [f"no node has; nodes have {ZONE}"],
        f"Set topologyKey: {ZONE}",
    ),
    "another pod's anti-affinity": Scenario(
        [node("a"), avoiding("x", term(app="web"), nodeName="a"), pod("new", labels={"app": "web"})],
        "affinity:theirs",
        ["anti-affinity of other pods", "default/x on a"],
        "Delete default/x",
    ),
    "anti-affinity with label keys": Scenario(
        [
            node("a"),
            pod("x", labels={"app": "db", "tier": "1"}, nodeName="a"),
            avoiding("new", term(app="db") | {"matchLabelKeys": ["tier"]}, labels={"tier": "1"}),
        ],
        "affinity:anti",
        ["no pod matching app=db, tier=1", "default/x on a"],
        "preferred, not required",
    ),
    "affinity across namespaces": Scenario(
        [
            node("a"),
            pod("cache", labels={"app": "cache"}, namespace="kube-public", nodeName="a"),
            pod("new", affinity={"podAffinity": {REQUIRED: [term(app="cache")]}}),
        ],
        "affinity:no-match",
        ["none is running", "kube-public/cache matches, but the term does not cover its namespace"],
        "look in every namespace",
    ),
    "misspelt affinity": Scenario(
        [
            node("a"),
            pod("cache", labels={"app": "redis"}, nodeName="a"),
            pod("new", affinity={"podAffinity": {REQUIRED: [term(app="Redis")]}}),
        ],
        "affinity:no-match",
        ["Pods in its namespace have app=redis"],
        "match app=redis instead of app=Redis",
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
    "misspelt claim": Scenario(
        [node("a"), csi_volume("disk"), bound_claim("uploads", "disk"), pod("new", volumes=mounting("upload"))],
        "volume:missing",
        ["Claim upload does not exist; its namespace has uploads"],
        "Use claim uploads instead of upload",
    ),
    "misspelt storage class": Scenario(
        [
            node("a"),
            waiting_class("standard", "csi.example.com"),
            claim("data", "standart"),
            pod("new", volumes=mounting("data")),
        ],
        "volume:unbound",
        ["storage class standart does not exist; there is standard"],
        "storage class standard instead of standart",
    ),
    "the provisioner is silent": Scenario(
        [
            node("a"),
            waiting_class("now", "csi.example.com") | {"volumeBindingMode": "Immediate"},
            claim("data", "now"),
            pod("new", volumes=mounting("data")),
        ],
        "volume:unbound",
        ["csi.example.com has not made its volume"],
        "Get claim data bound",
    ),
    "the local volume is too small": Scenario(
        [
            node("a"),
            waiting_class("local"),
            local_volume("small", "a"),
            claim("data", "local", "5Gi"),
            pod("new", volumes=mounting("data")),
        ],
        "volume:waiting",
        ["needs 5Gi of class local", "volume small is too small (1Gi)"],
        "Provide a volume of 5Gi and class local on a",
    ),
    "no node in the volume's zone": Scenario(
        [
            node("a", labels={ZONE: "east"}),
            zonal_volume("west"),
            bound_claim("data", "disk"),
            pod("new", volumes=mounting("data")),
        ],
        "volume:bound",
        ["bound to volume disk", f"{ZONE}=west: no node is there"],
        f"Add a node like a, but with {ZONE}=west",
    ),
    "ReadWriteOncePod": Scenario(
        [
            node("a"),
            node("b"),
            csi_volume("disk", accessModes=["ReadWriteOncePod"]),
            bound_claim("data", "disk", accessModes=["ReadWriteOncePod"]),
            pod("x", volumes=mounting("data"), nodeName="b"),
            pod("new", volumes=mounting("data")),
        ],
        "volume:in-use",
        ["Claim data is ReadWriteOncePod, and default/x on b has it"],
        "Delete default/x",
    ),
    "volume limit": Scenario(
        [
            node("a"),
            obj(
                "storage.k8s.io/v1",
                "CSINode",
                "a",
                spec={"drivers": [{"name": "csi.example.com", "nodeID": "a", "allocatable": {"count": 1}}]},
            ),
            *(csi_volume(name) for name in ("one", "two")),
            *(bound_claim(name, name) for name in ("one", "two")),
            pod("x", volumes=mounting("one"), nodeName="a"),
            pod("new", volumes=mounting("two")),
        ],
        "volume:limit",
        ["1 of 1", "csi.example.com", "default/x"],
        "Delete default/x",
    ),
    "the device is taken": Scenario(
        [
            node("a"),
            device_class(),
            device_slice("a", {}),
            held_device(),
            device_claim("wanted"),
            pod("old", resourceClaims=claiming("held"), nodeName="a"),
            pod("new", resourceClaims=claiming("wanted")),
        ],
        "device:taken",
        ["0 free of 1 that match", "held by default/old"],
        "Delete default/old",
    ),
    "too few devices": Scenario(
        [
            node("a"),
            device_class(),
            device_slice("a", {}, {}),
            device_claim("wanted", count=3),
            pod("new", resourceClaims=claiming("wanted")),
        ],
        "device:too-few",
        ["needs 3 devices of class gpu; 2 free"],
        "Ask for 2 instead of 3 devices",
    ),
    "gated, and too large as well": Scenario(
        [node("a"), pod("new", "4100m", schedulingGates=[{"name": "example.com/quota"}])],
        "gated:example.com/quota",
        ["gate example.com/quota is removed", "It would not fit either: Needs 4100m CPU"],
        "Remove the scheduling gate example.com/quota; and lower",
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
        "Delete default/x",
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
        ["a is 2 short"],
        "Delete default/x",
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
