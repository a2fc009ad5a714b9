import json

from scheduling.kube.manifest import merge_patch
from scheduling.kube.objects import parse_object
from scheduling.kube.placement import REQUIRED
from scheduling.kube.pod import PodParser, node_pin
from scheduling.kube.trimming import trim
from tests.kube.samples import pod, sample, thing


def test_a_parsed_object_gives_its_manifest_back():
    for item in json.loads(sample("everything.json"))["items"]:
        assert parse_object(trim(item)).manifest == trim(item)


def test_replicas_share_a_stored_shape_and_keep_their_own_values():
    def replica(index):
        labels = {"app": "db", "apps.kubernetes.io/pod-index": str(index)}
        volume = {"name": "d", "persistentVolumeClaim": {"claimName": f"d-{index}"}}
        return pod(f"db-{index}", metadata={"labels": labels}, volumes=[volume], nodeName=f"n{index}")

    first, second = map(PodParser().parse, (replica(0), replica(1)))
    assert first.shape.digest == second.shape.digest
    assert (second.labels["apps.kubernetes.io/pod-index"], second.shape.claims[0].name) == ("1", "d-1")


def test_a_pending_daemon_pod_stays_tied_to_its_node():
    rules = parse_object(pod(affinity={"nodeAffinity": {REQUIRED: node_pin("a")}})).shape.node_rules
    assert (rules.matches("a", {}), rules.matches("b", {})) == (True, False)


def test_an_unplaced_pod_is_pending_again():
    placed = parse_object(pod(nodeName="a", status={"phase": "Running"}))
    assert (placed.pending, placed.unplaced().pending) == (False, True)


def test_a_node_names_the_group_that_its_platform_put_it_in():
    node = parse_object(thing("Node", metadata={"labels": {"cloud.google.com/gke-nodepool": "spot", "pool": "x"}}))
    assert (node.node_group, node.pool) == ("spot", "spot")


def test_a_merge_patch_removes_replaces_and_leaves_its_target_alone():
    target = {"a": {"b": 1, "c": 2}, "d": [1]}
    assert merge_patch(target, {"a": {"b": None}, "d": [2]}) == {"a": {"c": 2}, "d": [2]}
    assert target == {"a": {"b": 1, "c": 2}, "d": [1]}
