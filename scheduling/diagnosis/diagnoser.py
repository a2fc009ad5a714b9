"""Causes, facts and fixes for attempts against one snapshot."""

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.comparison import compare, placement_cause
from scheduling.diagnosis.documents import node_entry
from scheduling.diagnosis.slips import slips
from scheduling.diagnosis.stages import Survey
from scheduling.diagnosis.workloads import workload_of
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest


class Diagnoser:
    def __init__(self, scheduler: Scheduler, snapshot: Snapshot) -> None:
        self.scheduler, self.snapshot = scheduler, snapshot

    def cause(self, attempt: Attempt) -> Cause:
        if attempt.node:
            return placement_cause(attempt.matrix, attempt.node, attempt.decided_by)
        if attempt.outcome != "unschedulable":
            return Cause.of(attempt.message or "No profile has its scheduler name.", attempt.outcome)
        stage = Survey(attempt.matrix).decisive
        return Cause.of(attempt.message or "", stage.category if stage else "no-nodes")

    def warnings(self, attempt: Attempt) -> list[str]:
        return slips(attempt.pod)

    def nodes(self, attempt: Attempt) -> list[Manifest]:
        return [
            node_entry(attempt.matrix, row, attempt.pod, n, self.snapshot.pods_on(n.name), self.scheduler.release)
            for row, n in enumerate(self.snapshot.nodes.nodes)
        ]

    def diagnose(self, attempt: Attempt, placed_on: str = "") -> Manifest:
        cause, workload = self.cause(attempt), workload_of(attempt.pod, self.snapshot)
        facts: Manifest = {}
        if node := placed_on or attempt.node:
            facts["comparison"] = compare(attempt.matrix, node)
        else:
            nodes = [(row, self.snapshot.nodes.nodes[row]) for row in Survey(attempt.matrix).closest(5)]
            facts["closest"] = [
                node_entry(attempt.matrix, row, attempt.pod, n, self.snapshot.pods_on(n.name), self.scheduler.release)
                | {"pool": n.pool, "zone": n.zone}
                for row, n in nodes
            ]
        return {
            "cause": cause.text,
            "category": cause.category,
            "key": cause.key,
            "title": cause.title,
            "workload": workload._asdict() if workload else None,
            "warnings": slips(attempt.pod),
            "fixes": [],
            "facts": facts,
        }


def diagnose(attempt: Attempt, snapshot: Snapshot, scheduler: Scheduler) -> Manifest:
    return Diagnoser(scheduler, snapshot).diagnose(attempt)
