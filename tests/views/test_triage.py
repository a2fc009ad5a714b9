from datetime import timedelta

from scheduling.services import clusters
from scheduling.services.run_kinds.explain import explain_now
from tests.storage.builders import imported, minute, node, pod, record
from tests.support.runs import drain
from tests.views.pages import created, crowd, downloaded, owned, pooled, read


def explained(cluster, *put, **options):
    explain_now(cluster, record(cluster, *put, **options))


def test_with_no_cluster_home_says_how_to_get_one(client):
    assert "No cluster yet" in read(client, "/")


def test_a_cluster_with_no_data_says_so(client):
    clusters.ensure("prod")
    assert "Nothing has been imported into prod" in read(client, "/")


def test_a_cluster_with_no_pending_pod_says_so(client):
    imported(node("a"), pod("web", on="a"))
    assert "No pod is waiting" in read(client, "/")


def test_a_service_with_no_replica_outranks_higher_priority_and_many_batch_pods(client):
    imported(
        node("a"),
        *(owned(pod(f"etl-{n}", "9"), "Job", "etl") for n in range(30)),
        owned(pod("api-old", "1m", on="a"), "Deployment", "api"),
        owned(pod("api-new", priority=500, nodeSelector={"gpu": "yes"}), "Deployment", "api", "bbb"),
        owned(pod("cart-1", nodeSelector={"disk": "ssd"}), "Deployment", "cart"),
    )
    lines = downloaded(client, "/?format=csv")
    assert [(line["workload"], line["pods"], line["no_replica_running"]) for line in lines] == [
        ("cart", "1", "True"),
        ("api", "1", "False"),
        ("etl", "30", "False"),
    ]
    assert "Services down 1 shop/cart" in read(client, "/")


def test_a_namesake_in_another_namespace_does_not_count_as_a_replica(client):
    elsewhere = owned(pod("cart-1", on="a", namespace="staging"), "Deployment", "cart")
    imported(node("a"), elsewhere, owned(pod("cart-2", "9"), "Deployment", "cart"))
    assert "No replica running" in read(client, "/", "blocked")


def test_gated_ignored_and_preempting_pods_are_kept_apart(client):
    imported(
        node("a"),
        pod("low", "4", on="a"),
        owned(pod("big-1", "9"), "Job", "big"),
        owned(pod("held-1", schedulingGates=[{"name": "quota"}]), "Job", "held"),
        owned(pod("lost-1", schedulerName="other"), "Job", "lost"),
        owned(pod("urgent-1", priority=9), "Job", "urgent"),
    )
    homes = {"blocked": "big", "gated": "held", "never-attempted": "lost", "waiting-for-victims": "urgent"}
    for section, workload in homes.items():
        text = read(client, "/", section)
        assert [name for name in homes.values() if f"Job shop/{name}" in text] == [workload]


def test_a_pending_pod_that_fits_is_not_called_scheduled(client):
    imported(node("a"), pod("web"))
    assert "Pending, though a node fits" in read(client, "/", "would-fit-now")
    assert "It would fit now" in read(client, "/clusters/prod/pods/shop/web/")


def test_ten_causes_are_shown_and_the_rest_are_counted(client):
    imported(*crowd(13))
    text = read(client, "/", "blocked")
    assert text.count("Priority 0") == 10
    assert "3 lesser causes" in text


def test_pods_with_no_attempt_can_be_explained_from_the_page(client):
    record(clusters.ensure("prod"), node("a"), pod("big", "9"))
    assert "No attempt on record yet" in read(client, "/", "never-attempted")
    client.post("/clusters/prod/explain/")
    drain()
    assert "Pods in shop" in read(client, "/", "blocked")


def test_the_backlog_is_said_to_grow_since_it_last_fell(client):
    cluster = clusters.ensure("prod")
    waiting = [created(pod(f"p{n}", "9"), minute(0)) for n in range(5)]
    explained(cluster, node("a"), *waiting[:3], at=minute(0))
    explained(cluster, remove=waiting[:2], at=minute(10))
    explained(cluster, waiting[3], at=minute(30))
    explained(cluster, waiting[4], at=minute(71))
    text = read(client, "/")
    assert "Pending pods 3 Up from 1 since 12:29" in text
    assert "Oldest wait 1h 11m" in text


def test_what_changed_names_cordons_taints_lost_nodes_and_rollouts(client):
    cluster = clusters.ensure("prod")
    before = [pooled(name, "web", zone) for name, zone in zip("abcd", "xxyy", strict=True)]
    old = created(owned(pod("web-1", on="a"), "Deployment", "web"), minute(0) - timedelta(days=1))
    record(cluster, *before, old, at=minute(0))
    record(cluster, pooled("a", "web", "x", unschedulable=True), at=minute(10))
    record(cluster, pooled("b", "web", "x", unschedulable=True), at=minute(10.02))
    record(cluster, pooled("c", "web", "y", taints=[{"key": "sick", "effect": "NoSchedule"}]), at=minute(20))
    record(cluster, remove=[before[3]], at=minute(30))
    record(cluster, created(owned(pod("web-2", on="c"), "Deployment", "web", "bbb"), minute(40)), at=minute(40))
    record(cluster, created(owned(pod("web-3", on="c"), "Deployment", "web", "bbb"), minute(60)), at=minute(60))
    assert read(client, "/", "changes").removeprefix("What changed just before ") == (
        "Rollout, 1 new podDeployment shop/web 20m ago "
        "1 node leftd 30m ago "
        "1 node tainted sick:NoSchedulec 40m ago "
        "2 nodes in x cordoneda and b 50m ago"
    )


def test_the_markdown_summary_gives_cause_fix_and_a_link_to_that_moment(client):
    imported(node("a"), pod("big", "4100m"))
    text = client.get("/?format=md").text
    assert text.startswith("### prod: 1 pod pending at ")
    assert "    - shop/big: " in text
    assert "    - Fix: " in text
    assert text.endswith("<http://testserver/clusters/prod/?at=1>\n")


def test_home_shows_the_cluster_last_looked_at(client):
    imported(node("a"), name="alpha")
    imported(node("a"), pod("big", "9"), name="beta")
    assert "Pending pods 0" in read(client, "/")
    client.get("/clusters/beta/nodes/")
    assert "Pending pods 1" in read(client, "/")
