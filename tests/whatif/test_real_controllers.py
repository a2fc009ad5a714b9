"""Against the pods that kube-controller-manager makes, and the evictions that kube-apiserver allows."""

import pytest

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import parse_object
from scheduling.kube.trimming import trim
from scheduling.whatif.changes import Change
from scheduling.whatif.scenario import WhatIf
from tests.engine.manifests import claim, node, obj, pod, snapshot_of, waiting_class
from tests.lab.api import ApiError, path_of
from tests.lab.fixtures import require_control_plane
from tests.support import wait_for
from tests.whatif.workloads import exported, template, workload

NODES = [node("a"), node("b", unschedulable=True), node("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])]
DATA = {"metadata": {"name": "data"}, "spec": claim("", "local")["spec"]}
RELEASE = [
    workload("Deployment", "web", template("web", "0.5"), replicas=2),
    workload("StatefulSet", "db", replicas=2, podManagementPolicy="Parallel", volumeClaimTemplates=[DATA]),
    workload("DaemonSet", "agent", template("agent", hostNetwork=True)),
    workload("Job", "once", template("once", restartPolicy="Never"), parallelism=3, completions=2),
]
STATUSES = {
    "ready": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    "unready": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]},
    "unknown": {"phase": "Unknown", "conditions": [{"type": "Ready", "status": "Unknown"}]},
    "pending": {"phase": "Pending"},
}
ALWAYS = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
# By name: how many pods are ready, beside one in each other state, and the budgets that cover them all.
GUARDED = {
    "spare": (2, [{"minAvailable": 1}]),
    "just-enough": (1, [{"minAvailable": 1, "unhealthyPodEvictionPolicy": "IfHealthyBudget"}]),
    "short": (1, [{"minAvailable": 2}]),
    "short-but-lenient": (1, [{"minAvailable": 2, **ALWAYS}]),
    "needs-none": (1, [{"minAvailable": 0}]),
    "needs-none-and-has-none": (0, [{"minAvailable": 0}]),
    "twice": (1, [{"minAvailable": 0, **ALWAYS}] * 2),
}


@pytest.fixture(scope="module")
def control_plane():
    """One of its own, since the finalizers that controllers add would outlive the emptying of a shared one."""
    with require_control_plane() as plane:
        plane.start_controllers()
        yield plane


def listed(plane, namespace, *kind):
    return [found for found in plane.list(*kind) if found["metadata"].get("namespace", namespace) == namespace]


def essence(pod):
    shape = pod.shape
    return repr(
        (
            shape.owner.kind,
            sorted(shape.labels.keys() - {"pod-template-generation"}),
            shape.containers,
            shape.node_rules,
            shape.claims,
            sorted(map(repr, shape.tolerations)),
        )
    )


def test_the_pods_are_those_that_the_real_controllers_make_and_are_not_made_twice(control_plane, schedviz):
    for manifest in (*NODES, waiting_class("local"), *RELEASE):
        control_plane.create(manifest)
    wait_for(lambda: len(listed(control_plane, "default", "v1", "Pod")) == 8, "the controllers' pods")
    kinds = [("v1", "Node"), ("v1", "Pod"), ("v1", "PersistentVolumeClaim"), ("batch/v1", "Job")]
    kinds += [("apps/v1", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")]
    export = [found for kind in kinds for found in listed(control_plane, "default", *kind)]
    real = [parse_object(trim(found)) for found in export if found["kind"] == "Pod"]

    snapshot = snapshot_of(*NODES)
    WhatIf(Scheduler(release_for("1.34")), snapshot, [parse_object(trim(manifest)) for manifest in RELEASE])
    assert sorted(map(essence, snapshot.pending.values())) == sorted(map(essence, real))

    again = schedviz("simulate", export, RELEASE)
    assert {attempt["pod"] for attempt in again.json["attempts"]} == {pod.key for pod in real}
    assert again.what_if["rollouts"] == []


def is_refused(plane, manifest):
    eviction = obj("policy/v1", "Eviction", manifest["metadata"]["name"], manifest["metadata"]["namespace"])
    try:
        plane.request("POST", f"{path_of(manifest)}/eviction?dryRun=All", eviction)
    except ApiError as error:
        if "disruption budget" in str(error) or "more than one PodDisruptionBudget" in str(error):
            return True
        raise
    return False


def test_budgets_hold_back_the_pods_that_the_real_eviction_api_refuses(control_plane):
    """Each pod has a node of its own, which is drained alone."""
    control_plane.create(obj("v1", "Namespace", "guarded"))
    for app, (ready, specs) in GUARDED.items():
        for number, state in enumerate(["ready"] * ready + ["unready", "unknown", "pending"]):
            name = f"{app}-{state}-{number}"
            control_plane.create(
                pod(name, labels={"app": app}, namespace="guarded", status=STATUSES[state], nodeName=name)
            )
        for number, spec in enumerate(specs):
            selecting = spec | {"selector": {"matchLabels": {"app": app}}}
            control_plane.create(obj("policy/v1", "PodDisruptionBudget", f"{app}-{number}", "guarded", spec=selecting))

    def budgets():
        return listed(control_plane, "guarded", "policy/v1", "PodDisruptionBudget")

    def is_counted(budget):
        ready, status = GUARDED[budget["spec"]["selector"]["matchLabels"]["app"]][0], budget["status"]
        return (status["expectedPods"], status["currentHealthy"]) == (ready + 3, ready)

    wait_for(lambda: all(map(is_counted, budgets())), "the budgets' statuses")
    pods = listed(control_plane, "guarded", "v1", "Pod")
    names = [each["metadata"]["name"] for each in pods]
    refused = {name for name, each in zip(names, pods, strict=True) if is_refused(control_plane, each)}
    assert {"short-unready-1", "twice-unready-1"} <= refused
    assert "just-enough-unready-1" not in refused

    for given in (budgets(), [budget | {"status": {}} for budget in budgets()]):
        objects = [parse_object(trim(each)) for each in (*exported(*map(node, names)), *pods, *given)]
        held = set()
        for name in names:
            what_if = WhatIf(Scheduler(release_for("1.34")), Snapshot(objects), changes=[Change("drain", name)])
            if any(blocker.kind == "PodDisruptionBudget" for blocker in what_if.blockers()):
                held.add(name)
        assert held == refused
