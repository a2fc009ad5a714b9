from scheduling.services import clusters
from tests.storage.builders import imported, minute, node, pod, record
from tests.support.runs import drain
from tests.views.pages import downloaded, pooled, read, rows


def sized(name, on, cpu, memory):
    manifest = pod(name, cpu, on=on)
    manifest["spec"]["containers"][0]["resources"]["requests"]["memory"] = memory
    return manifest


def test_a_node_shows_who_holds_what_and_whom_it_rejects(client):
    placed = [pod("small", "500m", on="a"), pod("large", "2", on="a"), pod("done", "1", on="a", phase="Succeeded")]
    imported(node("a"), *placed, pod("new-1", "1600m"), pod("new-2", "1600m"))
    assert "CPU free 1500m" in read(client, "/clusters/prod/nodes/a/")
    large, small, rejected = rows(client, "/clusters/prod/nodes/a/")
    assert (large, small) == ("shop/large 0 2 –", "shop/small 0 500m –")
    assert "and 1 like it Rejected CPU: needs 1600m, 1500m of 4 free" in rejected


def test_a_node_is_set_against_what_most_of_its_pool_has(client):
    peers = [pooled(name, "gpu", zone=name) for name in "abc"]
    for peer in peers:
        peer["status"]["allocatable"]["nvidia.com/gpu"] = "4"
    imported(*peers, pooled("odd", "gpu", kubelet="v1.33.1"), pooled("other", "web", cpu="64"))
    text = read(client, "/clusters/prod/nodes/odd/")
    differences = (
        "Allocatable nvidia.com/gpu: absent3 of 3 peers: 4 Kubelet version: v1.33.13 of 3 peers: v1.34.3 About"
    )
    assert f"peers {differences}" in text
    assert "only node in its pool" in read(client, "/clusters/prod/nodes/other/")


def test_the_largest_pod_that_fits_is_what_one_open_node_has_free(client):
    imported(
        *(pooled(name, "web") for name in "abc"),
        pooled("cordoned", "web", cpu="64", unschedulable=True),
        sized("one", "a", "1", "7Gi"),
        sized("two", "b", "3500m", "2Gi"),
        sized("over", "c", "6", "7680Mi"),
    )
    (line,) = downloaded(client, "/clusters/prod/capacity/?format=csv")
    assert line["largest pods"] == "a: cpu 3, memory 1Gi; b: cpu 500m, memory 6Gi"
    assert (line["nodes"], line["cordoned"], line["cpu requested"], line["cpu allocatable"]) == (
        "4",
        "1",
        "8500",
        "12000",
    )


def test_nodes_with_no_pool_are_grouped_by_size(client):
    imported(node("a"), node("b"), node("c", cpu="7910m"))
    lines = downloaded(client, "/clusters/prod/capacity/?format=csv")
    assert [(line["size"], line["nodes"]) for line in lines] == [("4 CPU, 8Gi", "2"), ("7.91 CPU, 8Gi", "1")]
    assert [row[0] for row in rows(client, "/clusters/prod/nodes/?size=4 CPU, 8Gi")] == ["a", "b"]


def test_a_node_with_no_pod_slot_left_fits_nothing(client):
    full = node("a")
    full["status"]["allocatable"]["pods"] = "1"
    imported(full, pod("only", "1m", on="a"))
    assert rows(client, "/clusters/prod/capacity/?by=both")[0].endswith("None")


def test_a_placed_pod_can_be_asked_why_this_node(client):
    imported(node("a"), node("b", cpu="500m"), pod("web", on="a"))
    assert "was not recorded" in read(client, "/clusters/prod/pods/shop/web/")
    started = client.post("/clusters/prod/explain/", {"pod": "shop/web"})
    drain()
    assert "a is the only node of 2 that fits" in read(client, started.url, "cause")
    assert "a is the only node of 2 that fits" in read(client, "/clusters/prod/pods/shop/web/")


def test_asking_about_a_pod_that_is_not_there_is_refused_in_words(client):
    imported(node("a"))
    response = client.post("/clusters/prod/explain/", {"pod": "shop/ghost"})
    assert (response.status_code, "shop/ghost" in response.text) == (400, True)


def test_a_deleted_pod_and_a_removed_node_keep_their_pages(client):
    cluster = clusters.ensure("prod")
    record(cluster, node("a"), node("b"), pod("web"), at=minute(0))
    record(cluster, pod("web", on="a"), at=minute(1))
    record(cluster, remove=[pod("web"), node("a")], at=minute(2))
    life = "12:00:00First seen, pending 2025-06-01 12:01:00Bound to a 2025-06-01 12:02:00Deleted"
    assert life in read(client, "/clusters/prod/pods/shop/web/")
    assert "This node is gone" in read(client, "/clusters/prod/nodes/a/")
    assert rows(client, "/clusters/prod/nodes/a/") == ["shop/web 0 1 –"]
    assert client.get("/clusters/prod/pods/shop/never/").status_code == 404
