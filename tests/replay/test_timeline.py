import pytest

from scheduling.models import Gap
from scheduling.services import clusters
from scheduling.services.run_kinds.explain import explain_now
from scheduling.services.run_kinds.importing import submit_import
from tests.replay.stories import deployment, replica, replicas
from tests.storage.builders import minute, node, pod, record
from tests.support.runs import drain
from tests.watching.test_streams import sources

TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}


@pytest.fixture
def night(cluster):
    def step(at, *put, remove=()):
        explain_now(cluster, record(cluster, *put, remove=remove, at=minute(at)))

    step(0, node("a"), node("b"), node("c"), replica("old", "2", on="c"), pod("early", "1"))
    step(10, node("a", taints=[TAINT]), node("b", unschedulable=True), pod("early", "1", on="c"))
    step(20, replica("new-1", "9"), replica("new-2", "9"))
    step(30, node("d", "8"), remove=[node("c"), pod("old")])
    Gap.objects.create(cluster=cluster, started=minute(22), ended=minute(25), reason="The watcher was not running.")
    return cluster


def test_the_timeline_has_the_backlog_the_changes_and_the_gaps(night, client):
    found = client.get("/api/v1/clusters/prod/timeline/").json()

    assert (found["since"], found["until"]) == ("2025-06-01T12:00:00Z", "2025-06-01T12:30:00Z")
    assert [found["backlog"][place]["causes"] for place in (0, 36, -1)] == [{"scheduled": 1}, {}, {"resources": 2}]
    assert sorted((mark["revision"], mark["text"], mark["detail"]) for mark in found["marks"]) == [
        (2, "1 node cordoned", "b"),
        (2, "1 node tainted team=ml:NoSchedule", "a"),
        (4, "1 node joined", "d"),
        (4, "1 node left", "c"),
    ]
    assert [gap["started"] for gap in found["gaps"]] == ["2025-06-01T12:22:00Z"]


def test_a_span_leaves_out_what_lies_outside_it(night, client):
    span = {"since": "2025-06-01T12:10:00Z", "until": "2025-06-01T12:15:00Z"}

    found = client.get("/api/v1/clusters/prod/timeline/", span).json()

    assert ({mark["revision"] for mark in found["marks"]}, found["gaps"]) == ({2}, [])
    assert {sample["pending"] for sample in found["backlog"]} == {0}


def test_a_real_preemption_is_marked_with_who_evicted_whom(db, client):
    drain(submit_import(clusters.ensure("saved"), sources("everything.json", "watch-pods.json")))

    marks = client.get("/api/v1/clusters/saved/timeline/").json()["marks"]

    (mark,) = (mark for mark in marks if mark["subject"] == "preemption")
    assert (mark["text"], mark["detail"]) == (
        "shop/payments preempted 1 pod",
        "data/backfill-6ff9678f5b-z9jkt, on worker-c",
    )
    assert client.get(f"/api/v1/attempts/{mark['attempt']}/").json()["pod"] == "shop/payments"


def test_two_moments_differ_in_nodes_taints_pods_backlog_and_capacity(night, client):
    found = client.get("/api/v1/clusters/prod/moments/", {"before": "2025-06-01T12:05Z"}).json()

    changes = {
        each["name"]: [detail["aspect"] for detail in each["details"]] or each["change"]
        for each in found["nodes"]["items"]
    }
    assert changes == {"a": ["taint"], "b": ["cordon"], "c": "removed", "d": "added"}
    assert found["taints"] == [{"taint": "team=ml:NoSchedule", "before": 0, "after": 1}]
    assert [found["pods"][kind] for kind in ("arrived", "left", "placed")] == [2, 1, 1]
    assert [(cause["category"], cause["before"], cause["after"]) for cause in found["backlog"]] == [
        ("resources", 0, 2),
        ("scheduled", 1, 0),
    ]
    cpu = found["capacity"][0]
    assert (cpu["before"]["free"], cpu["after"]["free"]) == (10_000, 12_000)  # a and d, since b is cordoned


def test_moments_can_be_compared_backwards(night, client):
    found = client.get("/api/v1/clusters/prod/moments/", {"before": 4, "after": 1}).json()

    assert [found["pods"][kind] for kind in ("arrived", "left", "moved")] == [1, 2, 1]
    assert found["nodes"]["items"][0] | {"details": None} == {
        "name": "d",
        "pool": "",
        "zone": "",
        "change": "removed",
        "details": None,
    }


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/clusters/prod/moments/",
        "/api/v1/clusters/prod/moments/?before=yesterday",
        "/api/v1/clusters/prod/moments/?before=2001-01-01",
        "/api/v1/clusters/prod/timeline/?since=2025-06-02T00:00Z&until=2025-06-01T12:10Z",
        "/clusters/prod/moments/?before=99",
        "/clusters/prod/timeline/?since=yesterday",
        "/clusters/prod/timeline/?until=2001-01-01T00:00",
    ],
)
def test_a_moment_that_is_not_on_record_is_refused(night, client, path):
    assert client.get(path).status_code == 400


def test_the_page_links_each_change_and_gap_to_the_cluster_as_it_was(night, client):
    text = client.get("/clusters/prod/timeline/").text

    assert 'href="/clusters/prod/?at=2"' in text
    assert 'href="/clusters/prod/?at=2025-06-01T12%3A22%3A00%2B00%3A00"' in text
    assert client.get("/clusters/prod/?at=2025-06-01T12%3A22%3A00%2B00%3A00").status_code == 200


@pytest.mark.parametrize("route", ["timeline", "replay"])
def test_the_pages_open_with_no_data_and_with_one_moment(cluster, client, route):
    assert client.get(f"/clusters/prod/{route}/").status_code == 200
    explain_now(cluster, record(cluster, node("a"), pod("web")))
    assert client.get(f"/clusters/prod/{route}/").status_code == 200


def marks_of(client):
    return [
        (m["at"][11:19], m["text"], m["detail"]) for m in client.get("/api/v1/clusters/prod/timeline/").json()["marks"]
    ]


def test_changes_that_are_a_little_apart_keep_their_own_times(cluster, client):
    record(cluster, node("a"), node("b"), at=minute(0))
    record(cluster, node("a", unschedulable=True), at=minute(1))
    record(cluster, node("b", unschedulable=True), at=minute(2.3))
    assert marks_of(client) == [("12:02:18", "1 node cordoned", "b"), ("12:01:00", "1 node cordoned", "a")]


def test_a_scaling_gets_a_mark_even_if_no_pod_follows_and_a_change_of_status_none(cluster, client):
    record(cluster, node("a"), deployment("web", 3), at=minute(0))
    record(cluster, deployment("web", 3) | {"status": {"readyReplicas": 2}}, at=minute(1))
    record(cluster, deployment("web", 10), at=minute(2))
    assert marks_of(client) == [("12:02:00", "Scaled from 3 to 10", "Deployment shop/web")]


def test_without_controllers_growth_gets_a_mark_a_replacement_none_and_neither_hides_a_rollout(cluster, client):
    record(cluster, node("a"), *replicas("web", "aa"), at=minute(0))
    record(cluster, *replicas("web", "a", at=1, start=2), remove=replicas("web", "a"), at=minute(1))
    record(cluster, *replicas("web", "aa", at=2, start=3), at=minute(2))
    record(cluster, *replicas("web", "a", at=2.1, start=5, revision="bbb"), at=minute(2.1))
    assert [mark[:2] for mark in marks_of(client)] == [("12:02:06", "Rollout, 1 new pod"), ("12:02:00", "2 new pods")]
