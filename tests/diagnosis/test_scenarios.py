import pytest

from tests.diagnosis.clusters import DATA, Explained, explained, incident, recorded
from tests.diagnosis.scenarios import SCENARIOS
from tests.engine.manifests import REQUIRED, node, pod, term

# What operators needed to read, and the first fix.
INCIDENT_PHRASES = {
    "idle-but-fully-requested": ["Needs 1500m", "worker-1, is 80m short", "3510m", "in pieces", "from 1250m to 1170m"],
    "volume-in-full-zone": ["disk-0017", "east-b", "1Gi short", "queue/indexer holds 11Gi", "from 6Gi to 5Gi"],
    "anti-affinity-blocks-rollout": ["its own old replicas", "gateway-old-3 on edge-3", "delete that old replica"],
    "spread-counts-tainted-node": ["minimum of 0 is control-1", "cannot run", "Set nodeTaintsPolicy: Honor"],
    "limits-only": ["equals the limit, probably by default", "more than any node", "will not help", "from 3 to 2"],
    "memory-in-millibytes": ["0.4 bytes", "With 400Mi, tight would be rejected", "would go to roomy"],
    "gpu-not-advertised": [
        "ml/notebook",
        "gpu-2 advertises no nvidia.com/gpu, unlike its peer",
        "Check the device plugin",
    ],
    "daemon-pod-on-full-node": ["only pool-3", "70m short", "from 200m to 130m"],
    "replicas-pile-on-one-node": ["render-1 scores 556", "493", "ImageLocality +75, NodeResourcesFit -12"],
    "wrong-scheduler-name": ["Never attempted", "bin-packer", "would fit on 2 nodes", "Set schedulerName"],
    "selector-near-miss": ["matches 3 nodes", "disk=nvme matches no node", "store-1 has disk=NVMe", "Select disk=NVMe"],
}


@pytest.mark.parametrize("name", INCIDENT_PHRASES)
def test_an_incident_gets_the_sentence_that_its_operator_needed(name):
    document = explained(*incident(name))
    told = " ".join(
        [
            document["cause"],
            *document["warnings"],
            *document["next_steps"],
            *(fix["summary"] for fix in document["fixes"][:1]),
        ]
    )
    assert [phrase for phrase in INCIDENT_PHRASES[name] if phrase not in told] == [], told


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("idle-but-fully-requested", ["1500m", "worker-1", "80m short"]),
        ("volume-in-full-zone", ["disk-0017", "east-b", "1Gi short"]),
        ("daemon-pod-on-full-node", ["only pool-3", "70m short"]),
        ("gpu-not-advertised", ["gpu-2 advertises no", "unlike its peer gpu-1"]),
        ("spread-counts-tainted-node", ["control-1 is tainted but still counts for spread"]),
        ("selector-near-miss", ["nodeSelector", "disk=nvme", "disk=NVMe"]),
    ],
)
def test_the_first_sentence_alone_names_the_cause(name, phrases):
    cluster = Explained(incident(name))
    first = str(cluster.diagnoser.cause(cluster.attempt()).headline)
    assert [phrase for phrase in phrases if phrase not in first] == [], first


def test_a_cause_that_holds_on_every_node_does_not_count_the_nodes_ruled_out():
    lonely = pod("new", "2", affinity={"podAffinity": {REQUIRED: [term(app="cache")]}})
    assert explained(node("n1"), node("n2", "1"), node("n3", "1"), lonely)["cause"] == (
        "It must be in the same kubernetes.io/hostname as a pod matching app=cache, and none is running."
    )


def test_a_pod_too_large_for_its_nodes_is_told_what_keeps_it_from_a_larger_one():
    nodes = [node("small", labels={"disk": "ssd"}), node("large", "8", labels={"disk": "hdd"})]
    cause = explained(*nodes, pod("new", "6", nodeSelector={"disk": "ssd"}))["cause"]
    assert cause.endswith("The larger large rejects it: nodeSelector wants disk=ssd (has disk=hdd).")


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_kind_of_blocker_has_its_cause_and_first_fix(name):
    scenario = SCENARIOS[name]
    document = explained(*scenario.objects)
    assert document["key"] == scenario.key, document["cause"]
    assert [phrase for phrase in scenario.cause if phrase not in document["cause"]] == [], document["cause"]
    assert bool(document["fixes"]) == bool(scenario.first_fix)
    assert all(scenario.first_fix in fix["summary"] for fix in document["fixes"][:1])
    assert scenario.next_step in " ".join(document["next_steps"])
    assert all(failure["detail"] for node in document["nodes"] for failure in node["failures"])


@pytest.mark.parametrize("family", ["mixed", "volumes", "devices", "nominated", "profiles", "affinity", "spread"])
def test_fixes_hold_on_recorded_clusters(family):
    cluster = recorded(DATA / "conformance" / "1.34" / f"{family}-1")
    blocked = [key for key in cluster.snapshot.pending if cluster.attempt(key).outcome == "unschedulable"]
    documents = [cluster.document(key) for key in blocked]
    for document in documents[:4]:
        cluster.check_fixes(document)
    assert any(document["fixes"] for document in documents)


def test_trying_fixes_leaves_the_snapshot_as_it_was():
    cluster = Explained(SCENARIOS["the free node is cordoned"].objects)
    before = {obj.key: obj.manifest for obj in cluster.snapshot.objects()}
    first = cluster.document()
    assert [fix["summary"] for fix in first["fixes"]] == ["Uncordon b.", "Add a node like a."]
    assert {obj.key: obj.manifest for obj in cluster.snapshot.objects()} == before
    assert cluster.document() == first
