import pytest

from scheduling.services import clusters
from scheduling.views import search
from tests.storage.builders import imported, node, pod, record
from tests.views.pages import crowd, downloaded, first_words, owned, pooled, read, rows

LISTS = (
    "",
    "attempts/",
    "pods/",
    "nodes/",
    "capacity/",
    "search/?q=e",
    "nodes/node-00/",
    "pods/shop/new-0/",
    "simulate/",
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
    monkeypatch.setattr(search, "_VERSIONS_READ", 2)
    replicas = [owned(pod(f"cart-{n}"), "Deployment", "cart") for n in range(3)]
    record(clusters.ensure("prod"), *replicas, owned(pod("cart-db-0", namespace="store"), "StatefulSet", "cart-db"))
    assert "store/cart-dbStatefulSet" in read(client, "/clusters/prod/search/?q=cart")
    assert "cart-db" not in read(client, "/clusters/prod/search/?q=shop/cart")


def test_a_cell_that_starts_like_a_formula_is_made_inert(client):
    imported(node("a"), owned(pod("web", on="a", priority=-5), "Job", "=cmd|' /C calc'!A0"))
    (line,) = downloaded(client, "/clusters/prod/pods/?format=csv")
    assert (line["workload_name"], line["priority"]) == ("'=cmd|' /C calc'!A0", "-5")
