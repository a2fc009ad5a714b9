import json

import pytest

from scheduling.intake import load
from scheduling.kube.errors import InputError
from schedviz.cli.paths import sources_at
from tests.kube.samples import EXPORTS, listed, only, pod, read, sample, served, thing


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        (served(pod(), version=9), served(pod(nodeName="new"), version=10)),
        (served(pod(), uid="a"), served(pod(nodeName="new"), uid="b", created="2025-06-01T00:00:00Z")),
        (served(pod()), pod(nodeName="new")),
    ],
    ids=["resourceVersion", "recreated", "hand-typed"],
)
def test_of_two_versions_the_newest_wins_in_either_order_with_a_warning(older, newer):
    for export, file in ((read(older, newer), "b.txt"), (read(newer, older), "a.txt")):
        assert only(export, "Pod").node_name == "new"
        assert export.source_of(only(export, "Pod")) == file
        assert "Pod shop/web is in the input twice" in export.warnings[0]


def test_an_edit_supersedes_the_exported_object():
    exported = served(thing("Deployment", spec={"replicas": 1}))
    for edit in (thing("Deployment", spec={"replicas": 2}), exported | {"spec": {"replicas": 2}}):
        export = read(exported, edit)
        assert [found.spec["replicas"] for found in export.superseded + export.objects] == [1, 2]
    assert read(exported, exported).superseded == []


def test_a_hand_typed_workload_that_replaces_an_exported_one_draws_a_warning():
    assert read(thing("Deployment", spec={}), served(thing("Deployment", spec={}))).warnings == [
        "Deployment default/x is in the input twice; the hand-typed one is used, from a.txt, not the one in b.txt"
    ]


def test_many_repeats_make_one_warning():
    (warning,) = read(sample("pods.json"), sample("pods.json")).warnings
    assert warning.endswith("likewise for 14 more")


def test_generated_names_do_not_collide():
    typed = pod(None, metadata={"generateName": "job-"})
    assert [found.name for found in read([typed, typed]).objects] == ["job-00001", "job-00002"]


def test_an_export_of_all_namespaces_covers_its_kinds_everywhere():
    export = read(sample("pods.json"))
    assert (export.coverage.covers("Pod", "since-emptied"), export.coverage.covers("Node")) == (True, False)


def test_a_list_of_one_namespace_covers_only_that():
    assert read(listed(served(pod()))).coverage.namespaces == {"Pod": {"shop"}}


@pytest.mark.parametrize(
    "content",
    [
        sample("one-pod.json"),
        sample("watch-pods.json"),
        json.dumps(pod("a")) + json.dumps(pod("b")),
        listed(served(pod())) | {"metadata": {"continue": "token"}},
    ],
    ids=["one object", "a watch", "hand-typed pods", "one page"],
)
def test_a_part_of_a_cluster_covers_nothing(content):
    assert read(content).coverage.namespaces == {}


def test_objects_exported_one_a_file_cover_nothing_and_json_lines_cover_as_their_list_did():
    pods = [served(pod("a")), served(pod("b", "data"))]
    assert read(*pods).coverage.namespaces == {}
    assert read("\n".join(map(json.dumps, pods))).coverage.namespaces == {"Pod": None}


def test_a_hand_typed_cluster_covers_what_it_has():
    assert read(json.dumps(thing("Node")) + json.dumps(pod())).coverage.namespaces == {"Node": None, "Pod": {"shop"}}


def test_a_dump_covers_its_namespaces_even_where_a_list_is_empty():
    assert read(sample("cluster-info-dump-default.txt")).coverage.namespaces["Pod"] == {"kube-system", "default"}
    assert load(sources_at(str(EXPORTS / "cluster-info-dump"))).coverage.covers("Pod", "kube-public")


def test_an_empty_typed_list_counts_as_its_kind():
    export = read(listed(kind="PersistentVolumeList"), listed(kind="PodList"))
    assert (export.kinds, export.coverage.namespaces) == ({"PersistentVolume", "Pod"}, {"PersistentVolume": None})


def test_the_age_is_that_of_the_latest_timestamp_but_a_deletion():
    beat = thing("Node", status={"conditions": [{"type": "Ready", "lastHeartbeatTime": "2025-03-01T00:00:00Z"}]})
    leaving = served(pod(metadata={"deletionTimestamp": "2025-04-01T00:00:00Z"}))
    assert read([beat, leaving]).newest == "2025-03-01T00:00:00Z"
    assert read(pod()).newest == ""


def test_events_of_both_api_groups_come_out_alike():
    core, new = read(sample("events-core.json")).events, read(sample("events-events.k8s.io.json")).events
    assert core == new == read(sample("events-core.json"), sample("events-events.k8s.io.json")).events
    event = next(event for event in core if event.uid == "69c88615-1ddc-427b-94c5-d39d829f5b7d")
    assert (event.key, event.reason) == ("data/backfill-6ff9678f5b-wqpk4", "FailedScheduling")
    assert (event.first_seen, event.reporter) == ("2026-12-25T11:58:13Z", "default-scheduler")
    assert event.message.startswith("0/4 nodes are available: 1 node(s) had untolerated taint(s), 3 Insufficient cpu.")


def test_a_watch_stream_gives_its_changes_in_order_and_the_final_state():
    events = [
        ("ADDED", served(pod("a"), 1)),
        ("ADDED", served(pod("b"), 2)),
        ("MODIFIED", served(pod("a", nodeName="n"), 3)),
        ("BOOKMARK", {"kind": "Pod", "metadata": {"resourceVersion": "4"}}),
        ("DELETED", served(pod("b"), 5)),
    ]
    export = read("\n".join(json.dumps({"type": kind, "object": found}) for kind, found in events))
    changes = [(change.type, change.object.name) for change in export.changes]
    assert changes == [("ADDED", "a"), ("ADDED", "b"), ("MODIFIED", "a"), ("DELETED", "b")]
    assert (only(export, "Pod").node_name, export.warnings) == ("n", [])


def test_having_no_nodes_is_an_error_only_on_request():
    export = read(sample("get-all.json"))
    with pytest.raises(InputError, match=r"(?s)no nodes.*kubectl get nodes,pods,"):
        export.require_nodes()
    assert read(sample("everything.json")).has_nodes


def test_a_kind_that_a_pending_pod_needs_is_missed():
    export = read(pod(volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "d"}}]))
    (gap,) = export.gaps(also_present={"StorageClass"})
    assert "no persistentvolumeclaims, but pod shop/web depends on them" in gap
    assert "kubectl get nodes,pods," in gap
    assert read(sample("everything.json")).gaps() == []
