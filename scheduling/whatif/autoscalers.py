"""Whether a workload still fits when its HorizontalPodAutoscaler takes it to the maximum."""

from msgspec import Struct

from scheduling.controllers.ownership import workloads_in
from scheduling.controllers.workload_controllers import WorkloadEdit
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.fixes.offline import without_extenders
from scheduling.kube.workloads import WorkloadRef
from scheduling.steps import Progress, Steps
from scheduling.whatif.answers import Question
from scheduling.whatif.scenario import WhatIf


class AutoscalerCheck(Struct):
    """`fit` is how many replicas get a node, counting up to the maximum. `cause` is what stops the next."""

    workload: str
    autoscaler: str
    minimum: int
    maximum: int
    fit: int
    cause: str | None

    def __str__(self) -> str:
        span = (
            f"HorizontalPodAutoscaler {self.autoscaler} keeps {self.workload} from {self.minimum:,} to {self.maximum:,}"
        )
        return f"{span} replicas, and " + (f"only {self.fit:,} fit. {self.cause}" if self.cause else "all of them fit.")


def autoscaler_steps(question: Question, done: WhatIf) -> Steps[list[AutoscalerCheck]]:
    """Scales each autoscaled workload alone, from the state that the what-if has left."""
    checks, snapshot, scheduler = [], question.snapshot, without_extenders(question.scheduler)
    for key, autoscaler in sorted(done.autoscalers.items()):
        workload, most = done.edits[key].new, autoscaler.spec["maxReplicas"]
        ref, cause = WorkloadRef.to(workload), ""
        edit = WorkloadEdit(workload.patched({"spec": {"replicas": most}}), workload)
        with snapshot.trial():
            what_if, diagnoser = WhatIf(scheduler, snapshot, edits=[edit]), Diagnoser(scheduler, snapshot)
            for attempt in what_if.attempts(backlog=False):
                cause = cause or ("" if attempt.node or attempt.preemption else str(diagnoser.cause(attempt).text))
                yield Progress(stage=f"Scaling {ref} to its maximum")
            fit = min(sum(bool(pod.node_name) for pod in workloads_in(snapshot)[ref].active_pods), most)
            cause = next((each.cause for each in what_if.refused()), cause) or "Its other pods have no node."
        least = autoscaler.spec.get("minReplicas", 1)
        checks.append(AutoscalerCheck(str(ref), autoscaler.key, least, most, fit, cause if fit < most else None))
    return checks
