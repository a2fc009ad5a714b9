"""Finds when an object last changed, from its own timestamps."""

from typing import Any

from scheduling.kube.manifest import Manifest
from scheduling.kube.schema.fields import FieldError
from scheduling.kube.schema.scalars import timestamp
from scheduling.kube.trimming import value_at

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
_CONDITION_TIMES = ("lastTransitionTime", "lastHeartbeatTime", "lastUpdateTime")
_LISTED_TIMES = ((("status", "conditions"), _CONDITION_TIMES), (("metadata", "managedFields"), ("time",)))


def newest_time(manifest: Manifest) -> str:
    """Returns the latest timestamp in an untrimmed object of any kind, or "" if it has none."""
    times = [value_at(manifest, *path) for path in _TIMES]
    for path, keys in _LISTED_TIMES:
        if isinstance(entries := value_at(manifest, *path), list):
            times += (entry.get(key) for entry in entries if isinstance(entry, dict) for key in keys)
    return max(map(_time_or_nothing, filter(None, times)), default="")


def _time_or_nothing(value: Any) -> str:
    try:
        return timestamp(value)
    except FieldError:
        return ""
