"""Clients use the pages and the API of one `schedviz serve`, on loopback, while large imports run.

python -m benchmarks.load [--clients 20] [--seconds 60] [--pods 150000] [--postgres]
"""

import argparse
import itertools
import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import urllib3

from benchmarks.measures import fresh_server
from tests.runtime.exports import export
from tests.support.server import FINISHED


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clients", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--pods", type=int, default=150_000)
    parser.add_argument("--postgres", action="store_true", help="on PostgreSQL and Redis")
    args = parser.parse_args()
    exports = [export(args.pods // 30, 200, args.pods, prefix) for prefix in "ab"]
    with fresh_server(args.postgres) as server:
        server.import_export("load", export(nodes=200, pending=100, placed=2000))
        paths = paths_of(server)
        deadline = time.monotonic() + args.seconds
        with ThreadPoolExecutor(args.clients + 1) as pool:
            importing = pool.submit(keep_importing, server, exports, deadline)
            clients = [pool.submit(browse, server, paths[n:] + paths[:n], deadline) for n in range(args.clients)]
            samples = [sample for client in clients for sample in client.result()]
            imports = importing.result()
        print(server.log)
    return report(samples, imports, args.seconds)


def paths_of(server):
    attempt = server.json("/api/v1/attempts/?outcome=unschedulable&limit=1")["results"][0]["id"]
    pages = ["/clusters/load/", "/clusters/load/pods/", "/clusters/load/nodes/", f"/attempts/{attempt}/"]
    routes = ["attempts/", f"attempts/{attempt}/", f"attempts/{attempt}/nodes/", "clusters/load/pods/", "runs/"]
    return [*pages, *(f"/api/v1/{route}" for route in routes), "/readyz", "/metrics"]


def keep_importing(server, exports, deadline):
    """Each import replaces every pod of the cluster that the clients are reading. Returns their states and times."""
    imports = []
    for body in itertools.cycle(exports):
        started = time.monotonic()
        if started > deadline:
            break
        run = server.start_import("load", body)
        while run["status"] not in FINISHED and time.monotonic() < deadline + 600:
            time.sleep(0.5)
            run = server.json(f"/api/v1/runs/{run['id']}/")
        imports.append((run["status"], time.monotonic() - started))
    return imports


def browse(server, paths, deadline):
    samples = []
    for path in itertools.cycle(paths):
        started = time.monotonic()
        if started > deadline:
            break
        try:
            status = server.get(path).status
        except urllib3.exceptions.HTTPError as error:
            status = type(error).__name__
        samples.append((path, status, time.monotonic() - started))
    return samples


def report(samples, imports, seconds):
    for path in [*dict.fromkeys(path for path, _, _ in samples), "all"]:
        times = [1000 * took for seen, _, took in samples if path in (seen, "all")]
        median, tail = statistics.median(times), sorted(times)[int(0.95 * len(times))]
        print(
            f"{path:36} {len(times):6} requests  median {median:5.0f} ms  95% {tail:5.0f} ms  most {max(times):5.0f} ms"
        )
    errors = Counter((path, status) for path, status, _ in samples if status != 200)
    print(f"{len(samples) / seconds:.0f} requests a second, {errors.total()} errors", dict(errors) or "")
    print("imports:", ", ".join(f"{status} in {took:.0f} s" for status, took in imports))
    return int(bool(errors) or any(status != "succeeded" for status, _ in imports))


if __name__ == "__main__":
    sys.exit(main())
