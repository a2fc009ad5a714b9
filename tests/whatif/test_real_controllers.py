"""Against the pods that kube-controller-manager makes."""

import pytest

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.kube.intake import trim
from scheduling.kube.objects import parse_object
from scheduling.whatif.scenario import WhatIf
from tests.engine.manifests import claim, node, snapshot_of, waiting_class
from tests.lab.fixtures import require_control_plane
from tests.support import wait_for
from tests.whatif.workloads import template, workload

NODES = [node("a"), node("b", unschedulable=True), node("c", taints=[{"key": "gpu", "effect": "NoSchedule"}])]
DATA = {"metadata": {"name": "data"}, "spec": claim("", "local")["spec"]}
RELEASE = [
    workload("Deployment", "web", template("web", "0.5"), replicas=2),
    workload("StatefulSet", "db", replicas=2, podManagementPolicy="Parallel", volumeClaimTemplates=[DATA]),
    workload("DaemonSet", "agent", template("agent", hostNetwork=True)),
    workload("Job", "once", template("once", restartPolicy="Never"), parallelism=3, completions=2),
]


@pytest.fixture
def control_plane():
    """One of its own, since the finalizers that controllers add would outlive the emptying of a shared one."""
    with require_control_plane() as plane:
        yield plane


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
    control_plane.start_controllers()
    wait_for(lambda: len(control_plane.list("v1", "Pod")) == 8, "the controllers' pods")
    kinds = [("v1", "Node"), ("v1", "Pod"), ("v1", "PersistentVolumeClaim"), ("batch/v1", "Job")]
    kinds += [("apps/v1", kind) for kind in ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")]
    export = [found for kind in kinds for found in control_plane.list(*kind)]
    real = [parse_object(trim(found)) for found in export if found["kind"] == "Pod"]

    snapshot = snapshot_of(*NODES)
    WhatIf(Scheduler(release_for("1.34")), snapshot, [parse_object(trim(manifest)) for manifest in RELEASE])
    assert sorted(map(essence, snapshot.pending.values())) == sorted(map(essence, real))

    again = schedviz("simulate", export, RELEASE)
    assert {attempt["pod"] for attempt in again.json["attempts"]} == {pod.key for pod in real}
    assert again.what_if["rollouts"] == []
