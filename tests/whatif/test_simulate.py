"""The command itself: its JSON, its text and its exit codes."""

import json

import yaml

from tests.engine.manifests import node, pod, term
from tests.support.server import run_schedviz
from tests.whatif.workloads import exported, running_deployment, template, workload


def test_each_placement_counts_for_the_next(schedviz):
    answer = schedviz("simulate", [node("a", cpu="2"), pod("one", "1500m"), pod("two", "1500m")])
    first, second = answer.json["attempts"]
    assert first == {"pod": "default/one", "outcome": "scheduled", "node": "a", "message": None, "preemption": None}
    assert second["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert (answer.status, list(answer.json)) == (1, ["attempts"])


def test_a_pods_last_attempt_decides_the_exit_code(schedviz):
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(app="db")]}}
    answer = schedviz("simulate", [node("a"), pod("app", affinity=near), pod("db", labels={"app": "db"})])
    assert [attempt["outcome"] for attempt in answer.json["attempts"]] == ["unschedulable", "scheduled", "scheduled"]
    assert answer.status == 0


def test_a_preemptor_is_retried_and_its_victims_are_named(schedviz):
    cluster = exported(node("a", cpu="2"), pod("low", "2", nodeName="a"), pod("high", "2", priority=10))
    assert schedviz("simulate", cluster).json["attempts"][0]["preemption"]["victims"] == ["default/low"]
    text = schedviz("simulate", cluster, output="text")
    assert "1 of 1 pending pod placed. 1 pod preempted." in text.out
    assert text.status == 0


def test_a_backlog_fails_the_gate_unless_it_is_ignored(schedviz):
    cluster, release = exported(node("a"), pod("stuck", "64")), [workload("Deployment", "web")]
    assert schedviz("simulate", cluster, release).status == 1
    assert schedviz("simulate", cluster, release, "--ignore-backlog").status == 0


def test_rendered_manifests_on_standard_input_are_a_gate(tmp_path):
    export = tmp_path / "cluster.json"
    export.write_text(json.dumps({"kind": "List", "items": exported(node("a", cpu="2"))}))
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "token"}}
    rendered = "---\n# Source: web/templates/all.yaml\n" + yaml.safe_dump_all(
        [secret, workload("Deployment", "web", replicas=3)]
    )
    finished = run_schedviz("simulate", str(export), "-", input=rendered)
    assert finished.returncode == 1
    assert "No node for 1 of 3 new or displaced pods." in finished.stdout
    assert "\x1b" not in finished.stdout


def test_the_text_compares_before_and_after(schedviz):
    cluster = exported(node("a"), node("b"), *running_deployment("web", ["a"], template("web", "2")))
    rows = [line.split() for line in schedviz("simulate", cluster, "--drain", "a", output="text").out.splitlines()]
    assert ["default/web-old-0", "a", "->", "b"] in rows
    assert ["Nodes", "in", "service", "2", "1"] in rows
    assert ["CPU", "requested", "25%", "(2", "of", "8)", "50%", "(2", "of", "4)"] in rows


def test_a_baseline_algorithm_says_which_rule_its_placement_breaks(schedviz):
    answer = schedviz("simulate", [node("a", cpu="1"), pod("big", "2")], "--algorithm", "random", output="text")
    assert "Insufficient cpu" in answer.out
