"""A cluster at Kubernetes' limits: importing it, diagnosing its backlog, replaying in it and browsing it."""

import os
from pathlib import Path
from statistics import median

from benchmarks.large_export import write_export
from benchmarks.measures import command_seconds, finish, fresh_server, import_file, print_table, timed, worker_megabytes
from benchmarks.own_values import OWN_SHAPES, SIX_WAYS
from benchmarks.pages import API, page_times
from tests.support.server import Process

SMALL_FILE = Path(__file__).parents[1] / "tests/data/incidents/idle-but-fully-requested/cluster.yaml"


def report(folder, nodes, postgres):
    path, pods, pending, attempts = folder / "large.json", 30 * nodes, 2 * nodes // 5, 20 * nodes
    write_export(path, nodes, pods - pending, pending)
    with fresh_server(postgres) as server:
        importing, seconds = timed_import(server, path)
        attempt = server.json("/api/v1/attempts/?limit=1")["results"][0]
        memory = memory_over_runs(server)
        restart(server)
        cold = finish(server, server.post(f"{API}/explanations/", json={"pod": attempt["pod"]}))["seconds"]["loading"]
        restart(server)
        replay, replayed = timed(lambda: finish(server, server.post(f"/api/v1/attempts/{attempt['id']}/replay/"), 0.03))
        assert replayed["identical"]
        multiply_attempts(server, attempts)
        pages = page_times(server, attempt)
    print(f"{nodes:,} nodes and {pods:,} pods, {pending:,} of them pending, on {database_name(postgres)}\n")
    print_table(
        ["Work", "Result"],
        [
            [f"Import of {path.stat().st_size / 1e6:.0f} MB, upload included", importing],
            [
                "Causes and fixes for the pending pods, judging included",
                f"{seconds['judging'] + seconds['diagnosing']:.1f} s",
            ],
            ["Checking every workload, with fixes", f"{seconds['surveying']:.1f} s"],
            ["Cold snapshot", f"{cold:.2f} s"],
            ["Replay by a cold worker, from request to result", f"{replay:.2f} s"],
            ["Worker's memory after each further run", ", ".join(f"{size:.0f}" for size in memory) + " MB"],
            [
                f"The median of {len(pages)} pages and routes, {attempts:,} attempts stored",
                f"{median(ms for ms, _ in pages):.0f} ms",
            ],
            ["How many of them take over 100 ms", sum(ms > 100 for ms, _ in pages)],
            *([f"`{page}`", f"{ms:.0f} ms"] for rank, (ms, page) in enumerate(pages) if rank < 8 or page == "/"),
            [
                "`explain` on a small file, whole process",
                f"{min(command_seconds('explain', SMALL_FILE) for _ in range(5)):.2f} s",
            ],
        ],
    )


def report_imports(folder, nodes, postgres):
    """Exports of the same cluster in which no two pods are alike."""
    path, pods, pending, rows = folder / "unlike.json", 30 * nodes, 2 * nodes // 5, []
    for title, ways in (
        ("Stateful, indexed, daemon, configured, CI and autoscaled pods", SIX_WAYS),
        ("Only CI and autoscaled pods, each with a shape of its own", OWN_SHAPES),
    ):
        write_export(path, nodes, pods - pending, pending, ways)
        with fresh_server(postgres) as server:
            importing, seconds = timed_import(server, path)
        parts = (f"{seconds[part]:.1f} s" for part in ("reading", "recording", "loading"))
        rows.append([title, f"{path.stat().st_size / 1e6:.0f} MB", importing, *parts])
    print(f"{nodes:,} nodes and {pods:,} pods, no two alike, on {database_name(postgres)}\n")
    print_table(["Export", "Size", "Import, upload included", "Reading", "Storing", "Then a cold snapshot"], rows)


def timed_import(server, path):
    """Its time without explaining the pending pods, beside the worker's peak memory; and the seconds of each part."""
    os.sync()  # or the import would wait for the disk to take in this file too
    wall, imported = timed(lambda: import_file(server, "large", path))
    seconds = imported["seconds"]
    explaining = sum(seconds[part] for part in ("loading", "judging", "diagnosing", "storing", "surveying"))
    return f"{wall - explaining:.1f} s, {worker_megabytes(server, 'VmHWM'):.0f} MB", seconds


def database_name(postgres):
    return "PostgreSQL" if postgres else "SQLite"


def report_workers(folder, nodes):
    """The same explanation run with one worker and with two, on PostgreSQL and Redis."""
    path = folder / "workers.json"
    write_export(path, nodes, 4 * nodes, 2 * nodes // 5)
    with fresh_server(postgres=True) as server:
        import_file(server, "large", path)
        one, _ = timed(lambda: finish(server, server.post(f"{API}/explanations/", json={})))
        second = Process("worker", env=server.env)
        try:
            two = [timed(lambda: finish(server, server.post(f"{API}/explanations/", json={})))[0] for _ in range(2)][-1]
        finally:
            second.kill()
    print(f"Explaining {2 * nodes // 5:,} pods on {nodes:,} nodes: {one:.1f} s with one worker, {two:.1f} s with two\n")


def restart(server):
    server.terminate()
    server.start()
    server.post("/api/v1/clusters/", json={"name": "small"})
    finish(server, server.post("/api/v1/clusters/small/imports/", body=SMALL_FILE.read_bytes()))  # the worker is up


def multiply_attempts(server, wanted):
    """Copies the stored attempts' rows, which is quicker than explaining the backlog fifty times."""
    with server.database() as database:
        table = "scheduling_storedattempt"
        described = database.execute(f"SELECT * FROM {table} LIMIT 0").description
        columns = ", ".join(f'"{column[0]}"' for column in described if column[0] != "id")
        while (missing := wanted - database.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]) > 0:
            database.execute(f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {table} LIMIT {missing}")
        if "SCHEDVIZ_DATABASE_URL" in server.env:
            database.execute("VACUUM ANALYZE")  # as autovacuum would have, had they come over hours


def memory_over_runs(server):
    sizes = []
    for seed in range(1, 5):
        finish(server, server.post(f"{API}/explanations/", json={"seed": seed}))
        sizes.append(worker_megabytes(server, "VmRSS"))
    return sizes
