"""Workloads in the stored history, on the pages, in the API and in the metrics."""

import json
from pathlib import Path

import pytest

from scheduling.kube.manifest import merge_patch
from scheduling.models import Cluster, Survey, WorkloadVersion
from scheduling.services import history
from scheduling.services.run_kinds.undo_import import submit_undo
from scheduling.services.runs import queue
from tests.engine.manifests import ZONE, node, obj, pod
from tests.storage.builders import imported, objects
from tests.support.runs import drain
from tests.views.pages import downloaded, markup_of, read, rows, text_of
from tests.whatif.workloads import exported, running_deployment, template, workload
from tests.workloads.clusters import cluster, quota, short_deployment, with_status
from tests.workloads.test_cases import NEVER_CREATED, RWO

pytestmark = pytest.mark.django_db

PAGES, API = "/clusters/prod", "/api/v1/clusters/prod"
WEB = "workloads/Deployment/default/web/"
GREEN = 'class="empty ok"'
FULL_QUOTA = quota({"pods": "1"}, pods="1")


def triage(client, query=""):
    return client.get(f"{API}/triage/{query}").json()


def test_triage_the_list_the_api_and_the_metrics_name_the_four_blocked_workloads(client):
    imported(data=Path(NEVER_CREATED).read_bytes())
    blocked = ["lr/thumbs", "pay/payments", "prio/orders", "secure/auth"]

    page, answer = markup_of(client, f"{PAGES}/"), triage(client)

    assert GREEN not in page
    assert all(f'href="{PAGES}/workloads/Deployment/{key}/"' in page for key in blocked)
    assert (answer["all_clear"], answer["pending_pods"], answer["blocked_workloads"]) == (False, 0, 4)
    assert {(cause["stage"], cause["pods"]) for cause in answer["causes"]} == {("admission", 7)}
    assert (
        rows(client, f"{PAGES}/workloads/")[1] == "pay/payments Deployment Blocked Refused by a ResourceQuota 10 3 3 3"
    )
    listed = client.get(f"{API}/workloads/?health=blocked&limit=3").json()
    listed = listed["results"] + client.get(listed["next"]).json()["results"]
    assert [state["workload"] for state in listed] == [f"Deployment {key}" for key in blocked]
    assert sorted(row["workload"] for row in downloaded(client, f"{PAGES}/?format=csv")) == [
        "auth",
        "orders",
        "payments",
        "thumbs",
    ]
    assert "and 4 workloads blocked" in client.get(f"{PAGES}/?format=md").text
    labels = 'cause="quota",cluster="prod",namespace="pay",stage="admission"'
    assert f"schedviz_blocked_workload_pods{{{labels}}} 7.0" in client.get("/metrics").text


@pytest.mark.parametrize("export", [NEVER_CREATED, RWO])
def test_the_stored_states_are_those_that_the_command_prints(client, schedviz, export):
    imported(data=Path(export).read_bytes())

    assert (
        client.get(f"{API}/workloads/?health=blocked").json()["results"]
        == schedviz("explain", export).json["workloads"]
    )


def test_triage_ranks_a_service_without_pods_above_pending_batch_pods(client):
    imported(
        *cluster(*short_deployment(2, 0), quota({"pods": "0"}, pods="0"), *(pod(f"job-{n}", "9") for n in range(5)))
    )

    causes = triage(client)["causes"]

    assert [(cause["stage"], cause["pods"], cause["workloads"][0]["down"]) for cause in causes] == [
        ("admission", 2, True),
        ("scheduling", 5, False),
    ]


def test_triage_is_green_when_every_workload_is_known_to_be_whole(client):
    imported(*cluster(*running_deployment("web", ["a"])))

    assert GREEN in markup_of(client, f"{PAGES}/")
    assert (triage(client)["all_clear"], triage(client)["gaps"]) == (True, [])


UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}
OPERATOR = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "db", "controller": True}


