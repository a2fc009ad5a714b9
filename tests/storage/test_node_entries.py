"""A page of an attempt's nodes reads few of their pods, and must say what the whole snapshot would."""

from pathlib import Path

from scheduling.diagnosis.node_entries import node_entry
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.release import release_for
from scheduling.services import attempts
from scheduling.services.run_kinds import simulate
from tests.storage.builders import imported, node, pod
from tests.support.runs import drain

CASES = Path(__file__).parents[1] / "data" / "conformance" / "1.34"


def entries(row):
    attempt = attempts.load(row).attempt
    return attempts.node_entries(row, attempt, range(len(attempt.matrix.names)))


def test_the_three_largest_holders_are_named_and_the_rest_counted(db):
    held = {"e": "1", "d": "1", "c": "500m", "b": "500m", "a": "100m", "idle": "0"}
    imported(node("n"), *(pod(name, cpu, on="n") for name, cpu in held.items()), pod("web", "2"))

    ((failure,),) = (entry.failures for entry in entries(attempts.stored().get()))

    assert str(failure.detail).endswith("held by shop/d (1), shop/e (1), shop/b (500m) and 2 more")


def test_the_entries_are_those_that_the_whole_snapshot_gives(db):
    cluster = imported(data=(CASES / "mixed-1" / "cluster.json.gz").read_bytes()).cluster
    drain(simulate.submit_simulation(cluster))  # whose attempts also see each other's placements

    cache = {}
    for row in attempts.stored():
        matrix, release = attempts.load(row).attempt.matrix, release_for(row.setup.release)
        with attempts.state_seen(row, cache) as (snapshot, evaluated):
            whole = [
                node_entry(matrix, number, evaluated, NodeWithPods(host, snapshot.pods_on(host.name), release))
                for number, host in enumerate(snapshot.nodes.nodes)
            ]
        assert entries(row) == whole, row.pod
