"""Measuring real schedviz processes from outside. Memory is read from /proc, so this needs Linux."""

import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.backends import Postgres, Redis
from tests.support.server import FINISHED, SCHEDVIZ, Server


@contextmanager
def fresh_server(postgres=False):
    """On SQLite and the embedded broker, or on PostgreSQL and Redis."""
    with ExitStack() as stack:
        env = {"SCHEDVIZ_DATA_DIR": stack.enter_context(tempfile.TemporaryDirectory())}
        if postgres:
            env["SCHEDVIZ_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
            env["SCHEDVIZ_BROKER_URL"] = stack.enter_context(Redis()).new_database()
        server = Server("serve", env=env)
        stack.callback(server.kill)
        yield server


def finish(server, response, pause=0.25):
    """The run that a request started, once it has succeeded. Polling is slow, as it takes processor time."""
    assert response.status == 202, response.data
    while (run := server.json(f"/api/v1/runs/{response.json()['id']}/"))["status"] not in FINISHED:
        time.sleep(pause)
    assert run["status"] == "succeeded", run
    return run["result"]


def import_file(server, cluster, path):
    server.post("/api/v1/clusters/", json={"name": cluster, "kube_version": "1.34.3"})
    with path.open("rb") as file:
        body = iter(lambda: file.read(1 << 20), b"")  # given the file, urllib3 would spend a second on 16 KB writes
        headers = {"Content-Length": str(path.stat().st_size), "Content-Type": "application/json"}
        return finish(server, server.post(f"/api/v1/clusters/{cluster}/imports/", body=body, headers=headers))


def worker_megabytes(server, field):
    """VmHWM is the peak, and VmRSS the present."""
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    children = [Path("/proc", pid) for task in tasks for pid in task.read_text().split()]
    (worker,) = (child for child in children if "worker" in (child / "cmdline").read_text())
    return int(re.search(rf"{field}:\s+(\d+)", (worker / "status").read_text())[1]) * 1024 / 1e6


def timed(action):
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def command_seconds(*arguments):
    command = [*SCHEDVIZ, *map(str, arguments)]
    seconds, done = timed(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE))
    assert done.returncode in (0, 1), done.stderr
    return seconds


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)
