"""How long the search for root causes takes at Kubernetes' limits, and whether it finds the one that was planted.

python -m benchmarks.root_causes [--nodes 5000]

After the large export, 300 workloads arrive, 100 nodes get a taint or lose a label one at a time, and a zone is
cordoned. A fifth as many pods as there are nodes then ask for that zone, beside the export's own backlog.
"""

import argparse
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.large_export import write_export
from benchmarks.measures import print_table, timed
from benchmarks.watching import pod
from schedviz import startup

START = datetime(2026, 1, 2, tzinfo=UTC)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    nodes = parser.parse_args().nodes
    with tempfile.TemporaryDirectory() as folder:
        write_export(path := Path(folder, "large.json"), nodes, 30 * nodes - 2 * nodes // 5, 2 * nodes // 5)
        startup.load_django(argparse.Namespace(data_dir=folder))
        startup.migrate()
        report(with_history(path), nodes)


def with_history(path):
    from scheduling.intake import ObjectParser, Source, load
    from scheduling.kube.manifest import merge_patch
    from scheduling.kube.node import ZONE, Node
    from scheduling.services import clusters, history

    cluster, parser = clusters.ensure("large"), ObjectParser()
    objects = load([Source.of_bytes(path.name, path.read_bytes())]).objects
    history.record(cluster, objects, source="watch", at=START)
    nodes = [each for each in objects if isinstance(each, Node)]
    zone, changes = nodes[0].zone, []
    inside, outside = ([node for node in nodes if (node.zone == zone) is wanted] for wanted in (True, False))

    def arriving(name, workload, host="", **spec):
        made = merge_patch(pod(name, workload, host, "Running" if host else "Pending"), {"spec": spec})
        made["metadata"]["creationTimestamp"] = f"{START + timedelta(minutes=len(changes) + 1):%Y-%m-%dT%H:%M:%SZ}"
        return parser.parse(made, "Pod").object

    for workload in range(300):
        changes.append(
            [arriving(f"new-{workload}-{n}", workload, nodes[(workload * 5 + n) % len(nodes)].name) for n in range(5)]
        )
    for number, node in enumerate(outside[:100]):
        taint = {"spec": {"taints": [{"key": f"trial-{number}", "effect": "NoSchedule"}]}}
        label = {"metadata": {"labels": {sorted(node.labels)[number % len(node.labels)]: None}}}
        changes.append([Node.parse(merge_patch(node.manifest, label if number % 2 else taint))])
    changes.append([Node.parse(merge_patch(node.manifest, {"spec": {"unschedulable": True}})) for node in inside])
    changes.append([arriving(f"zonal-{n}", n % 20, nodeSelector={ZONE: zone}) for n in range(len(nodes) // 5)])
    batches = [history.Batch(put, at=START + timedelta(minutes=n)) for n, put in enumerate(changes, 1)]
    history.record_all(cluster, batches, source="watch")
    return cluster


def report(cluster, nodes):
    from scheduling.services.run_kinds.root_causes import search_steps
    from scheduling.steps import drive

    seconds, found = timed(lambda: drive(search_steps(cluster, cluster.revision, {})))
    first = found.causes[0]
    assert str(first.changes[0].text).endswith("cordoned"), first
    print(f"{nodes:,} nodes, {sum(found.pending.values()):,} pods pending\n")
    rows = [
        ["The search, with a cold snapshot", f"{seconds:.1f} s"],
        ["Changes that could matter; whether all were tried", f"{found.suspects}; {found.is_complete}"],
        [f"Pods placed by undoing that {first.changes[0].text!s}", f"{first.pods:,}"],
    ]
    print_table(["Work", "Result"], rows)


if __name__ == "__main__":
    main()
