"""Clusters in which the workload `stuck` lacks pods. Each returns words that the first fix must have."""

import json

from tests.advice.stage import GPU, STUCK, ZONE, apart, pod_spec, rolling, spread
from tests.lab.api import path_of

SCENES = {}


def scene(build):
    SCENES[build.__name__.replace("_", " ")] = build
    return build


def cpu(amount, **spec):
    return pod_spec({"cpu": amount}, **spec)


def nodes(stage, names, **options):
    for name in names:
        stage.node(name, **options)


@scene
def a_replacement_would_take_back_the_freed_room(stage):
    nodes(stage, "abc", room={"cpu": "64", "memory": "256Gi", GPU: "8"})
    for name, held in (("a", 1), ("b", 5), ("c", 5)):
        stage.running("Deployment", f"small-{name}", 1, pod_spec({"cpu": str(4 * held), GPU: str(held)}), on=name)
    stage.workload("Deployment", STUCK, 1, pod_spec({"cpu": "8", GPU: "8"}))
    return "Evict"


def two_stateful_pods_under_a_budget_must_move(stage):
    nodes(stage, "abc", room={GPU: "4"})
    stage.running("StatefulSet", "db", 2, pod_spec({GPU: "1"}), on="a")
    stage.running("Pod", "b", 1, pod_spec({GPU: "3"}), on="b")
    stage.running("Job", "c", 1, pod_spec({GPU: "3"}), on="c")
    stage.budget("db", maxUnavailable=1)
    stage.workload("Deployment", STUCK, 1, pod_spec({GPU: "4"}))


@scene
def the_neighbour_has_nowhere_to_go(stage):
    stage.node("a", {GPU: "2"})
    stage.running("Deployment", "neighbour", 1, pod_spec({"cpu": "1", GPU: "1"}))
    stage.workload("Deployment", STUCK, 1, pod_spec({"cpu": "1", GPU: "2"}))
    return "Add a node"


@scene
def nine_replicas_have_room_for_three(stage):
    nodes(stage, "abc")
    stage.workload("Deployment", STUCK, 9, cpu("2100m"))
    return "from 2100m to 950m"  # two of those fit beside each old pod, so the rollout can start


@scene
def a_stateful_set_has_no_rolling_update_block(stage):
    return _relabelled(stage, 0, updateStrategy={"type": "RollingUpdate"})


@scene
def a_stateful_pod_is_below_the_partition(stage):
    return _relabelled(stage, 1, updateStrategy={"rollingUpdate": {"partition": 2}})


def _relabelled(stage, ordinal, **spec):
    stage.node("a", labels={"disk": "ssd"})
    stage.running("StatefulSet", STUCK, 3, cpu("500m", nodeSelector={"disk": "ssd"}), **spec)
    stage.kubectl("label node a disk=SSD --overwrite")
    stage.kubectl(f"delete pod {STUCK}-{ordinal}")
    return "Select disk=SSD"


@scene
def a_daemon_set_updates_on_delete(stage):
    stage.node("a")
    stage.workload("DaemonSet", STUCK, 1, cpu("4100m"), updateStrategy={"type": "OnDelete"})
    return "from 4100m to 4"


@scene
def a_job_has_its_own_selector(stage):
    stage.node("a", labels={"disk": "ssd"})
    stage.workload("Job", STUCK, 1, cpu("1", nodeSelector={"disk": "SSD"}), manualSelector=True)
    return "Select disk=ssd"


@scene
def the_pod_of_a_job_is_resized_in_place(stage):
    stage.node("a")
    stage.workload("Job", STUCK, 1, cpu("4100m"), manualSelector=True)
    return "from 4100m to 4"


@scene
def a_cron_job_forbids_a_second_run(stage):
    stage.node("a", labels={"disk": "ssd"})
    stage.workload("CronJob", STUCK, 2, cpu("1", nodeSelector={"disk": "SSD"}), concurrencyPolicy="Forbid")
    return "Select disk=ssd"


@scene
def a_limit_range_bounds_the_ratio(stage):
    stage.node("a")
    stage.add("LimitRange", "ratio", spec={"limits": [{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}]})
    stage.workload("Deployment", STUCK, 1, cpu("4100m", limits={"cpu": "8200m"}))
    return "from 4100m to 4, with its limit to 8"


@scene
def a_quota_stops_creation(stage):
    stage.node("a", {"cpu": "16"})
    stage.quota({"requests.cpu": "3"})
    stage.workload("Deployment", STUCK, 8, cpu("1"))
    return "from 3 to 8"


@scene
def a_rollout_meets_its_old_replicas(stage):
    nodes(stage, "abcd")
    stage.running("Deployment", STUCK, 4, cpu("1", affinity=apart(STUCK)), strategy=rolling(1, 0))
    stage.kubectl(f"set env deployment {STUCK} VERSION=2")
    return "Change the rollout strategy"


@scene
def a_daemon_set_surges_onto_its_own_port(stage):
    nodes(stage, "ab")
    stage.running(
        "DaemonSet", STUCK, 2, cpu("1", ports=[{"containerPort": 80, "hostPort": 80}]), updateStrategy=rolling(1, 0)
    )
    stage.kubectl(f"set env daemonset {STUCK} VERSION=2")
    return "maxSurge to 0"


@scene
def a_cordoned_zone_counts_for_spread(stage):
    for name in "abc":
        stage.node(name, labels={ZONE: f"zone-{name}"}, unschedulable=name == "c")
    stage.workload("Deployment", STUCK, 6, cpu("100m", topologySpreadConstraints=spread(STUCK)))
    return "Uncordon c"


@scene
def no_storage_class_is_the_default(stage):
    stage.node("a")
    stage.storage_class("gp2", "kubernetes.io/aws-ebs")
    stage.storage_class("zonal")
    stage.workload("StatefulSet", STUCK, 2, cpu("1"), volumeClaimTemplates=[claim_template()])
    return "Mark StorageClass zonal as the default"


@scene
def a_claim_template_has_a_typo(stage):
    stage.node("a")
    stage.storage_class("standard")
    stage.workload(
        "StatefulSet", STUCK, 2, cpu("1"), volumeClaimTemplates=[claim_template(storageClassName="standart")]
    )
    return "Create StorageClass standart as a copy"  # re-creating the one claim would leave the next pod stuck


@scene
def a_deferred_resize_holds_the_room(stage):
    stage.node("a", {"cpu": "8"})
    stage.running("StatefulSet", "db", 1, cpu("2"))
    larger = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "8"}}}]}}
    stage.kubectl(f"patch pod db-0 --subresource=resize -p '{json.dumps(larger)}'")
    (pod,) = stage.all("Pod")
    held = {"name": "main", "image": "app:1", "imageID": "", "ready": True, "restartCount": 0, "state": {"running": {}}}
    held |= {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "2"}}
    deferred = {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
    status = {"containerStatuses": [held], "conditions": [*pod["status"]["conditions"], deferred]}
    stage.plane.request("PATCH", f"{path_of(pod)}/status", {"status": status})
    stage.workload("Deployment", STUCK, 1, cpu("1"))
    return "Take back the deferred resize"


def claim_template(**spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **spec}
    return {"metadata": {"name": "data"}, "spec": spec}
