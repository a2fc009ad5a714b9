"""The one answer to "why", and the names by which like answers are grouped."""

from types import MappingProxyType
from typing import NamedTuple

_LONGEST_NAME = 120

CATEGORIES = MappingProxyType(
    {
        "scheduled": "Would fit",
        "gated": "Held by a scheduling gate",
        "ignored": "Never attempted",
        "error": "Could not be judged",
        "preempting": "Fits after preemption",
        "waiting": "Waiting for victims to leave",
        "no-nodes": "No nodes",
        "resources": "Not enough resources",
        "pod-count": "No free pod slot",
        "selector": "Node selector or affinity",
        "taint": "Taints",
        "cordon": "Cordoned or unhealthy nodes",
        "ports": "Host ports",
        "volume": "Volumes",
        "device": "Devices",
        "spread": "Topology spread",
        "affinity": "Pod affinity",
        "features": "Node features",
        "other": "Another filter",
    }
)


class Cause(NamedTuple):
    """`key` and `title` hold no names or numbers of one pod, so that a backlog has few of them."""

    text: str
    category: str
    key: str
    title: str

    @classmethod
    def of(cls, text: str, category: str, *signature: str, title: str = "") -> "Cause":
        key = ":".join((category, *signature))
        return cls(text, category, key[:_LONGEST_NAME], (title or CATEGORIES[category])[:_LONGEST_NAME])
