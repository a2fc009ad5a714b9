import io
import json
import re

import pytest

from schedviz.cli import main
from schedviz.cli.terminal import Terminal
from tests.diagnosis.clusters import DATA
from tests.engine.manifests import container, node, pod


@pytest.fixture
def explain(tmp_path, capsys):
    def run(objects, *options):
        path = tmp_path / "cluster.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        status = main(["explain", str(path), *options])
        captured = capsys.readouterr()
        return status, captured.out, captured.err

    return run


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_the_cause_comes_before_the_fix_and_the_evidence(capsys):
    status = main(["explain", str(DATA / "incidents" / "spread-counts-tainted-node" / "cluster.yaml")])
    text = capsys.readouterr().out
    order = [
        "Evaluated as Kubernetes",
        "web/catalog-3: unschedulable",
        "skew 2",
        "1. Set nodeTaints",
        "1 #",
        "0/3 nodes",
    ]
    assert (status, "\x1b" in text) == (1, False)
    assert sorted(order, key=text.index) == order


def test_json_has_every_pending_pod_with_every_node(explain):
    status, text, _ = explain([node("a"), node("b"), pod("big", "5"), pod("small")], "--output", "json")
    big, small = json.loads(text)["attempts"]
    assert (status, big["outcome"], small["outcome"]) == (1, "unschedulable", "scheduled")
    assert {"pod", "outcome", "node", "message", "cause", "preemption", "fixes", "nodes"} <= big.keys()
    assert all(n["total"] == sum(score["weighted"] for score in n["scores"].values()) for n in small["nodes"])


def test_the_rows_of_scores_add_up_to_the_totals(explain):
    text = explain([node("a"), node("b"), pod("old", "2", nodeName="b"), pod("small")])[1]
    total, *rows = ((int(a), int(b)) for a, b in re.findall(r"^    \w[\w ]*? +(\d+) +(\d+)$", text, re.M))
    assert len(rows) > 1
    assert tuple(map(sum, zip(*rows, strict=True))) == total


def test_nothing_pending_is_a_success_in_both_forms(explain):
    assert explain([node("a")])[0] == 0
    assert json.loads(explain([node("a")], "-o", "json")[1])["attempts"] == []


def test_a_large_backlog_on_many_nodes_stays_short(explain):
    nodes = [node(f"n{number}") for number in range(400)]
    pods = [pod(f"same-{n}", "5") for n in range(50)] + [pod(f"odd-{n}", memory=f"{20 + n}Gi") for n in range(100)]
    _, text, _ = explain(nodes + pods)
    assert "150 pending pods, each evaluated alone: 0 would fit." in text
    assert "100  Requests more memory than any node has" in text
    assert "and 46 more" in text
    assert len(text.splitlines()) < 150


@pytest.mark.parametrize("real", ["a", "b"])
def test_a_placed_pod_in_a_tie_keeps_its_real_node(explain, real):
    status, text, _ = explain([node("a"), node("b"), pod("x", nodeName=real)], "--pod", "default/x", "-o", "json")
    (attempt,) = json.loads(text)["attempts"]
    assert (status, attempt["node"], attempt["observed"]["node"]) == (0, real, real)
    assert attempt["cause"].startswith(f"{real} ties with")


def test_a_placed_pod_whose_node_would_now_reject_it_says_so(explain):
    _, text, _ = explain([node("a", unschedulable=True), node("b"), pod("x", nodeName="a")], "--pod", "default/x")
    assert "It runs on a, which would reject it now: the node is cordoned.\n    - It would go to b." in text


def test_an_unknown_pod_is_bad_usage_with_a_suggestion(explain):
    status, _, error = explain([node("a"), pod("checkout")], "--pod", "default/chekout")
    assert (status, error) == (2, "schedviz: there is no pod default/chekout; did you mean default/checkout?\n")


def test_the_real_schedulers_message_is_shown_beside_ours(explain):
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/9 \x1b[2Jnodes"}]}
    _, text, _ = explain([node("a"), pod("new", "5", status=status)])
    assert "The real scheduler reported\n    0/9 \\x1b[2Jnodes" in text


@pytest.mark.parametrize("form", ["text", "json"])
def test_text_from_the_cluster_cannot_steer_the_terminal(explain, form):
    _, text, _ = explain([node("a"), pod("new", containers=[container("x\u202e\u009by", cpu="4100m")])], "-o", form)
    assert text.isascii()
    assert "u202e" in text


def test_a_terminal_gets_wrapped_prose_and_whole_commands(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("NO_COLOR", "1")
    screen = Screen()
    Terminal(screen).line("word " * 15, lead="1. ")
    Terminal(screen).line("word " * 15, "code")
    assert [len(line) for line in screen.getvalue().splitlines()] == [47, 32, 74]
