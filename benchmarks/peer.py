"""Times the real kube-scheduler, by its own metric for the algorithm: no API call is included.

Its writes are held back in its rate limiter, so that the algorithm has the processors to itself.
"""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.workloads import is_pending
from tests.lab.controlplane import ControlPlane

ALGORITHM = "scheduler_scheduling_algorithm_duration_seconds"  # covers failures and their preemption
ALL_NODES, DEFAULT_SAMPLING = 100, 0


class Peer(ControlPlane):
    def load(self, objects):
        placed = [obj for obj in objects if not is_pending(obj)]
        first = ("Namespace", "PriorityClass")
        self.create_all([obj for obj in placed if obj["kind"] in first])
        self.create_all([obj for obj in placed if obj["kind"] not in (*first, "Pod")])
        self.create_all([obj for obj in placed if obj["kind"] == "Pod"])

    def milliseconds(self, pending, percentage):
        """The mean for an attempt, when a fresh scheduler tries each pod."""
        self.create_all(pending)
        self.start_scheduler(
            {"percentageOfNodesToScore": percentage}, "--feature-gates=SchedulerAsyncAPICalls=true", qps=5000
        )
        deadline = time.monotonic() + 3600
        while (sample := self._sample())[0] < len(pending):
            if time.monotonic() > deadline:
                raise TimeoutError("some pods were still untried after an hour")
            time.sleep(2)  # a sample costs processor time
        self.stop("kube-scheduler")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.delete, pending))
        return 1000 * sample[1] / sample[0]

    def _sample(self):
        page = self.scheduler_get("/metrics")
        return [sum(map(float, re.findall(rf"^{ALGORITHM}_{part} (\S+)$", page, re.M))) for part in ("count", "sum")]

    def _spawn(self, program, *arguments):
        if program == "kube-scheduler":
            path = self.dir / "scheduler.json"
            config = json.loads(path.read_text())
            config["clientConnection"] |= {"qps": 0.01, "burst": 30}  # enough to fill its caches
            path.write_text(json.dumps(config))
        super()._spawn(program, *arguments)


def time_scheduler(clusters, pods):
    """For each named list of objects, the milliseconds with all nodes and with default sampling.

    Loading takes minutes, so workloads with the same placed objects share a control plane.
    """
    groups = {}
    for name, objects in clusters.items():
        groups.setdefault(json.dumps([obj for obj in objects if not is_pending(obj)]), []).append(name)
    results = {}
    for names in groups.values():
        with Peer() as peer:
            peer.load(clusters[names[0]])
            for name in names:
                pending = [obj for obj in clusters[name] if is_pending(obj)][:pods]
                results[name] = [peer.milliseconds(pending, share) for share in (ALL_NODES, DEFAULT_SAMPLING)]
    return results
