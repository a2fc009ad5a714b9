"""From an upload to its attempts, through real processes."""

import gzip
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from tests.storage.builders import export, node, pod

CASE = Path(__file__).parents[1] / "data" / "conformance" / "1.34" / "mixed-1"
SECRET = "hunter2"


@pytest.fixture(scope="module", params=["embedded broker", "redis"])
def server(request, start_server):
    on_redis = request.param == "redis"
    return start_server(
        env={"SCHEDVIZ_BROKER_URL": request.getfixturevalue("redis").new_database()} if on_redis else {}
    )


def test_a_worker_gives_the_answers_of_the_real_scheduler(server):
    recorded = json.loads(gzip.decompress((CASE / "expected.json.gz").read_bytes()))
    server.post("/api/v1/clusters/", json={"name": "case", "kube_version": "1.34.3"})

    server.import_export("case", CASE / "cluster.json.gz")

    found = {attempt["pod"]: attempt for attempt in server.results("/api/v1/attempts/?cluster=case&limit=10")}
    assert len(found) == len(recorded["pods"]) == 25
    for real in recorded["pods"]:
        key = real["pod"]
        assert found[key]["message"] == real.get("message")
        nodes = server.results(f"/api/v1/attempts/{found[key]['id']}/nodes/?feasible=true")
        assert [entry["name"] for entry in nodes] == sorted(real["feasible"])


def test_many_pods_are_each_explained_once(server):
    run = server.import_export("many", export(node("a"), *(pod(f"p{n}", f"{n % 7 + 1}00m") for n in range(600))))

    pods = [attempt["pod"] for attempt in server.results(f"/api/v1/attempts/?run={run['id']}&limit=1000")]
    assert len(pods) == len(set(pods)) == run["result"]["attempts"] == 600


def test_imports_sent_at_once_each_become_one_whole_revision(server):
    server.post("/api/v1/clusters/", json={"name": "busy"})
    exports = [export(node("a"), *(pod(f"batch-{batch}-{n}", on="a") for n in range(50))) for batch in range(3)]

    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda body: server.import_export("busy", body), exports))

    assert sorted(run["result"]["revision"] for run in runs) == [1, 2, 3]
    for batch, run in enumerate(runs):
        pods = server.results(f"/api/v1/clusters/busy/pods/?revision={run['result']['revision']}")
        assert {found["name"] for found in pods} == {f"batch-{batch}-{n}" for n in range(50)}


def test_secrets_environment_values_and_commands_never_stay_in_the_data_folder(start_server):
    server = start_server(env={"SCHEDVIZ_DATABASE_URL": ""})
    leaky = pod("leaky", "9")
    leaky["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": f"{SECRET}-applied"}
    leaky["spec"]["containers"][0] |= {
        "env": [{"name": "PASSWORD", "value": f"{SECRET}-env"}],
        "command": [f"{SECRET}-command"],
        "args": [f"{SECRET}-argument"],
        "livenessProbe": {"exec": {"command": [f"{SECRET}-probe"]}},
    }
    named = {"metadata": {"name": "leaky", "namespace": "shop"}}
    others = [
        {"apiVersion": "v1", "kind": "Secret", **named, "stringData": {"password": f"{SECRET}-secret"}},
        {"apiVersion": "v1", "kind": "ConfigMap", **named, "data": {"password": f"{SECRET}-map"}},
        {"apiVersion": "apps/v1", "kind": "Deployment", **named, "spec": {"template": leaky}},
    ]

    server.import_export("leaky", export(node("a"), leaky, *others))
    refused = server.wait_for_run(server.start_import("leaky", export(leaky, pod("bad", "lots"))))
    server.terminate()

    folder = Path(server.env["SCHEDVIZ_DATA_DIR"])
    kept = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(folder / "schedviz.sqlite3")) as database:
        for table in ("storedmatrix", "storeddiagnosis"):
            kept += [
                zstandard.decompress(blob[1:]) for (blob,) in database.execute(f"SELECT data FROM scheduling_{table}")
            ]
    assert refused["status"] == "failed"
    assert any(b"app:1" in data for data in kept)  # what is stored can be found this way
    assert not any(SECRET.encode() in data for data in [*kept, server.log.encode()])
