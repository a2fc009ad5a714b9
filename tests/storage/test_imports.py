from pathlib import Path

import pytest

from scheduling.intake import Source
from scheduling.kube.node import HOSTNAME
from scheduling.kube.placement import REQUIRED
from scheduling.models import Cluster, PodEvent, PodVersion, Revision, StoredAttempt
from scheduling.services import attempts, backlog, history, pod_events
from scheduling.services.run_kinds.importing import submit_import
from tests.storage.builders import export, imported, keys_at, minute, node, pod
from tests.support.runs import drain, run_slice

EXPORTS = Path(__file__).parents[1] / "data" / "exports"


def test_an_import_stores_the_export_and_explains_its_pending_pods(db):
    run = imported(node("a", "2"), pod("running", "1500m", on="a"), pod("big"), pod("small", "100m"))

    assert run.status == "succeeded"
    assert {key: run.result[key] for key in ("revision", "nodes", "pods", "pending", "attempts", "outcomes")} == {
        "revision": 1,
        "nodes": 1,
        "pods": 3,
        "pending": 2,
        "attempts": 2,
        "outcomes": {"scheduled": 1, "unschedulable": 1},
    }
    assert {"judging", "storing", "diagnosing"} <= run.result["seconds"].keys()
    big = attempts.stored().get(name="big")
    assert big.message.startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert (big.run, big.category, big.setup.release) == (run, "resources", "1.34.3")
    assert attempts.diagnosis_of(big).advice.fixes


def test_a_later_export_closes_only_what_it_covers(db):
    imported(node("a"), node("b"), pod("old"), pod("kept"), pod("other", namespace="ops"))

    run = imported(pod("kept"))  # as from `kubectl get pods -n shop`

    assert keys_at(run.cluster, 2) == ["a", "b", "ops/other", "shop/kept"]
    assert run.result["caveats"][0].endswith("perhaps changed or gone since: Node a and b; Pod ops/other.")


def test_a_later_export_of_all_namespaces_closes_in_all_of_them(db):
    imported(node("a"), node("b"), pod("one"), pod("two", namespace="ops"), pod("three", namespace="gone"))

    run = imported(node("a"), pod("one"), pod("two", namespace="ops"))

    assert keys_at(run.cluster, 2) == ["a", "ops/two", "shop/one"]
    assert run.result["changes"] == {"Node": {"removed": 1}, "Pod": {"removed": 1}}


def test_the_same_export_again_makes_no_revision(db):
    imported(node("a"), pod("web"))

    run = imported(node("a"), pod("web"))

    assert (run.result["revision"], run.result["changes"], run.result["attempts"]) == (1, {}, 1)


def test_a_first_export_without_nodes_fails_with_the_command_that_has_them(db):
    run = imported(pod("web"))

    assert run.status == "failed"
    assert "kubectl get nodes," in run.error
    assert not PodVersion.objects.exists()


def test_bad_input_names_the_file_object_and_field_and_stores_nothing(db):
    run = imported(node("a"), pod("good"), pod("bad", cpu="lots"))

    assert run.status == "failed"
    assert all(word in run.error for word in ("in.json", "shop/bad", "cpu"))
    assert not Revision.objects.exists()


def test_an_import_that_breaks_while_storing_leaves_nothing(db, monkeypatch):
    def fail(*_):
        raise RuntimeError("cut off")

    monkeypatch.setattr(pod_events, "store", fail)

    with pytest.raises(RuntimeError):
        imported(node("a"), pod("web"))

    assert (Cluster.objects.get().revision, Revision.objects.count(), PodVersion.objects.count()) == (0, 0, 0)


def test_an_export_is_dated_by_its_newest_timestamp_and_an_older_one_is_refused(db):
    def created(when):
        manifest = pod(f"at-{when:%M}")
        manifest["metadata"]["creationTimestamp"] = f"{when:%Y-%m-%dT%H:%M:%SZ}"
        return manifest

    first = imported(node("a"), created(minute(30)))
    second = imported(node("a"), created(minute(10)))

    assert history.revision(first.cluster, 1).at == minute(30)
    assert (second.status, second.cluster.revision) == ("failed", 1)


def test_the_time_of_an_export_can_be_given(cluster):
    drain(submit_import(cluster, [Source.of_bytes("in", export(node("a")))], at=minute(7)))

    assert history.revision(cluster, 1).at == minute(7)


def test_typed_pods_are_admitted_against_what_is_stored(db):
    imported(
        node("a"),
        {"kind": "PriorityClass", "apiVersion": "scheduling.k8s.io/v1", "metadata": {"name": "high"}, "value": 900},
    )

    imported(pod("typed", uid="", priorityClassName="high"))

    assert attempts.stored().get().priority == 900


def test_imports_into_one_cluster_are_stored_in_the_order_they_came(cluster):
    for name in ("first", "second"):
        submit_import(cluster, [Source.of_bytes("in", export(node("a"), pod(name)))])
    drain()

    assert [keys_at(cluster, number) for number in (1, 2)] == [["a", "shop/first"], ["a", "shop/second"]]


def test_slices_on_different_workers_explain_each_pod_once(cluster):
    pods = [pod(f"p{n}", f"{n + 1}00m") for n in range(4)]
    submit_import(cluster, [Source.of_bytes("in", export(node("a"), *pods))])

    slices = sum(1 for _ in iter(lambda: run_slice(brief=True), None))

    assert slices == 1 + 4 + 4 + 1  # storing, each pod's cause, each pod's fixes, and the result
    assert sorted(StoredAttempt.objects.values_list("name", flat=True)) == ["p0", "p1", "p2", "p3"]
    assert backlog.over_time(cluster)[0].counts == {"scheduled": {"shop": 4}}


def test_every_cause_is_stored_before_the_first_fix_is_looked_for(cluster, client):
    submit_import(cluster, [Source.of_bytes("in", export(node("a"), pod("one", "5"), pod("two", "6")))])
    rows = StoredAttempt.objects.all()

    while rows.count() < 2:
        run_slice(brief=True)
    assert list(rows.values_list("category", "diagnosis")) == [("resources", None)] * 2
    assert "Looking for fixes" in client.get(f"/attempts/{rows.first().id}/").text

    while run_slice(brief=True):
        pass
    assert "Lower the CPU request" in client.get(f"/attempts/{rows.first().id}/").text
    assert not rows.filter(diagnosis=None).exists()


def test_events_are_kept_once_however_often_they_are_imported(db):
    imported(node("a"))
    counts = []
    for _ in range(2):
        cluster = imported(data=(EXPORTS / "events-core.json").read_bytes()).cluster
        counts.append(PodEvent.objects.count())

    failure = PodEvent.objects.filter(reason="FailedScheduling").first()
    assert counts[0] == counts[1] > 0
    assert failure in pod_events.of_pod(cluster, failure.namespace, failure.name)


@pytest.mark.parametrize(("kubelet", "outcome"), [("v1.30.3", "unschedulable"), ("v1.31.4", "scheduled")])
def test_label_keys_typed_by_hand_count_only_where_the_release_has_them(db, kubelet, outcome):
    def revision(name, **more):
        made = pod(name, uid="", **more)
        return made | {"metadata": {"name": name, "labels": {"app": "web", "rev": name}}}

    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["rev"]}
    apart = {"podAntiAffinity": {REQUIRED: [term]}}

    imported(node("a", kubelet=kubelet), revision("old", on="a"), revision("new", affinity=apart))

    assert attempts.stored().get().outcome == outcome
