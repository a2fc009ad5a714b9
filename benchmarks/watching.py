"""How many pod changes a second the watcher absorbs, with each binding explained and stored.

python -m benchmarks.watching [--nodes 5000] [--pods 150000] [--arrivals 3000]

A stand-in for the API server hands out prepared JSON as fast as it is read. All that follows is the real thing:
decoding, trimming, ordering, the engine and the database (SQLite, or $SCHEDVIZ_DATABASE_URL). Each arrival is four
changes (created, bound, running, and an old pod deleted) and a Scheduled event.
"""

import argparse
import json
import random
import secrets
import sys
import tempfile
import threading
import time
from contextlib import contextmanager

import msgspec

from schedviz import startup

WORKLOADS = 300
CREATED = "2025-01-01T00:00:00Z"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=150_000, help="that run already")
    parser.add_argument("--arrivals", type=int, default=3000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        startup.load_django(argparse.Namespace(data_dir=folder))
        startup.migrate()
        print(json.dumps(measure(args.nodes, args.pods, args.arrivals), indent=2))


def measure(nodes, pods, arrivals):
    from scheduling.models import Cluster, StoredAttempt, Watch
    from scheduling.services import clusters
    from scheduling.services.archive import select
    from scheduling.services.watching import agreement_of
    from scheduling.services.watching.watcher import watch_cluster

    server, stop = PreparedServer(nodes, pods, arrivals), threading.Event()
    cluster = clusters.ensure(f"benchmark-{secrets.token_hex(4)}")
    watcher = threading.Thread(target=watch_cluster, args=(cluster.name, server, stop), daemon=True)

    def wait_until(condition):
        while not condition():
            if not watcher.is_alive():
                sys.exit("the watcher stopped")
            time.sleep(0.1)
        return time.monotonic(), time.process_time()

    started, started_cpu = time.monotonic(), time.process_time()
    watcher.start()
    listed, listed_cpu = wait_until(Watch.objects.filter(cluster=cluster, reported_state="following").exists)
    server.go.set()
    last = StoredAttempt.objects.filter(cluster=cluster, namespace="default", name=f"new-{arrivals - 1}")
    ended, ended_cpu = wait_until(last.filter(origin="observed").exists)
    stop.set()
    watcher.join()
    explained = len(
        list(select(StoredAttempt, Cluster.objects.get(id=cluster.id)).with_value(origin="observed").rows())
    )
    if explained != arrivals:
        sys.exit(f"{explained} of {arrivals} bindings were explained")
    return {
        "nodes": nodes,
        "pods": pods,
        "first list, seconds": round(listed - started, 1),
        "first list, CPU seconds": round(listed_cpu - started_cpu, 1),
        "changes": len(server.lines["pods"]),
        "bindings explained": explained,
        "disagreeing": agreement_of(Cluster.objects.get(id=cluster.id)).disagrees,
        "changes a second": round(len(server.lines["pods"]) / (ended - listed)),
        "changes a CPU second": round(len(server.lines["pods"]) / (ended_cpu - listed_cpu)),
    }


class PreparedServer:
    """Has the methods of ApiServer."""

    url = "prepared"

    def __init__(self, nodes, pods, arrivals):
        self.go, self._closed = threading.Event(), threading.Event()

        def old_pod(number):
            return pod(f"old-{number}", number, f"node-{number % nodes}", "Running")

        lists = {"nodes": (nodes, node), "pods": (pods, old_pod), "replicasets": (WORKLOADS, replica_set)}
        self._lists = {
            plural: [msgspec.json.encode(make(number)) for number in range(count)]
            for plural, (count, make) in lists.items()
        }
        self.lines = {"pods": [], "events": []}
        chance = random.Random(0)
        for number in range(arrivals):
            name, workload, host = f"new-{number}", chance.randrange(WORKLOADS), f"node-{chance.randrange(nodes)}"
            self._prepare("pods", "DELETED", old_pod(number % pods))
            self._prepare("pods", "ADDED", pod(name, workload))
            self._prepare("pods", "MODIFIED", pod(name, workload, host))
            self._prepare("pods", "MODIFIED", pod(name, workload, host, "Running"))
            self._prepare("events", "ADDED", scheduled(name, host))

    def version(self, seconds):
        return "v1.34.3"

    def get(self, path, query=None, form=None):
        if query is None:  # the list of API groups
            return {}
        items, start = self._lists.get(path.rpartition("/")[2], []), int(query.get("continue", 0))
        end = start + int(query["limit"])
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(items) else ""}
        page = msgspec.json.encode({"metadata": metadata, "items": list(map(msgspec.Raw, items[start:end]))})
        return msgspec.json.decode(page, type=form)

    @contextmanager
    def stream(self, path, query, seconds):
        def documents():
            self.go.wait()
            yield from map(msgspec.json.decode, self.lines.get(path.rpartition("/")[2], ()))
            self._closed.wait()

        yield documents()

    def close(self):
        self._closed.set()

    def _prepare(self, plural, change, obj):
        self.lines[plural].append(msgspec.json.encode({"type": change, "object": obj}))


def node(number):
    labels = {"kubernetes.io/hostname": f"node-{number}", "topology.kubernetes.io/zone": f"zone-{number % 3}"}
    allocatable = {"cpu": str(32 << number % 2), "memory": f"{128 << number % 3}Gi", "pods": "110"}
    metadata = {"name": f"node-{number}", "uid": f"node-{number}", "labels": labels}
    return {"metadata": metadata, "status": {"allocatable": allocatable}}


def replica_set(number):
    metadata = {"name": f"app-{number}", "namespace": "default", "uid": f"app-{number}"}
    return {"metadata": metadata, "spec": {"selector": {"matchLabels": {"app": f"app-{number}"}}}}


def pod(name, workload, host="", phase="Pending"):
    """About 4 KB, most of which is trimmed away."""
    workload %= WORKLOADS
    app = f"app-{workload}"
    requests = {"cpu": f"{100 + workload}m", "memory": f"{256 + workload}Mi"}
    container = {
        "name": "main",
        "image": f"registry.example/{app}:1",
        "resources": {"requests": requests},
        "env": [{"name": f"SETTING_{index}", "value": "x" * 30} for index in range(15)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
    }
    metadata = {
        "name": name,
        "namespace": "default",
        "uid": name,
        "resourceVersion": "2",
        "creationTimestamp": CREATED,
        "labels": {"app": app, "team": f"team-{workload % 20}"},
        "ownerReferences": [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        ],
        "managedFields": [{"manager": "kubelet", "fieldsV1": {f"f:field{index}": {} for index in range(120)}}],
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    spec = {"containers": [container], "tolerations": tolerations, "schedulerName": "default-scheduler", "priority": 0}
    status = {"phase": phase}
    if host:
        spec["nodeName"] = host
        met = ("PodScheduled", "Initialized", "ContainersReady", "Ready")[: 4 if phase == "Running" else 1]
        status["conditions"] = [{"type": kind, "status": "True", "lastTransitionTime": CREATED} for kind in met]
    if phase == "Running":
        status |= {"startTime": CREATED, "containerStatuses": [{"name": "main", "resources": {"requests": requests}}]}
    return {"kind": "Pod", "apiVersion": "v1", "metadata": metadata, "spec": spec, "status": status}


def scheduled(name, host):
    return {
        "metadata": {"name": f"{name}.1", "namespace": "default", "uid": f"{name}.1"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": name, "uid": name},
        "reason": "Scheduled",
        "message": f"Successfully assigned default/{name} to {host}",
        "reportingComponent": "default-scheduler",
    }


if __name__ == "__main__":
    main()
