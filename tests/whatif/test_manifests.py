"""Unapplied manifests become the pods that their controllers would make."""

from collections import Counter

import pytest

from scheduling.engine.scheduler import Scheduler
from tests.engine.manifests import (
    REQUIRED,
    ZONE,
    bound_claim,
    claim,
    device_claim,
    device_class,
    device_slice,
    local_volume,
    mounting,
    node,
    obj,
    pod,
    term,
    volume,
    waiting_class,
)
from tests.whatif.workloads import (
    exported,
    owned,
    pod_from,
    rolling,
    running_daemon_set,
    running_deployment,
    template,
    workload,
)

APART = {"podAntiAffinity": {REQUIRED: [term(app="web")]}}


def stateful_set(replicas, storage_class, **spec):
    data = {"metadata": {"name": "data"}, "spec": claim("", storage_class)["spec"]}
    return workload("StatefulSet", "db", replicas=replicas, volumeClaimTemplates=[data], **spec)


@pytest.mark.parametrize(
    ("manifest", "count"),
    [
        (workload("Deployment", "x"), 1),
        (workload("Deployment", "x", replicas=0), 0),
        (workload("ReplicaSet", "x", replicas=3), 3),
        (workload("Job", "x"), 1),
        (workload("Job", "x", parallelism=3), 3),
        (workload("Job", "x", parallelism=3, completions=2, completionMode="Indexed"), 2),
        (workload("Job", "x", suspend=True), 0),
        (
            obj(
                "batch/v1",
                "CronJob",
                "x",
                spec={"jobTemplate": {"spec": {"parallelism": 2, "template": template("x")}}},
            ),
            2,
        ),
    ],
)
def test_a_workload_makes_as_many_pods_as_run_at_once(schedviz, manifest, count):
    assert list(schedviz("simulate", exported(node("a")), [manifest]).nodes.values()) == ["a"] * count


def test_replicas_spread_by_default_as_their_replica_set_makes_them(schedviz):
    """By resources alone all four would go to the emptier node."""
    nodes = [node(name, "64", labels={ZONE: name}) for name in "ab"]
    answer = schedviz(
        "simulate", exported(*nodes, pod("x", "8", nodeName="b")), [workload("Deployment", "web", replicas=4)]
    )
    assert Counter(answer.nodes.values()) == {"a": 2, "b": 2}


def test_pods_are_admitted_against_the_exports_limit_range(schedviz):
    limits = obj("v1", "LimitRange", "l", "default", spec={"limits": [{"type": "Container", "default": {"cpu": "3"}}]})
    bare = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "main"}]}}
    answer = schedviz("simulate", exported(node("a"), limits), [workload("Deployment", "web", bare, replicas=2)])
    assert list(answer.nodes.values()) == ["a", None]


def test_a_template_that_the_api_server_would_refuse_names_its_workload(schedviz):
    answer = schedviz("simulate", exported(node("a")), [workload("Job", "x", template("x", priorityClassName="gold"))])
    assert answer.status == 2
    assert "Job default/x cannot make its pods" in answer.err
    assert "no PriorityClass with name gold" in answer.err


def test_each_member_of_a_stateful_set_claims_a_volume_of_its_own(schedviz):
    cluster = exported(node("a"), node("b"), waiting_class("local"), local_volume("one", "a"), local_volume("two", "b"))
    answer = schedviz("simulate", cluster, [stateful_set(3, "local")])
    assert {answer.nodes["db-0"], answer.nodes["db-1"]} == {"a", "b"}
    assert "didn't find available persistent volumes" in answer.what_if["unplaced"][0]["message"]


def test_a_claim_of_an_immediate_class_is_provisioned_where_the_class_allows(schedviz):
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    disks = obj("storage.k8s.io/v1", "StorageClass", "disk", provisioner="disk.example", allowedTopologies=allowed)
    cluster = exported(node("a", labels={ZONE: "a"}), node("b", labels={ZONE: "b"}), disks)
    answer = schedviz("simulate", cluster, [stateful_set(2, "disk")])
    assert answer.nodes == {"db-0": "b", "db-1": "b"}
    assert "makes volumes before pods are scheduled" in answer.err


def test_a_claim_that_is_rendered_again_stays_bound(schedviz):
    disk = volume("disk", nodeAffinity=local_volume("", "b")["spec"]["nodeAffinity"], local={"path": "/d"})
    cluster = exported(node("a", "64"), node("b"), disk, bound_claim("data", "disk"))
    release = [claim("data"), workload("Deployment", "web", template("web", volumes=mounting("data")))]
    assert list(schedviz("simulate", cluster, release).nodes.values()) == ["b"]


def test_each_replica_gets_its_own_ephemeral_volume(schedviz):
    scratch = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", "local")["spec"]}}}]
    cluster = exported(node("a"), waiting_class("local"), local_volume("one", "a"))
    answer = schedviz(
        "simulate", cluster, [workload("Deployment", "web", template("web", volumes=scratch), replicas=2)]
    )
    assert list(answer.nodes.values()) == ["a", None]


