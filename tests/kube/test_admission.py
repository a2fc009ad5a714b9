import pytest

from scheduling.controllers.admission import admit
from scheduling.kube.errors import InputError
from scheduling.kube.placement import PREFERRED, REQUIRED
from scheduling.kube.quantity import thousandths
from scheduling.kube.trimming import trim
from tests.kube.samples import only, pod, read, refusal, served, thing
from tests.lab.api import ApiError, collection_of
from tests.lab.fixtures import require_control_plane

DEFAULT_CLASS = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
SANDBOXED = {"key": "sandbox", "operator": "Exists", "effect": "NoSchedule"}
LIMITS = {"type": "Container", "max": {"cpu": "4"}, "default": {"memory": "1Gi"}, "min": {"ephemeral-storage": "1Mi"}}
CLUSTER = [
    thing("Namespace", "shop", apiVersion="v1"),
    thing("Namespace", "limited", apiVersion="v1"),
    thing(
        "LimitRange",
        "limits",
        "limited",
        apiVersion="v1",
        spec={"limits": [LIMITS | {"defaultRequest": {"cpu": "200m"}}]},
    ),
    thing("PriorityClass", "usual", apiVersion="scheduling.k8s.io/v1", value=10, globalDefault=True),
    thing("PriorityClass", "patient", apiVersion="scheduling.k8s.io/v1", value=500, preemptionPolicy="Never"),
    thing("StorageClass", "standard", None, DEFAULT_CLASS, apiVersion="storage.k8s.io/v1", provisioner="example.com/p"),
    thing(
        "RuntimeClass",
        "sandbox",
        apiVersion="node.k8s.io/v1",
        handler="runsc",
        overhead={"podFixed": {"cpu": "250m"}},
        scheduling={"nodeSelector": {"sandbox": "true"}, "tolerations": [SANDBOXED]},
    ),
]
TERM = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["rev", "absent"], "mismatchLabelKeys": ["team"]}
SIDECAR = {"name": "side", "image": "i", "restartPolicy": "Always", "resources": {"requests": {"cpu": "300m"}}}
SETUP = {"name": "setup", "image": "i", "resources": {"limits": {"cpu": "2"}}}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
DEVICES = [
    {"name": "a", "exactly": {"deviceClassName": "gpu"}},
    {"name": "b", "firstAvailable": [{"name": "c", "deviceClassName": "gpu", "allocationMode": "All"}]},
]
ACCEPTED = {
    "bare": pod(),
    "limits only": pod(
        container={"resources": {"limits": {"cpu": "3", "example.com/gpu": "1"}}}, initContainers=[SETUP]
    ),
    "finer than a thousandth": pod(container={"resources": {"requests": {"cpu": "0.0001"}}}),
    "host network": pod(hostNetwork=True, container={"ports": [{"containerPort": 80}]}),
    "pod-level limits": pod(resources={"limits": {"cpu": "4", "memory": "2Gi"}}, initContainers=[SIDECAR, SETUP]),
    "limit range": pod(namespace="limited", initContainers=[SETUP]),
    "limit range and own limit": pod(namespace="limited", container={"resources": {"limits": {"cpu": "1"}}}),
    "priority class": pod(priorityClassName="patient"),
    "system priority": pod(priorityClassName="system-node-critical"),
    "tolerates everything": pod(tolerations=[{"operator": "Exists"}]),
    "tolerates one outage": pod(tolerations=[{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}, SANDBOXED]),
    "runtime class": pod(runtimeClassName="sandbox", nodeSelector={"disk": "ssd"}),
    "label keys": pod(
        metadata={"labels": {"rev": "2", "team": "a"}},
        affinity={"podAntiAffinity": {REQUIRED: [TERM], PREFERRED: [{"weight": 1, "podAffinityTerm": TERM}]}},
    ),
    "namespace": thing("Namespace", apiVersion="v1"),
    "claim": thing("PersistentVolumeClaim", "x", "shop", apiVersion="v1", spec=CLAIM),
    "claim of no class": thing(
        "PersistentVolumeClaim", "x", "shop", apiVersion="v1", spec=CLAIM | {"storageClassName": ""}
    ),
    "storage class": thing("StorageClass", apiVersion="storage.k8s.io/v1", provisioner="example.com/p"),
    "devices": thing(
        "ResourceClaim", "x", "shop", apiVersion="resource.k8s.io/v1", spec={"devices": {"requests": DEVICES}}
    ),
}
REFUSED = {
    "no PriorityClass with name gone was found": pod(priorityClassName="gone"),
    "PriorityClass patient gives 500": pod(priorityClassName="patient", priority=1),
    'pod rejected: RuntimeClass "gone" not found': pod(runtimeClassName="gone"),
    "conflicts with RuntimeClass sandbox": pod(runtimeClassName="sandbox", nodeSelector={"sandbox": "no"}),
    "2Gi is above the limit of 1Gi": pod(namespace="limited", container={"resources": {"requests": {"memory": "2Gi"}}}),
}


