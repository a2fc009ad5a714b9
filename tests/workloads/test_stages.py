"""Where a workload's pods stop, on clusters that are worked by hand."""

import pytest

from scheduling.kube.manifest import merge_patch
from tests.engine.manifests import claim, container, mounting, node, obj, pod, waiting_class
from tests.whatif.workloads import exported, owned, pod_from, running_deployment, template, workload
from tests.workloads.clusters import DISK, NOON, WITH_DISK, cluster, event, quota, short_deployment, with_status

OVER_QUOTA = 'pods "web-x" is forbidden: exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1'
NOT_READY = [{"type": "Ready", "status": "False"}]


@pytest.fixture
def blocked(schedviz):
    """The one blocked workload of a cluster, or None if `explain` passes."""

    def explain(*objects):
        answer = schedviz("explain", cluster(*objects))
        assert answer.status == len(answer.json["workloads"]), answer.out
        return next(iter(answer.json["workloads"]), None)

    return explain


def test_a_quota_is_worked_out_from_the_objects_when_every_report_has_expired(blocked):
    other = pod("batch", "300m", nodeName="b")

    state = blocked(*short_deployment(4, 1), other, quota({"requests.cpu": "400m"}, **{"requests.cpu": "450m"}))

    assert (state["stage"], state["reported"]) == ("admission", None)
    assert state["cause"] == (
        "ResourceQuota team has only 50m of requests.cpu left, and 3 more pods need 300m. "
        "400m of its 450m requests.cpu is used, by pod batch (300m) and Deployment web (100m)."
    )
    assert state["fixes"][0]["summary"] == "Raise requests.cpu of ResourceQuota team from 450m to 700m."


def test_a_larger_quota_covers_every_workload_that_would_take_from_it(schedviz):
    objects = cluster(*short_deployment(3, 1), *short_deployment(2, 1, name="api"), quota({"pods": "2"}, pods="2"))

    (fix,) = schedviz("explain", objects, "deploy/web").json["workloads"][0]["fixes"]

    assert (fix["summary"], fix["helps"]) == ("Raise pods of ResourceQuota team from 2 to 5.", {"pods": 2, "of": 2})
    assert fix["disruption"].startswith("That covers 1 other workload short of pods too")


def test_a_stale_report_of_a_quota_that_has_been_raised_is_not_the_cause(blocked):
    state = blocked(*short_deployment(3, 1, OVER_QUOTA), quota({"pods": "1"}, pods="10"))

    assert (state["category"], state["reported"]) == ("retrying", OVER_QUOTA)
    assert "annotate --overwrite replicaset.apps web-old" in state["next_steps"][0]


def test_a_report_of_a_workload_that_has_all_its_pods_is_passed_over(blocked):
    deployment, replica_set, *pods = short_deployment(1, 1)

    assert blocked(deployment, replica_set, *pods, event(replica_set, "FailedCreate", OVER_QUOTA)) is None


def test_a_sidecar_that_a_sibling_shows_is_charged_too(blocked):
    *controllers, sibling = short_deployment(2, 1)
    sibling["spec"]["containers"] = [*sibling["spec"]["containers"], container("proxy", cpu="200m")]

    state = blocked(*controllers, sibling, quota({"cpu": "300m"}, cpu="500m"))

    assert state["cause"].startswith("ResourceQuota team has only 200m of cpu left, and 1 more pod needs 300m.")


@pytest.mark.parametrize(
    ("message", "category"),
    [
        ('admission webhook "policy.example.com" denied the request: no', "webhook"),
        (
            "pods \"web-\" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no",
            "admission-policy",
        ),
        ('error looking up service account default/app: serviceaccount "app" not found', "service-account"),
        ("the server is on fire", "refused"),
    ],
)
def test_what_cannot_be_computed_is_quoted_from_the_newest_report_with_its_time(blocked, message, category):
    objects = short_deployment(2, 1, "an older refusal")
    later = event(objects[1], "FailedCreate", f"Error creating: {message}", "2025-06-01T13:00:00Z")

    state = blocked(*objects, later)

    assert (state["category"], state["reported"], state["reported_at"]) == (category, message, later["lastTimestamp"])
    assert f"at 2025-06-01T13:00:00Z: {message}" in state["cause"]


def test_missing_pods_with_no_known_reason_are_no_all_clear(blocked):
    state = blocked(*short_deployment(3, 1))

    assert state["cause"] == (
        "Its controller lacks 2 pods, and nothing in the input says why. The input has no resourcequotas or events."
    )


def test_a_controller_that_has_not_seen_its_new_spec_yet_is_not_blocked(blocked):
    deployment, replica_set, *pods = short_deployment(3, 1)

    assert blocked(deployment, merge_patch(replica_set, {"metadata": {"generation": 2}}), *pods) is None


