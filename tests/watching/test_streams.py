"""A saved watch stream of a real cluster, imported as history."""

import json
from pathlib import Path

import pytest

from scheduling.intake import Source, load
from scheduling.models import StoredAttempt
from scheduling.services import clusters, history, watching
from scheduling.services.run_kinds.importing import submit_import
from tests.support.runs import drain
from tests.watching import inspection

EXPORTS = Path(__file__).parents[1] / "data" / "exports"


def sources(*names):
    return [Source.of_bytes(name, (EXPORTS / name).read_bytes()) for name in names]


@pytest.fixture(params=["together", "after the export"])
def cluster(db, request):
    files = ["everything.json", "watch-pods.json"]
    for names in [files] if request.param == "together" else [files[:1], files[1:]]:
        run = drain(submit_import(clusters.ensure("saved"), sources(*names)))
        assert run.status == "succeeded", run.error
    return clusters.ensure("saved")


def observed(cluster):
    return StoredAttempt.objects.filter(cluster=cluster, origin="observed").order_by("id")


def test_each_binding_and_failure_in_it_is_an_observed_attempt(cluster):
    placed = {row.pod: row.observed_node for row in observed(cluster) if row.observed_node}
    assert len(placed) == 11  # the probes were created on their node
    assert (placed["shop/payments"], placed["data/db-0"]) == ("worker-c", "worker-b")
    failed = {row.name for row in observed(cluster) if row.observed_message}
    assert failed == {"web-864fdc5c69-bh7l7", "db-1", "payments", "backfill-6ff9678f5b-wqpk4", "report"}


def test_the_preemption_names_its_victim(cluster):
    (eviction,) = watching.evictions(cluster)
    assert (eviction.pod, eviction.attempt.pod) == ("data/backfill-6ff9678f5b-z9jkt", "shop/payments")
    assert (eviction.node, eviction.attempt.nominated_node) == ("worker-c", "worker-c")


def test_it_ends_in_the_streams_last_state_and_its_attempts_replay(cluster):
    stored = {pod.key: pod.manifest for pod in history.objects_at(cluster, cluster.revision, ["Pod"])}
    assert stored == {pod.key: pod.manifest for pod in load(sources("watch-pods.json")).objects}
    assert set(inspection.replays(cluster).values()) == {True}


def test_disagreements_say_that_the_nodes_are_from_another_moment(cluster):
    """worker-b was cordoned at the end of the stream, before the export was taken."""
    row = observed(cluster).get(name="web-864fdc5c69-mpvxq")
    assert (row.agreement, row.observed_node) == ("disagrees", "worker-b")
    assert "fails NodeUnschedulable. The stream holds only pods" in row.note


def test_with_the_nodes_as_they_were_only_the_failures_after_the_cordon_disagree(db):
    export = json.loads((EXPORTS / "everything.json").read_bytes())
    for node in (item for item in export["items"] if item["metadata"]["name"] == "worker-b" and item["kind"] == "Node"):
        node["spec"] = {}
    drain(
        submit_import(
            clusters.ensure("saved"),
            [Source.of_bytes("before", json.dumps(export).encode()), *sources("watch-pods.json")],
        )
    )
    rows = observed(clusters.ensure("saved"))
    unexplained = [(row.name, f"{row.at:%H:%M:%S}") for row in rows if row.agreement not in ("agrees", "tied")]
    assert len(rows) == 18
    assert unexplained == [("report", "11:59:10"), ("backfill-6ff9678f5b-wqpk4", "11:59:10")]
