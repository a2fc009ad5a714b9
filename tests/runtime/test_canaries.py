"""A secret is planted in each text that a user can send, and then every file that the server writes is searched."""

import io
import json
import zipfile
from contextlib import ExitStack

import pytest

from tests.engine.manifests import node, obj, pod
from tests.profiles.test_stored_text import rendered_chart
from tests.runtime.canaries import SECRET, files_holding
from tests.support.backends import Postgres
from tests.support.server import Process, Server, run_schedviz

KEPT = "Hs3uWe5GyA1oVi0KxC7nBz2Q"  # a label's value, which shows that the search finds what is there
ANNOTATED = {"annotations": {"token": SECRET}}


def careless_pod(name, cpu):
    made = pod(name, cpu, labels={"app": KEPT})
    made["metadata"] |= ANNOTATED
    made["spec"]["containers"][0] |= {"env": [{"name": "TOKEN", "value": SECRET}], "args": [SECRET]}
    return made


def listed(*objects):
    secrets = [obj("v1", "Secret", "a", stringData={"a": SECRET}), obj("v1", "ConfigMap", "a", data={"a": SECRET})]
    return f"# {SECRET}\n{json.dumps({'kind': 'List', 'items': [*objects, *secrets]})}"


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("cluster.json", text)
    return buffer.getvalue()


def questions():
    manifests = listed(careless_pod("new", "9"))
    template = node("large", cpu="16") | {"metadata": ANNOTATED}
    groups = f"# {SECRET}\n{json.dumps({'token': SECRET, 'groups': [{'name': 'large', 'template': template}]})}"
    return [
        ("what-ifs", {"manifests": manifests}, "succeeded"),
        ("what-ifs", {"manifests": manifests, "changes": [{"action": "drain", "target": "absent"}]}, "failed"),
        ("capacity", {"manifests": manifests}, "succeeded"),
        ("scale-ups", {"manifests": manifests, "node_groups": groups}, "succeeded"),
        ("explanations", {"profile": "tuned"}, "succeeded"),
    ]


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_nothing_untrimmed_reaches_the_database_the_data_folder_a_log_or_a_backup(database, tmp_path, request):
    env = {"SCHEDVIZ_DATA_DIR": str(tmp_path / "data"), "SCHEDVIZ_SECRET_KEY": "shared", "SCHEDVIZ_LOG_LEVEL": "debug"}
    folders, export = [tmp_path], listed(node("a"), careless_pod("waiting", "9"))
    with ExitStack() as stack:
        if database == "postgresql":  # a server of its own, since all its files are read
            postgres = stack.enter_context(Postgres())
            env["SCHEDVIZ_DATABASE_URL"] = postgres.new_database()
            env["SCHEDVIZ_BROKER_URL"] = request.getfixturevalue("redis").new_database()
            folders.append(postgres.folder)
        run_schedviz("migrate", env=env, check=True)
        web = stack.enter_context(Server("web", env=env))

        def flush(stage, *processes):
            run_schedviz("backup", tmp_path / f"{stage}.backup", env=env, check=True)
            (tmp_path / f"{stage}.log").write_text("".join(process.log for process in processes))
            if database == "postgresql":
                with web.database() as connection:
                    connection.execute("CHECKPOINT")

        waiting = [web.start_import("prod", export.encode()), web.start_import("zipped", zipped(export))]
        flush("waiting", web)
        assert files_holding(SECRET, *folders) == files_holding(KEPT, *folders) == []

        worker = stack.enter_context(Process("worker", env=env))
        assert [web.wait_for_run(run)["status"] for run in waiting] == ["succeeded"] * 2
        profile = {"name": "tuned", "text": rendered_chart(SECRET), "ignore_unknown_plugins": True}
        assert web.post("/api/v1/profiles/", json=profile).status == 201
        for route, body, status in questions():
            assert web.wait_for_run(web.post(f"/api/v1/clusters/prod/{route}/", json=body))["status"] == status
        flush("done", web, worker)

        assert files_holding(SECRET, *folders) == []
        searched = {part for path in files_holding(KEPT, *folders) for part in path.parts}
        assert searched >= {"done.backup", *(("base", "pg_wal") if database == "postgresql" else ("data",))}
