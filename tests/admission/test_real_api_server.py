"""Verdicts on pods, claims and workloads, against those of a real API server."""

from copy import deepcopy

import pytest

from scheduling.kube.manifest import merge_patch
from tests.admission.verify import verdicts
from tests.engine.manifests import HOST, claim, container, obj
from tests.lab.api import ApiError, collection_of, path_of
from tests.lab.fixtures import require_control_plane
from tests.watching.workload import node
from tests.whatif.workloads import rolling, template, workload


def spec(**fields):
    return {"spec": fields}


def pod_spec(**fields):
    return spec(template=spec(**fields))


def resources(**sides):
    return pod_spec(containers=[container() | {"resources": sides}])


def claims(size):
    return spec(volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim("", size=size)["spec"]}])


LIVE = {
    "Deployment": workload("Deployment", "web", replicas=0),
    "StatefulSet": merge_patch(workload("StatefulSet", "db", replicas=0), claims("1Gi")),
    "DaemonSet": workload("DaemonSet", "agent"),
    "Job": workload("Job", "once", template("once", restartPolicy="Never")),
}
OTHER_APP = spec(selector={"matchLabels": {"app": "other"}}, template={"metadata": {"labels": {"app": "other"}}})
SPREAD = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "ScheduleAnyway"}
NEW = [
    ("Deployment", {}),
    ("Deployment", {"metadata": {"name": "Web_1"}}),
    ("Deployment", spec(selector=None)),
    ("Deployment", spec(selector={"matchLabels": {"app": "other"}})),
    ("Deployment", spec(strategy=rolling(0, 0))),
    ("Deployment", spec(strategy=rolling("0%", 1))),
    ("Deployment", spec(strategy=rolling(1, "101%"))),
    ("Deployment", spec(strategy=rolling(1, 0) | {"type": "Recreate"})),
    ("Deployment", spec(strategy={"type": "Rolling"})),
    ("Deployment", pod_spec(restartPolicy="Never")),
    ("Deployment", pod_spec(activeDeadlineSeconds=5)),
    ("Deployment", pod_spec(nodeSelector={"disk": "a b"})),
    ("Deployment", pod_spec(nodeSelector={"a b": "c"})),
    ("Deployment", pod_spec(containers=[container("Main")])),
    ("Deployment", pod_spec(containers=[container(), container()])),
    ("Deployment", pod_spec(containers=[{"name": "main"}])),
    ("Deployment", pod_spec(tolerations=[{"key": "a", "operator": "Exists", "value": "b"}])),
    ("Deployment", pod_spec(tolerations=[{"key": "a", "effect": "NoSchedule", "tolerationSeconds": 5}])),
    ("Deployment", pod_spec(tolerations=[{"operator": "Equal", "value": "b"}])),
    ("Deployment", pod_spec(topologySpreadConstraints=[{"maxSkew": 0, "topologyKey": "zone"}])),
    ("Deployment", pod_spec(topologySpreadConstraints=[{"maxSkew": 1, "topologyKey": "zone"}])),
    ("Deployment", pod_spec(topologySpreadConstraints=[SPREAD, SPREAD | {"maxSkew": 2}])),
    ("Deployment", pod_spec(topologySpreadConstraints=[SPREAD, SPREAD | {"whenUnsatisfiable": "DoNotSchedule"}])),
    ("Deployment", resources(requests={"cpu": "2"}, limits={"cpu": "1"})),
    ("Deployment", resources(requests={"cpu": "1"}, limits={"cpu": "1000m"})),
    ("Deployment", resources(requests={"example.com/gpu": "1"})),
    ("Deployment", resources(limits={"example.com/gpu": "500m"})),
    ("Deployment", resources(requests={"gpu": "1"})),
    ("Deployment", resources(requests={"memory": "1GB"})),
    ("DaemonSet", spec(updateStrategy=rolling(1, 1))),
    ("DaemonSet", spec(updateStrategy=rolling(1, 0))),
    ("DaemonSet", spec(updateStrategy={"type": "OnDelete"})),
    ("StatefulSet", spec(podManagementPolicy="Ordered")),
    ("Job", {}),
    ("Job", pod_spec(restartPolicy=None)),
    ("Job", pod_spec(restartPolicy="Always")),
]
EDITS = [
    ("Deployment", pod_spec(containers=[container(cpu="2")])),
    ("Deployment", OTHER_APP),
    ("DaemonSet", OTHER_APP),
    ("StatefulSet", claims("1024Mi")),
    ("StatefulSet", claims("2Gi")),
    ("StatefulSet", spec(podManagementPolicy="Parallel")),
    ("Job", {}),
    ("Job", pod_spec(containers=[container(image="app:2")])),
]


@pytest.fixture(scope="module")
def plane():
    with require_control_plane() as plane:
        plane.create_all([node("a", "64"), *deepcopy(list(LIVE.values()))])
        yield plane


def is_refused(plane, method, path, body):
    try:
        plane.request(method, f"{path}?dryRun=All", body)
    except ApiError as error:
        if error.status in (400, 422):
            return True
        raise
    return False


def test_generated_pods_and_claims_get_the_real_verdict_and_words():
    with require_control_plane() as plane:
        found = verdicts(plane, range(60))

    assert [verdict for verdict in found if not verdict.agrees] == []
    rules = {verdict.ours[0].rule if verdict.ours else "" for verdict in found}
    assert rules == {"", "ResourceQuota", "LimitRange", "PriorityClass", "RuntimeClass", "Validation"}


@pytest.mark.parametrize(("kind", "patch", "is_new"), [(*each, True) for each in NEW] + [(*e, False) for e in EDITS])
def test_a_manifest_passes_exactly_if_the_real_api_server_takes_it(plane, schedviz, kind, patch, is_new):
    manifest = merge_patch(LIVE[kind] | ({"metadata": {"name": "new"}} if is_new else {}), patch)
    request = ("POST", collection_of(manifest), manifest) if is_new else ("PATCH", path_of(manifest), patch)
    live = ("--live", "--kubeconfig", str(plane.kubeconfig), "--ignore-backlog")

    answer = schedviz("simulate", manifest, *live, output="text")

    assert bool(answer.status) == is_refused(plane, *request), answer.out + answer.err
    assert answer.status != 1 or "The API server would refuse" in answer.out


def test_an_autoscaler_whose_minimum_is_above_its_maximum_does_not_pass(plane, schedviz):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    limits = spec(scaleTargetRef=target, minReplicas=3, maxReplicas=2)
    manifest = obj("autoscaling/v2", "HorizontalPodAutoscaler", "web", "default", **limits)

    answer = schedviz("simulate", manifest, "--live", "--kubeconfig", str(plane.kubeconfig))

    assert is_refused(plane, "POST", collection_of(manifest), manifest)
    assert answer.status == 1
    assert "spec.maxReplicas must be at least minReplicas" in answer.what_if["objections"][0]
