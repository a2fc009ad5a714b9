"""Histories that are small enough to work out by hand. A node has 4 CPUs."""

import pytest

from scheduling.models import Run
from scheduling.models.visibility import limited_to
from scheduling.replay.root_causes import backlog
from scheduling.services import clusters, history
from scheduling.services.dashboard import root_causes
from scheduling.services.run_kinds.explain import explain_now
from scheduling.services.run_kinds.root_causes import search_steps
from scheduling.steps import drive
from scheduling.text.references import as_json
from tests.engine.manifests import obj
from tests.replay.stories import deployment, replicas
from tests.storage.builders import imported, minute, node, pod, record
from tests.support.runs import drain
from tests.views.pages import created, pooled, read
from tests.whatif.workloads import exported

SICK = [{"key": "sick", "effect": "NoSchedule"}]


def quota(hard, used):
    limits = {"hard": {"requests.cpu": hard}}
    return exported(
        obj("v1", "ResourceQuota", "team", "shop", spec=limits, status=limits | {"used": {"requests.cpu": used}})
    )[0]


def report(cluster):
    cluster.refresh_from_db()
    explain_now(cluster, cluster.revision)
    return as_json(root_causes.root_causes_at(cluster, cluster.revision))


def summaries(cluster):
    return [each["summary"] for each in report(cluster)["results"]]


@pytest.mark.parametrize(
    ("changed", "told"),
    [
        (node("b", labels={"disk": "ssd"}, unschedulable=True), "was cordoned"),
        (node("b", labels={"disk": "ssd"}, taints=SICK), "was tainted sick"),
        (node("b"), "lost the label disk"),
        (node("b", labels={"disk": "hdd"}), "was labelled disk=hdd"),
        (node("b", "2", {"disk": "ssd"}), "lost allocatable cpu"),
        (None, "left"),
    ],
)
def test_a_change_to_a_node_is_named_and_harmless_ones_nearby_are_not(cluster, changed, told):
    ssd = {"nodeSelector": {"disk": "ssd"}}
    nodes = (
        node("a", labels={"disk": "ssd"}),
        node("b", labels={"disk": "ssd"}),
        node("c"),
        node("d", labels={"x": "y"}),
    )
    record(cluster, *nodes, *replicas("web", "a", **ssd), at=minute(0))
    record(cluster, node("c", unschedulable=True, taints=SICK), node("d"), at=minute(9.5))
    revision = record(cluster, *filter(None, [changed]), remove=[] if changed else [nodes[1]], at=minute(10))
    record(cluster, *replicas("web", "-", at=-60, start=1, **ssd), pod("huge", "64"), at=minute(11))
    (found,) = report(cluster)["results"]
    assert found["summary"] == f"1 of 2 pods waits because node b {told} at 12:10 UTC."
    assert (found["objects"], found["pods"], found["at"], found["revision"]) == (
        ["b"],
        1,
        "2025-06-01T12:10:00Z",
        revision,
    )


def test_a_zone_that_was_cordoned_as_a_whole_is_told_as_one_act(cluster):
    east = [pooled(name, "web", "east") for name in "ab"] + [pooled(name, "tiny", "east") for name in "cd"]
    for small in east[2:]:
        small["status"]["allocatable"]["cpu"] = "1"
    record(cluster, *east, pooled("e", "web", "west"), *replicas("web", "e"), at=minute(0))
    record(cluster, *(each | {"spec": {"unschedulable": True}} for each in east), at=minute(5))
    record(cluster, *replicas("web", "---", start=1), at=minute(6))
    assert summaries(cluster) == ["2 of 3 pods wait because 4 nodes in east were cordoned at 12:05 UTC."]


def test_two_changes_that_matter_only_together_are_shown_together(cluster):
    record(cluster, node("a"), node("b", "1"), at=minute(0))
    record(cluster, node("a", taints=SICK), at=minute(1))
    record(
        cluster, node("b", "1", {"harmless": "yes"}, taints=[{"key": "other", "effect": "NoSchedule"}]), at=minute(5)
    )
    record(cluster, node("a", taints=SICK, unschedulable=True), at=minute(10))
    record(cluster, pod("web", "3"), at=minute(11))
    both = "node a was tainted sick at 12:01 UTC, and node a was cordoned at 12:10 UTC"
    assert summaries(cluster) == [f"1 pod waits because {both}."]


