"""The replicas' path gives what full validation gives, or leaves the object to it."""

import copy
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from scheduling.intake import ObjectParser
from scheduling.intake.parser import VALIDATED_BEFORE_BUILDING
from scheduling.kube.placement import REQUIRED
from scheduling.kube.pod import Pod, node_pin
from tests.kube.samples import listed, places, pod, read, real_objects, served, thing

REAL = [item for item in real_objects() if item["kind"] == "Pod"]
ODD_VALUES = [None, "", "x", "a\0", "{{ .Values.a }}", "2031-01-01T00:00:00Z", -1, 7, 0.5, True, [], {}, [None], [{}]]


def replica(number, **spec):
    """Of a StatefulSet and a DaemonSet at once."""
    name, node, token = f"db-{number}", f"node-{number}", f"kube-api-access-{number}"
    labels = {"app": "db", "statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(number)}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}, {"name": token, "secret": {}}]
    started = f"2025-01-02T00:00:{number % 60:02}Z"
    status = {
        "phase": "Running",
        "startTime": started,
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": started}],
        "containerStatuses": [{"name": "app", "containerID": name, "resources": {"requests": {"cpu": "1"}}}],
    }
    container = {"resources": {"requests": {"cpu": "1"}}, "volumeMounts": [{"name": token}]}
    own = {"nodeName": node, "volumes": volumes, "affinity": {"nodeAffinity": {REQUIRED: node_pin(node)}}}
    return served(pod(name, "shop", {"labels": labels}, container, status, **own | spec), number + 1)


def job_pod(number):
    """Like a replica, but for its labels and its owner."""
    made = replica(number)
    made["metadata"]["labels"]["job-name"] = f"job-{number}"
    made["metadata"]["ownerReferences"] = [{"kind": "Job", "name": f"job-{number}", "uid": "u", "controller": True}]
    return made


def taught(examples):
    parser = ObjectParser()
    for example in examples:
        parser.parse_validating(example, "")
    for example in {example["kind"]: example for example in examples}.values():
        for _ in range(VALIDATED_BEFORE_BUILDING):
            parser.parse_validating(example, "")
    return parser


@pytest.fixture(scope="module")
def parser():
    return taught([*REAL, replica(0)])


def facts(parsed):
    found = parsed.object
    shape = structs.asdict(found.shape) | {"base": None, "derived": None} if isinstance(found, Pod) else None
    return json.dumps(found.manifest, sort_keys=True), shape, parsed.served, parsed.version, parsed.newest


def parse_validating(manifest):
    warnings = []
    parsed = ObjectParser().parse_validating(manifest, "", warnings.append)
    assert warnings == []
    return facts(parsed)


def test_real_pods_are_read_quickly_and_alike(parser):
    quick = [(item, parser.parse_fast(json.dumps(item).encode(), "")) for item in REAL]
    assert sum(parsed is not None for _, parsed in quick) > 0.95 * len(REAL)
    for item, parsed in quick:
        assert parsed is None or facts(parsed) == parse_validating(item)


def test_replicas_with_their_own_labels_claims_and_node_are_not_trimmed_again(parser, monkeypatch):
    first = parser.parse_fast(replica(1), "").object
    monkeypatch.setattr("scheduling.intake.parser.trim", None)
    second = parser.parse_fast(replica(2), "").object
    assert second.extras == {
        "labels": {"apps.kubernetes.io/pod-index": "2", "statefulset.kubernetes.io/pod-name": "db-2"},
        "claims": ["data-db-2"],
        "pin": "node-2",
    }
    assert second.shape.manifest is first.shape.manifest


def test_pods_with_their_own_labels_and_owner_share_the_rest(parser):
    pods = [job_pod(1), job_pod(2), replica(3), job_pod(4)]
    pods[3]["metadata"] |= {"labels": {}, "ownerReferences": []}
    parsed = [parser.parse_fast(each, "") for each in pods]
    shapes = [each.object.shape for each in parsed]
    assert [shape.owner and shape.owner.name for shape in shapes] == ["job-1", "job-2", None, None]
    assert list(map(facts, parsed)) == list(map(parse_validating, pods))
    assert all(shape.containers is shapes[0].containers for shape in shapes)


@pytest.mark.parametrize("kind", ["Ready", "PodScheduled", "DisruptionTarget", "PodResizePending", "Initialized"])
@pytest.mark.parametrize("status", ["True", "False", "Unknown"])
def test_a_replicas_conditions_are_its_own(parser, kind, status):
    pods = [replica(number) for number in range(3)]
    for number in (1, 2):
        condition = {"type": kind, "status": status, "reason": "Infeasible", "message": f"number {number}"}
        pods[number]["status"]["conditions"].append(condition)
    parsed = [parser.parse_fast(each, "") for each in pods]
    assert list(map(facts, parsed)) == list(map(parse_validating, pods))


def test_a_fault_in_what_a_replica_drops_is_left_to_full_validation(parser):
    sibling, faulty = parser.parse_fast(replica(1), ""), replica(2)
    faulty["status"]["conditions"][0]["lastTransitionTime"] = "1 January"
    assert sibling is not None
    assert parser.parse_fast(faulty, "") is None


def test_a_node_name_in_an_affinity_that_is_no_pin_stays_in_the_shape(parser):
    def avoiding(number):
        term = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [f"node-{number}"]}]}
        return replica(number, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})

    read_quickly = [parser.parse_fast(avoiding(number), "") for number in (1, 2)]
    assert list(map(facts, read_quickly)) == [parse_validating(avoiding(1)), parse_validating(avoiding(2))]


