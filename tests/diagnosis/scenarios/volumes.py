"""Claims and volumes."""

from tests.diagnosis.scenarios.parts import Scenario, csi_volume, zonal_volume
from tests.engine.manifests import ZONE, bound_claim, claim, local_volume, mounting, node, obj, pod, waiting_class

SCENARIOS = {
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
        "",
        "find out why it has made no volume for claim data",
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
        ["needs 5Gi of class local", "Volume small is too small (1Gi)"],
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
        "",
        "Only one pod can use claim data",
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
        "Add a node like a",
    ),
}