def test_a_new_neighbour_and_a_cordon_that_matter_only_together_are_shown_together(cluster):
    record(cluster, node("a"), at=minute(0))
    record(cluster, created(pod("hog", "3", "a"), minute(5)), at=minute(5))
    record(cluster, node("a", unschedulable=True), at=minute(10))
    record(cluster, pod("web", "3"), at=minute(11))
    both = "pod shop/hog was created at 12:05 UTC, and node a was cordoned at 12:10 UTC"
    assert summaries(cluster) == [f"1 pod waits because {both}."]


def test_a_change_that_was_taken_back_or_a_node_that_was_replaced_is_not_blamed(cluster):
    record(cluster, node("a"), node("b"), *replicas("web", "a"), at=minute(0))
    record(cluster, node("a", unschedulable=True), node("c"), at=minute(30))
    record(cluster, node("a"), *replicas("web", "c", start=1), remove=[node("b")], at=minute(31))
    record(cluster, pod("late", "3"), at=minute(40))
    found = report(cluster)
    assert (found["state"], found["results"]) == ("unexplained", [])
    assert found["summary"].startswith("Nothing in the record explains the backlog")


def test_a_new_template_is_blamed_for_its_stuck_rollout(cluster):
    record(cluster, node("a"), deployment("web", 1, "1"), *replicas("web", "a", "1"), at=minute(0))
    record(cluster, deployment("web", 1, "8"), at=minute(5))
    record(cluster, *replicas("web", "-", "8", at=5, start=1, revision="bbb"), at=minute(5.1))
    assert summaries(cluster) == ["1 pod waits because Deployment shop/web got a new template at 12:05 UTC."]


def test_a_neighbours_new_template_is_tried_with_its_old_requests(cluster):
    record(cluster, node("a"), deployment("api", 1, "1"), *replicas("api", "a", "1"), at=minute(0))
    new = replicas("api", "a", at=5, start=1, revision="bbb")
    record(cluster, deployment("api", 1), *new, remove=replicas("api", "a"), at=minute(5))
    record(cluster, pod("web", "2"), at=minute(6))
    assert summaries(cluster) == ["1 pod waits because Deployment shop/api got a new template at 12:05 UTC."]


def test_a_scale_up_is_blamed_for_its_own_surplus_and_for_what_it_took_from_others(cluster):
    record(cluster, node("a"), node("b"), deployment("api", 1), *replicas("api", "a"), at=minute(0))
    record(cluster, deployment("api", 4), *replicas("api", "b--", at=5, start=1), at=minute(5))
    record(cluster, pod("web", "2"), at=minute(6))
    scaled = "because Deployment shop/api was scaled from 1 to 4 at 12:05 UTC."
    assert summaries(cluster) == [f"2 of 3 pods wait {scaled}", f"1 of 3 pods waits {scaled}"]


def test_growth_shows_in_the_pods_where_the_input_has_no_controllers_but_a_replacement_is_none(cluster):
    record(cluster, node("a"), node("b"), node("c"), *replicas("api", "a"), *replicas("db", "b"), at=minute(0))
    record(cluster, *replicas("db", "b", at=20, start=1), remove=replicas("db", "b"), at=minute(20))
    record(cluster, *replicas("api", "c", at=30, start=1), at=minute(30))
    record(cluster, pod("web", "2"), at=minute(31))
    assert summaries(cluster) == ["1 pod waits because Deployment shop/api grew by 1 pod at 12:30 UTC."]


def test_a_pod_that_was_resized_is_named(cluster):
    record(cluster, node("a"), pod("db", "1", on="a"), at=minute(0))
    record(cluster, pod("db", "3", on="a"), at=minute(5))
    record(cluster, pod("web", "2"), at=minute(6))
    assert summaries(cluster) == ["1 pod waits because pod shop/db was resized at 12:05 UTC."]


