"""A command and the server take the same steps, so they give the same answer."""

import json

import pytest

from schedviz.cli import main
from tests.storage.builders import export, imported, node, pod
from tests.support.runs import drain

pytestmark = pytest.mark.django_db
JSON = "application/json"
TIED = [*map(node, "abcdef"), pod("waiting"), pod("placed", on="d")]


def both(client, tmp_path, capsys, name, seed):
    (tmp_path / "cluster.json").write_bytes(export(*TIED))
    main(["explain", str(tmp_path / "cluster.json"), "--pod", f"shop/{name}", f"--seed={seed}", "-o", "json"])
    (printed,) = json.loads(capsys.readouterr().out)["attempts"]
    imported(*TIED)
    asked = {"pod": f"shop/{name}", "seed": seed}
    run = client.post("/api/v1/clusters/prod/explanations/", asked, JSON).json()
    drain()
    (stored,) = client.get(f"/api/v1/attempts/?run={run['id']}").json()["results"]
    return printed, stored


@pytest.mark.parametrize("seed", [0, 1, 2, -(2**63), 2**63 - 1])
def test_a_placed_pod_wins_its_tie_and_replays_so(client, tmp_path, capsys, seed):
    printed, stored = both(client, tmp_path, capsys, "placed", seed)
    assert (printed["node"], stored["node"], printed["cause"]) == ("d", "d", stored["cause"])

    runs = [
        client.post(f"/api/v1/attempts/{stored['id']}/{what}/", {}, JSON).json()["id"] for what in ("replay", "state")
    ]
    drain()
    replay, state = (client.get(f"/api/v1/runs/{run}/").json()["result"] for run in runs)
    assert (replay["identical"], state["reproduces"]) == (True, True)


@pytest.mark.parametrize("seed", [0, 1, -(2**63), 2**63 - 1])
def test_a_seed_breaks_a_tie_alike(client, tmp_path, capsys, seed):
    printed, stored = both(client, tmp_path, capsys, "waiting", seed)
    assert (printed["node"], printed["decided_by"]) == (stored["node"], "tie")


def test_a_seed_beyond_64_bits_is_refused_by_both(client, tmp_path, capsys):
    imported(*TIED)
    asked = client.post("/api/v1/clusters/prod/simulations/", {"seed": 2**63}, JSON)
    (tmp_path / "cluster.json").write_bytes(export(*TIED))
    assert main(["simulate", str(tmp_path / "cluster.json"), f"--seed={2**63}"]) == 2
    assert (asked.status_code, "seed" in capsys.readouterr().err) == (400, True)
