"""When an object last changed, as far as it tells."""

from typing import Any

from scheduling.kube.intake.fields import FieldError
from scheduling.kube.intake.scalars import timestamp
from scheduling.kube.intake.trimming import found_at
from scheduling.kube.manifest import Manifest

# Not deletionTimestamp, which lies a grace period ahead.
_TIMES = (
    ("metadata", "creationTimestamp"),
    ("status", "startTime"),
    ("spec", "renewTime"),
    ("series", "lastObservedTime"),
    ("eventTime",),
    ("lastTimestamp",),
    ("deprecatedLastTimestamp",),
)
_LISTED_TIMES = (
    (("status", "conditions"), ("lastTransitionTime", "lastHeartbeatTime", "lastUpdateTime")),
    (("metadata", "managedFields"), ("time",)),
)


def newest_time(manifest: Manifest) -> str:
    """Of an untrimmed object of any kind. Empty if it has none."""
    times = [found_at(manifest, *path) for path in _TIMES]
    for path, keys in _LISTED_TIMES:
        if isinstance(entries := found_at(manifest, *path), list):
            times += (entry.get(key) for entry in entries if isinstance(entry, dict) for key in keys)
    return max(map(_time_or_nothing, filter(None, times)), default="")


def newest_pod_time(pod: Manifest) -> str:
    """The same, faster, for a pod that conforms to its schema."""
    status = pod.get("status", {})
    changes = [condition.get("lastTransitionTime", "") for condition in status.get("conditions", ())]
    return str(max(pod["metadata"].get("creationTimestamp", ""), status.get("startTime", ""), *changes))


def _time_or_nothing(value: Any) -> str:
    try:
        return timestamp(value)
    except FieldError:
        return ""
