"""The main job, from the installation that SCHEDVIZ_TEST_INSTALLATION names. `.ci/installs` runs this."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.server import Server

EXPORT = Path(__file__).parents[1] / "tests" / "data" / "exports" / "everything.json"
BIN = Path(os.environ["SCHEDVIZ_TEST_INSTALLATION"], "bin")


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def explained(program):
    done = subprocess.run([BIN / program, "explain", EXPORT, "--output", "json"], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    return {attempt["pod"]: attempt for attempt in json.loads(done.stdout)["attempts"]}


@pytest.mark.parametrize("program", ["schedviz", "kubectl-schedviz"])
def test_the_command_gives_the_real_schedulers_message(program):
    [pod] = [item for item in json.loads(EXPORT.read_text())["items"] if item["metadata"]["name"] == "report"]
    [condition] = pod["status"]["conditions"]
    assert explained(program)["data/report"]["message"] == condition["message"]


def test_serve_takes_an_export_through_the_worker_to_a_page():
    with Server("serve", "--data-dir", "data", "--demo", program=[BIN / "schedviz"]) as server:
        server.import_export("prod", EXPORT)
        [attempt] = server.results("/api/v1/attempts/?cluster=prod&pod=data/report")
        assert attempt["message"] == explained("schedviz")["data/report"]["message"]
        page = server.get(f"/attempts/{attempt['id']}/").data.decode()
        assert "data/report" in page
        assets = re.findall(r'"(/static/[^"#]+)', page)
        assert {server.get(asset).status for asset in assets} == {200}
        assert {server.wait_for_run(run)["status"] for run in server.results("/api/v1/runs/")} == {"succeeded"}
