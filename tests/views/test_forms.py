import html
import json
import re
from datetime import UTC, datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from scheduling.models import Cluster, Revision, Run, StoredAttempt
from scheduling.services import clusters, profile_edits
from scheduling.whatif.changes import Change
from tests.storage.builders import export, imported, node, pod
from tests.support.runs import drain
from tests.views.pages import downloaded, markup_of, read, rows, text_of


def upload(client, cluster, *contents):
    files = [SimpleUploadedFile(f"part-{number}.json", data) for number, data in enumerate(contents)]
    return client.post("/import/", {"cluster": cluster, "exports": files})


def ask(client, *changes, address="what-if/", **fields):
    rows = {
        f"change-{n}-{key}": value for n, each in enumerate(changes) for key, value in Change(*each)._asdict().items()
    }
    counts = {"change-TOTAL_FORMS": len(changes), "change-INITIAL_FORMS": 0}
    return client.post(f"/clusters/prod/{address}", counts | rows | fields)


def form_again(client, run):
    """The response to Edit and run again, on the page of this run."""
    link = re.search(r'href="([^"]+)">(?:(?!</a>).)*Edit and run again', markup_of(client, f"/runs/{run.id}/"))
    return client.get(html.unescape(link[1]))


def filled_in(form):
    return {field.name: field.value() for field in form if field.value() not in (None, "", False)}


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
    started = ask(client)
    drain()
    lines = downloaded(client, f"/simulations/{Run.objects.get(kind='simulate').id}/?format=csv")
    assert [line["outcome"] for line in lines] == ["scheduled", "unschedulable"]
    assert "Would fit 1" in (text := read(client, started.url))
    assert "Succeeded" not in text  # a green badge, above a pod that does not fit


def test_a_simulation_with_a_bad_release_is_refused_on_the_form(client):
    imported(node("a"))
    response = ask(client, kube_version="newest")
    assert (response.status_code, "newest" in text_of(response.text)) == (400, True)


def test_a_cluster_is_deleted_only_by_a_post(client):
    imported(node("a"), pod("big", "9"))
    assert client.get("/clusters/prod/delete/").status_code == 405
    assert "No clusters" in read(client, client.post("/clusters/prod/delete/").url)


@pytest.fixture
def moved_on():
    """Revision 1 has the nodes a and b and a pending pod, which revision 2 has bound."""
    imported(node("a"), node("b"), pod("web"))
    imported(node("a"), node("b"), pod("web", on="a"))
    profile_edits.save("packed", profile_edits.ProfileDraft("", "first-fit", False, ""))


QUESTIONS = (
    ("simulate", "what-if", {}, "the pending pods"),
    ("what-if", "what-if", {}, "cordon b"),
    ("capacity", "how-many", {"pod": "shop/web", "limit": 2}, "shop/web · cordon b"),
    (
        "scale-up",
        "scale-up",
        {"expanders": "most-pods", "cores_total": 50, "max_nodes_per_scaleup": 3},
        "nodes for the pending pods · most-pods · cordon b",
    ),
    ("scale-down", "scale-down", {"nodes": "a", "max_moves": 7, "delete_local_data": True}, "among a · cordon b"),
    ("upgrade-pool", "upgrade-pool", {"nodes": "a", "surge": 2}, "a, surge 2 · cordon b"),
    ("make-room", "make-room", {"pod": "shop/web", "count": 2}, "shop/web · cordon b"),
)


def test_one_form_asks_every_question_and_comes_back_with_its_moment_and_scheduler(client, moved_on):
    shared = {"at": "1", "profile": "packed", "algorithm": "round-robin", "kube_version": "1.33.4", "seed": 5}
    for kind, question, own, subject in QUESTIONS:
        changes = [] if kind == "simulate" else [("cordon", "b")]
        started = ask(client, *changes, question=question, gpus="" if kind == "make-room" else "junk", **shared, **own)
        run = drain(Run.objects.latest("id"))
        assert (run.kind, run.parameters["revision"], started.url) == (kind, 1, f"/runs/{run.id}/?at=1")

        form = form_again(client, run).context["form"]

        assert (form.chosen.name, filled_in(form)) == (question, shared | own)
        assert [row.initial for row in form.rows.initial_forms] == [Change(*each)._asdict() for each in changes]
        about = f"{subject} · at revision 1 · round-robin, with packed, version 1 on 1.33.4, seed 5"
        assert about in read(client, "/clusters/prod/what-if/", "earlier")
        assert about in rows(client, "/runs/")[0]
        assert client.get("/api/v1/runs/").json()["results"][0]["about"] == about


