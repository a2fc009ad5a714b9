import pytest

from scheduling.models import StoredAttempt, Watch
from scheduling.observation import BufferTiming
from scheduling.services import backlog, clusters, history, watching
from scheduling.services.watching.lease import Lease, LeaseLost
from scheduling.services.watching.recorder import ObservationRecorder
from scheduling.text.references import as_json
from tests.observation.story import Story, no_cpu, node, parse, pod
from tests.watching import inspection


class StoredStory(Story):
    """A story whose window is a recorder's."""

    def __init__(self, *manifests, guard=lambda: None):
        super().__init__(*manifests)
        self.cluster = clusters.ensure("live", kube_version="1.33.4")
        objects = list(map(parse, manifests))
        history.record(self.cluster, objects, source="watch")
        self.recorder = ObservationRecorder(self.cluster, objects, BufferTiming(), "watch", guard)
        self.window = self.recorder.window

    def wait(self, seconds=5):
        self.now += seconds
        while self.recorder.settle(self.now) or self.recorder.explain_unattempted(self.now):
            pass
        return list(StoredAttempt.objects.order_by("id"))

    def stored_names(self):
        return sorted(obj.name for obj in history.objects_at(self.cluster, self.cluster.revision))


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
        with django_assert_num_queries(2 + (route == "agreement/")):
            answers[route] = client.get(f"/api/v1/clusters/live/{route}").json()
    assert (answers["watch/"]["state"], answers["agreement/"]["rate"]) == ("listing", 1)
    assert len(answers["evictions/"]["results"]) == 4
    (eviction,) = answers["evictions/?pod=default/low-2"]["results"]
    assert (eviction["preemptor"], eviction["preemptor_priority"], eviction["priority"]) == ("default/high", 10, 0)


def test_a_cluster_that_was_never_watched_says_how_to(db, client):
    clusters.ensure("plain")
    response = client.get("/api/v1/clusters/plain/watch/")
    assert (response.status_code, "schedviz watch --cluster plain" in response.json()["detail"]) == (404, True)
