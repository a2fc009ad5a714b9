import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from scheduling.models import Cluster, Run
from scheduling.services import clusters
from tests.storage.builders import export, imported, node, pod
from tests.support.runs import drain
from tests.views.pages import downloaded, read, text_of


def upload(client, cluster, *contents):
    files = [SimpleUploadedFile(f"part-{number}.json", data) for number, data in enumerate(contents)]
    return client.post("/import/", {"cluster": cluster, "exports": files})


def test_several_files_become_one_import_whose_page_follows_it(client):
    started = upload(client, "prod", export(node("a")), export(pod("big", "9")))
    assert "Waiting for a worker" in read(client, started.url)
    drain()
    assert client.get(f"/runs/{Run.objects.get(kind='import').id}/progress/")["HX-Refresh"] == "true"
    assert "Nodes 1 Pods 1 0 finished pods left out Unschedulable 1" in read(client, started.url)


def test_a_bad_export_fails_with_the_reason(client):
    started = upload(client, "prod", export(node("a"), pod("web", "2 cores")))
    drain()
    text = read(client, started.url)
    assert all(part in text for part in ("It failed", "part-0.json", "shop/web", "is not a quantity"))


@pytest.mark.parametrize(
    ("cluster", "contents", "told"),
    [
        ("prod", [], "Choose a file"),
        ("prod", [b""], "empty"),
        ("a/b", [b"{}"], "cannot name a cluster"),
        ("demo", [b"{}"], "That is the demo"),
    ],
)
def test_an_upload_that_cannot_start_says_why_and_makes_nothing(client, cluster, contents, told):
    clusters.ensure("demo", demo=True)
    response = upload(client, cluster, *contents)
    assert (response.status_code, told in text_of(response.text)) == (400, True)
    assert (Cluster.objects.count(), Run.objects.count()) == (1, 0)


def test_a_run_can_be_cancelled_from_its_page(client):
    upload(client, "prod", export(node("a")))
    cancelled = client.post(f"/runs/{Run.objects.get().id}/cancel/")
    assert "It was cancelled" in read(client, cancelled.url)


def test_a_simulation_promises_no_space_twice(client):
    imported(node("a"), pod("one", "3"), pod("two", "3"))
    started = client.post("/clusters/prod/simulate/", {"seed": 0})
    drain()
    lines = downloaded(client, f"/simulations/{Run.objects.get(kind='simulate').id}/?format=csv")
    assert [line["outcome"] for line in lines] == ["scheduled", "unschedulable"]
    assert "Would fit 1" in read(client, started.url)


def test_a_simulation_with_a_bad_release_is_refused_on_the_form(client):
    imported(node("a"))
    response = client.post("/clusters/prod/simulate/", {"seed": 0, "kube_version": "newest"})
    assert (response.status_code, "newest" in text_of(response.text)) == (400, True)


def test_a_cluster_is_deleted_only_by_a_post(client):
    imported(node("a"), pod("big", "9"))
    assert client.get("/clusters/prod/delete/").status_code == 405
    assert "No clusters" in read(client, client.post("/clusters/prod/delete/").url)
