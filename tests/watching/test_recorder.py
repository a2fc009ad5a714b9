import pytest

from scheduling.engine.volumes.claims import SELECTED_NODE
from scheduling.models import PodVersion, Watch
from scheduling.services import backlog, clusters, history, inventory, watching
from scheduling.services.watching.lease import Lease, LeaseLost
from scheduling.text.references import as_json
from tests.observation.story import no_cpu, node, parse, pod
from tests.storage.builders import document
from tests.watching import inspection
from tests.watching.stored_story import StoredStory


def test_a_failure_that_we_cannot_account_for_is_in_triage_as_such(db):
    story = StoredStory(node("a"))
    story.create(pod("web"))
    story.fail("web", "0/1 nodes are available: 1 quota is spent.")
    story.wait()
    (row,) = backlog.latest_attempts(story.cluster)
    assert (row.agreement, row.node, row.category) == ("disagrees", "a", "other")
    assert "quota is spent" in row.cause_text


def test_a_pod_that_no_scheduler_tries_is_explained_after_a_while(db):
    story = StoredStory(node("a"))
    story.create(pod("web"))
    assert story.wait(10) == []
    assert [(row.origin, row.node) for row in story.wait(10)] == [("simulated", "a")]
    assert len(story.wait(60)) == 1


def test_an_import_in_between_does_not_change_what_an_attempt_saw(db):
    story = StoredStory(node("a"))
    history.record(story.cluster, [parse(node("imported", "64"))], [parse(node("a"))], source="import")
    story.create(pod("web"))
    story.bind("web", "a")
    assert [row.agreement for row in story.wait()] == ["agrees"]
    assert story.stored_names() == ["a", "web"]
    assert list(inspection.replays(story.cluster).values()) == [True]


def test_a_watcher_that_has_lost_its_lease_writes_nothing(db):
    lease = Lease(clusters.ensure("live"))
    assert lease.acquire() == ""
    story = StoredStory(node("a"), guard=lease.renew)
    rival = Lease(story.cluster)
    assert rival.acquire() != ""
    Watch.objects.update(lease_until="2001-01-01T00:00:00Z")
    assert watching.watch_status(story.cluster).state == "stopped"
    assert rival.acquire() == ""
    story.create(pod("web"))
    with pytest.raises(LeaseLost):
        story.wait()
    assert story.stored_names() == ["a"]


@pytest.mark.parametrize(("nodes", "low"), [(100, True), (101, False)])
def test_being_outranked_is_normal_only_where_the_scheduler_samples(db, nodes, low):
    story = StoredStory(node("best", "1000"), *(node(f"n{number}") for number in range(nodes - 1)))
    for number in range(20):
        story.create(pod(f"p{number}"))
        story.bind(f"p{number}", f"n{number}")
    assert {(row.agreement, row.rank) for row in story.wait()} == {("outranked", 2)}
    agreement = as_json(watching.agreement_of(story.cluster))
    assert (agreement["attempts"], agreement["rate"], agreement["low"]) == (20, 0, low)


def test_the_routes_take_a_fixed_number_of_queries(db, client, django_assert_num_queries):
    story = StoredStory(node("a"), *(pod(f"low-{number}", "1", nodeName="a") for number in range(4)))
    Lease(story.cluster).acquire()
    story.create(pod("high", "4", 10))
    story.fail("high", no_cpu(1, preempts=True), nominated="a")
    for number in range(4):
        story.evict(f"low-{number}")
    story.wait()
    answers = {}
    for route in ("watch/", "agreement/", "gaps/", "evictions/", "evictions/?pod=default/low-2"):
        with django_assert_num_queries(2 + 3 * (route == "agreement/")):
            answers[route] = client.get(f"/api/v1/clusters/live/{route}").json()
    assert (answers["watch/"]["state"], answers["agreement/"]["rate"]) == ("listing", 1)
    assert len(answers["evictions/"]["results"]) == 4
    (eviction,) = answers["evictions/?pod=default/low-2"]["results"]
    assert (eviction["preemptor"], eviction["preemptor_priority"], eviction["priority"]) == ("default/high", 10, 0)


def test_a_cluster_that_was_never_watched_says_how_to(db, client):
    clusters.ensure("plain")
    response = client.get("/api/v1/clusters/plain/watch/")
    assert (response.status_code, "schedviz watch --cluster plain" in response.json()["detail"]) == (404, True)


def test_a_change_keeps_its_time_although_bindings_that_landed_later_go_before_it(db):
    story = StoredStory(node("a", "200"), node("b", "200"), node("spare", "200"), pod("old", "200", nodeName="spare"))
    story.create(*(pod(f"p{number:03}") for number in range(120)))
    for number, host in enumerate("ab" * 60):
        if number == 10:
            story.delete("old")
            deleted_at = story.now
            story.patch("spare", {"metadata": {"labels": {"emptied": "yes"}}})
        story.bind(f"p{number:03}", host)
        story.pause(0.02)
    rows = story.wait()
    assert {row.agreement for row in rows} == {"agrees", "tied"}
    assert (rows[-1].rank, document(rows[-1])["observed"]["uncertain"]) == (None, True)
    gone = history.revision(story.cluster, PodVersion.objects.get(name="old").to_revision)
    assert gone.at.timestamp() == pytest.approx(deleted_at, abs=0.01)
    assert set(inspection.replays(story.cluster).values()) == {True}


@pytest.fixture
def provisioning(db):
    """`db` has been given the only node, and waits for its volume."""
    storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}}
    storage |= {"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    story = StoredStory(node("a"), storage, claim | {"spec": {"storageClassName": "disk"}})
    story.create(pod("db", "3", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    story.patch("data", {"metadata": {"annotations": {SELECTED_NODE: "a"}}})
    story.wait(30)
    return story


def test_a_pod_that_waits_for_its_volume_holds_its_node_and_stays_pending_in_the_history(provisioning):
    provisioning.create(pod("web", "2"))
    provisioning.fail("web", no_cpu(1))
    provisioning.wait()
    assert sorted(row.name for row in inventory.pending_pods(provisioning.cluster)) == ["db", "web"]
    provisioning.bind("db", "a")
    rows = provisioning.wait()
    assert [(row.name, row.agreement, row.category) for row in rows] == [
        ("db", "agrees", "scheduled"),
        ("web", "agrees", "resources"),
    ]
    assert [row.name for row in inventory.pending_pods(provisioning.cluster)] == ["web"]
    assert set(inspection.replays(provisioning.cluster).values()) == {True}


@pytest.mark.parametrize("ending", ["the provisioner gives up", "the binding times out", "it is deleted"])
def test_the_node_is_free_again_when_the_wait_ends_without_a_binding(provisioning, ending):
    if ending == "the provisioner gives up":
        provisioning.patch("data", {"metadata": {"annotations": None}})
    elif ending == "the binding times out":
        provisioning.fail("db", 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded')
    else:
        provisioning.delete("db")
    provisioning.create(pod("web", "2"))
    provisioning.bind("web", "a")
    assert [row.agreement for row in provisioning.wait() if row.origin == "observed"] == ["agrees", "agrees"]


def test_a_watcher_that_starts_meanwhile_finds_the_held_node(provisioning):
    story = StoredStory(*provisioning.manifests.values())
    story.create(pod("web", "2"))
    story.fail("web", no_cpu(1))
    assert story.wait()[-1].agreement == "agrees"
