"""What pages get from a stored matrix, with no snapshot."""

import dataclasses

import numpy as np
import pytest

from scheduling.diagnosis.comparison import compare, placement_cause
from scheduling.diagnosis.funnel import funnel, like_nodes, ranked_rows
from scheduling.diagnosis.node_entries import node_entry
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.attempt import FilterColumn, Matrix, ScoreColumn
from scheduling.engine.release import release_for
from scheduling.engine.verdict import Fault, where
from scheduling.kube.errors import InputError
from scheduling.kube.objects import parse_object
from scheduling.text.references import as_json
from tests.diagnosis.clusters import Explained, incident
from tests.diagnosis.scenarios.parts import DEDICATED
from tests.engine.manifests import attempt_of, node, pod

RELEASE = release_for("1.34")
POOLS = ["db", "db", "web", "web", "web", "other"]


@pytest.fixture(scope="module")
def rejected():
    fast = {"disk": "ssd"}
    nodes = [
        node("a", labels=fast, taints=[DEDICATED]),
        node("b", "1", labels=fast, taints=[DEDICATED]),
        node("c", "1", labels=fast),
        node("d", "1900m", labels=fast),
        node("e", "1", labels=fast),
        node("f"),
    ]
    return attempt_of(pod("new", "2", nodeSelector=fast), *nodes).matrix


def entry_of(matrix, row, subject, residents=(), unlisted=None):
    return as_json(node_entry(matrix, row, subject, NodeWithPods(None, residents, RELEASE, unlisted)))


def compared(*arguments):
    return as_json(compare(*arguments))


def scored(**columns):
    size = len(next(iter(columns.values())))
    scores = tuple(ScoreColumn(name, 2, np.array(values), np.array(values)) for name, values in columns.items())
    return Matrix(tuple("abcd"[:size]), (), np.ones(size, bool), None, np.arange(size), scores)


def test_the_funnel_counts_what_each_stage_leaves_overall_and_by_group(rejected):
    found = funnel(rejected, POOLS)
    steps = [(step.stage, step.rejected, step.left, step.alone) for step in found.steps]
    assert steps == [("selector", 1, 5, 1), ("taint", 2, 3, 1), ("resources", 3, 0, 3)]
    groups = [(group.name, group.total, group.left) for group in found.groups]
    assert groups == [("web", 3, [3, 3, 0]), ("db", 2, [2, 0, 0]), ("other", 1, [0, 0, 0])]


def test_a_funnel_over_many_groups_folds_the_rest_and_loses_no_node():
    matrix = attempt_of(pod("new", "9"), *(node(f"n{number}") for number in range(20))).matrix
    groups = funnel(matrix, matrix.names).groups
    assert (len(groups), groups[-1].name, sum(group.total for group in groups)) == (13, "8 others", 20)


def test_the_closest_node_is_the_least_short_and_one_that_could_never_apply_comes_last(rejected):
    assert [rejected.names[row] for row in ranked_rows(rejected)[:3]] == ["d", "c", "e"]
    assert rejected.names[ranked_rows(rejected)[-1]] == "f"


def test_like_nodes_share_a_group_and_their_reasons(rejected):
    groups = like_nodes(rejected, POOLS)
    assert [[rejected.names[row] for row in group.rows] for group in groups] == [["d", "c", "e"], ["a"], ["b"], ["f"]]
    assert groups[0].reasons == ["Insufficient cpu"]


def test_a_resource_failure_gives_the_shortfall_and_the_holders():
    failure = Explained(incident("idle-but-fully-requested")).document()["nodes"][0]["failures"][0]
    assert failure["detail"].startswith("needs 1500m, 1420m of 3920m free; held by shop/search-a (2)")
    assert failure["data"].items() >= {"resource": "cpu", "requested": 1500, "free": 1420, "short": 80}.items()


def test_holders_that_were_left_out_are_still_counted():
    residents = [pod(name, "500m", nodeName="a") for name in "tuvwxyz"]
    attempt = attempt_of(pod("new", "1"), node("a"), *residents)
    entry = entry_of(attempt.matrix, 0, attempt.pod, map(parse_object, residents[:3]), {"cpu": 4})
    assert entry["failures"][0]["detail"].endswith("default/v (500m) and 4 more")


def test_a_node_that_is_no_longer_stored_still_gets_a_detail(rejected):
    entry = entry_of(rejected, 5, parse_object(pod("new", nodeSelector={"disk": "ssd"})))
    assert entry["failures"][0]["detail"] == "nodeSelector wants disk=ssd"


def test_an_unknown_plugin_brings_its_own_detail_and_what_was_not_asked_is_marked():
    first = np.array([True, False, False])
    column = FilterColumn("licences", where(first, Fault("no licence", detail="all 3 are out")), asked=first)
    matrix = Matrix(("a", "b", "c"), (column,), ~first, np.array([True, True, False]), np.array([1]), ())
    a, b, c = (entry_of(matrix, row, parse_object(pod("new"))) for row in range(3))
    assert (a["failures"][0]["detail"], "not_evaluated" in a) == ("all 3 are out", False)
    assert (b["not_evaluated"], b["total"], "sampled" in b) == (["licences"], 0, False)
    assert (c["sampled"], c["total"]) == (False, None)


def test_the_winner_is_compared_with_the_runner_up_and_constant_columns_are_hidden():
    found = compared(scored(Same=[9, 9, 9], Small=[1, 3, 0], Large=[50, 40, 0]), "a")
    assert (found["other"], found["total"], found["other_total"], found["constant"]) == ("b", 120, 104, ["Same"])
    assert [(entry["plugin"], entry["difference"]) for entry in found["plugins"]] == [("Large", 20), ("Small", -4)]
    assert found["text"] == "a scores 120, ahead of b with 104: Large +20, Small -4."


def test_a_tie_is_called_a_tie():
    matrix = scored(Only=[5, 5, 1])
    assert str(placement_cause(matrix, "b").text) == "b ties with a at 10, so the choice among them is random."
    assert compared(matrix, "a", "b")["text"] == "a and b tie at 10: every plugin scores them alike."


def test_an_outranked_node_is_compared_with_the_winner():
    assert compared(scored(Only=[5, 7, 1]), "c")["text"] == "c scores 2 (number 3 of 3), behind b with 14: Only -12."


def test_a_rejected_or_unknown_node_has_no_score_to_compare(rejected):
    matrix = dataclasses.replace(rejected, feasible=np.arange(6) == 5, scored=np.array([5]))
    assert compared(matrix, "f", "c")["text"] == "c rejects it: Insufficient cpu."
    with pytest.raises(InputError, match="no node named z"):
        compared(matrix, "f", "z")
