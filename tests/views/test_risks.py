"""Audits on the server: when they start, what is kept, and what the Risks page and the API say of them."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from scheduling.intake import Source
from scheduling.models import AuditFinding, Cluster, Run, StoredAudit, Watch
from scheduling.services import audits, clusters, history, profile_edits
from scheduling.services.run_kinds import audit as audit_kind
from scheduling.services.run_kinds.audit import DUE_AUDITS, submit_audit
from scheduling.services.run_kinds.importing import submit_import
from scheduling.services.run_kinds.retention import RETENTION, RetentionParameters
from scheduling.services.run_kinds.undo_import import submit_undo
from scheduling.services.runs import queue
from scheduling.services.runs.kinds import Nothing
from tests.storage.builders import pod, record
from tests.support.runs import drain, run_slice
from tests.views.pages import downloaded, markup_of, read
from tests.views.risky import PINNED, cluster_with, deployment, short_of_a_pod

PAGE, API = "/clusters/prod/risks/", "/api/v1/clusters/prod/audits/"
SOUND = deployment("web", pinned=False)


def store(*workloads):
    source = Source.of_bytes("in.json", cluster_with(*workloads))
    assert drain(submit_import(clusters.ensure("prod"), [source], mode="replace")).status == "succeeded"
    return Cluster.objects.get()


def audited(*workloads):
    run = drain(submit_audit(store(*workloads)))
    assert run.status == "succeeded", run.error
    return run


def watched():
    Cluster.objects.update(watched=True, confirmed_at=timezone.now())
    lease_until = timezone.now() + timedelta(hours=1)
    Watch.objects.create(cluster=Cluster.objects.get(), reported_state="following", lease_until=lease_until)
    return Cluster.objects.get()


def age(**span):
    span = timedelta(**span)
    Run.objects.update(created_at=F("created_at") - span, finished_at=F("finished_at") - span)
    StoredAudit.objects.update(at=F("at") - span)


def audits_after_sweeps():
    """Two workers find the sweep due at once."""
    for _ in range(2):
        queue.submit(DUE_AUDITS, None, Nothing(), limited=False)
    drain()
    return Run.objects.filter(kind="audit").count()


def listed(risks):
    return [(risk["ref"]["name"], risk["scenario"]) for risk in risks]


def new_in(run):
    return {risk["ref"]["name"] for risk in run.result["risks"] if risk["is_new"]}


def is_green(client):
    on_page = "notice ok" in markup_of(client, PAGE, "summary")
    assert on_page == client.get(f"{API}latest/").json()["all_clear"]
    return on_page


def test_the_page_and_the_counts_have_the_risks_and_what_is_accepted_or_unchecked(client):
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    run = audited(SOUND, deployment("db"), deployment("cache", accepts="all"), deployment("logs", volumes=claim))

    assert listed(run.result["risks"]) == [("db", scenario) for scenario in PINNED]
    text = read(client, PAGE)
    assert "3 risks in 1 of 3 workloads. 1 workload was not checked in full." in text
    assert "If east fails, its only pod does not come back." in text
    assert "kubectl" in text
    assert "then fits on" not in text
    assert read(client, PAGE, "accepted").count("shop/cache") == 3
    assert "shop/logs" in read(client, PAGE, "unchecked")
    assert "If a is drained" in read(client, "/clusters/prod/workloads/Deployment/shop/db/", "risks")
    assert 'id="risks"' not in markup_of(client, "/clusters/prod/workloads/Deployment/shop/web/")
    assert "This is the cluster's latest audit." in read(client, f"/runs/{run.id}/")


def test_filters_and_pages_reach_every_risk_though_the_runs_result_is_cut(client, monkeypatch):
    monkeypatch.setattr(audit_kind, "MOST_LISTED", 5)
    run = audited(*(deployment(f"db{n}") for n in range(8)))
    every = [(f"db{n}", scenario) for n in range(8) for scenario in PINNED]

    assert (listed(run.result["risks"]), run.result["counts"]["risks"]) == (every[:5], 24)
    first = client.get(f"{API}latest/?limit=20").json()
    second = client.get(first["next"]).json()
    assert (listed(first["risks"] + second["risks"]), second["next"]) == (every, None)
    assert listed(client.get(f"{API}latest/?name=db3&scenario=drain").json()["risks"]) == [("db3", "drain")]
    assert [markup_of(client, PAGE + query).count('class="risk ') for query in ("", "?page=2", "?q=db7")] == [20, 4, 3]
    assert [row["targets"] for row in downloaded(client, f"{PAGE}?q=db0&format=csv")] == ["a", "a", "east"]
    drain(submit_audit(run.cluster))
    assert client.get(first["next"]).status_code == 400


def test_only_a_risk_that_was_not_known_is_new(client):
    db, cache = deployment("db"), deployment("cache")

    assert new_in(audited(SOUND, db)) == set()
    assert new_in(audited(SOUND, short_of_a_pod(db), cache)) == {"cache"}
    assert new_in(audited(SOUND, short_of_a_pod(db), cache)) == set()
    assert new_in(audited(deployment("web"), db, cache)) == {"web"}
    assert read(client, PAGE).count("NEW") == 3
    assert listed(client.get(f"{API}latest/?is_new=true").json()["risks"]) == [("web", each) for each in PINNED]
    assert StoredAudit.objects.count() == 3


def test_an_import_is_audited_once_when_it_has_been_left_alone_or_someone_looks(client, settings):
    store(SOUND)
    assert audits_after_sweeps() == 0
    age(minutes=1)
    assert audits_after_sweeps() == 1
    age(days=3)
    assert audits_after_sweeps() == 1

    store(deployment("db"))
    settings.AUDIT_HOURS = 0
    assert "An audit is under way" not in read(client, PAGE)
    settings.AUDIT_HOURS = 24
    assert "An audit is under way" in read(client, PAGE)
    assert client.post(API, {}, "application/json").json()["id"] == client.get(f"{API}latest/").json()["running"]
    assert audits_after_sweeps() == 2


def test_a_watched_cluster_is_audited_daily_and_retention_keeps_its_latest_audits():
    store(deployment("db"))
    cluster = watched()
    assert audits_after_sweeps() == 1
    record(cluster, pod("later"))
    age(hours=23, minutes=59)
    assert audits_after_sweeps() == 1
    for count, minutes in ((2, 1), (3, 24 * 60), (4, 24 * 60)):
        age(minutes=minutes)
        assert audits_after_sweeps() == count

    age(days=30)
    Cluster.objects.update(retention_days=1)
    drain(queue.submit(RETENTION, None, RetentionParameters(cluster.id)))

    assert Run.objects.filter(kind="audit").count() == 3
    assert audits.findings(audits.latest_audit(cluster)).count() == 3


def test_undoing_an_import_brings_back_the_audit_from_before_it(client):
    before = audited(SOUND)
    drain(submit_undo(audited(deployment("db")).cluster))

    assert client.get(f"{API}latest/").json()["run"] == before.id
    assert not AuditFinding.objects.exists()


def test_an_audit_of_the_past_or_with_another_scheduler_does_not_become_the_latest(client):
    audited(deployment("db"))
    latest = audited(SOUND)

    past, other = (client.post(API, body, "application/json").json() for body in ({"revision": 1}, {"seed": 4}))
    drain()

    assert client.get(f"{API}latest/").json()["run"] == latest.id
    assert Run.objects.get(id=other["id"]).status == "succeeded"
    assert "3 risks in 1 of 1 workload." in read(client, f"/runs/{past['id']}/")
    assert "3 risks in 1 of 1 workload." in read(client, f"{PAGE}?at=1")


def _new_profile():
    profile_edits.save("packing", profile_edits.ProfileDraft("", "first-fit", False, ""))
    profile_edits.assign(Cluster.objects.get(), "packing")


def _ended(status):
    queue.end(Run.objects.filter(id=submit_audit(Cluster.objects.get()).id), status, error="No memory.")


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda: store(SOUND, deployment("db")), "The audit is out of date: it is of revision 1"),
        (lambda: (watched(), age(hours=27)), "The audit is out of date"),
        (
            lambda: (watched(), Watch.objects.update(reported_state="interrupted")),
            "not current. The API server cannot be followed",
        ),
        (lambda: Cluster.objects.update(confirmed_at=timezone.now() - timedelta(days=1)), "The export is old."),
        (lambda: _ended("failed"), "The last audit failed. No memory."),
        (lambda: _ended("cancelled"), "The last audit was cancelled."),
        (_new_profile, "has changed since the audit"),
        (lambda: audited(SOUND, short_of_a_pod(deployment("db"))), "1 workload is not whole today"),
        (lambda: audited(deployment("web", pinned=False, accepts="drian")), "Not everything was examined"),
    ],
)
def test_no_risk_is_green_only_while_nothing_is_in_doubt(client, spoil, said):
    audited(SOUND)
    assert is_green(client)

    spoil()

    assert not is_green(client)
    assert said in read(client, PAGE, "summary")


def test_other_runs_never_get_the_snapshot_that_an_audit_is_changing():
    cluster, cache, seen = store(deployment("db")), {}, set()
    warm = history.warm_snapshot(cache, cluster, cluster.revision)
    run = submit_audit(cluster)

    while run_slice(cache, steps=4):
        snapshot = history.warm_snapshot(cache, cluster, cluster.revision)
        seen.add((len(snapshot.nodes.nodes), *((key, each.node_name) for key, each in snapshot.pods.items())))

    assert seen == {(3, ("shop/db-old-0", "a"))}
    assert snapshot is warm
    assert len(drain(run).result["risks"]) == 3


def test_an_audit_that_changes_workers_gives_the_same_result():
    whole = audited(deployment("db"))
    run = submit_audit(whole.cluster)

    while run_slice(steps=15):
        pass

    assert drain(run).result == whole.result
