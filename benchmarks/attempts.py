"""One attempt: schedviz's worker and `simulate` against the real kube-scheduler, on the same clusters."""

import json
import os
from pathlib import Path

from benchmarks.measures import finish, fresh_server, import_file, print_table, timed
from benchmarks.peer import time_scheduler
from benchmarks.workloads import WORKLOADS, workload
from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import load
from scheduling.kube.gc_pause import existing_objects_frozen
from schedviz.cli.paths import sources_at
from schedviz.cli.simulate_json import SimulationJson

PEER_PODS = 200
# A matrix or a diagnosis counts in full for each attempt that shares it. Only the sets of names are divided.
MEAN_BYTES_BY_RUN = """
    SELECT AVG(LENGTH(matrix.data) + IFNULL(LENGTH(diagnosis.data), 0))
        + AVG(LENGTH(message || cause || pod_values || details))
        + (SELECT SUM(LENGTH(data)) FROM scheduling_nodeset) / COUNT(*)
    FROM scheduling_storedattempt
    JOIN scheduling_storedmatrix AS matrix ON matrix.id = matrix_id
    LEFT JOIN scheduling_storeddiagnosis AS diagnosis ON diagnosis.id = diagnosis_id
    GROUP BY run_id
"""


def report(folder, nodes, with_peer):
    clusters = {name: list(workload(name, nodes, 4 * nodes, max(nodes // 5, 1), seed=1)) for name in WORKLOADS}
    ours = {name: measure(folder / f"{name}.json", objects) for name, objects in clusters.items()}
    peer = time_scheduler(clusters, PEER_PODS) if with_peer else {}

    def against(name, milliseconds):
        ratios = ", ".join(f"{real / milliseconds:.1f}×" for real in peer.get(name, ()))
        return f"{milliseconds:.2f}" + (f" ({ratios})" if ratios else "")

    print(f"Milliseconds an attempt at {nodes:,} nodes (times faster than all nodes, and than default sampling)\n")
    print_table(
        [
            "Workload",
            "kube-scheduler: all nodes, sampling",
            "Explained and stored",
            "Simulated and stored",
            "`simulate`",
            "KB stored",
        ],
        [
            [
                name,
                ", ".join(f"{real:.1f}" for real in peer.get(name, ())),
                *(against(name, ms) for ms in times),
                f"{size / 1000:.1f}",
            ]
            for name, (*times, size) in ours.items()
        ],
    )


def measure(path, objects):
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    with fresh_server() as server:
        explained = import_file(server, "bench", path)
        simulated = finish(server, server.post("/api/v1/clusters/bench/simulations/", json={}))
        with server.database() as database:
            size = max(mean for (mean,) in database.execute(MEAN_BYTES_BY_RUN))
    return per_attempt(explained), per_attempt(simulated), simulate(path), size


def simulate(path):
    """What the command does once it has read the cluster, printing JSON included, from cold caches."""
    snapshot = Snapshot(load(sources_at(str(path))).objects)
    with existing_objects_frozen(), Path(os.devnull).open("wb") as nowhere:
        simulation, output = Simulation(Scheduler(release_for("1.34.3")), snapshot), SimulationJson(nowhere.write)
        seconds, attempts = timed(lambda: len([output.add(attempt) for attempt in simulation]))
    return 1000 * seconds / attempts


def per_attempt(result):
    return 1000 * (result["seconds"]["judging"] + result["seconds"]["storing"]) / result["attempts"]
