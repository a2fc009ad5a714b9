import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes import client

from scheduling.controllers.admission import admit
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS
from scheduling.kube.objects import parse_object
from scheduling.kube.placement import PREFERRED, REQUIRED
from scheduling.kube.schema.fields import ListOf, MapOf, Record
from scheduling.kube.trimming import trim
from scheduling.kube.typos import kind_meant, typo_advice
from tests.kube.samples import listed, only, places, pod, read, real_objects, refusal, served, thing

REAL = real_objects()


def test_no_secret_survives_in_any_kind():
    container = {"env": [{"name": "A", "value": "hunter2"}], "command": ["hunter2"], "args": ["hunter2"]}
    notes = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    iscsi = {"name": "d", "iscsi": {"iqn": "q", "secretRef": {"name": "hunter2"}}}
    template = pod(metadata=notes, container=container, volumes=[iscsi])
    config = [{"opaque": {"parameters": {"key": "hunter2"}}}]
    export = read(
        [
            template,
            thing("Deployment", metadata=notes, spec={"template": template}),
            thing("CronJob", spec={"jobTemplate": {"metadata": notes, "spec": {"template": template}}}),
            thing("Secret", data={"a": "hunter2"}),
            thing("ConfigMap", data={"a": "hunter2"}),
            thing("ConfigMap", "cluster-autoscaler-status", data={"status": "ok", "priorities": "hunter2"}),
            thing("StorageClass", provisioner="p", parameters={"key": "hunter2"}),
            thing("DeviceClass", spec={"config": config}),
            thing(
                "ResourceClaim",
                spec={"devices": {"config": config}},
                status={"allocation": {"devices": {"config": config}}},
            ),
        ]
    )
    assert len(export.objects) == 7
    assert "hunter2" not in repr([found.manifest for found in export.objects])
    assert only(export, "ConfigMap").manifest["data"] == {"status": "ok"}


def test_a_heartbeat_changes_nothing():
    node = next(item for item in REAL if item["kind"] == "Node")
    later = copy.deepcopy(node)
    later["metadata"]["resourceVersion"] = "99999"
    later["status"]["conditions"][0]["lastHeartbeatTime"] = "2030-01-01T00:00:00Z"
    assert trim(later) == trim(node)


def test_a_pod_keeps_only_what_bears_on_scheduling():
    claim, stuck = (
        {"name": "d", "persistentVolumeClaim": {"claimName": "d"}},
        {"type": "PodScheduled", "status": "False"},
    )
    held = {"name": "app", "resources": {"requests": {"cpu": "1"}}}
    typed = pod(
        metadata={"annotations": {"kubernetes.io/config.mirror": "5f3a"}, "labels": None},
        container={
            "ports": [{"containerPort": 80}, {"hostPort": "81"}],
            "resources": {"requests": {"memory": "400m", "cpu": 2}},
        },
        volumes=[{"name": "kube-api-access-x", "projected": {}}, claim],
        tolerations=None,
        status={
            "conditions": [{"type": "Ready", "status": "True"}, stuck],
            "containerStatuses": [held | {"restartCount": 3}, {"name": "other", "ready": True}],
        },
    )
    assert trim(typed) == pod(
        metadata={"annotations": {"kubernetes.io/config.mirror": "true"}},
        container={"ports": [{"hostPort": 81}], "resources": {"requests": {"memory": "400m", "cpu": "2"}}},
        volumes=[claim],
        status={"conditions": [stuck], "containerStatuses": [held]},
    )


@pytest.mark.parametrize(
    ("phase", "ready", "kept"),
    [
        ("Running", "False", True),
        ("Unknown", "Unknown", True),
        ("Running", "True", False),
        ("Pending", "False", False),
        ("Succeeded", "False", False),
    ],
)
def test_of_readiness_only_that_a_running_pod_lacks_it_is_kept(phase, ready, kept):
    condition = {"type": "Ready", "status": ready, "reason": "Probe", "lastTransitionTime": "2025-01-01T00:00:00Z"}
    status = trim(pod(status={"phase": phase, "conditions": [condition]}))["status"]
    assert status.get("conditions") == ([{"type": "Ready", "status": "False"}] if kept else None)


