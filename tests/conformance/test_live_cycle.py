"""The queue, sampling and nominations, asked of a real kube-scheduler."""

import io
import json
import random
from contextlib import redirect_stdout

import pytest

from schedviz.cli import main
from tests.conformance.comparison import explain
from tests.engine.manifests import (
    REQUIRED,
    ZONE,
    claim,
    claiming,
    device_claim,
    device_class,
    device_slice,
    node,
    obj,
    pod,
    term,
    waiting_class,
)
from tests.lab.api import ApiError, collection_of, path_of
from tests.lab.witness import SchedulerLog, key
from tests.support import wait_for

VERBOSE = ("-v=10", "--logging-format=json")


def simulate(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
        main(["simulate", *map(str, arguments), "--output", "json"])
    return json.loads(output.buffer.getvalue())["attempts"]


def first_failure(plane, manifest):
    """The message of the pod's first attempt. Its condition may already hold a later one."""
    return SchedulerLog(plane.log("kube-scheduler")).wait(key(manifest), "Unable to schedule pod; no fit; waiting")[
        "err"
    ]


def node_of(plane, manifest):
    return wait_for(lambda: plane.request("GET", path_of(manifest))["spec"].get("nodeName"), f"{key(manifest)} to bind")


def is_admitted(plane, manifest):
    try:
        return plane.request("POST", f"{collection_of(manifest)}?dryRun=All", manifest)
    except ApiError:
        return None


def with_priorities(plane, **values):
    for name, value in values.items():
        plane.create(obj("scheduling.k8s.io/v1", "PriorityClass", name, value=value))
        wait_for(lambda name=name: is_admitted(plane, pod("probe", priorityClassName=name)), "admission to see it")


@pytest.mark.parametrize("percentage", [0, 30])
def test_sampling_looks_at_the_same_nodes_and_picks_the_same_winners(control_plane, export, percentage):
    rng = random.Random(percentage)
    for number in range(400):
        labels = {ZONE: rng.choice("aabc")} if number % 9 else {}
        control_plane.create(node(f"n{number:03}", "4", labels=labels, unschedulable=rng.random() < 0.2))
    pods = [pod(f"p{number}") for number in range(6)]
    for manifest in pods:
        control_plane.create(manifest)
    config = {"percentageOfNodesToScore": percentage, "parallelism": 1}
    arguments = export(config)

    control_plane.start_scheduler(config, *VERBOSE)
    log = SchedulerLog(control_plane.log("kube-scheduler"))
    scored = []
    for manifest in pods:
        log.wait(key(manifest), "Successfully bound pod to node")
        scored.append(
            {line["node"] for line in log.lines[key(manifest)] if line["msg"] == "Plugin scored node for pod"}
        )

    first = explain(*arguments, "--pod", "default/p0")["default/p0"]
    assert {entry["name"] for entry in first["nodes"] if entry["total"] is not None} == scored[0]
    assert any(entry["feasible"] and entry.get("sampled") is False for entry in first["nodes"])
    for seed in range(8):
        winners = [attempt["node"] for attempt in simulate(*arguments, "--seed", seed)]
        assert all(winner in real for winner, real in zip(winners, scored, strict=True))


def test_a_nominated_node_wins_unscored(control_plane, export):
    nominee = pod("nominee", status={"nominatedNodeName": "busy"})
    for manifest in (node("busy"), node("idle"), pod("load", "3", "12Gi", nodeName="busy"), nominee):
        control_plane.create(manifest)
    ours = explain(*export())["default/nominee"]

    control_plane.start_scheduler()

    assert ours["node"] == node_of(control_plane, nominee) == "busy"


def test_a_pod_does_not_preempt_again_while_its_victim_terminates(control_plane, export):
    with_priorities(control_plane, high=100)
    target = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}
    victim = pod("victim", "3", nodeName="n1", status={"phase": "Running", **target})
    preemptor = pod("preemptor", "3", priorityClassName="high", status={"nominatedNodeName": "n1"})
    for manifest in (node("n1"), victim, preemptor):
        control_plane.create(manifest)
    control_plane.request("DELETE", f"{path_of(victim)}?gracePeriodSeconds=3600")
    ours = explain(*export())["default/preemptor"]

    control_plane.start_scheduler(None, *VERBOSE)

    assert ours["message"] == first_failure(control_plane, preemptor)
    assert "terminating pod on the nominated node" in ours["message"]


