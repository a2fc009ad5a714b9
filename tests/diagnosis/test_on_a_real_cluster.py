"""Fixes against a real API server and kube-scheduler: the `changes`, and the commands that people copy."""

import os
import subprocess

import pytest

from tests.diagnosis.clusters import INCIDENTS, Explained, changed, incident
from tests.diagnosis.scenarios import SCENARIOS
from tests.diagnosis.scenarios.parts import spreading
from tests.engine.manifests import ZONE, container, node, obj, pod
from tests.lab.api import path_of
from tests.support import wait_for

ALREADY_PLACED = ("memory-in-millibytes", "replicas-pile-on-one-node")
# Binding a volume waits for a provisioner, which the lab lacks.
NO_PROVISIONING = {"profiles": [{"plugins": {"preBind": {"disabled": [{"name": "VolumeBinding"}]}}}]}


@pytest.fixture
def plane(shared_control_plane):
    yield shared_control_plane
    empty(shared_control_plane)


def empty(plane):
    plane.stop("kube-scheduler")  # first, or a preemption's late writes could land on the next cluster's pods
    for claim in plane.list("resource.k8s.io/v1", "ResourceClaim"):  # no controller runs here to release them
        plane.request("PATCH", path_of(claim), {"metadata": {"finalizers": None}})
    plane.empty()
    for volume in plane.list("v1", "PersistentVolume"):  # made by a pasted command
        plane.delete(volume)


def create_cluster(plane, objects):
    """Returns the pending pod. The scheduler starts last: a running one can decide before its cache has the rest."""
    namespaces = {found["metadata"]["name"] for found in plane.list("v1", "Namespace")}
    ordered = sorted(objects, key=lambda o: (o["kind"] == "Pod", "nodeName" not in o.get("spec", {})))
    for manifest in ordered:
        if manifest["kind"] != "Namespace" or manifest["metadata"]["name"] not in namespaces:
            wait_for(lambda manifest=manifest: created(plane, manifest), f"admission of {manifest['metadata']}")
    plane.start_scheduler(NO_PROVISIONING)
    return ordered[-1]


def created(plane, manifest):
    try:
        return plane.create(manifest)
    except Exception as error:
        if "no PriorityClass" not in str(error):  # admission reads these through a cache
            raise


def destination(plane, pending):
    def chosen():
        found = plane.request("GET", path_of(pending))
        return found["spec"].get("nodeName") or found["status"].get("nominatedNodeName")

    return wait_for(chosen, "a node for the pod", seconds=60)


def run(plane, commands):
    environment = os.environ | {"KUBECONFIG": str(plane.kubeconfig), "PATH": f"{plane.bin}:{os.environ['PATH']}"}
    for command in commands:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], env=environment, cwd=plane.dir, capture_output=True, text=True
        )
        assert done.returncode == 0, (command, done.stderr)


@pytest.mark.parametrize("name", [name for name in INCIDENTS if name not in ALREADY_PLACED])
def test_the_first_fix_of_an_incident_gets_its_pod_placed(plane, name):
    objects = incident(name)
    fix = Explained(objects).document()["fixes"][0]
    assert destination(plane, create_cluster(plane, changed(objects, fix["changes"]))) in fix["nodes"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_fix_is_accepted_and_gets_the_pod_a_node(plane, name):
    objects = SCENARIOS[name].objects
    for fix in Explained(objects).document()["fixes"]:
        pending = create_cluster(plane, changed(objects, fix["changes"]))
        assert destination(plane, pending) in fix["nodes"], fix["summary"]
        empty(plane)


def with_settings(cpu):
    """A pod spec with fields that schedviz never holds."""
    main = container(cpu=cpu) | {
        "command": ["serve"],
        "env": [{"name": "MODE", "value": "it's $HOME"}],
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    }
    return {
        "containers": [container("first"), main, container("last")],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }


def assert_only_the_request_changed(spec):
    first, main, last = spec["containers"]
    assert (first["name"], last["name"]) == ("first", "last")
    assert main["resources"]["requests"] == {"cpu": "4"}
    assert (main["command"], main["env"][0]["value"], main["volumeMounts"][0]["name"]) == (
        ["serve"],
        "it's $HOME",
        "scratch",
    )


@pytest.mark.parametrize("version", ["1.32.3", "1.34.3"], ids=["re-created", "resized"])
def test_the_command_for_a_bare_pod_keeps_what_schedviz_never_saw(plane, version):
    objects = [node("a"), pod("new", **with_settings("4100m"))]
    pending = create_cluster(plane, objects)
    run(plane, Explained(objects, version).document()["fixes"][0]["commands"])
    assert destination(plane, pending) == "a"
    assert_only_the_request_changed(plane.request("GET", path_of(pending))["spec"])


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job"])
def test_the_command_for_a_workload_changes_only_the_request_in_its_template(plane, kind):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": with_settings("4100m")}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    if kind == "Job":
        spec = {"template": template | {"spec": template["spec"] | {"restartPolicy": "Never"}}, "completions": 2}
    workload = plane.create(obj("batch/v1" if kind == "Job" else "apps/v1", kind, "web", "default", spec=spec))
    owner = {key: workload[key] for key in ("apiVersion", "kind")} | {"name": "web", "controller": True}
    pending = pod("web-0", **with_settings("4100m"))
    pending["metadata"]["ownerReferences"] = [owner | {"uid": workload["metadata"]["uid"]}]
    create_cluster(plane, [node("a"), pending])
    fix = Explained([node("a"), workload, pending]).document()["fixes"][0]
    assert (fix["workload"]["kind"], fix["workload"]["name"]) == (kind, "web")
    run(plane, fix["commands"][: 2 if kind == "Job" else 1])  # the rest wait for a controller, and none runs here
    assert_only_the_request_changed(plane.request("GET", path_of(workload))["spec"]["template"]["spec"])


@pytest.mark.parametrize(
    "name",
    [
        "toleration of another value",
        "the free node is cordoned",
        "labels on different nodes",
        "host port",
        "anti-affinity with label keys",
        "misspelt claim",
        "misspelt storage class",
        "the local volume is too small",
        "gated, and too large as well",
    ],
)
def test_the_first_fix_works_when_its_commands_are_pasted(plane, name):
    objects = SCENARIOS[name].objects
    # No controller runs here to take the cordon's taint away with it.
    objects = [o | {"spec": {"unschedulable": True}} if o.get("spec", {}).get("unschedulable") else o for o in objects]
    fix, pending = Explained(objects).document()["fixes"][0], objects[-1]
    # A waiting pod can be retried before the scheduler's cache has a new volume, and then waits for minutes.
    early = any(change.get("kind") == "Pod" for change in fix["changes"])
    create_cluster(plane, objects if early else objects[:-1])
    run(plane, fix["commands"])
    assert destination(plane, pending if early else plane.create(pending)) in fix["nodes"]


def test_an_exported_pod_whose_label_keys_were_merged_can_be_re_created(plane):
    old, new = spreading("x", nodeName="a"), spreading("new", constraint={"minDomains": 2, "matchLabelKeys": ["tier"]})
    for manifest in (old, new):
        manifest["metadata"]["labels"]["tier"] = "1"
    create_cluster(plane, [node("a", labels={ZONE: "east"}), old, new])
    run(plane, Explained([*plane.list("v1", "Node"), *plane.list("v1", "Pod")]).document()["fixes"][0]["commands"])
    assert destination(plane, new) == "a"
