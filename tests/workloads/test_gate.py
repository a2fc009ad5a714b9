"""`simulate` as a check of a pull request: it passes only what would really roll out."""

import pytest

from scheduling.kube.manifest import merge_patch
from tests.engine.manifests import claim, container, obj, pod
from tests.whatif.workloads import rolling, running_deployment, template, workload
from tests.workloads.clusters import DISK, WITH_DISK, cluster, quota, short_deployment

LIVE = cluster(*running_deployment("web", ["a", "b"], template("web", "3")))
SMALL = cluster(*running_deployment("web", ["a", "b"]))


def autoscaler(least, most):
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    return obj(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        "default",
        spec=spec | {"minReplicas": least, "maxReplicas": most},
    )


def test_a_manifest_without_replicas_keeps_the_live_count(schedviz):
    answer = schedviz("simulate", SMALL, workload("Deployment", "web", template("web", "500m")))

    assert (answer.status, answer.what_if["after"]["placed"], answer.what_if["rollouts"][0]["replicas"]) == (0, 2, 2)


@pytest.mark.parametrize(
    ("least", "most", "placed", "fit", "status"), [(3, 8, 3, 8, 0), (3, 9, 3, 8, 1), (9, 9, 8, 8, 1)]
)
def test_an_autoscalers_minimum_is_applied_and_its_maximum_is_tried(schedviz, least, most, placed, fit, status):
    """Eight pods of 1 CPU fill the two nodes."""
    answer = schedviz("simulate", SMALL, autoscaler(least, most))

    (check,) = answer.what_if["autoscalers"]
    assert (answer.what_if["after"]["placed"], check["fit"], answer.status) == (placed, fit, status)


def test_a_live_autoscalers_maximum_is_checked_against_the_quota(schedviz):
    live = cluster(*running_deployment("web", ["a", "b"]), autoscaler(2, 6), quota({"pods": "2"}, pods="4"))

    answer = schedviz("simulate", live, workload("Deployment", "web"))

    (check,) = answer.what_if["autoscalers"]
    assert (answer.status, check["fit"]) == (1, 4)
    assert check["cause"].startswith("ResourceQuota team has no pods left, and 2 more pods need 2")


def test_a_manifest_that_may_differ_in_a_field_that_is_not_kept_is_checked_as_a_rollout(schedviz):
    """No node has room for a surge pod of 3 CPU."""
    same = workload("Deployment", "web", template("web", "3"))
    with_env = merge_patch(
        same, {"spec": {"template": {"spec": {"containers": [container(cpu="3") | {"env": [{"name": "A"}]}]}}}}
    )

    answer = schedviz("simulate", LIVE, with_env)

    assert schedviz("simulate", LIVE, same).status == 0
    assert (answer.status, answer.what_if["rollouts"][0]["complete"]) == (1, False)
    assert "may differ from the live one in a field that schedviz does not keep" in answer.err


@pytest.mark.parametrize("command", ["explain", "simulate", "capacity", "scale-up"])
def test_a_misspelt_scheduling_field_fails_the_check_and_is_named_beside_the_verdict(schedviz, command):
    misspelt = workload("Deployment", "api", template("api", nodeSelecter={"disk": "ssd"}), replicas=1)

    answer = schedviz(command, SMALL, misspelt, output="text")

    assert answer.status == 1
    assert any(
        "Deployment default/api" in line and "did you mean nodeSelector?" in line
        for line in answer.out.splitlines()[:5]
    )


def test_a_custom_kind_that_may_make_pods_is_named_as_not_evaluated_and_fails_the_check(schedviz):
    database = obj("postgresql.cnpg.io/v1", "Cluster", "db", "default", spec={"instances": 3})
    certificate = obj("cert-manager.io/v1", "Certificate", "tls", "default", spec={"secretName": "tls"})

    answer = schedviz("simulate", SMALL, database)

    assert (answer.status, answer.what_if["summary"]) == (1, "Not evaluated: Cluster.postgresql.cnpg.io default/db.")
    assert schedviz("simulate", SMALL, certificate).status == 0


def test_a_rollout_needs_quota_for_its_surge_and_gets_back_that_of_old_pods(schedviz):
    def status(pods, strategy):
        live = cluster(*running_deployment("web", ["a", "b"], strategy=strategy), quota({"pods": "2"}, pods=pods))
        return schedviz("simulate", live, "--restart", "web").status

    assert [status("2", rolling(1, 0)), status("3", rolling(1, 0)), status("2", rolling(0, 1))] == [1, 0, 0]


def test_a_rollout_whose_new_pod_goes_where_its_volume_is_not_gets_stuck(schedviz):
    """The old pod and the surge pod do not fit on one node."""
    large = merge_patch(WITH_DISK, {"spec": {"containers": [container(cpu="3")]}})

    def restarted(strategy):
        return schedviz(
            "simulate", cluster(*DISK, *running_deployment("web", ["a"], large, strategy=strategy)), "--restart", "web"
        )

    (rollout,) = restarted(rolling(1, 0)).what_if["rollouts"]
    assert (rollout["complete"], rollout["waits_for_volume"]) == (False, True)
    assert [restarted(each).status for each in (rolling(1, 0), rolling(1, 1), {"type": "Recreate"})] == [1, 0, 0]


