from scheduling.services import clusters
from tests.storage.builders import imported, minute, node, pod, record
from tests.support.runs import drain
from tests.views.pages import created, downloaded, first_words, link_to, markup_of, pooled, read, rows, tainted

UNREACHABLE, CORDON = "node.kubernetes.io/unreachable", "node.kubernetes.io/unschedulable"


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


def test_a_node_out_of_service_is_never_schedulable_and_has_no_room(client):
    nodes = [
        node("fine"),
        node("reserved", **tainted("team")),
        node("idle", taints=[{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]),
        node("cordoned", unschedulable=True, **tainted(CORDON)),
        node("lost", unschedulable=True, **tainted(UNREACHABLE, CORDON)),
        node("gone", **tainted(UNREACHABLE)),
        node("sick", **tainted("node.kubernetes.io/not-ready")),
        node("full", **tainted("node.kubernetes.io/disk-pressure")),
        node("new", **tainted("node.cilium.io/agent-not-ready")),
        node("old", **tainted("karpenter.sh/disrupted")),
    ]
    for each in nodes:
        each["status"]["allocatable"]["nvidia.com/gpu"] = "1"
    imported(*nodes)

    def listed(state):
        return first_words(rows(client, f"/clusters/prod/nodes/?state={state}"))

    def sent(state):
        return {
            n["name"]: n["states"] for n in client.get(f"/api/v1/clusters/prod/nodes/?state={state}").json()["results"]
        }

    assert listed("schedulable") == listed("open") == list(sent("schedulable")) == ["fine", "idle", "reserved"]
    assert listed("out-of-service") == ["cordoned", "full", "gone", "lost", "new", "old", "sick"]
    assert listed("tainted") == ["full", "gone", "idle", "lost", "new", "old", "reserved", "sick"]
    assert sent("cordoned") == {"cordoned": ["cordoned"], "lost": ["unreachable", "cordoned"]}
    assert rows(client, "/clusters/prod/nodes/?q=lost")[0].startswith("lost Unreachable Cordoned – – 0%4 unusable")
    assert downloaded(client, "/clusters/prod/nodes/?q=sick&format=csv")[0]["states"] == "not-ready"
    assert "Out of service. While it is unreachable," in read(client, "/clusters/prod/nodes/gone/")

    (line,) = downloaded(client, "/clusters/prod/capacity/?format=csv")
    assert [line[name] for name in ("nodes", "cordoned", "out of service", "cpu allocatable")] == [
        "10",
        "2",
        "7",
        "12000",
    ]
    assert client.get("/api/v1/clusters/prod/gpu-slots/").json()["gpu_slots"][0]["free"] == 3
    states = "2 unreachable, 1 not ready, 1 unhealthy, 1 leaving, 2 cordoned, 1 starting"
    for page in ("/clusters/prod/", "/clusters/prod/capacity/"):
        assert states in read(client, page)
        assert first_words(rows(client, link_to(client, page, "2 unreachable"))) == ["gone", "lost"]
    assert len(rows(client, link_to(client, "/", "Nodes 10"))) == 10


def test_the_nodes_without_a_pool_or_a_zone_can_be_listed(client):
    imported(pooled("a", "web"), node("b"), node("c", labels={"pool": "web"}))

    def opened(by, text):
        return first_words(rows(client, link_to(client, f"/clusters/prod/capacity/?by={by}", text)))

    assert (opened("pool", "(none)"), opened("zone", "(none)")) == (["b"], ["b", "c"])
    assert opened("both", "web · (none)") == ["c"]
    assert [each["name"] for each in client.get("/api/v1/clusters/prod/nodes/?pool=(none)").json()["results"]] == ["b"]


def test_sizes_of_node_sort_as_numbers(client):
    imported(node("a", cpu="16"), node("b"), node("c", cpu="8"))
    assert first_words(rows(client, "/clusters/prod/capacity/?by=size&sort=name")) == ["4", "8", "16"]


def test_only_a_pod_that_runs_and_is_ready_is_green(client):
    victim, unready = pod("p-victim", on="a"), pod("p-unready", on="a")
    victim["metadata"]["deletionTimestamp"] = "2025-06-01T12:00:30Z"
    unready["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    starting = created(pod("p-starting", on="a", phase="Pending"), minute(0))
    imported(node("a"), victim, unready, starting, pod("p-web", on="a"))

    states = ["starting", "not-ready", "terminating", "running"]
    assert [each["state"] for each in client.get("/api/v1/clusters/prod/pods/").json()["results"]] == states
    for page in ("pods/?sort=name", "search/?q=p-"):
        markup = markup_of(client, f"/clusters/prod/{page}").rpartition("p-starting</a>")[2]
        assert all(f"</svg>{word}<" in markup for word in ("Starting", "Not ready", "Terminating", "Running"))
        assert markup.count("badge ok") == 1
    assert "p-victim Terminating" in read(client, "/clusters/prod/pods/shop/p-victim/")
    assert rows(client, "/clusters/prod/nodes/a/?sort=name")[2].startswith("shop/p-victim Terminating")


def test_a_running_pod_that_would_not_fit_again_is_not_called_unschedulable(client):
    others = [node("b"), pod("low", "4", on="b")]
    imported(
        node("a", unschedulable=True),
        *others,
        pod("web", on="a", priority=9),
        pod("db", on="a"),
        pod("tiny", "0", on="a"),
    )
    for name in ("web", "db", "tiny"):  # on b, the first could preempt and the last would fit
        started = client.post("/clusters/prod/explain/", {"pod": f"shop/{name}"})
        drain()
        attempt, own = read(client, started.url), read(client, f"/clusters/prod/pods/shop/{name}/")
        assert f"shop/{name} Placed, would be rejected now" in attempt
        assert "It runs on a, which would reject it now" in attempt
        assert not any(word in attempt + own for word in ("Unschedulable Replay", "Preempting", "No fix is on record"))
        assert "card marked warn" in markup_of(client, f"/clusters/prod/pods/shop/{name}/")
