"""The questions that take longest in a cluster at Kubernetes' limits, from request to result."""

from benchmarks.large_export import write_export
from benchmarks.measures import finish, fresh_server, import_file, print_table, timed, worker_megabytes
from benchmarks.pages import API, NODE, arrivals


def report(folder, nodes):
    path, pods, pending = folder / "large.json", 30 * nodes, 2 * nodes // 5
    write_export(path, nodes, pods - pending, pending)
    with fresh_server() as server:

        def row(title, route, **asked):
            seconds, result = timed(lambda: finish(server, server.post(route, json=asked), 0.1))
            return [title.format_map(result), f"{seconds:.1f} s"]

        import_file(server, "large", path)
        attempt = f"/api/v1/attempts/{server.json('/api/v1/attempts/?limit=1')['results'][0]['id']}"
        finish(server, server.post(f"{API}/imports/", body=arrivals(50)))
        rows = [
            row("A what-if that drains a node", f"{API}/what-ifs/", changes=[{"action": "drain", "target": NODE}]),
            row("A window of history with 50 arrivals", f"{API}/replays/"),
            row("A state file of {objects:,} objects", f"{attempt}/state/"),
            row("The same, anonymized", f"{attempt}/state/", anonymize=True),
            row("A scale-up plan of {totals[nodes]:,} nodes", f"{API}/scale-ups/"),
            ["The worker's peak memory", f"{worker_megabytes(server, 'VmHWM'):.0f} MB"],
        ]
    print(f"{nodes:,} nodes and {pods:,} pods, {pending:,} of them pending and no two of those alike\n")
    print_table(["Work", "Result"], rows)
