import json
import os
import subprocess
import sys
import tomllib
import zipfile

import pytest

from scheduling.engine.simulation import Simulation
from schedviz.plugins import InputError, Plugin, Verdict, explain
from tests.engine.manifests import node, pod, snapshot_of
from tests.profiles.running import (
    configuration,
    judge,
    plugin_set,
    reasons,
    scheduler_of,
    write_cluster,
    write_examples,
)
from tests.support.server import run_schedviz
from tests.whatif.workloads import workload

TEAM = {"team": "red"}
RACKS = [node(name, labels={"rack": name[0]}) for name in ("a1", "a2", "b1", "c1")]
RACKS += [pod(f"x{host}", labels=TEAM, nodeName=host) for host in ("a1", "a2", "b1")]


def enabling(*names, **profile):
    return {"plugins": {"multiPoint": plugin_set(*names)}, **profile}


def scheduler_with(**registry):
    return scheduler_of(configuration(enabling(*registry)), registry=registry)


def fail(*_):
    raise ValueError("broken")


def install(folder, name, modules, entry_points):
    """Builds a wheel, and has pip put it into a folder of its own."""
    wheel, info = folder / f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    files = modules | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
        f"{info}/entry_points.txt": "[schedviz.plugins]\n" + "".join(f"{k} = {v}\n" for k, v in entry_points.items()),
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    command = [sys.executable, "-m", "pip", "install", "--no-index", "--target", folder / name, wheel]
    subprocess.run(command, check=True, capture_output=True)
    return str(folder / name)


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write_examples(folder)
    write_cluster(folder, *RACKS, pod("p", labels=TEAM))
    return folder


@pytest.fixture(scope="module")
def installed(manual):
    entry_points = tomllib.loads((manual / "pyproject.toml").read_text())["project"]["entry-points"]["schedviz.plugins"]
    modules = {"team_racks.py": (manual / "team_racks.py").read_text(), "unloadable.py": "raise ValueError('broken')"}
    return install(manual, "racks", modules, entry_points | {"Unloadable": "unloadable:Plugin"})


def explain_with(manual, config, *packages):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(packages)}
    return run_schedviz("explain", manual / "cluster.json", "--config", config, "--output", "json", env=env)


def test_the_manuals_plugin_works_from_a_separately_installed_package(manual, installed):
    (attempt,) = json.loads(explain_with(manual, manual / "racks.yaml", installed).stdout)["attempts"]

    nodes = {entry["name"]: entry for entry in attempt["nodes"]}
    assert attempt["node"] == "c1"
    assert nodes["a1"]["failures"][0]["reason"] == "node(s) were in a rack that is full for the team"
    assert nodes["b1"]["scores"]["TeamRacks"] == {"raw": 50, "normalized": 50, "weight": 3, "weighted": 150}


def test_the_manuals_script_runs_without_django(manual):
    script = "import sys; sys.modules['django'] = None; import try_it"

    printed = subprocess.run([sys.executable, "-c", script], cwd=manual, capture_output=True, text=True)

    assert (printed.stdout, printed.stderr) == ("default/p c1\n", "")


def test_an_installed_plugin_that_cannot_be_imported_makes_the_attempt_an_error(manual, installed, tmp_path):
    (tmp_path / "config").write_text(json.dumps(configuration(enabling("Unloadable"))))

    (attempt,) = json.loads(explain_with(manual, tmp_path / "config", installed).stdout)["attempts"]

    assert attempt["outcome"] == "error"
    assert 'initializing plugin "Unloadable": ValueError: broken' in attempt["message"]


def test_two_packages_cannot_share_a_plugin_name(manual, installed, tmp_path):
    rival = install(tmp_path, "rival", {}, {"TeamRacks": "rival:TeamRacks"})

    result = explain_with(manual, manual / "racks.yaml", installed, rival)

    assert result.returncode == 2
    assert "a plugin named TeamRacks already exists" in result.stderr


class Fits(Plugin):
    indexes = {"team": lambda pod: [pod.labels.get("team", "")]}

    def filter(self, pod, node, cluster):
        return Verdict(True)


def test_a_registry_cannot_take_a_built_in_name():
    with pytest.raises(InputError, match="a plugin named NodeName already exists"):
        scheduler_of(registry={"NodeName": Fits})


@pytest.mark.parametrize("order", ["AB", "BA"])
def test_one_index_name_twice_is_a_conflict_in_either_order(order):
    with pytest.raises(InputError, match='indexer conflict: plugins A and B both add the index "team"'):
        scheduler_with(**dict.fromkeys(order, Fits))


