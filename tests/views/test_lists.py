import json
import re

import pytest

from scheduling.services import clusters
from scheduling.services.dashboard import search
from scheduling.services.run_kinds.explain import explain_now
from tests.storage.builders import imported, minute, node, pod, record
from tests.views.pages import created, crowd, downloaded, first_words, link_to, markup_of, owned, pooled, read, rows

LISTS = (
    "",
    "attempts/",
    "pods/",
    "nodes/",
    "capacity/",
    "search/?q=e",
    "nodes/node-00/",
    "pods/shop/new-0/",
    "what-if/",
)


def test_pods_are_filtered_by_what_the_url_says(client):
    imported(
        node("a"),
        owned(pod("web-1", on="a"), "Deployment", "web"),
        pod("big", "9", namespace="ml"),
        pod("picky", nodeSelector={"a": "b"}),
        pod("done", on="a", phase="Succeeded"),
    )

    def names(query):
        return first_words(rows(client, f"/clusters/prod/pods/?sort=name&{query}"))

    assert names("") == ["ml/big", "shop/done", "shop/picky", "shop/web-1"]
    assert names("state=pending") == ["ml/big", "shop/picky"]
    assert names("state=placed") == names("workload=web") == names("q=OP/WE") == ["shop/web-1"]
    assert names("state=finished") == ["shop/done"]
    assert names("namespace=ml") == names("cause=resources:cpu:too-large") == ["ml/big"]
    assert names("q=%25") == []


def test_a_long_list_pages_and_its_csv_has_all_of_it(client):
    record(clusters.ensure("prod"), node("a"), *(pod(f"p{n:02}", "1m", on="a") for n in range(60)))
    assert first_words(rows(client, "/clusters/prod/pods/?sort=-name&page=2"))[-2:] == ["shop/p01", "shop/p00"]
    assert "Go to the first page" in read(client, "/clusters/prod/pods/?page=3")
    assert len(downloaded(client, "/clusters/prod/pods/?page=2&format=csv")) == 60


@pytest.mark.parametrize("query", ["page=x", "page=-4", f"page={10**30}", "sort=uid", "sort=--name", "by=x&window=x"])
def test_nonsense_in_the_url_is_passed_over(client, query):
    imported(*crowd(1))
    for page in LISTS:
        assert client.get(f"/clusters/prod/{page.partition('?')[0]}?{query}").status_code == 200


def test_a_nul_in_the_url_finds_nothing(client):
    imported(node("a"))
    assert client.get("/clusters/prod/pods/?q=%00").status_code == 404
    assert client.get("/profiles/%00/").status_code == 404
    assert rows(client, "/runs/?kind=%00") == []


def test_nodes_sort_by_how_full_they_are_and_filter_by_pool_zone_and_state(client):
    nodes = [pooled("a", "web", "x"), pooled("b", "web", "y", cpu="2"), pooled("c", "db", "y", unschedulable=True)]
    imported(*nodes, pod("one", "2", on="a"), pod("two", "1500m", on="b"))

    def names(query):
        return first_words(rows(client, f"/clusters/prod/nodes/?{query}"))

    assert names("sort=-cpu") == ["b", "a", "c"]
    assert names("pool=web&zone=y") == ["b"]
    assert names("state=cordoned") == ["c"]
    assert downloaded(client, "/clusters/prod/nodes/?q=b&format=csv")[0]["cpu requested"] == "1500"


def test_attempts_are_filtered_by_outcome_and_pod(client):
    imported(node("a"), pod("low", "3", on="a"), pod("fits"), pod("big", "9"), pod("urgent", "2", priority=9))

    def names(query):
        return [line["name"] for line in downloaded(client, f"/clusters/prod/attempts/?format=csv&sort=pod&{query}")]

    assert names("outcome=unschedulable") == ["big", "urgent"]
    assert names("outcome=preempting") == ["urgent"]
    assert names("q=fit") == ["fits"]
    assert names("origin=observed") == []


def test_search_finds_workloads_nodes_and_deleted_pods(client):
    cluster, gone = clusters.ensure("prod"), pod("cart-old", on="a")
    record(cluster, node("a"), node("cart-node"), gone, owned(pod("cart-new"), "Deployment", "cart"), pod("other"))
    record(cluster, remove=[gone])
    text = read(client, "/clusters/prod/search/?q=cart")
    assert all(part in text for part in ("shop/cartDeployment", "cart-node", "cart-newPending", "cart-oldDeleted"))
    assert "other" not in text
    assert "Nothing has that in its name" in read(client, "/clusters/prod/search/?q=zebra")


def test_search_finds_a_workload_behind_a_larger_one(client, monkeypatch):
    monkeypatch.setattr(search, "SHOWN", 2)
    replicas = [owned(pod(f"cart-{n}"), "Deployment", "cart") for n in range(3)]
    record(clusters.ensure("prod"), *replicas, owned(pod("cart-db-0", namespace="store"), "StatefulSet", "cart-db"))
    assert "store/cart-dbStatefulSet" in read(client, "/clusters/prod/search/?q=cart")
    assert "cart-db" not in read(client, "/clusters/prod/search/?q=shop/cart")


