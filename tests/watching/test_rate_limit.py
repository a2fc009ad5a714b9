"""Bursts through the real kube-scheduler at its default rate limit, and other things that make it wait."""

import pytest

from tests.lab.api import path_of
from tests.support import wait_for
from tests.watching import workload
from tests.watching.watched import Watched
from tests.watching.workload import node, pod, wait_until_tried

pytestmark = pytest.mark.one_backend
BALANCE_OFF = {"plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}}}


def delayed(plane, kubeconfig, watched, config=None, residents=1, **options):
    plane.create_all(workload.setting())
    plane.create_all(workload.residents(residents))
    plane.start_scheduler(config)
    with watched.watcher(kubeconfig):
        watched.wait_for_state("following")
        workload.play_delayed(plane, **options)
        watched.catch_up(plane)
    agreement = watched.get("agreement/")
    print(agreement, *(each["observed"] for each in watched.attempts(agreement="disagrees")), sep="\n")
    return agreement


def test_99_percent_agree_with_pods_leaving_nodes_joining_and_preemption(control_plane, read_only_kubeconfig, server):
    watched = Watched(server, "delayed")
    agreement = delayed(control_plane, read_only_kubeconfig, watched, residents=4, priorities=("service", "urgent"))
    assert (agreement["attempts"] >= 450, agreement["rate"] >= 0.99, agreement["low"]) == (True, True, False)
    assert watched.results("evictions/")
    uncertain = [each for each in watched.attempts(origin="observed") if each["observed"].get("uncertain")]
    assert uncertain
    assert {each["observed"]["rank"] for each in uncertain} == {None}


def test_the_delay_does_not_explain_away_a_profile_with_one_plugin_off(control_plane, read_only_kubeconfig, server):
    config = {"profiles": [BALANCE_OFF]}
    agreement = delayed(control_plane, read_only_kubeconfig, Watched(server, "unbalanced"), config, size=300)
    assert (agreement["attempts"], agreement["low"], agreement["rate"] < 0.6) == (300, True, True)


def test_a_pod_that_waits_for_its_volume_is_the_reason_why_its_neighbour_fails(
    control_plane, read_only_kubeconfig, server
):
    plane, watched = control_plane, Watched(server, "volumes")
    storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "slow"}}
    spec = {"storageClassName": "slow", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}
    plane.create_all(
        [node("a"), storage | {"provisioner": "example.com/none", "volumeBindingMode": "WaitForFirstConsumer"}, claim]
    )
    plane.start_scheduler()
    with watched.watcher(read_only_kubeconfig):
        watched.wait_for_state("following")
        plane.create(pod("db", "3", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
        assert watched.wait_for_attempt("db", origin="observed")["observed"]["node"] == "a"
        plane.create(pod("web", "2"))
        web = watched.wait_for_attempt("web", origin="observed")
    assert (web["agreement"], web["category"], "default/db holds 3 CPU" in web["cause"]) == (
        "agrees",
        "resources",
        True,
    )


def test_a_cordon_is_named_and_the_cause_follows_the_cluster(control_plane, read_only_kubeconfig, server):
    plane, watched = control_plane, Watched(server, "rooted")
    plane.create_all([node("a"), node("b"), node("tiny", "1"), pod("old", "3", nodeName="a")])
    plane.start_scheduler()
    with watched.watcher(read_only_kubeconfig):
        watched.wait_for_state("following")
        for name in ("tiny", "b"):
            plane.request("PATCH", path_of(node(name)), {"spec": {"unschedulable": True}})
        plane.create_all([pod(f"web-{number}", "2") for number in range(3)])
        wait_until_tried(plane)
        (found,) = wait_for(
            lambda: [r for r in watched.get("root-causes/")["results"] if "of 3" in r["summary"]], "the cause"
        )
        assert (found["objects"], found["pods"]) == (["b"], 2)
        plane.delete(node("b"))  # the scheduler retries no pod for that

        def is_worked_out():
            causes = watched.get("triage/")["causes"]
            return all(each["cause"] and "cordoned" not in each["cause"].split(".")[0] for each in causes)

        wait_for(is_worked_out, "a cause without the node that has gone")
