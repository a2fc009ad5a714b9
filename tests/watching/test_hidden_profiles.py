"""The real kube-scheduler runs a profile that schedviz is not given. It is learnt from 150 decisions."""

import os
import random

import pytest

from tests.watching import workload
from tests.watching.watched import Watched
from tests.watching.workload import wait_until_tried

pytestmark = pytest.mark.one_backend
BALANCED = "NodeResourcesBalancedAllocation"


def fit(kind, shape=(), **weights):
    resources = [{"name": name, "weight": weight} for name, weight in (weights or {"cpu": 1, "memory": 1}).items()]
    points = [{"utilization": utilization, "score": score} for utilization, score in shape]
    strategy = {"type": kind, "resources": resources} | (
        {"requestedToCapacityRatio": {"shape": points}} if shape else {}
    )
    return {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}]}


def weighted(**weights):
    enabled = [{"name": name, "weight": weight} for name, weight in weights.items() if weight]
    return {"plugins": {"score": {"enabled": enabled, "disabled": [{"name": n} for n, w in weights.items() if not w]}}}


HIDDEN = {
    "packing-on-110-nodes": (110, fit("MostAllocated"), "MostAllocated"),
    "packing-by-cpu": (40, fit("MostAllocated", cpu=5, memory=1) | weighted(**{BALANCED: 0}), "MostAllocated"),
    "spreading-by-memory": (40, fit("LeastAllocated", cpu=1, memory=5), "LeastAllocated"),
    "a-ratio": (40, fit("RequestedToCapacityRatio", [(0, 0), (60, 10), (100, 0)]), "RequestedToCapacityRatio"),
    "balance-first": (40, weighted(**{BALANCED: 5}), BALANCED),
    "no-spread": (40, weighted(PodTopologySpread=0, InterPodAffinity=0), "PodTopologySpread off"),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_what_is_learnt_explains_95_of_the_next_100(control_plane, read_only_kubeconfig, server, name):
    (nodes, profile, expected), plane, watched = HIDDEN[name], control_plane, Watched(server, name)
    chance = random.Random(os.environ.get("SEED", name))
    plane.create_all(workload.setting(nodes))
    plane.start_scheduler({"profiles": [profile]})

    def burst(prefix, count):
        pods = (workload.mixed_pod(chance, f"{prefix}{number}", "batch") for number in range(9999))
        fitting = (each for each in pods if each["metadata"]["labels"]["app"] not in ("gpu", "apart"))
        plane.create_all([next(fitting) for _ in range(count)], threads=1)
        wait_until_tried(plane)
        watched.catch_up(plane)
        return watched.get("agreement/")

    with watched.watcher(read_only_kubeconfig):
        watched.wait_for_state("following")
        before = burst("a", 150)
        result = server.wait_for_run(server.post(f"/api/v1/clusters/{name}/profile-inferences/"))["result"]
        print(before["rate"], result["summary"])
        assert (expected in result["scoring"], result["is_better"]) == (True, True)
        assert server.post("/api/v1/profiles/", json={"name": name, "text": result["text"]}).status == 201
        assert server.request("PUT", f"/api/v1/clusters/{name}/profile/", json={"profile": name}).status == 200
        after = burst("b", 100)
    print(after["profiles"])
    assert [each["profile"] for each in after["profiles"]] == [f"{name}, version 1", "default"]
    assert after["agrees"] + after["tied"] + after["by_sampling"] >= 0.95 * after["attempts"] >= 95
    assert before["low"] or nodes <= 100