@pytest.mark.parametrize(
    ("objects", "gap"),
    [
        (
            exported(node("a"), pod("x", nodeName="a"), pod("y", nodeName="a", namespace="z")),
            "The data has no replicasets",
        ),
        (
            cluster(merge_patch(pod("db", nodeName="a"), {"metadata": {"ownerReferences": [OPERATOR]}})),
            "It is not known",
        ),
        (cluster(workload("Deployment", "new", replicas=2)), "1 workload has not made every pod yet"),
        (
            cluster(node("lost", taints=[UNREACHABLE]), *running_deployment("web", ["lost"])),
            "1 node with pods is unreachable or not ready",
        ),
    ],
)
def test_triage_is_not_green_when_it_cannot_know(client, objects, gap):
    imported(*objects)

    assert GREEN not in markup_of(client, f"{PAGES}/")
    assert gap in read(client, f"{PAGES}/")
    assert gap in " ".join(client.get(f"{API}/").json()["worst_problem"]["gaps"])
    assert triage(client)["all_clear"] is False


def test_a_revision_that_was_never_surveyed_is_not_green_until_a_worker_has_caught_up(client):
    imported(*cluster(*short_deployment(3, 1), FULL_QUOTA))
    Survey.objects.all().delete()
    WorkloadVersion.objects.all().delete()

    assert triage(client)["gaps"] == ["The workloads were not checked at this moment."]
    assert "Not checked" in read(client, f"{PAGES}/{WEB}")
    queue.submit_due()
    drain()

    assert triage(client)["blocked_workloads"] == 1


def test_a_survey_does_not_speak_for_a_later_import(client):
    stored = imported(*cluster(*running_deployment("web", ["a"]))).cluster

    history.record(stored, objects(*cluster(*short_deployment(3, 1), FULL_QUOTA)), source="import")

    assert triage(client)["gaps"] == ["The workloads were last checked at revision 1, before this one."]


def test_a_workloads_page_follows_its_pods_and_keeps_its_history_after_it_is_gone(client):
    imported(*cluster(*running_deployment("web", ["a"], template("web", "100m"))))
    imported(*cluster(*short_deployment(3, 1), FULL_QUOTA))

    assert "Desired 3 By its spec Created 1 2 stop here Admitted 1" in read(client, f"{PAGES}/{WEB}")
    assert "team has no pods left, and 2 more pods need 2" in read(client, f"{PAGES}/{WEB}", "cause")
    assert "from 1 to 3" in read(client, f"{PAGES}/{WEB}", "fixes")
    assert "1 of 1 pod ready" in read(client, f"{PAGES}/{WEB}?at=1", "cause")
    imported(*cluster(pod("other", nodeName="a")))

    detail = client.get(f"{API}/{WEB}").json()
    assert (detail["gone"], [change["health"] for change in detail["history"]]) == (True, ["gone", "blocked", "ready"])
    assert "It is no longer in the cluster" in read(client, f"{PAGES}/{WEB}")
    assert f'href="{PAGES}/{WEB}"' in markup_of(client, f"{PAGES}/search/?q=web")
    assert rows(client, f"{PAGES}/workloads/") == []
    drain(submit_undo(Cluster.objects.get()))
    assert client.get(f"{API}/{WEB}").json()["state"]["stage"] == "admission"


def test_search_finds_a_workload_that_never_had_a_pod(client):
    imported(*cluster(*short_deployment(2, 0), quota({"pods": "0"}, pods="0")))

    assert "default/web Deployment Refused by a ResourceQuota Blocked" in text_with_gaps(
        client, f"{PAGES}/search/?q=we"
    )


def text_with_gaps(client, path):
    return text_of(markup_of(client, path).replace("</a>", "</a> ").replace("</span><span", "</span> <span"))


