"""Values are worked by hand from each release's documented rule; no control plane can confirm 1.35 or later here."""

import pytest

from scheduling.engine.release import choose_release, release_for
from scheduling.kube.errors import InputError
from scheduling.kube.objects import parse_object
from tests.engine.manifests import (
    attempt_of,
    choosing,
    claim,
    claiming,
    container,
    device_claim,
    device_class,
    device_of_model,
    device_slice,
    local_volume,
    mounting,
    node,
    pod,
    scores_of,
    waiting_class,
)


def kubelets(*versions):
    return [parse_object(node(v, status={"nodeInfo": {"kubeletVersion": v}})) for v in versions]


@pytest.mark.parametrize(
    ("requested", "server", "nodes", "version", "source"),
    [
        ("1.31", "v1.33.1", ["v1.32.0"], "1.31.4", "requested"),
        (None, "v1.33.1-gke.100", ["v1.32.0"], "1.33.1", "api-server"),
        (None, None, ["v1.32.9", "v1.32.10-eks-5e0fdde", "fake"], "1.32.10", "kubelets"),
        (None, None, ["fake"], "1.36.3", "default"),
    ],
)
def test_the_release_comes_from_the_best_source(requested, server, nodes, version, source):
    choice = choose_release(requested, server, kubelets(*nodes))

    assert (choice.release.version, choice.source, choice.warnings) == (version, source, ())


@pytest.mark.parametrize(
    ("asked", "used", "words"),
    [
        ("1.27.2", "1.30.3", ["nearest"]),
        ("1.37", "1.37.0", ["unverified"]),
        ("2.0", "1.37.0", ["nearest", "unverified"]),
    ],
)
def test_a_release_that_is_not_verified_draws_a_warning(asked, used, words):
    choice = choose_release(asked, None, [])

    assert choice.release.version == used
    assert all(word in warning for word, warning in zip(words, choice.warnings, strict=True))


def test_a_version_that_is_none_is_refused():
    with pytest.raises(InputError, match="'latest' is not a Kubernetes version"):
        release_for("latest")


@pytest.mark.parametrize(("version", "reason"), [("1.34.1", "taint {gpu: yes}."), ("1.34.2", "taint(s).")])
def test_the_taint_reason_changes_within_1_34(version, reason):
    tainted = node("n", taints=[{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])

    assert f"1 node(s) had untolerated {reason}" in attempt_of(pod("p"), tainted, version=version).message


@pytest.mark.parametrize(("version", "score"), [("1.35", 0), ("1.36", 48), ("1.37", 24)])
def test_image_volumes_count_from_1_36_and_raise_the_ceiling_from_1_37(version, score):
    # Half of 1000 MiB, less the 23 MiB floor, is 477: of 977 for one image, and of 1977 for two.
    holder = node("a", status={"images": [{"names": ["model:1"], "sizeBytes": 1000 * 2**20}]})
    reader = pod("p", volumes=[{"name": "m", "image": {"reference": "model:1"}}])

    assert scores_of(attempt_of(reader, holder, node("b"), version=version), "ImageLocality") == [score, 0]


@pytest.mark.parametrize(("version", "feasible"), [("1.35", [True, True]), ("1.36", [True, False])])
def test_declared_features_filter_from_1_36(version, feasible):
    able = node("a", status={"declaredFeatures": ["UserNamespacesHostNetworkSupport"]})

    attempt = attempt_of(pod("p", hostNetwork=True, hostUsers=False), able, node("b"), version=version)

    assert attempt.matrix.feasible.tolist() == feasible


@pytest.mark.parametrize(("version", "outcome"), [("1.35", "scheduled"), ("1.36", "unschedulable")])
def test_a_pod_level_resize_holds_the_larger_amount_from_1_36(version, outcome):
    status = {"resources": {"requests": {"cpu": "3"}}}
    shrinking = pod("old", containers=[container()], resources={"requests": {"cpu": "1"}}, nodeName="n", status=status)

    assert attempt_of(pod("p", "2"), node("n"), shrinking, version=version).outcome == outcome


def test_an_infeasible_resize_counts_what_the_pod_really_holds():
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}],
    }

    assert attempt_of(pod("p", "3"), node("n"), pod("old", "64", nodeName="n", status=status)).node == "n"


@pytest.mark.parametrize(("version", "node_name"), [("1.35", None), ("1.36", "a")])
def test_devices_can_back_an_extended_resource_from_1_36(version, node_name):
    cluster = [node("a"), node("b"), device_class(extendedResourceName="example.com/gpu"), device_slice("a", {}, {})]

    attempt = attempt_of(pod("p", containers=[container(**{"example.com/gpu": "2"})]), *cluster, version=version)

    assert attempt.node == node_name


@pytest.mark.parametrize(("tolerations", "outcome"), [([], "unschedulable"), ([{"operator": "Exists"}], "scheduled")])
def test_a_tainted_device_needs_a_toleration_in_1_36(tolerations, outcome):
    tainted = device_slice("n", {"taints": [{"key": "hot", "effect": "NoSchedule"}]})
    cluster = [node("n"), device_class(), tainted, device_claim("c", tolerations=tolerations)]

    assert attempt_of(pod("p", resourceClaims=claiming("c")), *cluster, version="1.36").outcome == outcome


@pytest.mark.parametrize(("version", "taken"), [("1.35", 1), ("1.36", 3)])
def test_a_later_choice_of_all_devices_gets_them_all_from_1_36(version, taken):
    wish = choosing("c", {"count": 1, "model": "new"}, {"allocationMode": "All"})
    cluster = [node("n"), device_class(), device_slice("n", *[device_of_model("old")] * 3), wish]

    (allocated,) = attempt_of(pod("p", resourceClaims=claiming("c")), *cluster, version=version).changed

    assert len(allocated.status["allocation"]["devices"]["results"]) == taken


def test_storage_is_scored_in_1_37():
    # 1Gi uses 25% of 4Gi and 50% of 2Gi, and the line falls from 100 to 0.
    storage = [
        waiting_class("local"),
        local_volume("x", "a", "4Gi"),
        local_volume("y", "b", "2Gi"),
        claim("c", "local"),
    ]

    attempt = attempt_of(pod("p", volumes=mounting("c")), node("a"), node("b"), *storage, version="1.37")

    assert scores_of(attempt, "VolumeBinding") == [75, 50]


def test_a_preemption_is_announced_in_1_37():
    attempt = attempt_of(pod("p", "3", priority=1), node("n"), pod("old", "3", nodeName="n"), version="1.37")

    assert attempt.message.endswith("preemption: found a potential placement for pod on node n, preempting 1 victims")