@pytest.fixture(scope="module")
def dry_run():
    with require_control_plane() as plane:
        for manifest in CLUSTER:
            plane.create(manifest)
        yield lambda manifest: plane.request("POST", collection_of(manifest) + "?dryRun=All", manifest)


def in_cluster(kind):
    return [found for found in read(CLUSTER).objects if found.kind == kind]


def admitted(manifest):
    return admit(trim(manifest), in_cluster)


def comparable(value, key=""):
    """The API server spells quantities anew, writes empty mappings, and stamps what it stores."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if key in ("requests", "limits"):
        return {resource: thousandths(quantity) for resource, quantity in value.items()}
    return {k: comparable(v, k) for k, v in value.items() if v != {} and k not in ("uid", "creationTimestamp")}


@pytest.mark.parametrize("case", ACCEPTED)
def test_defaults_are_those_of_a_real_api_server(case, dry_run):
    assert comparable(admitted(ACCEPTED[case])) == comparable(trim(dry_run(ACCEPTED[case])))


@pytest.mark.parametrize("said", REFUSED)
def test_what_is_refused_a_real_api_server_refuses_too(said, dry_run):
    with pytest.raises(InputError, match=said):
        admitted(REFUSED[said])
    with pytest.raises(ApiError):
        dry_run(REFUSED[said])


@pytest.mark.parametrize("case", ACCEPTED)
def test_admitting_twice_changes_nothing(case):
    assert admitted(admitted(ACCEPTED[case])) == admitted(ACCEPTED[case])


def test_a_pod_is_admitted_against_objects_that_come_later_or_are_known():
    typed = pod(namespace="limited")
    for export in (read(typed, CLUSTER), read(typed, known=in_cluster)):
        shape = only(export, "Pod").shape
        assert (shape.priority, shape.containers[0].requests["cpu"], only(export, "Pod").uid) == (10, 200, "")


def test_an_exported_pod_is_not_admitted_again():
    shape = only(read(served(pod(namespace="limited", priorityClassName="gone")), CLUSTER), "Pod").shape
    assert (shape.priority, shape.containers[0].requests, shape.tolerations) == (0, {}, ())


def test_a_stated_priority_stands_in_for_a_class_that_was_not_exported():
    assert only(read(pod(priorityClassName="gone", priority=7)), "Pod").shape.priority == 7
    assert "kubectl get nodes,pods" in refusal(pod(priorityClassName="gone"))


def test_a_pod_outside_its_limit_range_is_judged_with_a_warning():
    (warning,) = read(pod(namespace="limited", container={"resources": {"limits": {"cpu": 8}}}), CLUSTER).warnings
    assert "by LimitRange limits: maximum cpu usage per Container is 4, but limit is 8" in warning


def test_a_typed_volume_is_available_and_a_typed_node_is_not_tainted():
    export = read([thing("PersistentVolume"), thing("Node", status={"capacity": {"cpu": 2}})])
    assert only(export, "PersistentVolume").status == {"phase": "Available"}
    assert (only(export, "Node").allocatable, only(export, "Node").taints) == ({"cpu": 2000}, ())
