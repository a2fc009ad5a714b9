import re
from pathlib import Path

import pytest

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.models import StoredAttempt, StoredMatrix
from scheduling.services import attempts, clusters, history
from scheduling.services.run_kinds.explain import explain_now
from tests.storage.builders import imported, minute, node, pod, record
from tests.views.pages import (
    attempt_page,
    created,
    downloaded,
    first_words,
    link_to,
    markup_of,
    owned,
    pooled,
    read,
    rows,
)

INCIDENTS = sorted((Path(__file__).parents[1] / "data" / "incidents").iterdir())
TAINTED = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}


@pytest.fixture
def two_pools():
    imported(
        *(pooled(f"web-{n:02}", "web", "ab"[n % 2]) for n in range(30)),
        *(pooled(f"gpu-{n:02}", "gpu", cpu="16", **TAINTED) for n in range(10)),
        pod("big", "5"),
    )
    return attempt_page("big")


@pytest.fixture
def scored():
    imported(node("a"), node("b"), node("c", cpu="500m"), pod("old", "2", on="b"), pod("new"))
    return attempt_page("new")


@pytest.mark.parametrize("incident", INCIDENTS, ids=lambda folder: folder.name)
def test_every_incident_leads_with_its_cause(client, incident):
    imported(data=(incident / "cluster.yaml").read_bytes())
    for row in attempts.stored():
        assert " ".join(row.cause_text.split()) in read(client, f"/attempts/{row.id}/", "cause")


def test_every_failing_filter_of_a_node_is_shown_with_its_numbers(client):
    imported(node("a", **TAINTED), pod("old", "2580m", on="a"), pod("new", "1500m"))
    (row,) = rows(client, attempt_page("new"), "verdicts")
    assert all(part in row for part in ("Rejected", "gpu:NoSchedule", "needs 1500m, 1420m of 4 free", "shop/old"))


def test_like_nodes_share_a_row_that_opens_into_them(client, two_pools):
    grouped = rows(client, two_pools, "verdicts")
    assert set(re.findall(r"\w+-\d\d", read(client, two_pools, "cause"))) == {"gpu-00", "web-00"}
    labels = sorted(re.match(r"\w+-\d\d( 1 of \d+ alike)?", row)[0] for row in grouped)
    assert labels == ["gpu-00", "gpu-01 1 of 9 alike", "web-00", "web-01 1 of 29 alike"]
    assert len(rows(client, link_to(client, two_pools, "1 of 9 alike"), "verdicts")) == 9


def test_the_nodes_that_a_placement_names_keep_their_own_rows(client):
    imported(*(node(f"n{n:02}") for n in range(25)), pod("new"))
    named = set(re.findall(r"n\d\d", read(client, attempt_page("new"), "cause")))
    shown = rows(client, attempt_page("new"), "verdicts")

    assert len(named) == 3
    assert {row[:3] for row in shown if "alike" not in row} == named
    assert sum("1 of 22 alike" in row for row in shown) == 1


def test_the_table_of_nodes_filters_sorts_and_pages(client, two_pools):
    def names(query):
        return [row[:6] for row in rows(client, f"{two_pools}?rows=each&{query}", "verdicts")]

    assert names("verdict=TaintToleration&node-sort=-name") == [f"gpu-{n:02}" for n in range(9, -1, -1)]
    assert names("verdict=NodeResourcesFit&node-sort=name&node-page=2") == [f"web-{n}" for n in range(20, 30)]
    assert names("q=WEB-07") == ["web-07"]
    assert names("verdict=fits") == names("verdict=NoSuchPlugin") == []


def test_the_funnel_counts_by_pool_or_zone(client, two_pools):
    def counts(query):
        return [" ".join(row.split()[-3:]) for row in rows(client, two_pools + query, "funnel")]

    assert "Left web gpu" in read(client, two_pools, "funnel")
    assert counts("") == ["40 30 10", "30 30 0", "0 0 0"]
    assert counts("?by=zone") == ["40 25 15", "30 15 15", "0 0 0"]


def test_the_csv_has_every_node_even_when_rows_are_grouped(client, two_pools):
    lines = downloaded(client, f"{two_pools}?format=node-csv")
    assert len(lines) == 40
    assert {line["reason"] for line in lines if line["pool"] == "web"} == {"Insufficient cpu"}


def test_scores_show_raw_normalised_weight_and_weighted(client, scored):
    best, second = rows(client, scored, "scores")
    # No taints: raw 0 is reversed to 100. On a, 75% of the CPU and 97% of the memory stay free; on b, 25% and 95%.
    assert best.startswith("a Chosen")
    assert "0 → 100 × 3 = 300 86 → 86 × 1 = 86" in best
    assert "60 → 60 × 1 = 60" in second
    fit = [line for line in downloaded(client, f"{scored}?format=score-csv") if line["plugin"] == "NodeResourcesFit"]
    assert [(line["node"], line["weighted"]) for line in fit] == [("a", "86"), ("b", "60")]


def test_the_winner_is_compared_with_the_runner_up_or_any_node(client, scored):
    compared = rows(client, scored, "comparison")
    assert "NodeResourcesFit 1 86 60 +26" in compared
    assert "TaintToleration" not in first_words(compared)
    assert "c rejects it: Insufficient cpu" in read(client, f"{scored}?against=c", "comparison")
    assert "no node named z" in read(client, f"{scored}?against=z", "comparison")