def test_one_plugin_in_two_profiles_is_no_conflict():
    profiles = [enabling("Fits", schedulerName=name) for name in "ab"]

    scheduler = scheduler_of(configuration(*profiles), registry={"Fits": Fits})

    assert judge(scheduler, pod("p", schedulerName="b"), node("n")).node == "n"


@pytest.mark.parametrize(
    ("method", "misbehave", "said"),
    [
        ("filter", fail, 'running "Faulty" filter plugin: ValueError: broken'),
        ("filter", lambda pod: sys.exit(3), "SystemExit: 3"),
        ("filter", lambda pod: Verdict(True, "but"), "fits, yet gave a reason: but"),
        ("filter", lambda pod: Verdict(False), "gave no reason"),
        ("filter", lambda pod: None, "it returned None"),
        ("filter", lambda pod: pod.labels.clear(), "AttributeError"),
        ("score", fail, 'plugin "Faulty" failed with: ValueError: broken'),
        ("score", lambda pod: 101, "invalid score 101"),
        ("score", lambda pod: "high", "invalid score 'high'"),
    ],
)
def test_a_misbehaving_plugin_spoils_only_that_attempt(method, misbehave, said):
    def answer(self, pod, node, cluster):
        return misbehave(pod) if pod.name == "b" else Verdict(True) if method == "filter" else 1

    scheduler = scheduler_with(Faulty=type("Faulty", (Plugin,), {method: answer}))

    attempts = list(Simulation(scheduler, snapshot_of(node("n"), node("m"), pod("a"), pod("b"), pod("c"))))

    assert [attempt.outcome for attempt in attempts] == ["scheduled", "error", "scheduled"]
    assert said in attempts[1].message


def test_a_plugin_that_cannot_be_made_spoils_only_its_own_profile():
    document = configuration({"schedulerName": "default-scheduler"}, enabling("Faulty", schedulerName="faulty"))
    scheduler = scheduler_of(document, registry={"Faulty": type("Faulty", (Fits,), {"__init__": fail})})

    assert judge(scheduler, pod("p"), node("n")).outcome == "scheduled"
    assert 'initializing plugin "Faulty"' in judge(scheduler, pod("p", schedulerName="faulty"), node("n")).message


class OnePerTeam(Plugin):
    indexes = {"team": lambda pod: [pod.labels["team"]]}

    def filter(self, pod, node, cluster):
        taken = "team" in pod.labels and any(
            p.node_name == node.name for p in cluster.indexed("team", pod.labels["team"])
        )
        return Verdict(not taken, "taken" if taken else "")


def test_an_index_follows_placements():
    pods = [pod(name, labels=TEAM) for name in "abc"]

    attempts = list(Simulation(scheduler_with(OnePerTeam=OnePerTeam), snapshot_of(node("m"), node("n"), *pods)))

    assert {attempts[0].node, attempts[1].node} == {"m", "n"}
    assert reasons(attempts[2]) == {"m": ["taken"], "n": ["taken"]}


def test_an_index_that_raises_spoils_only_the_attempts_that_read_it():
    pods = [pod("a", labels=TEAM), pod("b"), pod("c", labels=TEAM), pod("d")]

    attempts = list(Simulation(scheduler_with(OnePerTeam=OnePerTeam), snapshot_of(node("m"), node("n"), *pods)))

    assert [attempt.outcome for attempt in attempts[:4]] == ["scheduled", "scheduled", "error", "scheduled"]
    assert "KeyError: 'team'" in attempts[2].message


@pytest.mark.parametrize("may_help", [True, False])
def test_preemption_asks_a_plugin_again_if_it_says_that_may_help(may_help):
    class Alone(Plugin):
        def filter(self, pod, node, cluster):
            crowded = any(other.labels.get("team") for other in node.pods)
            return Verdict(False, "crowded", preemption_may_help=may_help) if crowded else Verdict(True)

    residents = [pod("x", labels=TEAM, nodeName="n"), pod("y", nodeName="n")]

    preemption = judge(scheduler_with(Alone=Alone), pod("p", priority=9), node("n"), *residents).preemption

    assert (preemption and preemption.victims) == (["default/x"] if may_help else None)


def test_explain_gives_an_unapplied_workload_its_pods_as_the_command_does(tmp_path):
    write_cluster(tmp_path, node("a"), workload("StatefulSet", "db", replicas=2))
    assert [attempt["pod"] for attempt in explain(tmp_path / "cluster.json")] == ["default/db-0", "default/db-1"]
