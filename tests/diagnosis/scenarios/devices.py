"""Devices that a pod claims."""

from tests.diagnosis.scenarios.parts import Scenario, held_device
from tests.engine.manifests import claiming, device_claim, device_class, device_slice, node, pod

SCENARIOS = {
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
        "Add a node like a",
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
}
