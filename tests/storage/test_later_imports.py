"""An import onto stored data: what is refused, what is closed or carried over, and undoing it."""

import random

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from scheduling import models
from scheduling.models import Cluster, Run, StoredAttempt, Watch
from scheduling.services import attempts, backlog, history, inventory
from tests.storage.builders import answer, contents, document, export
from tests.storage.exports import (
    everything,
    in_namespace,
    labelled,
    of_another_cluster,
    of_kinds,
    pods_in_phase,
    shifted,
    where,
    without,
)
from tests.support.runs import drain
from tests.views.pages import attempt_page, markup_of, read, rows

pytestmark = pytest.mark.one_backend
API = "/api/v1/clusters"


@pytest.fixture
def send(client, db):
    def send(items, query="", cluster="prod"):
        client.post(f"{API}/", {"name": cluster}, "application/json")
        run = client.generic("POST", f"{API}/{cluster}/imports/?{query}", export(*items)).json()
        drain()
        return client.get(f"/api/v1/runs/{run['id']}/").json()

    return send


def state(name="prod"):
    cluster = Cluster.objects.get(name=name)
    return contents(history.objects_at(cluster, cluster.revision))


def answers(name="prod"):
    cluster = Cluster.objects.get(name=name)
    told = ("cause", "fixes", "facts", "caveats")
    pods = {
        row.pod: (answer(attempts.load(row).attempt), [document(row)[part] for part in told])
        for row in backlog.latest_attempts(cluster)
    }
    revision = history.revision(cluster)
    return state(name), pods, inventory.usage(cluster, None), (revision.nodes, revision.pods, revision.pending)


def drained(client, node="pool=general"):
    body = {"changes": [{"action": "drain", "target": node}]}
    return drain(Run.objects.get(id=client.post(f"{API}/prod/what-ifs/", body, "application/json").json()["id"])).result


def before_the_cordon():
    items = where(lambda item: int(item["metadata"]["resourceVersion"]) < 1040)
    (node,) = where(lambda item: item["kind"] == "Node" and item["spec"].get("unschedulable"), items)
    node["spec"], node["metadata"]["resourceVersion"] = {}, "847"
    return items


