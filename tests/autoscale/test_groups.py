"""Where node groups and their templates come from."""

import pytest

from scheduling.autoscale.groups import discover
from scheduling.autoscale.groups_file import read_groups
from scheduling.kube.errors import InputError
from tests.autoscale.clusters import POOL, config_map, group
from tests.engine.manifests import HOST, ZONE, node, pod, snapshot_of
from tests.whatif.workloads import running_daemon_set, template, workload

STATUS = """
time: 2025-01-02 15:04:05.123456789 +0000 UTC
nodeGroups:
- name: https://compute.example/zones/a/instanceGroups/gke-prod-web-spot-1a2b-grp
  health: {status: Healthy, cloudProviderTarget: 1, minSize: 1, maxSize: 10}
  scaleUp: {status: Backoff}
- name: https://compute.example/zones/a/instanceGroups/gke-prod-web-3c4d-grp
  health: {status: Healthy, cloudProviderTarget: 2, minSize: 1, maxSize: 5}
  scaleUp: {status: InProgress}
"""
OLD_STATUS = """Cluster-autoscaler status at 2024-01-02:
NodeGroups:
  Name:        eks-web-9f
  Health:      Unhealthy (ready=1 unready=0 (resourceUnready=0) cloudProviderTarget=3 (minSize=1, maxSize=7))
               LastProbeTime:      2024-01-02
               LastTransitionTime: 2024-01-02
  ScaleUp:     NoActivity (ready=3 cloudProviderTarget=3)
"""


def found(*manifests, file=()):
    stated = read_groups({"groups": list(file)}, "groups.yaml") if file else ()
    return {each.name: each for each in discover(snapshot_of(*manifests), stated).groups}


def member(name, pool="web", **spec):
    return node(name, labels={POOL: pool}, **spec)


def test_groups_come_from_labels_and_leave_other_nodes_alone():
    groups = found(member("a"), member("b"), node("c", labels={"karpenter.sh/nodepool": "batch"}), node("control"))
    assert {name: each.size for name, each in groups.items()} == {"web": 2, "batch": 1}


def test_the_status_gives_sizes_and_health_under_the_providers_ids():
    nodes = [member("a"), member("b", "web-spot"), member("c", "fixed")]
    groups = found(*nodes, config_map("cluster-autoscaler-status", status=STATUS))
    assert {name: (each.size, each.max_size, each.obstacle) for name, each in groups.items()} == {
        "web": (2, 5, ""),
        "web-spot": (1, 10, "in backoff after failed scale-up"),
    }


def test_an_unlabelled_node_is_in_the_group_with_the_longest_name_that_begins_its_own():
    status = "nodeGroups: [{name: workers}, {name: workers-gpu}]"
    groups = found(node("workers-gpu-a"), node("workers-x"), config_map("cluster-autoscaler-status", status=status))
    assert {name: [each.name for each in group.members] for name, group in groups.items()} == {
        "workers": ["workers-x"],
        "workers-gpu": ["workers-gpu-a"],
    }


def test_the_old_text_status_is_read_too():
    web = found(member("a"), config_map("cluster-autoscaler-status", status=OLD_STATUS))["web"]
    assert (web.size, web.max_size, web.obstacle, web.id) == (3, 7, "not ready for scale-up", "eks-web-9f")


def test_a_broken_status_is_noted_and_the_labels_are_used():
    discovery = discover(
        snapshot_of(member("a"), config_map("cluster-autoscaler-status", status="nodeGroups: [{name: 3}]"))
    )
    assert [each.name for each in discovery.groups] == ["web"]
    assert "cannot be read" in discovery.notes[0]


def test_without_labels_like_nodes_stand_in_and_a_note_says_so():
    nodes = [node("a", labels={ZONE: "z"}), node("b", memory="16777000Ki", labels={ZONE: "z"}), node("c", "8")]
    discovery = discover(snapshot_of(*nodes, node("d", labels={"node-role.kubernetes.io/control-plane": ""})))
    assert {each.name: each.size for each in discovery.groups} == {"4cpu-16Gi-z": 2, "8cpu-16Gi": 1}
    assert "like nodes stand in" in discovery.notes[0]


def test_a_file_names_the_groups_and_the_cluster_fills_in_the_rest():
    groups = found(member("a"), member("b", "db"), file=[{"name": "web", "maxSize": "9"}, group("gpu", pricePerHour=3)])
    assert {name: (each.size, each.max_size, each.price) for name, each in groups.items()} == {
        "web": (1, 9, None),
        "gpu": (0, None, 3),
    }


def test_a_template_is_a_sound_node_without_its_passing_taints():
    keys = ("dedicated", "node.kubernetes.io/disk-pressure", "startup-taint.cluster-autoscaler.kubernetes.io/cni")
    sound = member("b", taints=[{"key": key, "effect": "NoSchedule"} for key in keys])
    (sample,) = found(member("a", cpu="1", unschedulable=True), sound)["web"].templates
    (copy,) = sample.copy("new")
    assert (copy.labels[HOST], copy.allocatable["cpu"], [taint.key for taint in copy.taints]) == (
        "new",
        4000,
        ["dedicated"],
    )


def test_templates_carry_daemon_and_mirror_pods_and_no_others():
    """A DaemonSet that is missing from the sample counts only if it is node-critical. A stated template gets all."""
    mirror = pod("x", nodeName="a") | {
        "metadata": {"name": "proxy-a", "annotations": {"kubernetes.io/config.mirror": "x"}}
    }
    groups = found(
        *(member("a"), mirror, pod("app", nodeName="a"), *running_daemon_set("logs", "a")),
        workload("DaemonSet", "absent"),
        workload("DaemonSet", "cni", template("cni", priorityClassName="system-node-critical")),
        workload("DaemonSet", "driver", template("driver", nodeSelector={"gpu": "yes"})),
        file=[{"name": "web"}, group("gpu", labels={"gpu": "yes"})],
    )
    assert {name: sorted(made.name for made in each.templates[0].copy("n")[1:]) for name, each in groups.items()} == {
        "web": ["cni-n", "logs-n", "proxy-n"],
        "gpu": ["absent-n", "cni-n", "driver-n", "logs-n"],
    }


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        (["web"], r"groups.yaml: groups\[0\]: must be a mapping"),
        ([{"maxSize": 2}], "name is required"),
        ([{"name": "web"}, {"name": "web"}], r"groups\[1\]: name: web is used twice"),
        ([{"name": "web", "maxSize": -1}], "maxSize: '-1' must be a plain number"),
        ([{"name": "web", "size": 1.5}], "size: 1.5 must be a whole number"),
        ([{"name": "web", "pricePerHour": "$0.10"}], "pricePerHour: .* must be a plain number"),
        ([{"name": "wbe"}], "wbe has no node in the cluster, so it needs a template; the cluster has web"),
        ([{"name": "x", "template": {"status": {"allocatable": {"cpu": 1}}}}], "needs memory"),
        ([group("x", memory="8GB")], "8Gi for powers of 1024"),
    ],
)
def test_a_mistake_in_the_file_names_its_place(entries, complaint):
    with pytest.raises(InputError, match=complaint):
        found(member("a"), file=entries)