def test_a_stateful_set_waits_for_its_last_pod_to_be_ready_without_being_blocked(blocked):
    members = with_status(workload("StatefulSet", "db", replicas=3), observedGeneration=1, replicas=1)
    first = owned(pod_from(template("db"), "db-0", "a"), "StatefulSet", "db")

    assert blocked(members, with_status(first, phase="Pending")) is None


def test_pending_pods_give_their_workload_their_cause_and_fixes(schedviz):
    answer = schedviz(
        "explain", cluster(*running_deployment("web", ["a", ""], template("web", "3", nodeSelector={"disk": "x"})))
    )

    (state,), (attempt,) = answer.json["workloads"], answer.json["attempts"]
    assert (state["stage"], state["desired"], state["created"], state["placed"]) == ("scheduling", 2, 2, 1)
    assert state["cause"] == attempt["cause"]
    assert [fix["summary"] for fix in state["fixes"]] == [fix["summary"] for fix in attempt["fixes"]] != []


def test_gated_pods_and_a_job_that_kueue_holds_stop_in_the_queue(blocked):
    gated = blocked(*running_deployment("web", [""], template("web", schedulingGates=[{"name": "example.com/q"}])))
    job = workload("Job", "train", template("train", restartPolicy="Never"), suspend=True, parallelism=2)
    queued = blocked(merge_patch(job, {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "gpu"}}}))

    assert (gated["stage"], gated["created"], gated["admitted"]) == ("queue", 1, 0)
    assert (queued["stage"], queued["stopped"]) == ("queue", 2)
    assert blocked(job) is None


@pytest.mark.parametrize(
    ("reason", "why"),
    [
        ("OutOfcpu", "another scheduler may have taken the room first"),
        ("NodeAffinity", "labels did not match"),
        ("TopologyAffinityError", "not within one NUMA zone"),
        ("UnexpectedAdmissionError", "A device plugin could not deliver"),
    ],
)
def test_a_pod_that_its_kubelet_refused_is_reported_with_why_it_got_there(blocked, reason, why):
    *controllers, refused = running_deployment("web", ["a"])

    state = blocked(*controllers, with_status(refused, phase="Failed", reason=reason, message="Pod was rejected: no"))

    assert (state["stage"], state["reported"]) == ("starting", "Pod was rejected: no")
    assert state["cause"].startswith(f"The kubelet of a refused default/web-old-0 ({reason}).")
    assert why in state["cause"]


def test_a_template_that_names_a_full_node_is_the_cause_and_its_removal_the_fix(schedviz, blocked):
    deployment, replica_set, refused = running_deployment("web", ["a"], template("web", "3"))
    pin = {"spec": {"template": {"spec": {"nodeName": "a"}}}}
    objects = [merge_patch(deployment, pin), merge_patch(replica_set, pin), pod("full", "4", nodeName="a")]
    objects.append(with_status(refused, phase="Failed", reason="OutOfcpu"))

    state = blocked(*objects)

    assert "Its template names that node in nodeName" in state["cause"]
    (fix,) = state["fixes"]
    assert (fix["nodes"], fix["changes"][0]["patch"]) == (["b"], {"spec": {"template": {"spec": {"nodeName": None}}}})
    of_the_pod = schedviz("explain", cluster(*objects), "--pod", "default/web-old-0")
    assert (of_the_pod.status, of_the_pod.json["workloads"][0]["cause"]) == (1, state["cause"])


def test_a_refused_pod_that_has_been_replaced_blocks_nothing(blocked):
    deployment, replica_set, running = running_deployment("web", ["b"])
    earlier = merge_patch(running, {"metadata": {"name": "web-old-x"}, "spec": {"nodeName": "a"}})

    assert blocked(deployment, replica_set, running, with_status(earlier, phase="Failed", reason="OutOfcpu")) is None


def test_a_refused_pod_without_a_controller_stands_for_itself(blocked):
    state = blocked(with_status(pod("alone", nodeName="a"), phase="Failed", reason="OutOfmemory"))

    assert state["workload"] == "Pod default/alone"
    assert "If its manifest names that node in nodeName" in state["cause"]


@pytest.mark.parametrize(
    ("second_host", "modes", "is_blocked"), [("b", "Once", True), ("a", "Once", False), ("b", "Many", False)]
)
def test_a_volume_holds_a_pod_back_only_if_it_is_for_one_node_and_on_another(blocked, second_host, modes, is_blocked):
    *others, second = running_deployment("web", ["a", second_host], WITH_DISK)
    disk = [merge_patch(each, {"spec": {"accessModes": [f"ReadWrite{modes}"]}}) for each in DISK]

    state = blocked(*disk, *others, with_status(second, phase="Pending"))

    assert (state and state["category"]) == ("attached" if is_blocked else None)


