"""Real PostgreSQL and Redis servers, on free loopback ports."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from tests.support.programs import free_port, require, wait_for

ON_POSTGRES = os.environ.get("SCHEDVIZ_TEST_BACKEND") == "postgres"


class Postgres:
    def __enter__(self):
        initdb = require("initdb")
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="schedviz-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(initdb, "--username=schedviz", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "data")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self._run(require("pg_ctl"), "start", "--wait", "--pgdata=data", "--log=log", f"--options={options}")

    def stop(self, mode="fast"):
        if (self.folder / "data" / "postmaster.pid").exists():
            self._run(require("pg_ctl"), "stop", "--wait", "--pgdata=data", f"--mode={mode}")

    def new_database(self, like=""):
        """The URL of a new database: an empty one, or a copy of the one at that URL."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2] or 'template1'}")
        return self._url(name)

    def _url(self, name):
        return f"postgres://schedviz@127.0.0.1:{self.port}/{name}"

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


class Redis:
    """It saves nothing, so `stop` and `start` bring it back empty."""

    def __enter__(self):
        self.port = free_port()
        self._databases = 0
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--databases", "1000"]
        self._process = subprocess.Popen([require("redis-server"), *options], stdout=subprocess.DEVNULL)
        wait_for(self._answers, "Redis")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def new_database(self):
        self._databases += 1
        return f"redis://127.0.0.1:{self.port}/{self._databases}"

    def _answers(self):
        try:
            with redis.Redis("127.0.0.1", self.port, retry=None) as client:
                return client.ping()
        except redis.ConnectionError:
            return False
