"""Likely mistakes in a pod's manifest."""

from scheduling.kube.pod import Pod


def slips(pod: Pod) -> list[str]:
    return [
        f"Container {container.name} requests less than one byte of memory."
        for container in pod.shape.containers
        if 0 < container.requests.get("memory", 0) < 1000
    ]
