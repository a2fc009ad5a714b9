"""Real processes, killed and starved in the middle of an import. Accepted work is done once, or fails clearly."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import psycopg
import pytest

from tests.runtime.exports import export
from tests.runtime.processes import children, has_exited
from tests.support import wait_for
from tests.support.backends import Postgres, Redis
from tests.support.server import Process, Server, run_schedviz

NODES, PENDING, PLACED = 100, 150, 10_000
EXPORT = export(NODES, PENDING, PLACED)


def pod_names(server, cluster):
    """Every pod row that a reader of the database can see, whatever its revision."""
    rows = "scheduling_podversion pod JOIN scheduling_cluster owner ON owner.id = pod.cluster_id"
    with server.database() as database:
        return [name for (name,) in database.execute(f"SELECT pod.name FROM {rows} WHERE owner.name = '{cluster}'")]


def is_writing(server):
    with server.database() as database:
        if isinstance(database, psycopg.Connection):
            locks = "pg_locks WHERE relation = 'scheduling_podversion'::regclass AND mode = 'RowExclusiveLock'"
            return database.execute(f"SELECT 1 FROM {locks}").fetchone() is not None
        try:
            database.executescript("PRAGMA busy_timeout = 0; BEGIN IMMEDIATE; ROLLBACK")
        except sqlite3.OperationalError:
            return True
        return False


def is_waiting_for_a_lock(server):
    with server.database() as database:
        return database.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone() is not None


def run_of(server, run):
    return server.json(f"/api/v1/runs/{run['id']}/")


def assert_done_once(server, cluster, run):
    run = server.wait_for_run(run)
    assert (run["status"], run["error"]) == ("succeeded", None)
    assert server.json(f"/api/v1/clusters/{cluster}/")["revision"] == 1
    assert len(pod_names(server, cluster)) == PENDING + PLACED
    attempted = [attempt["pod"] for attempt in server.results(f"/api/v1/attempts/?cluster={cluster}&limit=1000")]
    assert sorted(attempted) == sorted(f"shop/pod-{number}" for number in range(PENDING))


def freeze_in_import(server, worker, cluster, stored=False):
    """Starts an import, and stops the worker while it writes the pods, or after it has stored them.

    The worker moves only a moment at a time, so that the fault is sure to come before the end.
    """
    run, moments_writing = server.start_import(cluster, EXPORT), 0
    while True:
        worker.suspend()
        if stored:
            reached = bool(pod_names(server, cluster))
        else:  # SQLite does not say what is being written, but a heartbeat is over sooner
            moments_writing = moments_writing + 1 if is_writing(server) else 0
            reached = moments_writing == 2
        if reached:
            assert run_of(server, run)["status"] in ("queued", "running")
            assert len(pod_names(server, cluster)) in (0, PENDING + PLACED)
            return run
        with server.database() as database:
            ended = database.execute(f"SELECT finished_at FROM scheduling_run WHERE id = {run['id']}").fetchone()[0]
        worker.resume()
        assert not ended, "the import ended before it could be interrupted"
        time.sleep(0.01)


class TestServe:
    def test_after_kill_9_of_the_worker_a_new_one_finishes(self, server):
        [worker] = children(server)
        run = freeze_in_import(server, worker, "killed-worker")
        worker.kill()
        assert_done_once(server, "killed-worker", run)

    def test_after_kill_9_of_everything_the_next_serve_finishes(self, server):
        run = freeze_in_import(server, *children(server), "killed-serve", stored=True)
        server.kill()
        server.start()
        assert_done_once(server, "killed-serve", run)

    def test_sigterm_stops_everything_cleanly_and_loses_nothing(self, server):
        [worker] = children(server)
        run = freeze_in_import(server, worker, "terminated")
        worker.terminate()
        server.process.terminate()
        worker.resume()
        assert server.process.wait(60) == 0
        assert has_exited(worker)
        assert "Traceback" not in server.log
        assert "Warm shutdown" not in server.log
        server.start()
        assert_done_once(server, "terminated", run)
        assert "Requeued" not in server.log  # the worker gave the run back itself

    @pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
    def test_on_a_full_disk_an_import_fails_clearly_and_stores_nothing(self, tmp_path):
        with Server("serve", env={"SCHEDVIZ_DATA_DIR": str(tmp_path)}) as server:
            server.import_export("full", export(nodes=1, pending=1))
            before = pod_names(server, "full")
            with no_room(server.process.pid, 100_000):
                refused = server.post("/api/v1/clusters/full/imports/", body=EXPORT[:400_000])
            assert (refused.status, "disk is full" in refused.json()["detail"]) == (503, True)

            log_size = (tmp_path / "schedviz.sqlite3-wal").stat().st_size
            with no_room(children(server)[0].pid, log_size + 200_000):
                run = server.wait_for_run(server.start_import("full", EXPORT))
            assert (run["status"], "disk is full" in run["error"]) == ("failed", True)
            assert pod_names(server, "full") == before
            assert list(tmp_path.glob("uploads/*")) == []
            assert_done_once(server, "roomy", server.start_import("roomy", EXPORT))


@contextmanager
def no_room(pid, size):
    """Writes past that size fail, as on a full disk. Unlike a small file system, this needs no privileges."""
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


class Team:
    """One web process and two workers, which share nothing but PostgreSQL and Redis."""

    def __init__(self, stack, folders):
        self.postgres, self.redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
        self.env = {
            "SCHEDVIZ_DATABASE_URL": self.postgres.new_database(),
            "SCHEDVIZ_BROKER_URL": self.redis.new_database(),
            "SCHEDVIZ_WORKER_TIMEOUT_SECONDS": "3",
            "SCHEDVIZ_SECRET_KEY": "the same on every machine",
        }
        with ThreadPoolExecutor() as pool:  # as when several pods start together
            migrations = list(pool.map(lambda _: run_schedviz("migrate", env=self.env), range(2)))
        assert [done.returncode for done in migrations] == [0, 0], migrations
        self.workers = [
            stack.enter_context(Process("worker", "--data-dir", folders.mktemp("worker"), env=self.env))
            for _ in range(2)
        ]
        self.web = stack.enter_context(Server("web", "--data-dir", folders.mktemp("web"), env=self.env))

    @contextmanager
    def frozen_in_import(self, cluster):
        """The first worker is stopped inside an import. Both go on when the block ends."""
        first, second = (psutil.Process(worker.process.pid) for worker in self.workers)
        wait_for(lambda: not self.web.results("/api/v1/runs/?status=running"), "the workers to be idle")
        second.suspend()
        try:
            yield freeze_in_import(self.web, first, cluster)
        finally:
            for worker in self.workers:
                worker.process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with ExitStack() as stack:
        yield Team(stack, tmp_path_factory)


class TestTeam:
    def test_two_imports_into_one_cluster_at_once_do_not_mix(self, team):
        team.web.post("/api/v1/clusters/", json={"name": "both"})
        exports = [export(nodes=5, pending=4, placed=500, prefix=prefix) for prefix in "ab"]
        with ThreadPoolExecutor() as pool:
            started = list(pool.map(lambda body: team.web.start_import("both", body, "replace"), exports))
        assert [team.web.wait_for_run(run)["status"] for run in started] == ["succeeded"] * 2
        assert team.web.json("/api/v1/clusters/both/")["revision"] == 2
        current = team.web.results("/api/v1/clusters/both/pods/?limit=1000")
        assert [pod["name"][0] for pod in current] in (["a"] * 504, ["b"] * 504)
        assert len(team.web.results("/api/v1/attempts/?cluster=both")) == 8

    def test_messages_delivered_again_do_no_work_again(self, team):
        with team.frozen_in_import("twice") as run:
            wake = "from schedviz.celery import app; [app.send_task('schedviz.work') for _ in range(20)]"
            variables = {**os.environ, **team.env, "DJANGO_SETTINGS_MODULE": "schedviz.settings"}
            subprocess.run([sys.executable, "-c", wake], env=variables, check=True)
        assert_done_once(team.web, "twice", run)

    def test_a_running_import_can_be_cancelled(self, team):
        with team.frozen_in_import("cancelled") as run, ThreadPoolExecutor() as pool:
            cancelling = pool.submit(team.web.post, f"/api/v1/runs/{run['id']}/cancel/")
            # The worker may hold the row. It must not go on any sooner, or it could finish first.
            wait_for(lambda: cancelling.done() or is_waiting_for_a_lock(team.web), "the request to reach the run")
            team.workers[0].process.send_signal(signal.SIGCONT)
            assert cancelling.result().json()["status"] == "cancelled"
        stored = len(pod_names(team.web, "cancelled"))
        team.web.import_export("after-cancelling", export(nodes=1, pending=1))
        assert run_of(team.web, run)["status"] == "cancelled"
        assert len(pod_names(team.web, "cancelled")) == stored in (0, PENDING + PLACED)

    def test_when_redis_comes_back_empty_nothing_is_lost(self, team):
        with team.frozen_in_import("redis") as run:
            team.redis.stop()
            ready = team.web.get("/readyz")
            assert (ready.status, ready.data) == (503, b"[+]database ok\n[-]broker failed\n")
            meanwhile = team.web.start_import("meanwhile", export(nodes=1, pending=1))
            team.redis.start()
        assert_done_once(team.web, "redis", run)
        assert team.web.wait_for_run(meanwhile)["status"] == "succeeded"
        assert team.web.get("/readyz").status == 200

    def test_when_postgresql_restarts_the_work_goes_on(self, team):
        with team.frozen_in_import("postgres") as run:
            team.postgres.stop("immediate")
        ready, refused = team.web.get("/readyz"), team.web.get("/api/v1/runs/")
        assert (ready.status, ready.data) == (503, b"[-]database failed\n[+]broker ok\n")
        assert (refused.status, refused.json()["detail"]) == (503, "The database is not available. Try again shortly.")
        assert team.web.get("/healthz").status == 200
        team.postgres.start()
        assert_done_once(team.web, "postgres", run)

    def test_after_kill_9_of_a_worker_the_other_finishes(self, team):
        with team.frozen_in_import("killed") as run:
            team.workers[0].kill()
        assert_done_once(team.web, "killed", run)
        team.workers[0].start()

    def test_sigterm_stops_each_process_cleanly(self, team):
        processes = [team.web, *team.workers]
        for worker in team.workers:
            worker.wait_for_log("Worker ready")
        assert [process.terminate() for process in processes] == [0, 0, 0]
        for process in processes:
            process.start()
