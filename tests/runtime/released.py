"""Data folders written by each release, which every later one must open.

`python -m tests.runtime.released` adds this release's. Once a release is out, its folder never changes.
`0.2.0-runs` was written by 0.2.0 too, and adds a finished run of each kind.
"""

import argparse
import gzip
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from schedviz import startup
from tests.engine.manifests import node, pod
from tests.support.server import Server, run_schedviz

DATA = Path(__file__).parents[1] / "data"
RELEASES = DATA / "releases"
ONLY_ASKED_AUDITS = {"SCHEDVIZ_AUDIT_HOURS": "0"}  # or the list of runs would grow while it is read


def stored_answers(server):
    """Each attempt in the contract's fields, which later releases may add to but not change."""
    return {
        str(attempt["id"]): {
            **{field: attempt[field] for field in ("pod", "outcome", "node", "message")},
            "nodes": [
                [node["name"], node["feasible"], node["total"], [failure["reason"] for failure in node["failures"]]]
                for node in server.results(f"/api/v1/attempts/{attempt['id']}/nodes/")
            ],
        }
        for attempt in server.results("/api/v1/attempts/")
    }


def stored_results(server):
    return {str(run["id"]): run["result"] for run in server.results("/api/v1/runs/")}


def stored_risks(server):
    """Each cluster's latest audit, in the contract's fields."""
    fields = ("workload", "scenario", "targets", "cause")
    audits = {
        each["name"]: server.json(f"/api/v1/clusters/{each['name']}/audits/latest/")
        for each in server.results("/api/v1/clusters/")
    }
    return {
        name: [
            {field: risk[field] for field in fields} | {"fixes": [fix["commands"] for fix in risk["fixes"]]}
            for risk in audit["risks"]
        ]
        for name, audit in audits.items()
    }


def stored_workloads(server):
    """Those that are blocked, in the contract's fields."""
    fields = ("workload", "desired", "created", "placed", "ready", "stage", "cause", "reported", "next_steps")
    return [
        {field: state[field] for field in fields} | {"fixes": [fix["commands"] for fix in state["fixes"]]}
        for state in server.results("/api/v1/clusters/blocked/workloads/?health=blocked")
    ]


def run_every_kind(server):
    attempt = server.results("/api/v1/attempts/?cluster=prod&outcome=unschedulable&namespace=data")[-1]
    groups = json.dumps({"groups": [{"name": "large", "template": node("large", "64", "256Gi")}]})
    for path, asked in {
        "clusters/prod/explanations": {"revision": 1, "pod": attempt["pod"]},
        "clusters/prod/simulations": {"revision": 1},
        "clusters/prod/what-ifs": {"revision": 1, "changes": [{"action": "drain", "target": "worker-c"}]},
        "clusters/prod/capacity": {"revision": 1, "manifests": json.dumps(pod("probe"))},
        "clusters/prod/scale-ups": {"revision": 1, "node_groups": groups},
        "clusters/blocked/what-ifs": {"changes": [{"action": "restart", "target": "secure/auth"}]},
        "clusters/prod/pool-upgrades": {"revision": 1, "nodes": "worker-c"},
        "clusters/prod/scale-downs": {"revision": 1},
        "clusters/prod/room-plans": {"revision": 1, "pod": attempt["pod"]},
        "clusters/blocked/audits": {},
        "clusters/prod/audits": {},
        "clusters/queued/audits": {},
        "clusters/prod/replays": {},
        f"attempts/{attempt['id']}/replay": {"kube_version": "1.30"},
        f"attempts/{attempt['id']}/state": {},
    }.items():
        run = server.wait_for_run(server.post(f"/api/v1/{path}/", json=asked))
        assert run["status"] == "succeeded", run


def crowded_cluster(path):
    """Its preemptions have enough victims to share their names."""
    residents = [pod(f"{host}-{n}", "40m", nodeName=host, priority=n) for host in "abcd" for n in range(100)]
    urgent = [pod(f"urgent-{cpu}", cpu, priority=1000) for cpu in ("3", "3200m")]
    path.write_text(json.dumps([*map(node, "abcd"), *residents, *urgent]))
    return path


def record_watched_cluster(folder):
    """Its history is in the archive, and it has no limits, so that it is still there in years."""
    startup.load_django(argparse.Namespace(data_dir=folder))
    startup.migrate()
    from django.db import connection

    from scheduling.models import Cluster
    from scheduling.services.archive.writing import archive
    from tests.watching.churn import Churn

    churn = Churn("watched", nodes=4, workloads=2, began=time.time() - 100, life=10, standing=4)
    churn.run(8, per_second=1, jobs=0.5)
    churn.finish()
    archive(churn.cluster, churn.cluster.revision)
    Cluster.objects.update(retention_days=0, retention_megabytes=0)
    connection.close()


def unpack(release, folder):
    (folder / "schedviz.sqlite3").write_bytes(gzip.decompress((release / "schedviz.sqlite3.gz").read_bytes()))


def write(release):
    release.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        record_watched_cluster(scratch)
        with Server("serve", "--data-dir", scratch, env=ONLY_ASKED_AUDITS) as server:
            # The second export closes rows of the first, so the first's attempts replay from history.
            server.import_export("prod", DATA / "exports" / "everything.json")
            server.import_export(
                "prod", (DATA / "conformance" / "1.34" / "preemption-1" / "cluster.json.gz"), "replace"
            )
            server.import_export("crowded", crowded_cluster(Path(scratch, "crowded.json")))
            server.import_export("blocked", DATA / "cases" / "never-created" / "cluster.json.gz")
            server.import_export("queued", DATA / "cases" / "kueue-and-volcano" / "cluster.json.gz")
            run_every_kind(server)
            answers, results = stored_answers(server), stored_results(server)
            (release / "workloads.json").write_text(json.dumps(stored_workloads(server)) + "\n")
            (release / "risks.json").write_text(json.dumps(stored_risks(server)) + "\n")
            server.terminate()
        with closing(sqlite3.connect(f"{scratch}/schedviz.sqlite3")) as database:
            with database:
                database.execute("UPDATE scheduling_run SET worker = ''")  # it names this machine
            database.execute("VACUUM INTO ?", [f"{scratch}/compact"])
        (release / "schedviz.sqlite3.gz").write_bytes(gzip.compress(Path(scratch, "compact").read_bytes(), mtime=0))
        run_schedviz("backup", release / "schedviz.backup", "--data-dir", scratch, check=True)
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(answer)}" for key, answer in answers.items())
    (release / "results.json").write_text(json.dumps(results) + "\n")
    (release / "answers.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    write(RELEASES / version("schedviz"))