def test_each_replica_gets_its_own_claim_from_a_resource_claim_template(schedviz):
    one_gpu = obj("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", spec={"spec": device_claim("")["spec"]})
    wanting = template("train", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}])
    cluster = exported(node("a"), device_class(), device_slice("a", {}, {}))
    answer = schedviz("simulate", cluster, [one_gpu, workload("Job", "train", wanting, parallelism=3)])
    assert list(answer.nodes.values()) == ["a", "a", None]


def test_a_daemon_set_pins_a_pod_to_each_node_that_it_tolerates(schedviz):
    cluster = exported(
        node("plain"),
        node("cordoned", unschedulable=True),
        node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
        node("tiny", cpu="500m"),
    )
    answer = schedviz("simulate", cluster, [workload("DaemonSet", "agent")])
    assert answer.nodes == {"agent-cordoned": "cordoned", "agent-plain": "plain", "agent-tiny": None}


def test_exported_workloads_make_no_pods(schedviz):
    assert schedviz("simulate", exported(node("a"), workload("Deployment", "web", replicas=3))).nodes == {}


@pytest.mark.parametrize(
    "kept", [slice(None), slice(1, None), slice(2, None)], ids=["all", "no Deployment", "only pods"]
)
def test_an_unchanged_deployment_is_not_counted_twice(schedviz, kept):
    cluster = exported(node("a"), *running_deployment("web", ["a", "a"])[kept])
    respelt = template("web", "1000m")
    assert schedviz("simulate", cluster, [workload("Deployment", "web", respelt, replicas=2)]).nodes == {}
    assert len(schedviz("simulate", cluster, [workload("Deployment", "web", respelt, replicas=3)]).nodes) == 1


def test_a_hand_typed_cluster_is_not_counted_twice_either(schedviz):
    assert (
        schedviz("simulate", [node("a"), *running_deployment("web", ["a"]), *running_daemon_set("agent", ["a"])]).nodes
        == {}
    )


@pytest.mark.parametrize(
    ("strategy", "updated"),
    [(rolling(1, 0), 0), (rolling("25%", "25%"), 0), (rolling(0, 1), 2), ({"type": "Recreate"}, None)],
)
def test_a_full_cluster_rolls_only_if_an_old_pod_may_leave_first(schedviz, strategy, updated):
    """25% of 2 rounds to a surge of 1, and to no unavailable pod."""
    cluster = exported(node("a", cpu="2"), *running_deployment("web", ["a", "a"]))
    release = workload("Deployment", "web", template("web", image="app:2"), replicas=2, strategy=strategy)
    answer = schedviz("simulate", cluster, [release])
    assert [rollout["updated"] for rollout in answer.what_if["rollouts"]] == ([] if updated is None else [updated])
    assert answer.status == (1 if updated == 0 else 0)


def test_one_spare_place_is_enough_to_roll_every_replica(schedviz):
    cluster = exported(*map(node, "abcd"), *running_deployment("web", "abc", template("web", affinity=APART)))
    release = workload("Deployment", "web", template("web", "2", affinity=APART), replicas=3, strategy=rolling(1, 0))
    answer = schedviz("simulate", cluster, [release])
    assert len(set(answer.nodes.values()) - {None}) == 3
    assert (answer.status, answer.what_if["after"]["placed"]) == (0, 3)


def test_a_rollout_that_outgrows_the_cluster_stops_part_way(schedviz):
    """Of 6 CPU, three old pods hold 3. New ones of 2500m make it 5.5, then 4.5 once an old one has left, then 7."""
    cluster = exported(node("a", cpu="6"), *running_deployment("web", "aaa"))
    release = workload("Deployment", "web", template("web", "2500m"), replicas=3, strategy=rolling(1, 0))
    (rollout,) = schedviz("simulate", cluster, [release]).what_if["rollouts"]
    assert (rollout["updated"], rollout["complete"]) == (1, False)


def test_an_edited_copy_of_the_exported_deployment_rolls(schedviz):
    cluster = exported(node("a"), *running_deployment("web", "a"))
    cluster[1]["metadata"]["resourceVersion"] = "7"
    edited = cluster[1] | {"spec": cluster[1]["spec"] | {"template": template("web", "8")}}
    assert "The rollout of default/web gets stuck." in schedviz("simulate", cluster, [edited]).what_if["summary"]


def test_a_stateful_set_rolls_from_its_highest_ordinal_down_to_the_partition(schedviz):
    members = [owned(pod_from(template("db"), f"db-{n}", "a"), "StatefulSet", "db") for n in range(3)]
    cluster = exported(node("a", cpu="8"), workload("StatefulSet", "db", replicas=3), *members)
    release = workload(
        "StatefulSet", "db", template("db", "2"), replicas=3, updateStrategy={"rollingUpdate": {"partition": 1}}
    )
    assert list(schedviz("simulate", cluster, [release]).nodes) == ["db-2", "db-1"]


