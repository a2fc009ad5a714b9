"""Measures schedviz, and the real kube-scheduler beside it. Prints Markdown tables. Run it on an idle machine."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import attempts, audit, growth, large_cluster, long_runs, plans
from tests.lab.controlplane import DEFAULT_VERSION, install

PARTS = (
    "attempts",
    "large",
    "imports",
    "long",
    "growth",
    "workers",
    "watching",
    "history",
    "root-causes",
    "audit",
    "plans",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--nodes", nargs="+", type=int, default=[5000, 500], help="the other sizes follow from it")
    parser.add_argument("--no-peer", action="store_true", help="do not time kube-scheduler")
    parser.add_argument("--postgres", action="store_true", help="run `large` and `imports` on PostgreSQL and Redis")
    args = parser.parse_args()
    if "attempts" in args.parts and not args.no_peer:
        install(DEFAULT_VERSION)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, kube-scheduler {DEFAULT_VERSION}\n", flush=True)
    for nodes in args.nodes:
        with tempfile.TemporaryDirectory() as folder:
            if "attempts" in args.parts:
                attempts.report(Path(folder), nodes, not args.no_peer)
            if "large" in args.parts:
                large_cluster.report(Path(folder), nodes, args.postgres)
            if "imports" in args.parts:
                large_cluster.report_imports(Path(folder), nodes, args.postgres)
            if "long" in args.parts:
                long_runs.report(Path(folder), nodes)
            if "growth" in args.parts:
                growth.report(Path(folder), nodes)
            if "audit" in args.parts:
                audit.report(Path(folder), nodes)
            if "plans" in args.parts:
                plans.report(Path(folder), nodes)
            if "workers" in args.parts:
                large_cluster.report_workers(Path(folder), nodes)
            if "watching" in args.parts:
                sizes = ["--nodes", str(nodes), "--pods", str(30 * nodes), "--arrivals", str(min(6 * nodes, 3000))]
                subprocess.run([sys.executable, "-m", "benchmarks.watching", *sizes], check=True)
            if "history" in args.parts and nodes == args.nodes[0]:
                for jobs in ("0", "1"):
                    sizes = ["--nodes", str(nodes // 5), "--pods", str(6 * nodes // 5), "--history", str(200 * nodes)]
                    subprocess.run([sys.executable, "-m", "benchmarks.history", *sizes, "--jobs", jobs], check=True)
            if "root-causes" in args.parts:
                subprocess.run([sys.executable, "-m", "benchmarks.root_causes", "--nodes", str(nodes)], check=True)


main()