def test_the_order_of_keys_in_a_file_leaves_no_trace():
    backwards = json.loads(json.dumps(REAL[:20]), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    assert json.dumps(list(map(trim, backwards))) == json.dumps(list(map(trim, REAL[:20])))


def test_only_namespaced_kinds_have_a_namespace():
    assert trim(thing("Node", namespace="shop"))["metadata"] == {"name": "x"}
    assert trim(thing("Service"))["metadata"] == {"name": "x", "namespace": "default"}


def test_another_groups_kind_of_the_same_name_is_passed_over():
    assert trim(thing("Node", apiVersion="longhorn.io/v1beta2")) is None
    assert (
        read({"apiVersion": "longhorn.io/v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}}]}).objects == []
    )


def test_beta_devices_take_the_form_of_v1():
    beta = {"apiVersion": "resource.k8s.io/v1beta1"}
    claim = trim(
        thing("ResourceClaim", **beta, spec={"devices": {"requests": [{"name": "a", "deviceClassName": "gpu"}]}})
    )
    assert claim["apiVersion"] == "resource.k8s.io/v1"
    assert claim["spec"]["devices"]["requests"] == [{"name": "a", "exactly": {"deviceClassName": "gpu"}}]
    facts = {"attributes": {"cores": {"int": 8}}}
    pool = {"driver": "d", "pool": {"name": "p"}}
    devices = trim(thing("ResourceSlice", **beta, spec=pool | {"devices": [{"name": "a", "basic": facts}]}))
    assert devices["spec"]["devices"] == [{"name": "a", **facts}]


def test_real_objects_trim_alike_a_second_time_and_draw_no_warning():
    warnings = []
    for item in REAL:
        before = copy.deepcopy(item)
        trimmed = trim(item, warn=warnings.append)
        assert item == before
        assert trim(trimmed) == trimmed
    assert warnings == []


def node_term(**term):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (
            {"container": {"resources": {"requests": {"memory": "2GB"}}}},
            "requests.memory: '2GB' is not a quantity; write 2Gi",
        ),
        ({"container": {"resources": {"limits": {"cpu": -1}}}}, "limits.cpu: must not be negative"),
        ({"container": {"resources": {"requests": {"CPU": 1}}}}, "requests.CPU: is not a resource"),
        ({"container": {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}}, "2 is above the limit of 1"),
        ({"container": {"name": None}}, "spec.containers[0].name: is required"),
        ({"container": {"ports": [{"hostPort": 70000}]}}, "hostPort: must be from 0 to 65535"),
        ({"containers": []}, "spec.containers: is required"),
        ({"initContainers": [{"name": "app"}]}, "is the name of another container"),
        ({"tolerations": {"key": "a"}}, "spec.tolerations: must be a list"),
        ({"tolerations": [{"key": "a", "operator": "exists"}]}, "tolerations[0].operator: must be Equal, Exists"),
        ({"tolerations": [{"key": "a", "effect": "Noschedule"}]}, "tolerations[0].effect: must be NoSchedule"),
        ({"tolerations": [{"effect": "NoSchedule"}]}, "operator: must be Exists when there is no key"),
        ({"nodeSelector": "disk=ssd"}, "spec.nodeSelector: must be a mapping"),
        ({"nodeSelector": {"a": "\0"}}, "holds a NUL"),
        ({"priority": "high"}, "spec.priority: must be a whole number"),
        (node_term(matchExpressions=[{"key": "a", "operator": "In"}]), "values: needs at least one value"),
        (node_term(matchFields=[{"key": "a", "operator": "In", "values": ["b"]}]), "key: must be metadata.name"),
        ({"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 0}]}}}, "weight: must be from 1 to 100"),
        ({"affinity": {"podAffinity": {REQUIRED: [{"topologykey": "a"}]}}}, "correct the spelling of 'topologykey'"),
        ({"topologySpreadConstraints": [{"maxSkew": 0}]}, "maxSkew: must be from 1"),
        (
            {"metadata": {"creationTimestamp": "2025-02-30T00:00:00Z"}},
            "creationTimestamp: '2025-02-30T00:00:00Z' is not a time",
        ),
    ],
)
@pytest.mark.parametrize("others", [0, 50], ids=["alone", "late in a long list"])
def test_a_fault_names_the_file_the_object_and_the_field(changes, said, others):
    siblings = [pod(f"p{number}", nodeName="a") for number in range(others)]
    message = refusal(listed(*siblings, pod(nodeName="a", **changes)))
    assert message.startswith("a.txt: Pod shop/web: ")
    assert said in message


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        ({"kind": "Node", "metadata": {}}, "a Node without a name: metadata.name: is required"),
        (thing("Node", "a/b"), "is not a name"),
        (thing("node"), "did you mean Node?"),
        (thing("Deploymnet"), "did you mean Deployment?"),
        ([pod(), {"kind": "Pod", "spec": {}}], "a.txt, after Pod shop/web: a Pod without a name"),
        (thing("Node", spec={"taints": [{"key": "a"}]}), "Node x: spec.taints[0].effect: is required"),
    ],
)
def test_faults_in_other_kinds_are_named_too(manifest, said):
    assert said in refusal(manifest)


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        (
            pod(nodeselector={"a": "b"}),
            "spec.nodeselector is not a field there and has no effect; did you mean nodeSelector?",
        ),
        (served(pod(toleration=[{}])), "did you mean tolerations?"),
        (pod(node_selector={}), "did you mean nodeSelector?"),
        (pod(afinity={}), "did you mean affinity?"),
        (pod(priorityClass="high"), "did you mean priorityClassName?"),
        (pod(affinity={"nodeAffinity": {"requiredDuringScheduling": {}}}), f"did you mean {REQUIRED}?"),
        (pod(container={"resources": {"requets": {}}}), "did you mean requests?"),
        (pod(container={"nodeSelector": {}}), "it belongs in the pod's spec"),
        (pod(container={"resources": {"cpu": 1}}), "it belongs under requests or limits"),
        (thing("Deployment", spec={"template": pod(), "tolerations": []}), "it belongs in the pod's spec"),
        (thing("PodDisruptionBudget", spec={"selector": {"app": "web"}}), "labels go under matchLabels"),
        (thing("Node", spec={"taint": []}), "did you mean taints?"),
    ],
)
def test_a_misspelt_or_misplaced_field_draws_a_warning(manifest, said):
    (warning,) = read(manifest).warnings
    assert said in warning


