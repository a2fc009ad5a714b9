import json
import os
import subprocess

import pytest

from scheduling.kube.kinds import KINDS
from schedviz.cli import COMMANDS
from tests.lab.api import collection_of
from tests.support import require
from tests.support.chart import CHART, rbac, render

WITH_INGRESS = ("--set", "ingress.enabled=true,ingress.tlsSecret=tls,publicUrl=https://ops.example/schedviz")
WITH_TRUST = ("--set", "trustedProxies={10.1.0.0/24,10.2.0.1},brokerCaSecret=redis-ca")


def pod_specs(*options):
    return [obj["spec"]["template"]["spec"] for obj in render(*options) if obj["kind"] == "Deployment"]


@pytest.mark.parametrize("options", [(), WITH_INGRESS, WITH_TRUST, ("--set", "watch.enabled=false")])
def test_the_chart_lints(options):
    linted = subprocess.run([require("helm"), "lint", "--strict", CHART, *options], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


def test_the_role_reads_what_the_watcher_needs_and_nothing_else():
    [rules] = [obj["rules"] for obj in rbac() if obj["kind"] == "ClusterRole"]
    assert all(rule["verbs"] == ["get", "list", "watch"] for rule in rules)
    granted = {
        (group, resource, name)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [None])
    }
    read = {(kind.group, kind.plural, name) for kind in KINDS.values() for name in kind.only_names or [None]}
    assert granted == read | {("", "events", None), ("events.k8s.io", "events", None)}, "run `make rbac`"
    assert {name for _, resource, name in granted if resource in ("configmaps", "secrets")} == {
        "cluster-autoscaler-priority-expander",
        "cluster-autoscaler-status",
    }


def test_only_the_watcher_gets_a_token():
    tokens = {spec["containers"][0]["args"][0]: spec.get("automountServiceAccountToken", True) for spec in pod_specs()}
    assert tokens == {"web": False, "worker": False, "watch": True}


def test_every_scratch_volume_is_bounded():
    limits = [volume["emptyDir"].get("sizeLimit") for spec in pod_specs() for volume in spec["volumes"]]
    assert limits == ["11Gi", "1Gi", "1Gi"]


def test_every_process_gets_the_secret_key_the_trusted_proxies_and_the_brokers_authority():
    for spec in pod_specs(*WITH_TRUST):
        for container in spec["initContainers"] + spec["containers"]:
            variables = {entry["name"]: entry.get("value") or entry.get("valueFrom") for entry in container["env"]}
            assert variables["SCHEDVIZ_SECRET_KEY"]["secretKeyRef"]["name"] == "schedviz"
            assert variables["SCHEDVIZ_TRUSTED_PROXIES"] == "10.1.0.0/24,10.2.0.1"
            assert variables["SCHEDVIZ_BROKER_CA_FILE"] == "/broker-ca/ca.crt"
            assert {"name": "broker-ca", "mountPath": "/broker-ca"} in container["volumeMounts"]
        assert spec["volumes"][-1]["secret"]["secretName"] == "redis-ca"


def test_the_compose_file_is_valid_and_runs_our_commands():
    command = [require("docker-compose"), "-f", CHART.parents[1] / "compose.yaml", "--profile=watch", "config"]
    variables = {**os.environ, "POSTGRES_PASSWORD": "a", "SCHEDVIZ_SECRET_KEY": "b", "SCHEDVIZ_TRUSTED_PROXIES": "c"}
    services = json.loads(subprocess.check_output([*command, "--format=json"], env=variables))["services"]
    ours = {service["command"][0] for service in services.values() if "build" in service}
    assert ours == {"migrate", "web", "worker", "watch"} <= set(COMMANDS)
    assert {services[name]["environment"]["SCHEDVIZ_SECRET_KEY"] for name in ours} == {"b"}
    assert services["web"]["environment"]["SCHEDVIZ_TRUSTED_PROXIES"] == "c"


def test_a_real_api_server_accepts_the_chart_and_its_pods_as_restricted(control_plane):
    namespace = "chart-check"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    control_plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})
    objects = render(*WITH_INGRESS, "--namespace", namespace)
    objects += [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "namespace": namespace}, "spec": spec}
        for spec in pod_specs(*WITH_TRUST)
    ]
    accepted = [
        control_plane.request("POST", f"{collection_of(obj)}?dryRun=All&fieldValidation=Strict", obj)["kind"]
        for obj in objects
    ]
    assert sorted(accepted) == [
        *("ClusterRole", "ClusterRoleBinding", "Deployment", "Deployment", "Deployment", "Ingress"),
        *("Pod", "Pod", "Pod", "Service", "ServiceAccount"),
    ]


def test_with_a_public_url_the_server_still_answers_to_its_service():
    web = next(obj for obj in render(*WITH_INGRESS) if obj["metadata"]["name"] == "schedviz-web")
    variables = {entry["name"]: entry.get("value") for entry in web["spec"]["template"]["spec"]["containers"][0]["env"]}
    assert variables["SCHEDVIZ_ALLOWED_HOSTS"] == "schedviz,schedviz.default,schedviz.default.svc"
