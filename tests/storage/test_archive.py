"""The archive changes no answer: each test asks before and after the rows have moved."""

import re
import time
from datetime import timedelta

import pytest
from django.db.models import F

from scheduling.engine.attempt import Matrix
from scheduling.kube.errors import InputError
from scheduling.models import ArchiveBlock, PodShape, PodVersion, Restoration, Revision, StoredAttempt, StoredMatrix
from scheduling.replay.root_causes.policy_suspects import NEEDED_KINDS
from scheduling.services import attempts, history
from scheduling.services.archive.writing import ARCHIVED, archive, drop_copies, settled_revision
from scheduling.services.history.edits import EditReader
from scheduling.services.watching.archiver import Archiver
from tests.observation.story import no_cpu, node, parse, pod
from tests.support.runs import drain
from tests.views.pages import read, text_of
from tests.watching.churn import Churn
from tests.watching.stored_story import StoredStory

API, PAGE = "/api/v1/clusters/live", "/clusters/live"


def archive_all(cluster, batches=3):
    for batch in range(1, batches + 1):
        assert archive(cluster, cluster.revision * batch // batches)


def expire_copies(cluster):
    for model in (*ARCHIVED, Restoration):
        model.objects.update(copied_at=F("copied_at") - timedelta(hours=1))
    while not drop_copies(cluster):
        pass


@pytest.fixture
def busy(db):
    """Replicas and Jobs that came and went around a pod that found no node, and some that are still there."""
    churn = Churn("live", nodes=4, workloads=3, began=int(time.time()) - 1800, life=15, standing=6)
    churn.run(10, per_second=1, jobs=0.5)
    big = churn.put(pod("big", "500"), {"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}})
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
    churn.put(big, {"status": {"conditions": [refusal]}})
    churn.run(10, per_second=1, jobs=0.5)
    churn.wait(15)
    churn.cluster.refresh_from_db()
    return churn


def answer(client, path):
    response = client.get(path)
    if response.streaming:
        return b"".join(response.streaming_content)
    assert response.status_code in (200, 404), path
    if "json" in response["Content-Type"]:
        return response.json()
    main = re.search(r"<main.*</main>", response.text, re.S)
    return re.sub(r"\d+[smh]( \d+[sm])? ago", "", text_of(main[0])) if main else response.text


def addresses(churn):
    cluster, rows = churn.cluster, StoredAttempt.objects.order_by("id")
    early, late, failure = rows[1], rows[15], rows.get(name="big", origin="observed")
    job = PodShape.objects.filter(workload_kind="Job").earliest("id")
    job_pod = PodVersion.objects.filter(shape=job)[0]
    owners = (
        f"Job/{job_pod.namespace}/{job.workload_name}",
        *("ReplicaSet/{namespace}/{name}".format_map(app["metadata"]) for app in churn.apps[:1]),
    )
    host, since, until = early.observed_node, f"{early.at:%FT%T.%fZ}", f"{late.at:%FT%T.%fZ}"
    of_a_moment = (
        *("", "?format=csv", "pods/", "nodes/", f"nodes/{host}/", "capacity/", "workloads/", "attempts/"),
        *(f"pods/{early.pod}/", f"pods/{job_pod.key}/", *(f"workloads/{owner}/" for owner in owners)),
        *("search/?q=app-1", f"search/?q={job.workload_name}"),
    )
    in_the_api = ("triage/", "pods/", "nodes/", "workloads/", f"pods/{late.pod}/", f"workloads/{owners[1]}/")
    for number in (late.revision, cluster.revision):
        yield from (f"{PAGE}/{path}{'&' if '?' in path else '?'}at={number}" for path in of_a_moment)
        yield from (f"{API}/{path}?revision={number}" for path in in_the_api)
    lists = ("", f"node={host}", "q=run", "namespace=team-1", "outcome=scheduled", "outcome=unschedulable")
    lists += ("agreement=outranked", "origin=simulated", "category=scheduled")
    yield from (f"{PAGE}/attempts/?{each}" for each in (*lists, "outcome=preempting", "sort=pod", "sort=-outcome"))
    yield from (f"{PAGE}/attempts/?format=csv&sort={sort}" for sort in ("time", "-time", "-pod"))
    lists += (f"pod={early.pod}", f"since={since}&until={until}", "pinned=false", "pinned=true", "cluster=other")
    yield from (f"/api/v1/attempts/?{each}" for each in lists)
    for row in (early, failure):
        yield from (f"/attempts/{row.id}/", f"/api/v1/attempts/{row.id}/", f"/api/v1/attempts/{row.id}/nodes/")
    yield from (f"{API}/agreement/", f"{API}/timeline/", f"{API}/root-causes/", f"{API}/revisions/?limit=9")
    yield from (f"{API}/nodes/?at={since}", f"{API}/timeline/?since={since}&until={until}", f"{PAGE}/?at={until}")
    yield f"{API}/moments/?before={early.revision}&after={late.revision}"
    yield f"{API}/report/?since={since}&until={until}"


def test_every_page_and_route_answers_as_before(busy, client):
    before = {path: answer(client, path) for path in list(addresses(busy))}

    archive_all(busy.cluster)

    assert StoredAttempt.objects.filter(outcome="scheduled").count() == 1  # the newest row of each table stays
    assert PodVersion.objects.exclude(to_revision=2**31 - 1).count() == 1
    for path, expected in before.items():
        assert answer(client, path) == expected, path
        if Restoration.objects.exists():  # so that no page lives on the copies of another
            expire_copies(busy.cluster)
    for path in (path for path in before if "attempts/?" in path or "report" in path or "agreement" in path):
        answer(client, f"{PAGE}/pods/{busy.made[0]}/")  # a copy must not count twice
        assert answer(client, path) == before[path], path


def test_every_revision_and_every_edit_reads_as_before(busy):
    cluster = busy.cluster

    def everything():
        states = [
            sorted(history.objects_at(cluster, number), key=lambda obj: (obj.kind, obj.key))
            for number in range(1, cluster.revision + 1, 3)
        ]
        updates = [history.changes_between(cluster, *ends) for ends in ((2, 30), (cluster.revision, 9))]
        reader, placed = EditReader(cluster, 1, cluster.revision), history.snapshot_at(cluster, cluster.revision).pods
        edits = [*reader.of_specs(["Job", "ReplicaSet"]), *reader.deletions([*NEEDED_KINDS, "Job"])]
        return (
            [[obj.manifest for obj in state] for state in states],
            [[obj.manifest for obj in (*update.put, *update.remove)] for update in updates],
            sorted(repr((e.revision, *(each and each.manifest for each in (e.before, e.after)))) for e in edits),
            {ref: sorted(times) for ref, times in reader.of_pods(placed.values(), None)[1].items()},
            [reader.first_revision(placed[key]) for key in sorted(placed)],
        )

    before = everything()
    archive_all(cluster)

    assert everything() == before
    assert all(before)


def test_a_window_and_the_metrics_come_out_as_before(busy, client):
    def results():
        started = client.post(f"{API}/replays/", {"algorithm": "first-fit"}, content_type="application/json").json()
        drain()
        waits = re.findall(r"^schedviz_\w*(?:schedule|bindings|agreement).*", client.get("/metrics").text, re.M)
        return client.get(f"/api/v1/runs/{started['id']}/").json()["result"], waits

    before = results()
    archive_all(busy.cluster)

    assert results() == before
    assert before[0]["arrivals"] == 21
    assert 'schedviz_recent_bindings{cluster="live"} 20.0' in before[1]


def test_the_pages_of_a_list_hold_each_attempt_and_revision_once(busy, client):
    ids = list(StoredAttempt.objects.order_by("-id").values_list("id", flat=True))
    archive_all(busy.cluster)
    attempts.numbered(ids[7])

    def listed(path, field):
        page = client.get(path).json()
        return [each[field] for each in page["results"]] + (listed(page["next"], field) if page["next"] else [])

    assert listed("/api/v1/attempts/?limit=4", "id") == ids
    assert listed(f"{API}/revisions/?limit=7", "number") == list(range(busy.cluster.revision, 0, -1))
    assert Revision.objects.count() < busy.cluster.revision / 2


def test_a_viewer_of_one_namespace_gets_nothing_of_the_others_from_the_archive(busy, client_as):
    other = StoredAttempt.objects.filter(namespace="team-0").earliest("id")
    archive_all(busy.cluster)
    client = client_as("tenant", "viewer", ["team-1"])
    paths = (f"{PAGE}/attempts/", f"{PAGE}/attempts/?format=csv", f"{PAGE}/search/?q=app", f"{PAGE}/pods/?at=20")

    for path in (*paths, "/api/v1/attempts/", f"{API}/report/"):
        assert "team-1" in (said := str(answer(client, path))), path
        assert "team-0" not in said, path
    assert client.get(f"/api/v1/attempts/{other.id}/").status_code == 404
    assert client.get(f"{PAGE}/pods/{other.pod}/").status_code == 404


def test_copies_go_again_with_the_shapes_and_matrices_that_they_brought(busy, client):
    first = StoredAttempt.objects.earliest("id")
    archive_all(busy.cluster)
    counts = [model.objects.count() for model in (*ARCHIVED, PodShape, StoredMatrix, Restoration)]
    for path in (f"/attempts/{first.id}/", f"{PAGE}/pods/?at=20", f"{PAGE}/workloads/?at=20"):
        read(client, path)
    assert StoredAttempt.objects.get(id=first.id).matrix_id

    assert drop_copies(busy.cluster)
    assert StoredAttempt.objects.filter(id=first.id).exists()
    expire_copies(busy.cluster)

    assert [model.objects.count() for model in (*ARCHIVED, PodShape, StoredMatrix, Restoration)] == counts


@pytest.fixture
def bound(db):
    """By hand: `web` leaves 7 of b's 8 CPUs free, and would leave 3 of a's 4."""
    story = StoredStory(node("a", "4"), node("b", "8"))
    for name in ("web", "later", "last"):
        story.create(pod(name))
        story.bind(name, "b")
        story.wait()
    story.delete("web")
    story.wait()
    return story


def test_a_binding_stores_no_matrix_and_is_computed_again_on_opening(bound, client):
    web = StoredAttempt.objects.get(name="web")
    assert not StoredMatrix.objects.exists()
    archive_all(bound.cluster, 1)
    assert not StoredAttempt.objects.filter(name="web").exists()

    nodes = client.get(f"/api/v1/attempts/{web.id}/nodes/").json()["results"]
    run = client.post(f"/api/v1/attempts/{web.id}/replay/", {}, "application/json").json()
    drain()

    assert [(each["name"], each["scores"]["NodeResourcesFit"]["raw"]) for each in nodes] == [("a", 75), ("b", 87)]
    assert client.get(f"/api/v1/runs/{run['id']}/").json()["result"]["identical"] is True
    assert client.get(f"/api/v1/attempts/{web.id}/").json()["old"]["summary"] == "The pod is gone, after running on b."


def test_scores_that_come_out_otherwise_are_not_passed_off_as_the_recorded_ones(bound, client, monkeypatch):
    web, totals = StoredAttempt.objects.get(name="web"), Matrix.totals.func
    monkeypatch.setattr(Matrix, "totals", property(lambda matrix: totals(matrix) + 1))  # as a later engine might

    run = client.post(f"/api/v1/attempts/{web.id}/replay/", {}, "application/json").json()
    drain()

    assert client.get(f"/api/v1/runs/{run['id']}/").json()["result"]["identical"] is False
    assert "the replay differs in its details" in read(client, f"/runs/{run['id']}/")
    assert "differ from those that" in client.get(f"/api/v1/attempts/{web.id}/").json()["caveats"][0]
    assert "differ from those that" in read(client, f"/attempts/{web.id}/")


def test_failures_and_disagreements_keep_their_matrices_and_their_rows(db):
    story = StoredStory(node("a", "1"), node("b", "4"))
    story.create(pod("big", "9"), pod("misplaced", "2"))
    story.fail("big", no_cpu(2))
    story.bind("misplaced", "a")
    story.wait()
    story.create(pod("newest"))
    story.bind("newest", "b")
    story.wait()

    archive_all(story.cluster, 1)

    assert set(StoredAttempt.objects.exclude(matrix=None).values_list("name", flat=True)) == {"big", "misplaced"}


def test_a_pinned_binding_leaves_the_archive_with_its_matrix(bound, client):
    web = StoredAttempt.objects.get(name="web")
    archive_all(bound.cluster, 1)

    assert client.put(f"/api/v1/attempts/{web.id}/pin/").status_code == 204
    expire_copies(bound.cluster)
    archive_all(bound.cluster, 1)

    def listed(pinned):
        return [each["pod"] for each in client.get(f"/api/v1/attempts/?pinned={pinned}").json()["results"]]

    assert StoredAttempt.objects.get(id=web.id).matrix_id
    assert (listed("true"), listed("false")) == (["default/web"], ["default/last", "default/later"])


def test_what_an_import_ended_stays_in_its_table_so_that_it_can_be_undone(bound):
    watched = bound.cluster.revision
    history.record(bound.cluster, remove=[parse(bound.manifests["last"])], source="import")

    assert settled_revision(bound.cluster, timedelta()) == watched


def test_a_mass_deletion_is_archived_though_it_is_one_revision(db):
    pods = [pod(f"p{number}", nodeName="a") for number in range(600)]
    story = StoredStory(node("a"), *pods)
    history.record(story.cluster, remove=list(map(parse, pods)), source="watch")

    Archiver(story.cluster).finish()

    assert PodVersion.objects.count() == 1
    assert len(history.objects_at(story.cluster, 1)) == 601


def test_a_damaged_block_is_an_error_and_no_empty_cluster(bound, client):
    archive_all(bound.cluster, 1)
    block = ArchiveBlock.objects.filter(table="podversion").earliest("min_from")
    block.data = bytes(block.data)[:-9]
    block.save()

    with pytest.raises(InputError, match="stored history is damaged"):
        history.objects_at(bound.cluster, block.min_from)
    for path in (f"{PAGE}/pods/?at=", f"{API}/pods/?revision="):
        refused = client.get(f"{path}{block.min_from}")
        assert (refused.status_code, "stored history is damaged" in refused.text) == (410, True)
