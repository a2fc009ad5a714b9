"""A pod's state in one word, as lists show it."""

from typing import Literal

from scheduling.kube.manifest import Manifest

PodState = Literal["pending", "starting", "placed", "running", "not-ready", "terminating", "succeeded", "failed"]


def pod_state(phase: str, node_name: str, created: str, extras: Manifest) -> PodState:
    """Returns the state from a pod's stored parts. As in kubectl, a finished pod is not called terminating."""
    if phase in ("Succeeded", "Failed"):
        return "succeeded" if phase == "Succeeded" else "failed"
    if "deletionTimestamp" in extras:
        return "terminating"
    if not node_name:
        return "pending"
    if phase == "Pending":
        return "starting" if created else "placed"  # a pod typed by hand is Pending by default
    unready = (each.get("type") == "Ready" and each.get("status") != "True" for each in extras.get("conditions", ()))
    return "running" if phase == "Running" and not any(unready) else "not-ready"