def test_growth_that_was_harmless_until_a_later_change_is_not_blamed(cluster):
    record(cluster, node("a"), node("b"), at=minute(0))
    record(cluster, deployment("api", 1), *replicas("api", "a", at=1), at=minute(1))
    record(cluster, node("b", unschedulable=True), at=minute(5))
    record(cluster, pod("web", "2"), at=minute(6))
    assert summaries(cluster) == ["1 pod waits because node b was cordoned at 12:05 UTC."]


def test_a_lowered_quota_is_blamed_for_the_pods_that_are_never_created(cluster):
    record(cluster, node("a", "64"), quota("9", "9"), deployment("web", 3), *replicas("web", "aaa"), at=minute(0))
    record(cluster, quota("3", "9"), at=minute(5))
    record(cluster, quota("3", "3"), remove=replicas("web", "aa", start=1), at=minute(9))
    assert summaries(cluster) == ["2 pods cannot be created because ResourceQuota shop/team was lowered at 12:05 UTC."]


def test_by_halves_the_one_change_among_many_is_found_within_a_small_budget(cluster, monkeypatch):
    names = [f"n{number}" for number in range(32)]
    record(cluster, node("a"), *(node(name, "1") for name in names), at=minute(0))
    record(cluster, *(node(name, "1", taints=[{"key": name, "effect": "NoSchedule"}]) for name in names), at=minute(1))
    record(cluster, node("a", unschedulable=True), pod("web", "3"), at=minute(2))
    trials, trial = [], backlog.Backlog.trial
    monkeypatch.setattr(backlog.Backlog, "trial", lambda *given: trials.append(1) or trial(*given))
    cluster.refresh_from_db()
    found = drive(search_steps(cluster, cluster.revision, {}, budget=20))
    assert ([str(cause.changes[0].text) for cause in found.causes], found.suspects) == (["node a was cordoned"], 33)
    assert len(trials) <= 13


@pytest.fixture
def squeezed(cluster):
    """Another tenant has taken the room, and has since left again."""
    record(cluster, node("a"), at=minute(0))
    record(cluster, *replicas("secret", "a", at=5, namespace="vault"), at=minute(5))
    record(cluster, *replicas("web", "-", "2", at=6), at=minute(6))
    report(cluster)
    record(cluster, *replicas("web", "a", "2", at=6), remove=replicas("secret", "a", namespace="vault"), at=minute(9))
    return cluster


def test_triage_the_workload_markdown_and_the_api_have_it_for_a_past_moment(squeezed, client):
    told = "1 pod waits because Deployment vault/secret started 1 pod at 12:05 UTC."
    assert told in read(client, "/clusters/prod/?at=3", "root-cause")
    assert 'href="/clusters/prod/?at=2"' in client.get("/clusters/prod/?at=3").text
    assert told in read(client, "/clusters/prod/workloads/Deployment/shop/web/?at=3", "root-cause")
    assert told in client.get("/clusters/prod/?at=3&format=md").text
    assert client.get("/api/v1/clusters/prod/root-causes/?revision=3").json()["results"][0]["summary"] == told
    assert client.get("/api/v1/clusters/prod/root-causes/").json()["state"] == "nothing-blocked"


def test_a_limited_viewer_is_not_told_who_took_the_room(squeezed):
    with limited_to(frozenset({"shop"})):
        found = as_json(root_causes.root_causes_at(squeezed, 3))
    assert found["summary"] == "1 pod waits because pods of another namespace changed at 12:05 UTC."
    assert "secret" not in str(found)


def test_a_large_clusters_past_is_searched_by_a_worker(squeezed, client, monkeypatch):
    monkeypatch.setattr(root_causes, "_SMALL_NODES", 0)
    route = "/api/v1/clusters/prod/root-causes/?revision=3"
    assert [client.get(route).json()["state"] for _ in range(2)] == ["searching"] * 2
    assert Run.objects.count() == 1
    drain()
    assert client.get(route).json()["results"][0]["pods"] == 1


def test_between_two_exports_a_change_is_only_known_by_a_time(db):
    def export(at, **spec):
        return imported(created(node("a", **spec), minute(0)), created(pod("web"), minute(at)))

    export(1)
    export(30, unschedulable=True)
    cluster = clusters.ensure("prod")
    assert history.revision(cluster).number == 2
    assert summaries(cluster) == ["1 pod waits because node a was cordoned by 12:30 UTC."]
