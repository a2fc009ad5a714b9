import json
import shutil
from functools import cache
from importlib.metadata import version

import pytest

from tests.engine.manifests import node
from tests.runtime.released import (
    DATA,
    ONLY_ASKED_AUDITS,
    RELEASES,
    stored_answers,
    stored_results,
    stored_risks,
    stored_workloads,
    unpack,
)
from tests.support import wait_for
from tests.support.server import Server, run_schedviz

READERS = {"answers": stored_answers, "results": stored_results, "workloads": stored_workloads, "risks": stored_risks}


def restore(release, folder):
    run_schedviz("restore", release / "schedviz.backup", "--data-dir", folder, check=True)


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    """Puts a release's data into a folder, migrated. Each release is migrated once."""

    @cache
    def migrated(release):
        unpack(release, folder := tmp_path_factory.mktemp(release.name))
        run_schedviz("migrate", "--data-dir", folder, check=True)
        return folder

    return lambda release, folder: shutil.copytree(migrated(release), folder, dirs_exist_ok=True)


def test_this_release_has_left_a_data_folder():
    assert (RELEASES / version("schedviz")).is_dir(), "run: python -m tests.runtime.released"


@pytest.mark.parametrize("load", ["folder", "backup"])
@pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda release: release.name)
def test_what_a_release_stored_still_opens_and_replays_the_same(release, load, tmp_path, upgrade):
    (upgrade if load == "folder" else restore)(release, tmp_path)
    stored = {path.stem: json.loads(path.read_text()) for path in release.glob("*.json")}
    with Server(
        "serve", "--data-dir", tmp_path, env=ONLY_ASKED_AUDITS | {"SCHEDVIZ_MAX_QUEUED_RUNS": "1000"}
    ) as server:
        assert {name: READERS[name](server) for name in stored} == stored
        for run in server.results("/api/v1/runs/") if load == "folder" else ():
            page = server.get(f"/runs/{run['id']}/")
            while page.status == 302:
                page = server.get(page.headers["Location"])
            assert page.status == 200, run["kind"]
        for started in [server.post(f"/api/v1/attempts/{attempt}/replay/") for attempt in stored["answers"]]:
            run = server.wait_for_run(started)
            assert (run["error"], run["result"]["identical"]) == (None, True), run


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda release: release.name)
def test_what_a_release_stored_names_no_other_namespace_to_a_limited_viewer(release, tmp_path, upgrade):
    upgrade(release, tmp_path)
    env = {"SCHEDVIZ_DATA_DIR": str(tmp_path), "SCHEDVIZ_AUTH": "proxy", "SCHEDVIZ_TRUSTED_PROXIES": "127.0.0.1"}
    with Server("serve", env=env) as server:
        with server.database() as database:
            grant = "INSERT INTO scheduling_grant (holder, name, role, namespaces) VALUES ('user', 'v', 'viewer', ?)"
            database.execute(grant, ['["data"]'])
            others = database.execute("SELECT namespace || '/' || name FROM scheduling_podversion").fetchall()
        server.headers["X-Forwarded-User"] = "v"
        ids = [attempt["id"] for attempt in server.results("/api/v1/attempts/")]
        forms = ("/api/v1/attempts/{}/", "/api/v1/attempts/{}/nodes/", "/attempts/{}/", "/attempts/{}/?format=md")
        shown = " ".join(server.get(form.format(id_)).data.decode() for id_ in ids for form in forms)

    assert "(hidden)" in shown
    assert [key for (key,) in others if key in shown and not key.startswith("data/")] == []


def test_a_cluster_that_was_stored_without_a_survey_gets_one(tmp_path, upgrade):
    upgrade(RELEASES / "0.2.0", tmp_path)
    with Server("serve", "--data-dir", tmp_path) as server:
        assert wait_for(lambda: server.results("/api/v1/clusters/prod/workloads/"), "a survey")


@pytest.mark.parametrize("release", ["0.2.0", "0.4.0"])
def test_no_plan_is_made_on_an_import_that_lost_what_keeps_a_node(release, tmp_path, upgrade):
    upgrade(RELEASES / release, tmp_path)
    same_export = DATA / "conformance" / "1.34" / "preemption-1" / "cluster.json.gz"
    with Server("serve", "--data-dir", tmp_path) as server:

        def plan(**moment):
            return server.post("/api/v1/clusters/prod/scale-downs/", json={"max_moves": 0, **moment})

        assert (plan().status, "import a whole export again" in plan().json()["detail"]) == (400, True)
        server.import_export("prod", json.dumps(node("extra")).encode(), "merge")
        assert plan().status == 400
        server.import_export("prod", same_export, "replace")
        assert (plan().status, plan(revision=2).status) == (202, 400)
