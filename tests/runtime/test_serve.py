"""`schedviz serve` as a process: how it starts, supervises and stops."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.runtime.exports import export
from tests.runtime.processes import children, has_exited
from tests.storage.exports import everything, pods_in_phase
from tests.support import wait_for
from tests.support.server import Server, run_schedviz

pytestmark = pytest.mark.one_backend


@pytest.fixture(scope="module")
def server(start_server):
    return start_server(env={"SCHEDVIZ_PUBLIC_URL": "/tools/schedviz", "SCHEDVIZ_LOG_FORMAT": "json"})


def test_under_a_sub_path_every_link_keeps_the_prefix(server):
    assert server.url.endswith("/tools/schedviz")
    server.import_export("links", export(nodes=2, pending=2))
    page = server.json("/api/v1/attempts/?cluster=links&limit=1")
    assert page["next"].startswith(f"{server.url}/api/v1/attempts/")
    for path in ("/", f"/attempts/{page['results'][0]['id']}/"):
        response = server.get(path, redirect=True, retries=2)
        links = re.findall(r'(?:href|src|action|hx-get)="(/[^"]*)"', response.data.decode())
        assert links
        assert [link for link in links if not link.startswith("/tools/schedviz/")] == []
        for link in {link for link in links if "/static/" in link}:
            assert server.get(link.removeprefix("/tools/schedviz")).status == 200


def test_a_proxy_may_strip_the_sub_path(server):
    assert server.get(server.url.removesuffix("/tools/schedviz") + "/api/v1/runs/").status == 200


def test_logs_can_be_json(server):
    run = server.import_export("logs", export(nodes=1, pending=1))
    server.wait_for_log(f'"run": {run["id"]}')
    for line in server.log.splitlines():
        assert json.loads(line).keys() >= {"time", "level", "logger", "message"}


def test_what_is_stored_is_private_and_holds_no_environment_value(server):
    server.import_export("private", export(nodes=1, pending=1))
    files = [path for path in Path(server.env["SCHEDVIZ_DATA_DIR"]).rglob("*") if path.suffix != ".msg"]
    assert [path.name for path in files if path.stat().st_mode & 0o077] == []
    assert [path.name for path in files if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_an_empty_message_does_not_stop_the_worker(server):
    server.import_export("before", export(nodes=1, pending=1))
    workers = children(server)
    folder = Path(server.env["SCHEDVIZ_DATA_DIR"], "broker")
    folder.mkdir(exist_ok=True)
    (folder / f"0_{os.getpid()}.schedviz.msg").touch()
    server.import_export("after", export(nodes=1, pending=1))
    assert children(server) == workers


def test_a_second_serve_on_the_same_folder_or_port_is_refused(server, tmp_path):
    same_folder = run_schedviz("serve", "--port", 0, env=server.env)
    assert (same_folder.returncode, "another `schedviz serve`" in same_folder.stderr) == (2, True)
    port = re.search(r":(\d+)", server.url)[1]
    same_port = run_schedviz("serve", "--port", port, "--data-dir", tmp_path)
    assert same_port.returncode == 2
    assert same_port.stderr.startswith(f"schedviz: cannot listen on 127.0.0.1 port {port}: Address already in use")


def test_a_worker_asks_for_a_migration_first(tmp_path):
    done = run_schedviz("worker", "--data-dir", tmp_path, stdin=subprocess.DEVNULL)
    assert (done.returncode, "Run `schedviz migrate` first" in done.stderr) == (2, True)


def test_a_missing_import_is_refused_before_serving(tmp_path):
    done = run_schedviz("serve", "--port", 0, "--data-dir", tmp_path, "--import", tmp_path / "absent.json")
    assert (done.returncode, "absent.json" in done.stderr, "Serving" in done.stderr) == (2, True, False)


def test_with_redis_it_imports_at_the_start_and_its_worker_dies_with_it(tmp_path, redis):
    (tmp_path / "cluster.json").write_bytes(export(nodes=2, pending=2))
    flags = ("--data-dir", tmp_path / "data", "--import", tmp_path / "cluster.json", "--cluster", "prod")
    with Server("serve", *flags, env={"SCHEDVIZ_BROKER_URL": redis.new_database()}) as server:
        [run] = server.results("/api/v1/runs/")
        assert server.wait_for_run(run)["status"] == "succeeded"
        outcomes = {attempt["pod"]: attempt["outcome"] for attempt in server.results("/api/v1/attempts/?cluster=prod")}
        assert outcomes == {"shop/pod-0": "scheduled", "shop/pod-1": "unschedulable"}
        assert not (tmp_path / "data" / "broker").exists()
        [worker] = children(server)
        server.process.send_signal(signal.SIGKILL)
        wait_for(lambda: has_exited(worker), "the worker to exit")


def test_a_missing_kubeconfig_is_refused_before_serving(tmp_path):
    done = run_schedviz("serve", "--port", 0, "--data-dir", tmp_path, "--watch", "--kubeconfig", tmp_path / "absent")
    assert (done.returncode, "absent" in done.stderr, "Serving" in done.stderr) == (2, True, False)


def test_a_doubtful_import_flag_is_refused_in_the_log_until_a_mode_is_given(start_server, tmp_path):
    whole, pending = tmp_path / "whole.json", tmp_path / "pending.json"
    whole.write_text(json.dumps(everything()))
    pending.write_text(json.dumps(pods_in_phase("Pending")))
    ends = []
    for flags in ([whole], [pending], [pending, "--import-mode", "merge"]):
        with Server("serve", "--data-dir", str(tmp_path / "data"), "--import", *map(str, flags)) as server:
            run = server.wait_for_run(server.results("/api/v1/runs/")[0])
            ends.append(run["status"])
            if run["error"]:
                server.wait_for_log("--import-mode for serve.: merge, to add and update")
    assert ends == ["succeeded", "failed", "succeeded"]


def test_a_new_server_answers_many_first_queries_at_once(start_server):
    server = start_server()
    paths = ["/api/v1/schema/", *(f"/api/v1/{route}/?limit=1" for route in ("clusters", "attempts", "runs") * 3)]
    with ThreadPoolExecutor(len(paths)) as pool:
        assert [answer.status for answer in pool.map(server.get, paths)] == [200] * len(paths)