def test_the_rows_of_a_comparison_add_up_to_its_totals(client, scored):
    # Balance is 1 - |CPU - memory| / 2 of what is requested: 87 on a and 62 on b. Taints give each 300.
    balance = "NodeResourcesBalancedAllocation 1 87 62 +25"
    *varied, alike = rows(client, scored, "comparison")

    assert varied == ["NodeResourcesFit 1 86 60 +26", balance]
    assert alike.startswith("The same on every node")
    assert alike.endswith("300 300 same")
    assert "Total 473 422 +51" in read(client, scored, "comparison")
    assert client.get(f"/api/v1{scored}comparison/").json()["constant_score"] == 300


def test_the_markdown_compares_with_the_node_that_was_named(client, scored):
    def copied(against):
        address = re.search(r'data-copy-url="([^"]*)"', markup_of(client, f"{scored}?against={against}"))[1]
        return client.get(address.replace("&amp;", "&")).text

    assert "| The same on every node | 300 | 300 |\n| Total | 473 | 422 |" in copied("b")
    assert "**Against c:** c rejects it: Insufficient cpu." in copied("c")
    assert copied("c").endswith(f"{scored}?against=c>\n")
    assert "no node named z" in copied("z")


def test_the_nodes_that_fit_are_a_link_to_just_those(client, scored):
    assert first_words(rows(client, link_to(client, scored, "2", "basis"), "verdicts")) == ["a", "b"]


def test_the_links_of_an_attempt_open_the_moment_that_it_saw(client):
    cluster, holder = clusters.ensure("prod"), pod("holder", "3", on="a")
    explain_now(cluster, record(cluster, node("a"), holder, pod("waiting", "2")))
    record(cluster, remove=[holder])
    links = re.findall(
        r'href="(/clusters/prod/(?:nodes/a|pods/shop/holder)/[^"]*)"', markup_of(client, attempt_page("waiting"))
    )

    assert set(links) == {"/clusters/prod/nodes/a/?at=1", "/clusters/prod/pods/shop/holder/?at=1"}


def test_a_command_in_a_next_step_is_code_and_text_from_a_cluster_is_not(client):
    failing = created(owned(pod("web", on="a", phase="Pending"), "Job", "web"), minute(0))
    waiting = {"reason": "ImagePullBackOff", "message": "run `kubectl delete ns shop`"}
    failing["status"]["containerStatuses"] = [{"name": "app", "state": {"waiting": waiting}}]
    imported(node("a"), failing, pod("picky", nodeSelector={"disk": "`kubectl drain a`"}))

    for page in ("/", "/clusters/prod/workloads/Job/shop/web/"):
        assert re.findall("<code>(.*?)</code>", markup_of(client, page)) == ["kubectl -n shop describe pod web"]
    assert "`kubectl drain a`" in read(client, attempt_page("picky"), "cause")
    assert "<code>" not in markup_of(client, attempt_page("picky"))


def test_the_real_message_stands_beside_ours(client):
    waiting = pod("big", "9")
    waiting["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": "0/7 nodes, long ago"}]
    imported(node("a"), waiting)
    text = read(client, attempt_page("big"), "messages")
    assert all(part in text for part in ("0/7 nodes, long ago", "Differs", "0/1 nodes are available: 1 Insufficient"))
    assert "0/7 nodes, long ago" in client.get(f"{attempt_page('big')}?format=md").text


def test_the_page_says_what_it_assumed_and_what_it_did_not_evaluate(client):
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    imported(node("a", kubelet="v1.32.2"), pod("db", volumes=[claim]))
    assert "Not evaluated. The input has no PersistentVolumeClaim objects" in read(client, attempt_page("db"), "cause")
    basis = read(client, attempt_page("db"), "basis")
    assert all(part in basis for part in ("Release 1.32.2", "kubelet", "default-scheduler", "Simulated"))


def test_preemption_lists_the_victims_on_every_candidate(client):
    victims = [pod("cheap", "4", on="b", priority=1), pod("dear", "4", on="a", priority=5)]
    imported(node("a"), node("b"), *victims, pod("urgent", priority=9))
    assert rows(client, attempt_page("urgent"), "preemption") == ["b Chosen shop/cheap 0", "a shop/dear 0"]


def test_an_observed_attempt_shows_both_answers(client):
    cluster = clusters.ensure("prod")
    revision = record(cluster, node("a"), node("b"), pod("old", "2", on="b"), pod("new"))
    setup, snapshot = attempts.setup_for(cluster), history.snapshot_at(cluster, revision)
    scheduler = attempts.scheduler_of(setup)
    log = attempts.AttemptLog(cluster, setup, purpose="observation", revision=revision)
    attempt = scheduler.schedule(snapshot.pending["shop/new"], snapshot)
    log.add_diagnosed(attempt, Diagnoser(scheduler, snapshot), observed=attempts.Observed("outranked", "b", rank=2))
    log.flush()
    text = read(client, attempt_page("new"), "observed")
    assert "Outranked Its node ranks 2nd of the 2 that fit. Real scheduler Bound it to b Engine Chooses a" in text
    assert "Agreement 0% of 1 real decision" in read(client, "/")


def test_a_damaged_record_still_gives_its_cause(client, scored):
    StoredMatrix.objects.update(data=b"rubbish")
    assert "cannot be read" in read(client, scored)
    assert "a scores" in read(client, scored)


def test_an_unknown_attempt_is_a_helpful_404(client):
    response = client.get(f"/attempts/{10**30}/")
    assert response.status_code == 404
    assert "Retention may have removed it" in response.text


def test_the_cause_links_to_the_objects_that_it_names(client, db):
    imported(node("a"), pod("holder", "3", on="a"), pod("waiting", "2"))
    page = client.get(f"/attempts/{StoredAttempt.objects.get().id}/").text

    assert '<li><a href="/clusters/prod/pods/shop/holder/">shop/holder</a> holds 3 CPU on <a href=' in page