def test_a_cell_that_starts_like_a_formula_is_made_inert(client):
    imported(node("a"), owned(pod("web", on="a", priority=-5), "Job", "=cmd|' /C calc'!A0"))
    (line,) = downloaded(client, "/clusters/prod/pods/?format=csv")
    assert (line["workload_name"], line["priority"]) == ("'=cmd|' /C calc'!A0", "-5")


def test_the_state_filter_holds_under_a_cause(client):
    imported(node("a"), pod("big", "9"), pod("web", on="a"))

    def names(state):
        path = f"/clusters/prod/pods/?cause=resources:cpu:too-large&state={state}"
        return first_words(rows(client, path)), [line["name"] for line in downloaded(client, f"{path}&format=csv")]

    assert names("pending") == (["shop/big"], ["big"])
    assert names("placed") == names("finished") == names("unheard-of") == ([], [])


def test_the_heading_counts_the_rows_at_any_moment(client):
    cluster = clusters.ensure("prod")
    record(cluster, node("a"), pod("new"), pod("web", on="a"), pod("done", on="a", phase="Succeeded"))
    record(cluster, pod("new", on="a"), pod("late"), pod("later"), remove=[pod("done")])

    assert "3 pods in all, of which 1 pending and 1 finished." in read(client, "/clusters/prod/pods/?at=1")
    assert len(rows(client, "/clusters/prod/pods/?at=1")) == 3
    assert "4 pods in all, of which 2 pending." in read(client, "/clusters/prod/pods/")


def test_a_chip_or_a_figure_opens_the_rows_that_it_counts(client):
    jobs = (owned(pod(f"job-{n}", "9"), "Job", f"job{n}") for n in range(4))
    same_name = (owned(pod(name, "1m", on="a"), kind, "web") for name, kind in (("web-0", "StatefulSet"), ("w", "Job")))
    imported(node("a"), *jobs, *same_name, *(pod(f"bare-{n}", "9") for n in range(2)))

    def opened(path, text):
        return sorted(first_words(rows(client, link_to(client, path, text))))

    assert opened("/", "Pods in shop ×2") == ["shop/bare-0", "shop/bare-1"]
    assert len(opened("/", "All 6 pods")) == 6
    assert opened("/", "Blocked workloads 4 of 6") == [f"shop/job{n}" for n in range(4)]
    assert opened("/clusters/prod/workloads/StatefulSet/shop/web/", "Its pods") == ["shop/web-0"]


def test_age_sorts_by_the_age_that_it_shows(client):
    imported(node("a"), *(created(pod(name, on="a"), minute(n)) for n, name in enumerate(("old", "mid", "new"))))
    first = link_to(client, "/clusters/prod/pods/", "Age")
    second = link_to(client, first, "Age")

    assert [row.split()[-1] for row in rows(client, first)] == ["2m", "1m", "0s"]
    assert first_words(rows(client, second)) == ["shop/new", "shop/mid", "shop/old"]
    orders = [re.search(r'aria-sort="(\w+)"', markup_of(client, path))[1] for path in (first, second)]
    assert orders == ["descending", "ascending"]


def test_clusters_sort_by_the_age_of_their_data_and_those_without_come_last(client):
    clusters.ensure("empty")
    for n, name in enumerate(("old", "new")):
        clusters.confirm(clusters.ensure(name), minute(n))
    first = link_to(client, "/clusters/", "Data from")

    assert first_words(rows(client, first)) == ["old", "new", "empty"]
    assert first_words(rows(client, link_to(client, first, "Data from"))) == ["new", "old", "empty"]


def test_attempts_sort_by_their_time_and_not_by_when_they_were_made(client):
    cluster = clusters.ensure("prod")
    first = record(cluster, node("a"), pod("early", "9"), at=minute(0))
    explain_now(cluster, record(cluster, pod("late", "9"), remove=[pod("early")], at=minute(5)))
    explain_now(cluster, first)

    assert [row.split()[2] for row in rows(client, "/clusters/prod/attempts/")] == ["shop/late", "shop/early"]
    lines = downloaded(client, "/clusters/prod/attempts/?sort=time&format=csv")
    assert [(line["name"], line["feasible_count"], line["node_count"]) for line in lines] == [
        ("early", "0", "1"),
        ("late", "0", "1"),
    ]


def test_the_csv_of_pods_has_a_column_for_each_request_and_the_cause(client):
    trainer = pod("train", "500m")
    trainer["spec"]["containers"][0]["resources"]["requests"] |= {"memory": "1Ki", "nvidia.com/gpu": "2"}
    imported(node("a"), trainer, pod("web", on="a"))
    train, web = downloaded(client, "/clusters/prod/pods/?sort=name&format=csv")

    columns = ("cpu requested", "memory requested", "nvidia.com/gpu requested", "state")
    assert [train[name] for name in columns] == ["500", "1024", "2", "pending"]
    assert [web[name] for name in (*columns, "cause")] == ["1000", "0", "0", "running", ""]
    assert json.loads(train["requests"])["nvidia.com/gpu"] == 2
    assert "nvidia.com/gpu" in train["cause"]
    assert train["cause_title"] in read(client, f"/attempts/{train['attempt']}/", "cause")