def test_capacity_stops_at_the_quota_and_a_plan_adds_no_node_for_refused_pods(schedviz):
    live = cluster(*running_deployment("web", ["a"]), quota({"cpu": "1"}, cpu="3500m"))
    larger = workload("Deployment", "web", replicas=20)

    counted, planned = schedviz("capacity", live, "--workload", "web").json, schedviz("scale-up", live, larger)

    assert counted["fit"] == 2
    assert counted["next"]["message"] == "exceeded quota: team, requested: cpu=1, used: cpu=3, limited: cpu=3500m"
    assert (planned.status, planned.json["steps"], planned.json["refused"][0]["count"]) == (1, [], 17)


def test_a_manifest_that_raises_the_quota_lets_the_missing_pods_in(schedviz):
    live = cluster(*short_deployment(3, 1), quota({"pods": "1"}, pods="1"))

    answer = schedviz("simulate", live, obj("v1", "ResourceQuota", "team", "default", spec={"hard": {"pods": "3"}}))

    assert (answer.status, answer.what_if["after"]["placed"]) == (0, 3)


@pytest.mark.parametrize(
    ("replicas", "spec", "refused"),
    [
        (3, {"nodeName": "a"}, []),
        (5, {"nodeName": "a"}, [(2, "Insufficient cpu")]),
        (1, {"nodeName": "gone"}, [(1, "there is no such node")]),
        (
            1,
            {"nodeName": "a", "nodeSelector": {"disk": "ssd"}},
            [(1, "node(s) didn't match Pod's node affinity/selector")],
        ),
    ],
)
def test_pods_that_name_their_node_pass_its_kubelets_checks(schedviz, replicas, spec, refused):
    """Node a has 3 CPU free."""
    answer = schedviz("simulate", SMALL, workload("Deployment", "api", template("api", **spec), replicas=replicas))

    assert [(each["count"], each["message"]) for each in answer.what_if.get("refused", ())] == refused
    assert answer.status == bool(refused)


def test_pod_security_is_named_as_not_evaluated(schedviz):
    strict = obj("v1", "Namespace", "shop", metadata={"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})

    answer = schedviz("simulate", cluster(strict), pod("web", namespace="shop"))

    assert "Not evaluated: Pod Security, which namespace shop enforces as restricted." in answer.what_if["notes"]


def test_a_claim_over_the_quota_fails_the_check(schedviz):
    live = cluster(pod("any", nodeName="a"), quota({"requests.storage": "0"}, **{"requests.storage": "1Gi"}))

    answer = schedviz("simulate", live, claim("data", size="2Gi"))

    assert answer.status == 1
    assert "exceeded quota: team, requested: requests.storage=2Gi" in answer.what_if["objections"][0]


def test_explain_says_that_it_has_rolled_a_typed_workload_and_that_a_typed_pod_is_refused(schedviz):
    rolled = schedviz("explain", SMALL, workload("Deployment", "web", template("web", "500m")), output="text")
    full = cluster(*running_deployment("web", ["a"]), quota({"pods": "1"}, pods="1"))
    refused = schedviz("explain", full, pod("extra"), "--pod", "extra")

    assert "Deployment default/web differs from its running pods, so it is rolled here" in rolled.out
    assert (refused.status, refused.json["attempts"], refused.json["workloads"][0]["category"]) == (1, [], "quota")


def test_n_gives_a_manifest_its_namespace_and_hides_none_that_has_another(schedviz):
    large = workload("Deployment", "api", template("api", "9"), replicas=1)
    elsewhere = merge_patch(large, {"metadata": {"namespace": "other"}})
    del large["metadata"]["namespace"]

    assert [a["pod"][:9] for a in schedviz("simulate", SMALL, large, "-n", "shop").json["attempts"]] == ["shop/api-"]
    assert schedviz("explain", SMALL, elsewhere, "-n", "default").status == 1


@pytest.mark.parametrize("command", ["explain", "simulate", "scale-up"])
def test_markdown_leads_with_the_verdict_and_text_from_a_cluster_stays_text(schedviz, command):
    hostile = 'admission webhook "x" denied the request: [click](https://example.com) @team <b>|'

    answer = schedviz(command, cluster(*short_deployment(2, 1, hostile)), output="markdown")

    assert answer.status == 1
    assert r"\[click\](https\://example.com) \@team \<b\>\|" in answer.out
    assert "[click]" not in answer.out
    assert "| Deployment default/web |" in answer.out


def test_markdown_keeps_a_fixs_commands_in_one_block(schedviz):
    answer = schedviz("explain", cluster(*short_deployment(2, 1), quota({"pods": "1"}, pods="1")), output="markdown")

    block, for_git = answer.out.split("```")[1::2]
    assert for_git.startswith("yaml\napiVersion: v1\nkind: ResourceQuota")
    assert [line.split()[:4] for line in block.splitlines()] == [
        ["sh"],
        *(["kubectl", "-n", "default", verb] for verb in ("patch", "wait", "annotate")),
    ]