ONE_OF_EACH = list({(item["kind"], *sorted(item.get("spec", ()))): item for item in REAL}.values())


@settings(max_examples=300)
@given(st.sampled_from([replica(3), job_pod(4)]) | st.sampled_from(ONE_OF_EACH), st.data())
def test_an_edit_of_any_field_is_read_alike_or_left_to_full_validation(parser, original, data):
    sibling, edited = parser.parse_fast(original, ""), copy.deepcopy(original)
    parent, key = data.draw(st.sampled_from(list(places(edited))))
    if isinstance(key, str) and data.draw(st.booleans()):
        parent[key + "s"] = parent[key] if data.draw(st.booleans()) else parent.pop(key)
    else:
        parent[key] = data.draw(st.sampled_from(ODD_VALUES))
    parsed = parser.parse_fast(edited, "")
    assert parsed is None or facts(parsed) == parse_validating(edited), sibling


def nodes(count):
    return [served(thing("Node", f"n{number}", spec={"podCIDR": "10.0.0.0/24"})) for number in range(count)]


def deployments(count):
    return [served(thing("Deployment", f"d{number}", spec={"template": pod()})) for number in range(count)]


@pytest.mark.parametrize("write", [json.dumps, lambda value: yaml.dump(value, Dumper=yaml.CSafeDumper)])
@pytest.mark.parametrize(
    ("make", "path", "meant"),
    [
        (nodes, ("spec", "taint"), "taints"),
        (nodes, ("metadata", "lables"), "labels"),
        (deployments, ("spec", "template", "spec", "nodeselector"), "nodeSelector"),
        (lambda count: list(map(replica, range(count))), ("spec", "toleration"), "tolerations"),
        (lambda count: list(map(replica, range(count))), ("spec", "containers", 0, "resources", "limit"), "limits"),
    ],
)
def test_a_misspelt_field_draws_a_warning_however_late_it_comes(make, path, meant, write):
    items = make(320)
    parent = items[-1]
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = {}
    (warning,) = read(write(listed(*items))).warnings
    assert f"{items[-1]['metadata']['name']}: " in warning
    assert warning.endswith(f"did you mean {meant}?")


def test_a_key_that_is_there_twice_draws_a_warning_however_late_it_comes():
    text = json.dumps(listed(*nodes(320), thing("Node", "last", spec={"TWICE": 0, "taints": []})))
    (warning,) = read(text.replace('"TWICE": 0', '"taints": [{"key": "a", "effect": "NoSchedule"}]')).warnings
    assert warning.startswith("a.txt: Node last: the key 'taints' is there twice")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "key", ["spec", "name", "app", "controller", "nodeName", "resources", "cpu", "claimName", "phase", "type"]
)
def test_a_key_that_is_there_twice_in_a_replica_draws_a_warning(key, indent):
    items = [job_pod(number) for number in range(60)]
    written = json.dumps(items[-1], indent=indent, separators=(",", ":"))
    start = written.index(f'"{key}":')
    _, end = json.JSONDecoder().raw_decode(written, start + len(key) + 3)
    twice = f"{written[:end]},{written[start:]}"
    (warning,) = read(json.dumps(listed(*items[:-1], "LAST")).replace('"LAST"', twice)).warnings
    assert warning.startswith(f"a.txt: Pod shop/db-59: the key '{key}' is there twice")


def test_the_age_of_a_long_list_counts_times_that_are_not_kept():
    last = served(thing("Node", status={"conditions": [{"lastTransitionTime": "2025-05-01T00:00:00Z"}]}))
    earlier = served(thing("Node", "y", status={"conditions": [{"lastTransitionTime": "2025-02-01T00:00:00Z"}]}))
    assert read(listed(earlier, *nodes(320), last)).newest == "2025-05-01T00:00:00Z"


def test_the_items_of_an_api_servers_list_are_read_from_their_text():
    parser = ObjectParser()
    items = [{key: replica(number)[key] for key in ("metadata", "spec", "status")} for number in range(60)]
    pods = [parser.parse(json.dumps(item).encode(), "Pod").object for item in items]
    assert [(found.key, found.node_name) for found in pods] == [(f"shop/db-{n}", f"node-{n}") for n in range(60)]
    assert parser.parse(b"null", "Pod") is None