def test_ephemeral_volumes_need_a_claim_that_the_pod_owns(control_plane, export):
    template = {"spec": claim("unused", "late")["spec"]}
    pods = [
        pod(name, volumes=[{"name": "v", "ephemeral": {"volumeClaimTemplate": template}}])
        for name in ("none", "foreign", "own")
    ]
    for manifest in (node("n1"), waiting_class("late"), claim("foreign-v", "late")):
        control_plane.create(manifest)
    uid = [control_plane.create(manifest) for manifest in pods][-1]["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "own", "uid": uid, "controller": True}
    control_plane.create(claim("own-v", "late", metadata={"ownerReferences": [owner]}))
    ours = explain(*export())

    control_plane.start_scheduler(None, *VERBOSE)

    assert [ours[key(manifest)]["message"] for manifest in pods] == [first_failure(control_plane, p) for p in pods]


def test_an_unused_allocation_on_a_hopeless_node_is_released(control_plane, export):
    here = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}]}
    result = {"request": "r", "driver": "gpu.example.com", "pool": "small", "device": "d0"}
    stuck = {**device_claim("c"), "status": {"allocation": {"devices": {"results": [result]}, "nodeSelector": here}}}
    trainer = pod("trainer", "3", resourceClaims=claiming("c"))
    for manifest in (
        node("small", "1"),
        node("large"),
        device_class(),
        device_slice("small", {}),
        device_slice("large", {}),
        stuck,
        trainer,
    ):
        control_plane.create(manifest)
    released, placed = simulate(*export())

    control_plane.start_scheduler(None, *VERBOSE)

    assert released["message"] == first_failure(control_plane, trainer)
    assert placed["node"] == node_of(control_plane, trainer) == "large"


def test_the_queue_orders_gates_preempts_and_retries_as_the_real_one_does(control_plane, export):
    with_priorities(control_plane, high=100)
    gated = [
        pod("gated", schedulingGates=[{"name": "example.com/hold"}]),
        pod("unclaimed", resourceClaims=claiming("absent")),
    ]
    placed = [
        pod("a-follower", affinity={"podAffinity": {REQUIRED: [term(app="leader")]}}),
        pod("b-leader", labels={"app": "leader"}, nodeSelector={"role": "b"}),
        pod("c-first-by-name", "3", nodeSelector={"role": "b"}),
        pod("z-urgent", "3", priorityClassName="high", nodeSelector={"role": "a"}),
    ]
    late = pod("d-too-late", "3", nodeSelector={"role": "b"})
    cluster = [node("n1", labels={"role": "a"}), node("n2", labels={"role": "b"}), pod("victim", "3", nodeName="n1")]
    for manifest in (*cluster, late, *gated, *placed):
        control_plane.create(manifest)
    attempts = simulate(*export())
    last = {attempt["pod"]: attempt for attempt in attempts}

    control_plane.start_scheduler(None, *VERBOSE)
    message = first_failure(control_plane, late)
    evicted = wait_for(control_plane.finish_deletions, "the victim to be evicted")

    assert attempts[0]["preemption"]["victims"] == [key(manifest) for manifest in evicted]
    assert [last[key(manifest)]["node"] for manifest in placed] == [node_of(control_plane, p) for p in placed]
    assert next(attempt for attempt in attempts if attempt["pod"] == key(late))["message"] == message
    assert [last[key(manifest)]["outcome"] for manifest in gated] == ["gated", "gated"]
    assert not any("nodeName" in control_plane.request("GET", path_of(p))["spec"] for p in (*gated, late))
