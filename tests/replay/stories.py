"""What several replay tests store."""

import json

from scheduling.services import profile_edits
from tests.profiles.running import configuration, plugin_set, with_args
from tests.storage.builders import pod

_MOST_ALLOCATED = {"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 1}]}
PACKING = configuration(with_args("NodeResourcesFit", scoringStrategy=_MOST_ALLOCATED))


def store_packing():
    profile_edits.save("packing", profile_edits.ProfileDraft(json.dumps(PACKING)))


def store_without_preemption():
    document = configuration({"plugins": {"postFilter": plugin_set(disabled=["*"])}})
    profile_edits.save("gentle", profile_edits.ProfileDraft(json.dumps(document)))


def replica(name, *arguments, kind="ReplicaSet", **options):
    manifest = pod(name, *arguments, **options)
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "set", "uid": "uid-set", "controller": True}
    manifest["metadata"]["ownerReferences"] = [owner]
    return manifest


def preempted(manifest):
    manifest["metadata"]["deletionTimestamp"] = "2025-06-01T13:00:00Z"
    manifest["status"]["conditions"] = [
        {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    ]
    return manifest
