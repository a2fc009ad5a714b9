"""Detects likely typos of scheduling fields and kinds. Dropping one silently would give a wrong answer."""

import unicodedata
from functools import lru_cache

from scheduling.kube.kinds import KINDS
from scheduling.kube.schema.fields import Record

# Real fields that resemble one that is kept beside them.
_REAL = frozenset(
    {"generateName", "generation", "hostname", "hostIPs", "resourceVersion", "allocatedResourcesStatus"}
    | {"started", "volumeMounts", "observedGeneration"}
    | {"bools", "ints", "strings", "versions"}
)
# Fields that mean something in one place only, so anywhere else they are wrongly indented.
_POD_SPEC = "in the pod's spec, beside containers"
_HOMES = (
    (("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints", "schedulingGates"), _POD_SPEC),
    (("priorityClassName", "schedulerName", "runtimeClassName", "initContainers", "hostNetwork"), _POD_SPEC),
    (("nodeAffinity", "podAffinity", "podAntiAffinity"), "under affinity"),
    (("requiredDuringSchedulingIgnoredDuringExecution",), "under nodeAffinity, podAffinity or podAntiAffinity"),
    (("preferredDuringSchedulingIgnoredDuringExecution",), "under nodeAffinity, podAffinity or podAntiAffinity"),
    (("nodeSelectorTerms",), "under requiredDuringSchedulingIgnoredDuringExecution"),
    (("matchLabels", "matchExpressions"), "directly under a label selector"),
    (("requests", "limits"), "under a container's resources"),
    (("cpu", "memory"), "under requests or limits"),
    (("taints", "unschedulable"), "in a node's spec"),
    (("allocatable",), "in a node's status"),
    (("labels",), "under metadata"),
)


@lru_cache(maxsize=4096)
def typo_advice(key: str, record: Record) -> str | None:
    """Returns advice if an unknown field looks misspelt or misplaced, or None if it looks harmless."""
    if key in _REAL or len(key) > 64 or record.free_keys:
        return None
    if key == "limits" and "requests" in record.fields:  # of a claim or a status, where they do not matter
        return None
    for field in record.fields:
        if _resembles(_letters(key), field.lower()):
            return f"did you mean {field}?"
    if "matchLabels" in record.fields:
        return "labels go under matchLabels, and without them the selector matches everything"
    return next((f"it belongs {home}" for keys, home in _HOMES if key in keys), None)


@lru_cache(maxsize=1024)
def kind_meant(kind: str) -> str | None:
    known = (name for name, described in KINDS.items() if not (described.only_names or described.keeps))
    return next((name for name in known if len(kind) < 64 and _resembles(_letters(kind), name.lower())), None)


def _letters(key: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", key))).lower()


def _resembles(typed: str, field: str) -> bool:
    if typed in (field, field + "s", field.removesuffix("s"), field.removesuffix("name")):
        return True
    if len(typed) > 15 and field.startswith(typed):
        return True
    if len(field) < 5 or abs(len(typed) - len(field)) > max(2, len(field) // 3):
        return False
    if sorted(typed) == sorted(field):
        return True
    if len(set(typed) ^ set(field)) > 3:
        return False
    from difflib import SequenceMatcher

    return SequenceMatcher(None, typed, field).ratio() >= 0.82