def test_a_daemon_set_stops_rolling_at_the_node_without_room(schedviz):
    cluster = exported(node("a"), node("b", cpu="1"), node("c"), *running_daemon_set("agent", "abc"))
    answer = schedviz("simulate", cluster, [workload("DaemonSet", "agent", template("agent", "2"))])
    assert answer.nodes == {"agent-a": "a", "agent-b": None}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_more_pods_than_kubernetes_allows_are_refused(schedviz, kind):
    answer = schedviz("simulate", exported(node("a")), [workload(kind, "web", replicas=2_000_000_000)])
    assert answer.status == 2
    assert "2,000,000,000 new pods; the limit is 150,000" in answer.err


def test_hand_typed_pods_stand_when_their_replica_set_names_no_replicas(schedviz):
    pods = [owned(pod_from(template("web"), f"web-{n}", ""), "ReplicaSet", "web") for n in range(3)]
    assert len(schedviz("simulate", [node("a"), *pods], [workload("ReplicaSet", "web")]).nodes) == 3


def test_a_replica_set_that_is_typed_into_a_cluster_for_its_selector_makes_no_pod(schedviz):
    cluster = [node("a"), *running_deployment("web", "a"), workload("ReplicaSet", "idle")]
    assert schedviz("simulate", cluster).nodes == {}


def test_a_backlog_is_told_once_however_long_a_rollout_takes_and_may_take_the_room_it_frees(schedviz):
    cluster = exported(node("a"), *running_deployment("web", "aaaa"), pod("huge", "64"), pod("waiting", "1500m"))
    release = workload("Deployment", "web", template("web", "500m"), replicas=4, strategy=rolling(0, 1))
    answer = schedviz("simulate", cluster, [release])
    assert [attempt["pod"] for attempt in answer.json["attempts"]].count("default/huge") == 1
    assert answer.nodes["waiting"] == "a"


@pytest.mark.parametrize(("version", "fits"), [("1.30", False), ("1.31", True)])
def test_a_templates_label_keys_count_only_where_the_release_has_them(schedviz, version, fits):
    apart = term(app="web") | {"matchLabelKeys": ["pod-template-hash"]}
    old = pod("old", labels={"app": "web", "pod-template-hash": "old"}, nodeName="a")
    new = workload("Deployment", "web", template("web", affinity={"podAntiAffinity": {REQUIRED: [apart]}}))
    assert schedviz("simulate", exported(node("a"), old), [new], "--kube-version", version).what_if["fits"] is fits


def test_a_rollout_does_not_try_again_the_pending_pods_that_it_cannot_help(schedviz, monkeypatch):
    tried, schedule = Counter(), Scheduler.schedule

    def counting(scheduler, pod, *arguments):
        tried[pod.name] += 1
        return schedule(scheduler, pod, *arguments)

    monkeypatch.setattr(Scheduler, "schedule", counting)
    cluster = exported(node("a"), *running_deployment("web", "aaa", strategy=rolling(1, 0)), pod("huge", "5"))
    assert schedviz("simulate", cluster, "--restart", "web").what_if["rollouts"][0]["complete"]
    assert tried["huge"] == 1


def test_a_pending_pod_takes_the_room_that_a_rollout_frees(schedviz):
    """Three replicas shrink from 1 CPU to 100m, and only after the last are 3.5 of the 4 CPUs free."""
    cluster = exported(node("a"), *running_deployment("web", "aaa", strategy=rolling(1, 0)), pod("large", "3500m"))
    assert schedviz("simulate", cluster, "--set-requests", "web", "cpu=100m").nodes["large"] == "a"


def test_a_pending_pod_takes_the_room_that_a_rollouts_preemption_frees(schedviz):
    """The second new pod evicts `low`. The old pods alone would never have freed 2 CPUs."""
    urgent = template("web", "300m", priority=10)
    cluster = exported(
        node("a"),
        *running_deployment("web", "aa", template("web", "200m", priority=10), strategy=rolling(1, 0)),
        pod("low", "3300m", nodeName="a"),
        pod("waiting", "2"),
    )
    rolled = workload("Deployment", "web", urgent, replicas=2, strategy=rolling(1, 0))
    answer = schedviz("simulate", cluster, [rolled])
    assert ([each["pod"] for each in answer.what_if["preempted"]], answer.nodes["waiting"]) == (["default/low"], "a")


@pytest.mark.parametrize(
    ("metadata", "spec", "placed"),
    [
        ({}, {"storageClassName": "disk"}, True),
        ({"annotations": {"volume.beta.kubernetes.io/storage-class": "disk"}}, {}, True),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, {"storageClassName": "disk"}, False),
        ({}, {"storageClassName": "disk", "volumeAttributesClassName": "gold"}, False),
    ],
)
def test_an_immediate_claim_binds_only_a_volume_that_the_scheduler_would(schedviz, metadata, spec, placed):
    disks = obj("storage.k8s.io/v1", "StorageClass", "disk", provisioner="kubernetes.io/no-provisioner")
    free = volume("free", "100Gi", "Available", **spec)
    free["metadata"] |= metadata
    answer = schedviz("simulate", exported(node("a"), disks, free), [stateful_set(1, "disk")])
    assert bool(answer.nodes["db-0"]) == placed
