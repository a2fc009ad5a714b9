"""What several replay tests store."""

import json

from scheduling.services import profile_edits
from tests.profiles.running import configuration, plugin_set, with_args
from tests.storage.builders import minute, pod
from tests.views.pages import created, owned
from tests.whatif.workloads import exported, template, workload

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


def replicas(name, hosts, cpu="3", at=-60, start=0, revision="aaa", **options):
    """A host of "-" is for a pending one."""
    pods = (pod(f"{name}-{n}", cpu, on=host.strip("-"), **options) for n, host in enumerate(hosts, start))
    return [created(owned(each, "Deployment", name, revision), minute(at)) for each in pods]


def deployment(name, count, cpu="3"):
    (made,) = exported(workload("Deployment", name, template(name, cpu), replicas=count))
    return made | {"metadata": made["metadata"] | {"namespace": "shop"}}
