"""What an upgrade does to the data of 0.2.0, which kept some text untrimmed and had one limit for all history."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest
import yaml

from tests.runtime.canaries import SECRET, files_holding
from tests.runtime.released import RELEASES, stored_answers, unpack
from tests.support.backends import Postgres
from tests.support.programs import wait_for
from tests.support.server import Server, run_schedviz

RELEASE = RELEASES / "0.2.0"
MANAGE = Path(__file__).parents[2] / "manage.py"
LONG_AGO = "2020-01-01 00:00:00"
GROUPS = f"""\
groups:  # {SECRET}
- name: large
  maxSize: 3
  template:
    metadata: {{annotations: {{token: {SECRET}}}}}
    status: {{allocatable: {{cpu: 64, memory: 256Gi}}}}
"""
ASKED = {"revision": 1, "setup": 1, "triage": True, "changes": [], "manifests": [], "warnings": []}
ASKED |= {"expanders": ["most-pods"], "limits": {"max_nodes_total": 50}, "node_groups": GROUPS}
RESULT = {"steps": [], "notes": ["As it was."]}


@contextmanager
def old_database(folder):
    folder.mkdir(exist_ok=True)
    unpack(RELEASE, folder)
    with closing(sqlite3.connect(folder / "schedviz.sqlite3")) as database, database:
        database.row_factory = sqlite3.Row
        yield database


def copy_row(database, table, where, **changed):
    """Adds a row like the first that matches, and returns its id."""
    row = dict(database.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY id").fetchone()) | changed | {"id": None}
    marks = ", ".join("?" * len(row))
    return database.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values())).lastrowid


def add_run(database, kind, parameters, result=None, uploads=()):
    state = {"result": json.dumps(result)} if result else {"status": "queued", "turn_at": LONG_AGO, "finished_at": None}
    values = {"kind": kind, "parameters": json.dumps(parameters), "uploads": json.dumps(uploads), "result": None}
    return copy_row(database, "scheduling_run", "kind = 'import'", **values | state)


@pytest.fixture
def plans(tmp_path):
    """The ids of a finished and of a queued scale-up, which are in the folder `old` and in `old.backup`."""
    with old_database(tmp_path / "old") as database:
        ids = [add_run(database, "scale-up", ASKED, result) for result in (RESULT, None)]
    run_schedviz("backup", tmp_path / "old.backup", "--data-dir", tmp_path / "old", check=True)
    assert {path.name for path in files_holding(SECRET, tmp_path)} == {"old.backup", "schedviz.sqlite3"}
    return ids


def assert_trimmed_and_whole(plans, env, *folders):
    finished, queued = plans
    with Server("serve", env=env) as server:
        assert server.json(f"/api/v1/runs/{finished}/")["result"] == RESULT
        assert [step["group"] for step in server.wait_for_run({"id": queued})["result"]["steps"]] == ["large"]
        with server.database() as database:
            query = f"SELECT CAST(parameters AS text) FROM scheduling_run WHERE id = {finished}"
            stored = json.loads(database.execute(query).fetchone()[0])
            if "SCHEDVIZ_DATABASE_URL" in env:
                database.execute("CHECKPOINT")
        assert files_holding(SECRET, *folders) == []
    (group,) = yaml.safe_load(stored["node_groups"])["groups"]
    assert (group["name"], group["maxSize"], group["template"]["status"]["allocatable"]["cpu"]) == ("large", 3, "64")
    assert stored | {"node_groups": GROUPS} == ASKED


def test_an_upgrade_trims_node_groups_and_leaves_their_runs_whole(plans, tmp_path):
    assert_trimmed_and_whole(plans, {"SCHEDVIZ_DATA_DIR": str(tmp_path / "old")}, tmp_path / "old")


def test_on_postgresql_neither_a_restore_nor_an_upgrade_leaves_the_raw_text(plans, tmp_path):
    with Postgres() as postgres:  # a server of its own, since all its files are read
        env = {"SCHEDVIZ_DATA_DIR": str(tmp_path / "new"), "SCHEDVIZ_DATABASE_URL": postgres.new_database()}
        run_schedviz("restore", tmp_path / "old.backup", env=env, check=True)
        assert_trimmed_and_whole(plans, env, postgres.folder)

        def migrate(*arguments):
            command = [sys.executable, MANAGE, "migrate", "scheduling", *arguments, "--settings=schedviz.settings"]
            subprocess.run(command, env=os.environ | env, check=True, capture_output=True)

        migrate("0005", "--fake")  # so that the migration which trims, and no other, runs again
        with psycopg.connect(env["SCHEDVIZ_DATABASE_URL"], autocommit=True) as database:
            database.execute("UPDATE scheduling_run SET parameters = %s WHERE kind = 'scale-up'", [json.dumps(ASKED)])
            chunk = [uuid4(), SECRET.encode()]
            database.execute("INSERT INTO scheduling_uploadchunk (key, data, created_at) VALUES (%s, %s, now())", chunk)
            for statement in ("DELETE FROM scheduling_uploadchunk", "ANALYZE", "CHECKPOINT"):
                database.execute(statement)
        tables = postgres.folder / "data" / "base"
        assert len(files_holding(SECRET, tables)) == 3  # the runs, the uploads and the statistics
        migrate("0006")
        migrate("--fake")
        assert_trimmed_and_whole(plans, env, tables)


def test_an_upload_that_waits_unencrypted_is_removed_and_asked_for_again(tmp_path):
    held = {"name": "cluster.json", "key": str(uuid4())}
    with old_database(tmp_path) as database:
        waiting = add_run(database, "import", {"at": None}, uploads=[held])
    (tmp_path / "uploads").mkdir()
    (tmp_path / "uploads" / held["key"]).write_text(SECRET)

    run_schedviz("migrate", "--data-dir", tmp_path, check=True)

    assert files_holding(SECRET, tmp_path) == []
    with Server("serve", "--data-dir", tmp_path) as server:
        assert server.wait_for_run({"id": waiting})["error"].endswith("is no longer held. Upload it again.")


def test_old_imports_in_a_watched_cluster_outlast_the_default_limit(tmp_path):
    with old_database(tmp_path) as database:
        for number in (3, 4):
            copy_row(database, "scheduling_revision", "number = 2", number=number, source="watch")
        database.execute("UPDATE scheduling_cluster SET watched = 1, revision = 4 WHERE name = 'prod'")
        database.execute("UPDATE scheduling_run SET created_at = ?, finished_at = ?", [LONG_AGO] * 2)
        for table in ("revision", "storedattempt", "podevent"):
            database.execute(f"UPDATE scheduling_{table} SET recorded_at = ?", [LONG_AGO])

    with Server("serve", env={"SCHEDVIZ_DATA_DIR": str(tmp_path)}) as server, server.database() as database:
        ended = "SELECT id FROM scheduling_run WHERE kind = 'retention' AND status = 'succeeded'"
        wait_for(lambda: database.execute(ended).fetchall(), "retention")

        assert [each["number"] for each in server.results("/api/v1/clusters/prod/revisions/")] == [4, 2, 1]
        assert stored_answers(server) == json.loads((RELEASE / "answers.json").read_text())
        server.wait_for_log("Retention removed from prod: 1 revision, recorded before")


def test_a_revision_that_outlasted_its_successor_answers_only_for_its_own_time(tmp_path):
    with old_database(tmp_path) as database:
        copy_row(database, "scheduling_revision", "number = 2", number=4, at="2030-01-02 00:00:00")
        database.execute("UPDATE scheduling_revision SET at = '2030-01-01 00:00:00' WHERE number = 2")
        database.execute(
            "UPDATE scheduling_cluster SET revision = 4, history_from = '2030-01-02 00:00:00' WHERE id = 1"
        )

    with Server("serve", "--data-dir", tmp_path) as server:
        times = ("01T00:00:00Z", "01T12:00:00Z", "02T12:00:00Z")
        assert [server.get(f"/api/v1/clusters/prod/nodes/?at=2030-01-{at}").status for at in times] == [200, 404, 200]


def test_an_upgrade_gives_each_pod_one_workload_with_its_group(tmp_path):
    def owned(api_version, kind, name):
        owners = [{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": True}]
        return json.dumps({"metadata": {"namespace": "ml", "ownerReferences": owners}})

    with old_database(tmp_path) as database:
        job = {
            "kind": "Job",
            "namespace": "ml",
            "name": "nightly-1",
            "manifest": owned("batch/v1", "CronJob", "nightly"),
        }
        copy_row(database, "scheduling_objectversion", "cluster_id = 1", **job)
        for version, name in (("batch/v1", "nightly-1"), ("batch.volcano.sh/v1alpha1", "train"), ("batch/v1", "once")):
            shape = {"workload_kind": "Job", "workload_name": name, "manifest": owned(version, "Job", name)}
            copy_row(database, "scheduling_podshape", "cluster_id = 1", digest=name, **shape)

    run_schedviz("migrate", "--data-dir", tmp_path, check=True)

    with closing(sqlite3.connect(tmp_path / "schedviz.sqlite3")) as database:
        found = database.execute("SELECT workload_kind, workload_name FROM scheduling_podshape ORDER BY id").fetchall()
    assert found[-3:] == [("CronJob", "nightly"), ("Job.batch.volcano.sh", "train"), ("Job", "once")]
