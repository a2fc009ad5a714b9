"""Real schedviz processes, and a small HTTP client for them."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin

import psycopg
import urllib3

from tests.support.programs import wait_for

FINISHED = ("succeeded", "failed", "cancelled")
SCHEDVIZ = (sys.executable, "-m", "schedviz")


def run_schedviz(*arguments, env=None, **options):
    """Runs a command to its end."""
    command = [*SCHEDVIZ, *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, **(env or {})}, capture_output=True, text=True, **options)


class Process:
    """`schedviz ARGUMENTS` in the background. As a context manager it ends, with its children, on exit."""

    def __init__(self, *arguments, env=None, program=SCHEDVIZ):
        self.command = [*program, *map(str, arguments)]
        self.env = env or {}
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log)  # pytest shows it if the test failed
        self._log.close()

    def start(self):
        self._log = tempfile.NamedTemporaryFile(prefix="schedviz-log-")  # noqa: SIM115
        self.process = subprocess.Popen(
            self.command,
            env={**os.environ, **self.env},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def wait_for_log(self, pattern):
        def found():
            running = self.process.poll() is None
            match = re.search(pattern, self.log)
            assert match or running, f"{self.command} exited:\n{self.log}"
            return match

        return wait_for(found, f"{pattern!r} in the log")

    def kill(self):
        """kill -9 of the process and its children."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)


class Server(Process):
    """`schedviz serve` or `schedviz web` on a free port. `url` has no closing slash."""

    def __init__(self, *arguments, **options):
        self.headers = {}
        self._pool = urllib3.PoolManager(retries=False, timeout=120, maxsize=20)
        super().__init__(*arguments, "--port", "0", **options)

    def start(self):
        super().start()
        try:
            self.url = self.wait_for_log(r"Serving on (http://[^\s\"]+)/")[1]
        except BaseException:
            self.kill()
            raise

    @contextmanager
    def database(self):
        """A connection of one's own to the server's database."""
        if url := self.env.get("SCHEDVIZ_DATABASE_URL"):
            with psycopg.connect(url, autocommit=True) as database:
                yield database
        else:
            path = f"{self.env['SCHEDVIZ_DATA_DIR']}/schedviz.sqlite3"
            with closing(sqlite3.connect(path, timeout=60)) as database, database:
                yield database

    def request(self, method, path, headers=None, **options):
        """A urllib3 response: `status`, `headers`, `data`, `json()`. Options: `body`, `json`, `fields`."""
        url = urljoin(f"{self.url}/", path.removeprefix("/"))
        return self._pool.request(method, url, headers={**self.headers, **(headers or {})}, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def json(self, path):
        response = self.get(path)
        assert response.status == 200, response.data
        return response.json()

    def results(self, path):
        """Every result of a paged list."""
        found = []
        while path:
            page = self.json(path)
            found += page["results"]
            path = page["next"]
        return found

    def wait_for_run(self, run):
        """Takes a run or the 202 response that holds it, and returns the run once it has finished."""
        if not isinstance(run, dict):
            assert run.status == 202, run.data
            run = run.json()

        def finished():
            current = self.json(f"/api/v1/runs/{run['id']}/")
            return current if current["status"] in FINISHED else None

        return wait_for(finished, f"run {run['id']}")

    def start_import(self, cluster, export, mode=""):
        """Makes the cluster if it is new, posts the export (bytes or a Path), and returns the queued run."""
        self.post("/api/v1/clusters/", json={"name": cluster})
        body = export.read_bytes() if isinstance(export, Path) else export
        response = self.post(f"/api/v1/clusters/{cluster}/imports/?mode={mode}", body=body)
        assert response.status == 202, response.data
        return response.json()

    def import_export(self, cluster, export, mode=""):
        run = self.wait_for_run(self.start_import(cluster, export, mode))
        assert run["status"] == "succeeded", run
        return run