def test_replicas_are_counted_by_zone_and_node_and_their_waits_are_measured(client):
    *controllers, first, second, third = running_deployment("web", ["c", "c", "d"])
    started = [
        with_status(each, phase="Running", startTime=f"2025-06-01T12:{time}Z")
        for each, time in ((first, "00:02"), (second, "00:30"), (third, "10:00"))
    ]
    imported(*cluster(node("c", labels={ZONE: "one"}), node("d", labels={ZONE: "two"}), *controllers, *started))

    detail = client.get(f"{API}/{WEB}").json()

    assert detail["zones"] == [
        {"zone": "one", "pods": 2, "nodes": {"c": 2}},
        {"zone": "two", "pods": 1, "nodes": {"d": 1}},
    ]
    assert detail["time_to_schedule"] == {"pods": 3, "median": 30, "p95": 600, "longest": 600}
    assert "Half within 30s, 95% within 10m" in read(client, f"{PAGES}/{WEB}", "time-to-schedule")


def test_a_workload_whose_pods_wait_shows_their_attempts_and_fixes_and_no_namesakes(client):
    waiting = running_deployment("web", [""], template("web", "5"))
    namesake = [merge_patch(each, {"metadata": {"namespace": "other"}}) for each in waiting]
    imported(*cluster(*waiting, *namesake))

    (attempt,) = client.get("/api/v1/attempts/?namespace=default").json()["results"]
    state = client.get(f"{API}/{WEB}").json()["state"]

    assert (state["stage"], state["attempt"], state["cause"]) == ("scheduling", attempt["id"], attempt["cause"])
    assert "Lower the CPU request of container main from 5 to 4" in read(client, f"{PAGES}/{WEB}", "fixes")
    assert len(rows(client, f"{PAGES}/{WEB}", "attempts")) == 1
    for path in (f"{PAGES}/", f"{PAGES}/pods/", f"{PAGES}/pods/default/web-old-0/", f"/attempts/{attempt['id']}/"):
        assert f'href="{PAGES}/{WEB}' in markup_of(client, path), path


def test_the_page_of_a_bound_pod_that_cannot_start_says_so(client):
    imported(data=Path(RWO).read_bytes())

    assert "is bound to w-2 but cannot start" in read(client, f"{PAGES}/pods/wiki/notes-8b9c4d-a/")
    assert "cannot start" not in read(client, f"{PAGES}/pods/wiki/notes-6d5f7c-a/")


def test_a_report_from_the_cluster_stays_text(client):
    imported(*cluster(*short_deployment(2, 1, "<script>alert(1)</script>")))

    for path in (f"{PAGES}/", f"{PAGES}/{WEB}"):
        assert "&lt;script&gt;alert(1)" in markup_of(client, path)
        assert "<script>alert" not in markup_of(client, path)


@pytest.mark.parametrize("target", ["Deployment/default/none", "Deployment/default", "x", "Job/default/web"])
def test_a_workload_without_a_record_is_not_found(client, target):
    imported(*cluster(*running_deployment("web", ["a"])))

    assert client.get(f"{PAGES}/workloads/{target}/").status_code == 404
    assert client.get(f"{API}/workloads/{target}/").status_code == 404


@pytest.mark.parametrize(
    ("route", "page"), [("what-ifs", "what-ifs"), ("capacity", "counts"), ("scale-ups", "scale-ups")]
)
def test_a_stored_question_is_not_green_over_a_refused_pod_a_typo_or_an_unknown_kind(client, route, page):
    imported(*cluster(*running_deployment("web", ["a"]), FULL_QUOTA))
    misspelt = workload("Deployment", "api", template("api", nodeSelecter={"a": "b"}), replicas=1)
    manifests = json.dumps([misspelt, obj("example.com/v1", "Database", "db", "default", spec={"replicas": 3})])

    run = client.post(f"{API}/{route}/", {"manifests": manifests}, "application/json").json()
    drain()

    markup = markup_of(client, f"/{page}/{run['id']}/")
    assert "marked bad" in markup
    for said in (
        "did you mean nodeSelector?",
        "Database.example.com default/db was not evaluated",
        "team has no pods left",
    ):
        assert said in markup