def test_a_run_of_the_latest_moment_stays_there_until_the_cluster_moves_on(client):
    imported(node("a"))
    ask(client, ("cordon", "a"))
    run = drain(Run.objects.latest("id"))
    assert filled_in(form_again(client, run).context["form"]) == {}

    imported(node("a"), node("b"))

    assert filled_in(form_again(client, run).context["form"]) == {"at": "1"}
    told = f"Run #{run.id} was asked of revision 1, and this is revision 2."
    assert told in read(client, f"/clusters/prod/what-if/?from={run.id}")
    assert "no longer kept" in read(client, "/clusters/prod/what-if/?from=999999")


def test_the_moment_comes_from_its_field_or_else_from_the_address(client, moved_on):
    def asked(**more):
        started = ask(client, ("cordon", "a"), address="what-if/?at=1", **more)
        return Run.objects.latest("id").parameters["revision"], started.url.endswith("?at=1")

    assert (asked(), asked(at="")) == ((1, True), (2, False))
    assert "is not a moment" in ask(client, at="noon").text


def test_a_deleted_profile_is_not_replaced_unnoticed(client, moved_on):
    ask(client, profile="packed")
    run = drain(Run.objects.latest("id"))
    profile_edits.delete("packed")

    assert '<option value="packed" selected>packed (deleted)' in form_again(client, run).text


def test_without_its_tab_a_manifest_comes_back_trimmed_and_says_so(client):
    imported(node("a"))
    manifest = pod("new", uid="")
    manifest["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    ask(client, manifests=f"# a comment\n{json.dumps(manifest)}", draft="abc")
    run = drain(Run.objects.latest("id"))

    again = form_again(client, run).text

    assert ("This is the trimmed text" in again, "name: new" in again) == (True, True)
    assert not re.search("hunter2|a comment", again + json.dumps(run.parameters) + str(client.cookies))


def test_replays_come_back_as_they_were_asked_and_are_listed_with_their_windows(client, moved_on):
    attempt, varied = StoredAttempt.objects.get().id, {"profile": "packed", "kube_version": "1.33.4", "seed": 5}
    for number in (1, 2):
        Revision.objects.filter(number=number).update(at=datetime(2026, 1, 31, number, tzinfo=UTC))
    Cluster.objects.update(history_from=datetime(2026, 1, 31, 1, tzinfo=UTC))
    window = {"since": datetime(2026, 1, 31, 1, 30), "until": datetime(2026, 1, 31, 2)}
    client.post("/clusters/prod/replay/", varied | window)
    client.post(f"/attempts/{attempt}/replay/", varied | {"moment": 2})
    client.post(f"/attempts/{attempt}/state/", {})
    drain()
    played, replayed, state = (Run.objects.get(kind=kind) for kind in ("replay-window", "replay", "state"))

    varied["algorithm"] = "first-fit"  # the profile's own
    assert filled_in(form_again(client, played).context["form"]) == varied | window
    assert filled_in(client.get(f"/replays/{replayed.id}/").context["form"]) == varied | {"moment": 2}
    assert filled_in(form_again(client, state).context["form"]) == {}
    listed = read(client, "/clusters/prod/replay/", "earlier")
    assert "2026-01-31 01:30:00 to 02:00:00 UTC · first-fit, with packed, version 1 on 1.33.4, seed 5" in listed
    assert f"attempt {attempt} of shop/web · at revision 2" in rows(client, "/runs/?kind=replay")[0]


def test_the_runs_page_names_an_imports_files(client):
    upload(client, "prod", export(node("a")))
    drain()
    assert "part-0.json" in rows(client, "/runs/?kind=import")[0]