def test_an_annotation_or_an_empty_field_is_never_taken_for_a_slip():
    assert read(thing("Service", metadata={"annotations": {"cpu": "1"}}), pod(toleration=None)).warnings == []


def false_alarms(field, type_name):
    while isinstance(field, ListOf | MapOf):
        field = field.item if isinstance(field, ListOf) else field.value
    model = getattr(client, type_name.rstrip("])").replace(",", "[").rpartition("[")[2].strip(), None)
    if isinstance(field, Record) and model:
        for attribute, key in model.attribute_map.items():
            if key in field.fields:
                yield from false_alarms(field.fields[key], model.openapi_types[attribute])
            elif advice := typo_advice(key, field):
                yield f"{model.__name__}.{key}: {advice}"


def test_no_field_of_the_real_api_is_taken_for_a_slip():
    assert {alarm for kind in KINDS.values() for alarm in false_alarms(kind.schema, f"V1{kind.kind}")} == set()


def test_no_kind_of_the_real_api_is_taken_for_a_slip():
    models = {name: getattr(client, name) for name in dir(client) if re.match(r"(Core|Events)?V\d", name)}
    kinds = {
        re.sub(r"^\w*?V\d(alpha\d|beta\d)?", "", name)
        for name, model in models.items()
        if "apiVersion" in getattr(model, "attribute_map", {}).values()
    }
    assert "ResourceQuota" in kinds
    assert [kind for kind in kinds - KINDS.keys() if not kind.endswith("List") and kind_meant(kind)] == []


ONE_OF_EACH = list({(item["kind"], *sorted(item.get("spec", ()))): trim(item) for item in REAL}.values())


@given(st.sampled_from(ONE_OF_EACH), st.data())
def test_any_value_in_any_field_is_refused_or_gives_a_sound_object(original, data):
    manifest = copy.deepcopy(original)
    parent, key = data.draw(st.sampled_from([place for place in places(manifest) if place[1] != "kind"]))
    parent[key] = data.draw(st.sampled_from([None, "", "x", -1, 2**70, 0.5, True, [], {}, [None], [{}], {"a": None}]))
    try:
        trimmed = admit(trim(manifest), lambda kind: ())
    except InputError:
        return
    assert None not in [parent[key] for parent, key in places(trimmed)]
    assert parse_object(trimmed).name == trimmed["metadata"]["name"]