def test_a_pod_that_waits_for_its_volume_to_be_provisioned_is_reported(blocked):
    data = claim("data", "fast", metadata={"annotations": {"volume.kubernetes.io/selected-node": "a"}})
    failed = event(data, "ProvisioningFailed", "volume limit reached")
    objects = running_deployment("web", [""], template("web", volumes=mounting("data")))

    state = blocked(waiting_class("fast", "ebs"), data, failed, *objects)

    assert (state["stage"], state["reported"]) == ("starting", "volume limit reached")
    assert "waits for ebs to provision the volume of claim data, for a. That has failed" in state["cause"]


@pytest.mark.parametrize(("phase", "reason"), [("Pending", "ImagePullBackOff"), ("Running", "CrashLoopBackOff")])
def test_a_failure_that_is_not_about_placement_gets_one_line(blocked, phase, reason):
    *controllers, failing = running_deployment("web", ["a"])
    statuses = [{"name": "main", "state": {"waiting": {"reason": reason}}}]

    state = blocked(*controllers, with_status(failing, phase=phase, conditions=NOT_READY, containerStatuses=statuses))

    assert state["cause"] == (
        f"This is not about placement: default/web-old-0 is on a, and its container main fails with {reason}."
    )


@pytest.mark.parametrize(("started", "is_blocked"), [("11:49:59", True), ("11:50:00", False)])
def test_a_pod_that_is_not_ready_over_ten_minutes_after_its_start_is_no_longer_starting(blocked, started, is_blocked):
    *controllers, unready = running_deployment("web", ["a"])

    state = blocked(
        *controllers, with_status(unready, phase="Running", conditions=NOT_READY, startTime=f"2025-06-01T{started}Z")
    )

    assert (state and state["title"]) == ("Placed, but not ready" if is_blocked else None)


def test_a_rollout_past_its_deadline_with_a_pod_that_has_not_started_is_blocked(blocked):
    deployment, replica_set, starting = running_deployment("web", ["a"])
    late = [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]

    state = blocked(with_status(deployment, conditions=late), replica_set, with_status(starting, phase="Pending"))

    assert state["cause"].endswith("is on a, and is not ready. Its rollout is past its progress deadline.")


def test_a_hand_typed_cluster_keeps_its_reports_and_its_kubelets_refusals(schedviz):
    refused = short_deployment(3, 1, 'pods "web-x" is forbidden: violates PodSecurity "baseline:latest": no')
    deployment, _, failed = running_deployment("api", ["a"])
    pinned = merge_patch(deployment, {"spec": {"template": {"spec": {"nodeName": "a"}}}})
    failed = with_status(failed, phase="Failed", reason="UnexpectedAdmissionError")

    answer = schedviz("explain", [node("a"), *refused, pinned, failed])

    assert {state["workload"]: (state["category"], state["stopped"]) for state in answer.json["workloads"]} == {
        "Deployment default/web": ("pod-security", 2),
        "Deployment default/api": ("pinned", 1),
    }


def test_a_pod_that_is_merely_starting_is_no_fault(schedviz, blocked):
    *controllers, starting = running_deployment("web", ["a"])
    statuses = [{"name": "main", "state": {"waiting": {"reason": "ContainerCreating"}}}]
    starting = with_status(starting, phase="Pending", conditions=NOT_READY, containerStatuses=statuses)
    objects = [*controllers, starting, event(starting, "FailedMount", "not yet", NOON)]

    answer = schedviz("explain", cluster(*objects), "deploy/web")

    assert blocked(*objects) is None
    assert (answer.status, answer.json["workloads"][0]["health"]) == (0, "progressing")


def test_a_custom_owner_keeps_its_group_and_its_size_is_unknown(schedviz):
    _, replica_set, running = running_deployment("web", ["a"])
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "uid": "r", "controller": True}
    by_rollout = cluster(merge_patch(replica_set, {"metadata": {"ownerReferences": [owner]}}), running)
    operated = cluster(merge_patch(running, {"metadata": {"ownerReferences": [owner | {"kind": "Cluster"}]}}))

    (rollout,) = schedviz("explain", by_rollout, "rollout.argoproj.io/web").json["workloads"]
    (other,) = schedviz("explain", operated, "--workload", "default/web").json["workloads"]

    assert (rollout["workload"], rollout["desired"], rollout["health"]) == (
        "Rollout.argoproj.io default/web",
        1,
        "ready",
    )
    assert (other["workload"], other["desired"], other["health"]) == (
        "Cluster.argoproj.io default/web",
        None,
        "unknown",
    )


def test_an_input_without_workloads_says_what_it_cannot_show(schedviz):
    answer = schedviz(
        "explain", exported(node("a"), pod("web", nodeName="a"), obj("v1", "Namespace", "x")), output="text"
    )

    assert answer.status == 0
    assert "deployments, jobs or cronjobs, so pods that those failed to create would not show" in answer.out
