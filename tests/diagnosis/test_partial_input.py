"""Partial input is named first, and never gives a confident wrong answer."""

import gzip
import json

import pytest

from schedviz.cli import main
from tests.kube.samples import DATA, EXPORTS, listed
from tests.storage.exports import everything, in_namespace, labelled, of_kinds, pods_in_phase, where, without

PARTIAL = "The input looks partial"
ONLY_DATA = in_namespace("data", of_kinds("Node", "Pod"))


@pytest.fixture
def run(tmp_path, capsys):
    def run(command, given, *options):
        path = EXPORTS / given if isinstance(given, str) else tmp_path / "in.json"
        if not isinstance(given, str):
            path.write_text(json.dumps(listed(*given)))
        return main([command, str(path), *options]), capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("given", "evidence"),
    [
        (ONLY_DATA, "one namespace only, data"),
        (in_namespace("data"), "one namespace only, data"),
        ("cluster-info-dump-default.txt", "made without -A, of default and kube-system only"),
        (of_kinds("Node") + pods_in_phase("Pending"), "only pending pods"),
        ("nodes.yaml", "no exported pods"),
        (without("Pod") + labelled("app", "web", "Pod"), "controllers report 11 pods, and it lacks 7"),
        (labelled("pool", "general", "Node") + of_kinds("Pod"), "the real scheduler counts 4 nodes, and it has 3"),
        (of_kinds("Node")[:2] + of_kinds("Pod"), "pods run on worker-b and worker-c"),
        (of_kinds("Node", "Pod"), "no persistentvolumeclaims or persistentvolumes, on which 1 pending pod depends"),
    ],
)
@pytest.mark.parametrize("command", ["explain", "simulate", "scale-up"])
def test_the_first_line_says_that_the_input_is_partial(run, command, given, evidence):
    first = run(command, given)[1].splitlines()[0]
    assert first.startswith(PARTIAL)
    assert evidence in first


def test_whole_input_is_not_called_partial(run):
    lab = json.loads(gzip.decompress((DATA / "conformance/1.34/mixed-1/cluster.json.gz").read_bytes()))["items"]
    for given in ("everything.json", lab):
        assert json.loads(run("explain", given, "-o", "json")[1])["caveats"] == []


@pytest.mark.parametrize("given", ["cluster-info-dump.txt", "cluster-info-dump"])
def test_a_dump_of_all_namespaces_lacks_only_the_volumes(run, given):
    (caveat,) = json.loads(run("explain", given, "-o", "json")[1])["caveats"]
    assert "wrong: it has no persistentvolumeclaims" in caveat


def test_a_pod_that_the_real_scheduler_refused_leads_with_that_and_exits_1(run):
    status, text = run("explain", ONLY_DATA, "--pod", "data/report")
    verdict, cause = text.split("\n\n")[1].split("\n", 1)
    assert (status, verdict) == (1, "data/report: unschedulable, says the real scheduler")
    order = ["The real scheduler disagrees", "2 Insufficient cpu", "lacks some pods", "would fit on worker-c"]
    assert sorted(order, key=cause.index) == order
    assert "scheduled on" not in text


@pytest.mark.parametrize("command", ["explain", "simulate", "scale-up"])
def test_no_command_passes_on_a_pod_that_fits_only_for_lack_of_data(run, command):
    given = where(lambda item: item["kind"] == "Node" or item["metadata"]["name"] == "report")
    assert run(command, given)[0] == run(command, given, "-o", "json")[0] == 1


def test_on_whole_input_a_stale_refusal_is_told_first_but_does_not_fail(run):
    freed = everything()
    where(lambda item: item["metadata"]["name"] == "worker-c", freed)[0]["status"]["allocatable"]["cpu"] = "64"
    status, text = run("explain", freed, "--pod", "data/report", "-o", "json")
    (attempt,) = json.loads(text)["attempts"]
    assert (status, attempt["outcome"]) == (0, "scheduled")
    assert attempt["cause"].startswith("The real scheduler disagrees")
    assert "the cluster has changed since it last tried" in attempt["cause"]


def test_other_reasons_than_the_real_schedulers_are_told_as_such(run):
    (attempt,) = json.loads(run("explain", of_kinds("Node", "Pod"), "--pod", "data/db-1", "-o", "json")[1])["attempts"]
    assert attempt["cause"].startswith("The real scheduler gives other reasons: ")
    assert "didn't find available persistent volumes" in attempt["cause"]


@pytest.mark.parametrize(
    "kinds", [(), ("PersistentVolumeClaim",), ("PersistentVolumeClaim", "StorageClass"), ("PersistentVolume",)]
)
@pytest.mark.parametrize("pod", ["db-0", "db-1"])
def test_no_fix_makes_up_for_a_kind_that_was_not_exported(run, kinds, pod):
    given = of_kinds("Node", "Pod", *kinds)
    for item in where(lambda item: item["metadata"]["name"] == pod, given):
        item["spec"].pop("nodeName", None)
        item["status"] = {"phase": "Pending"}  # the real scheduler has not spoken
    (attempt,) = json.loads(run("explain", given, "--pod", f"data/{pod}", "-o", "json")[1])["attempts"]
    assert (attempt["outcome"], attempt["fixes"]) == ("unschedulable", [])


def test_a_claim_that_a_full_export_lacks_is_really_missing(run):
    given = without("PersistentVolumeClaim")
    for item in where(lambda item: item["metadata"]["name"] == "db-1", given):
        item["status"] = {"phase": "Pending"}
    (attempt,) = json.loads(run("explain", given, "--pod", "data/db-1", "-o", "json")[1])["attempts"]
    assert attempt["next_steps"][0].startswith("If claim data-db-1 once held data, restore it")


def test_finished_pods_are_counted_as_left_out(run):
    assert "4 nodes, 14 pods (1 finished pod left out)" in run("explain", "everything.json")[1]