DOUBTFUL = {
    "pending pods": (pods_in_phase("Pending"), "filtered", "all its pods are Pending, and it would close 9 running"),
    "nodes, pending pods": (of_kinds("Node") + pods_in_phase("Pending"), "filtered", "all its pods are Pending"),
    "running pods": (pods_in_phase("Running"), "filtered", "all its pods have status.phase=Running"),
    "a pool": (labelled("pool", "general", "Node"), "filtered", "all its nodes have pool=general"),
    "named nodes": (of_kinds("Node")[:2], "filtered", "would close worker-b and worker-c, which still hold 6 pods"),
    "an app": (labelled("app", "web", "Pod"), "filtered", "all its pods have app=web"),
    "no -A": (in_namespace("default"), "filtered", "nothing of data, kube-system and shop"),
    "a twin": (of_another_cluster(everything()), "foreign", "kube-system namespace has another uid"),
    "a twin's pods": (of_another_cluster(of_kinds("Pod")), "foreign", "none of its 15 objects"),
    "a twin's nodes": (of_another_cluster(of_kinds("Node")), "foreign", "none of its 4 objects"),
    "yesterday's": (shifted(everything(), days=-1), "older", "is before"),
    "the same second's": (before_the_cordon(), "older", "resourceVersion"),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_export_stores_nothing_and_names_the_evidence_and_the_choices(send, client, case):
    items, looks, evidence = DOUBTFUL[case]
    send(everything())
    before = answers()
    run = send(items)
    refused = run["result"]["refused"]
    assert (run["status"], refused["looks"], answers()) == ("failed", looks, before)
    page = read(client, f"/runs/{run['id']}/", "choices")
    assert evidence in run["error"]
    assert evidence in page
    for choice in refused["choices"]:
        assert f"{choice['mode']}, to {choice['meaning']}" in run["error"]
        assert choice["mode"].capitalize() in page
    assert bool(refused["choices"]) == (case != "a twin's pods")
    for choice in refused["choices"][:1]:
        assert send(items, f"mode={choice['mode']}")["status"] == "succeeded"


def test_merging_closes_nothing_and_names_what_was_carried_over(send, client):
    send(everything())
    before = state()
    assert send(pods_in_phase("Pending"), "mode=merge")["result"]["outcomes"] == {"unschedulable": 4, "gated": 1}
    assert state() == before
    assert "Carried over from an earlier export" in read(client, attempt_page("report"))


def test_another_clusters_export_never_merges(send):
    send(everything())
    twin = of_another_cluster(of_kinds("Node", "Pod"))
    assert send(twin, "mode=merge")["status"] == "failed"
    send(twin, "mode=replace")
    send(twin, cluster="empty")
    assert answers() == answers("empty")


def test_an_older_export_that_is_made_the_present_keeps_its_own_time(send, client):
    send(everything())
    newer = Cluster.objects.get().confirmed_at
    send(shifted(everything(), days=-1), "mode=replace")
    cluster = Cluster.objects.get()
    assert (newer - cluster.confirmed_at).days == 1
    assert history.revision_at(cluster, newer).number == 1
    assert "This export is older than the data of" in read(client, "/clusters/prod/")


def test_a_watched_cluster_takes_no_import_unasked_and_none_while_a_watcher_runs(send):
    send(everything())
    Cluster.objects.update(watched=True)
    later = without("PodDisruptionBudget")
    assert send(later)["result"]["refused"]["looks"] == "watched"
    lease = timezone.now() + timezone.timedelta(minutes=5)
    watch = Watch.objects.create(cluster=Cluster.objects.get(), reported_state="following", lease_until=lease)
    assert send(later, "mode=replace")["result"]["refused"]["choices"] == []
    watch.delete()
    assert send(later, "mode=replace")["result"]["closed"] == {"PodDisruptionBudget": ["shop/web"]}


@pytest.mark.parametrize("kind", ["PodDisruptionBudget", "Pod"])
def test_a_full_export_closes_a_kind_whose_last_object_is_gone(send, client, kind):
    send(everything())
    assert "PodDisruptionBudget" in {blocker["kind"] for blocker in drained(client)["blockers"]}
    run = send(without(kind))
    assert run["result"]["changes"] == {kind: {"removed": len(of_kinds(kind))}}
    assert "PodDisruptionBudget" not in {blocker["kind"] for blocker in drained(client)["blockers"]}
    (change,) = rows(client, f"/runs/{run['id']}/", "changes")
    assert change.startswith(f"{kind} 0 0 {len(of_kinds(kind))} Closed ")


def later_state(dice):
    """Some kinds are gone altogether, some workloads, and perhaps a node with its pods."""
    kinds = [
        "PodDisruptionBudget",
        "PersistentVolumeClaim",
        "PersistentVolume",
        "StorageClass",
        "CSINode",
        "Job",
        "Pod",
    ]
    gone = {*dice.sample(kinds, dice.randint(0, 3))}
    names = dice.sample(["web", "db", "backfill", "payments", "report", "worker-b"], dice.randint(0, 3))
    return where(
        lambda item: (
            item["kind"] not in gone
            and not any(name in (item["metadata"]["name"] + item.get("spec", {}).get("nodeName", "")) for name in names)
        )
    )


@pytest.mark.parametrize("seed", range(12))
def test_after_a_full_export_every_answer_is_that_of_the_same_file_in_an_empty_cluster(send, seed):
    dice = random.Random(seed)
    for hour in range(3):
        items = shifted(later_state(dice), hours=hour - 3)
        assert send(items)["error"] is None
        if hour < 2:
            send(shifted(in_namespace(dice.choice(["shop", "data"])), hours=hour - 3, minutes=1), "mode=merge")
    send(items, cluster="empty")
    assert answers() == answers("empty")


def test_a_budget_from_an_earlier_export_is_named_as_such_where_it_blocks_a_drain(send, client):
    send(everything())
    run = send(of_kinds("Node", "Pod"))
    assert run["status"] == "succeeded"
    result = drained(client)
    assert "shop/web" in [blocker["name"] for blocker in result["blockers"]]
    assert "Carried over from an earlier export" in result["caveats"][0]
    assert "PodDisruptionBudget shop/web" in result["caveats"][0]
    assert "Carried over" in read(client, attempt_page("db-1"))  # it has a claim
    assert "Carried over" not in read(client, attempt_page("report"))


def test_one_namespace_updates_only_itself(send):
    send(everything())
    run = send(where(lambda item: item["metadata"]["name"] != "report", in_namespace("data")))
    assert run["result"]["changes"] == {"Pod": {"removed": 1}}


def test_partial_data_is_never_green(send, client):
    send(in_namespace("data", of_kinds("Node", "Pod")))
    page = read(client, attempt_page("report"))
    order = ["Disputed", "The input looks partial", "The real scheduler disagrees", "2 Insufficient cpu"]
    assert sorted(order, key=page.index) == order
    send(of_kinds("Node") + where(lambda item: item["metadata"]["name"] == "payments"), cluster="other")
    triage = read(client, "/clusters/other/")
    assert "The input looks partial" in triage
    assert "No pod is waiting" not in triage


def test_a_pod_that_only_would_fit_is_not_called_scheduled(send, client):
    typed = {"kind": "Pod", "metadata": {"name": "typed"}, "spec": {"containers": [{"name": "a"}]}}
    run = send([*everything(), typed])
    for path in (attempt_page("typed"), attempt_page("typed") + "?format=md", f"/runs/{run['id']}/"):
        text = read(client, path).lower()
        assert ("would fit" in text, "scheduled" in text) == (True, False)


def test_exports_of_the_same_second_are_told_apart_in_the_moment_picker(send, client):
    send(everything(), "filename=first.json")
    send(without("PodDisruptionBudget"), "filename=second.json")
    page = markup_of(client, "/clusters/prod/")
    assert history.revision(Cluster.objects.get(), 1).at == history.revision(Cluster.objects.get(), 2).at
    assert all(text in page for text in ('href="/clusters/prod/?at=1"', "first.json", "?at=2", "second.json"))


def test_a_refused_upload_leaves_no_cluster(send, client):
    send(everything())
    page = client.post("/import/", {"cluster": "aaa", "exports": SimpleUploadedFile("x.json", b"nonsense")}).url
    assert "aaa" in read(client, "/clusters/")  # while it is being read
    drain()
    assert "holds no Kubernetes objects" in read(client, page)
    assert [cluster["name"] for cluster in client.get(f"{API}/").json()["results"]] == ["prod"]
    assert read(client, "/").startswith("Triage · prod")
    assert client.post(f"{API}/", {"name": "aaa"}, "application/json").status_code == 201
    client.get("/clusters/aaa/")
    assert read(client, "/").startswith("Triage · prod")


def test_undoing_the_latest_import_leaves_all_as_it_was(send, client):
    def counts():
        tables = (models.PodVersion, models.NodeUsage, models.StoredMatrix, models.StoredDiagnosis, models.PodShape)
        return [model.objects.count() for model in (*tables, StoredAttempt, models.Backlog, models.Revision)]

    first = send(everything())
    before = answers(), counts(), client.get(f"{API}/prod/").json()
    second = send(shifted(of_another_cluster(in_namespace("shop")), seconds=9), "mode=replace")
    drained(client)
    assert client.post(f"/imports/{first['id']}/undo/").status_code == 400
    assert client.post(f"/imports/{second['id']}/undo/").status_code == 302
    drain()
    assert (answers(), counts(), client.get(f"{API}/prod/").json()) == before
    assert "This import was undone" in read(client, f"/runs/{second['id']}/")


def test_a_worker_forgets_the_snapshot_of_an_undone_import(send, client):
    cache = {}
    send(everything())
    send(without("Pod"))
    assert not history.warm_snapshot(cache, Cluster.objects.get(), 2).pods
    client.generic("POST", f"{API}/prod/imports/undo/")
    drain()
    send(without("PodDisruptionBudget"))
    assert len(history.warm_snapshot(cache, Cluster.objects.get(), 2).pods) == 14


def test_an_undo_spares_pinned_attempts(send, client):
    send(everything())
    StoredAttempt.objects.update(pinned=True)
    response = client.generic("POST", f"{API}/prod/imports/undo/")
    assert (response.status_code, response.json()["detail"]) == (
        400,
        "That import has 5 pinned attempts. Unpin them to undo it.",
    )
