"""The remedy of deleting other pods: which cost least, and who is disrupted."""

from collections.abc import Iterable, Iterator, Sequence

from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.remedy import Remedy, compact, kubectl
from scheduling.diagnosis.replicas import can_evict, is_older_replica, is_replica
from scheduling.engine.budgets import budgets_covering, status_of
from scheduling.kube.manifest import section
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef, workload_of
from scheduling.text.references import ObjectRef, Piece, Text
from scheduling.text.words import agreeing

MOST_EVICTED = 8
_SYSTEM_PRIORITY = 1_000_000_000


def eviction_cost(context: DiagnosisContext, other: Pod) -> float:
    shape, pod = other.shape, context.pod
    if shape.terminating:
        return 0.5
    if is_replica(other, pod, context.snapshot.get):
        # An old replica is due to go anyway. Swapping one of the same revision for this one gains nothing.
        cost = 2.0 if is_older_replica(other, pod, context.snapshot.get) else 15.0
    else:
        cost = 7.0 if shape.owner is None else 6.0 if shape.owner.kind in ("StatefulSet", "Job") else 5.5
    if shape.priority != pod.shape.priority:
        cost += -1 if shape.priority < pod.shape.priority else 6 if shape.priority <= _SYSTEM_PRIORITY else 25
    return cost + 8 * bool(_spent_budgets(context, other))


def evicting(context: DiagnosisContext, pods: Iterable[Pod], purpose: str) -> Iterator[Remedy]:
    """Yields one remedy that deletes them all, unless that is too many or one would come straight back."""
    victims = list({pod.key: pod for pod in pods}.values())
    if not 0 < len(victims) <= MOST_EVICTED or not all(map(can_evict, victims)):
        return
    names = Text.listing(victims, MOST_EVICTED)
    running = [pod for pod in victims if not pod.shape.terminating]
    old = [pod for pod in running if is_older_replica(pod, context.pod, context.snapshot.get)]
    whose = agreeing(len(old), "its old replica ", "its old replicas ") if old == victims else ""
    text = Text(f"delete {whose}", names, f" {purpose}")
    commands = [kubectl("delete", "pod", pod.name, namespace=pod.namespace) for pod in running]
    workload = workload_of(context.pod, context.snapshot.get)
    if old and workload and workload.qualified_kind == "Deployment":  # or the old ReplicaSet would only replace it
        allowed = _max_unavailable(context, workload) + len(old)
        patch = {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": allowed}}}}
        commands = [kubectl("delete", "pod", pod.name, namespace=pod.namespace) for pod in running if pod not in old]
        commands.append(
            kubectl("patch", "deployment", workload.name, "-p", compact(patch), namespace=workload.namespace)
        )
        text += f", by setting maxUnavailable to {allowed}"
    yield Remedy(
        "evict",
        sum(eviction_cost(context, pod) for pod in victims),
        text if running else Text("wait for ", names, f" to finish terminating {purpose}"),
        deletes=victims,
        commands=commands,
        disruption=_disruption(context, running, old),
    )


def _max_unavailable(context: DiagnosisContext, workload: WorkloadRef) -> int:
    deployment = context.snapshot.get(workload.kind, workload.name, workload.namespace)
    if deployment is None:
        return 0
    allowed = str(section(deployment.spec, "strategy", "rollingUpdate").get("maxUnavailable", "25%"))
    return int(deployment.spec.get("replicas", 1)) * int(allowed[:-1]) // 100 if "%" in allowed else int(allowed)


def _spent_budgets(context: DiagnosisContext, pod: Pod) -> list[ObjectRef]:
    spent = (
        each for each in budgets_covering(context.snapshot, pod.shape) if status_of(context.snapshot, each)[0] <= 0
    )
    return [ObjectRef("PodDisruptionBudget", budget.namespace, budget.name) for budget in spent]


def _disruption(context: DiagnosisContext, running: Sequence[Pod], old: Sequence[Pod]) -> Text:
    def having(pods: list[Pod], what: str) -> Piece:
        return Text(Text.listing(pods), agreeing(len(pods), " has ", " have "), what) if pods else ""

    others = [pod for pod in running if pod not in old]
    workloads = filter(None, dict.fromkeys(workload_of(pod, context.snapshot.get) for pod in others))
    named = [Text(f"{w.qualified_kind} ", ObjectRef(w.qualified_kind, w.namespace, w.name)) for w in workloads]
    higher = [pod for pod in running if pod.shape.priority > context.pod.shape.priority]
    budgets = list(dict.fromkeys(budget for pod in running for budget in _spent_budgets(context, pod)))
    return Text.sentences(
        f"Its workload runs {len(old)} short until this pod is ready" if old else "",
        having([pod for pod in others if pod.shape.owner is None], "no controller, and will not come back"),
        Text.listing(named) + " will make a replacement, which needs a place too" if named else "",
        having(higher, "a higher priority than this pod"),
        Text("PodDisruptionBudget ", Text.listing(budgets), " allows no disruption now") if budgets else "",
    )
