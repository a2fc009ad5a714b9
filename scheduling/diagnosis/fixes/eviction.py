"""Deleting other pods: which cost least, and who is disrupted."""

from collections.abc import Iterable, Iterator, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Remedy, compact, kubectl
from scheduling.diagnosis.workloads import can_evict, is_older_replica, is_replica
from scheduling.engine.budgets import budgets_covering, status_of
from scheduling.kube.manifest import section
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef, workload_of
from scheduling.text.words import agreeing, listing, sentences

MOST_EVICTED = 8
_SYSTEM_PRIORITY = 1_000_000_000


def eviction_cost(case: Case, other: Pod) -> float:
    shape, pod = other.shape, case.pod
    if shape.terminating:
        return 0.5
    if is_replica(other, pod, case.snapshot.get):
        # An old replica is due to go anyway. Swapping one of the same revision for this one gains nothing.
        cost = 2.0 if is_older_replica(other, pod, case.snapshot.get) else 15.0
    else:
        cost = 7.0 if shape.owner is None else 6.0 if shape.owner.kind in ("StatefulSet", "Job") else 5.5
    if shape.priority != pod.shape.priority:
        cost += -1 if shape.priority < pod.shape.priority else 6 if shape.priority <= _SYSTEM_PRIORITY else 25
    return cost + 8 * bool(_spent_budgets(case, other))


def evicting(case: Case, pods: Iterable[Pod], purpose: str) -> Iterator[Remedy]:
    """One remedy that deletes them all, unless that is too many or one would come straight back."""
    victims = list({pod.key: pod for pod in pods}.values())
    if not 0 < len(victims) <= MOST_EVICTED or not all(map(can_evict, victims)):
        return
    names = listing([pod.key for pod in victims], MOST_EVICTED)
    running = [pod for pod in victims if not pod.shape.terminating]
    old = [pod for pod in running if is_older_replica(pod, case.pod, case.snapshot.get)]
    whose = agreeing(len(old), "its old replica ", "its old replicas ") if old == victims else ""
    text = f"delete {whose}{names} {purpose}"
    commands = [kubectl("delete", "pod", pod.name, namespace=pod.namespace) for pod in running]
    workload = workload_of(case.pod, case.snapshot.get)
    if old and workload and workload.qualified_kind == "Deployment":  # or the old ReplicaSet would only replace it
        allowed = _max_unavailable(case, workload) + len(old)
        patch = {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": allowed}}}}
        commands = [kubectl("delete", "pod", pod.name, namespace=pod.namespace) for pod in running if pod not in old]
        commands.append(
            kubectl("patch", "deployment", workload.name, "-p", compact(patch), namespace=workload.namespace)
        )
        text += f", by setting maxUnavailable to {allowed}"
    yield Remedy(
        "evict",
        sum(eviction_cost(case, pod) for pod in victims),
        text if running else f"wait for {names} to finish terminating {purpose}",
        deletes=victims,
        commands=commands,
        disruption=_disruption(case, running, old),
    )


def _max_unavailable(case: Case, workload: WorkloadRef) -> int:
    deployment = case.snapshot.get(workload.kind, workload.name, workload.namespace)
    if deployment is None:
        return 0
    allowed = str(section(deployment.spec, "strategy", "rollingUpdate").get("maxUnavailable", "25%"))
    return int(deployment.spec.get("replicas", 1)) * int(allowed[:-1]) // 100 if "%" in allowed else int(allowed)


def _spent_budgets(case: Case, pod: Pod) -> list[str]:
    budgets = budgets_covering(case.snapshot, pod.shape)
    return [f"{budget.namespace}/{budget.name}" for budget in budgets if status_of(case.snapshot, budget)[0] <= 0]


def _disruption(case: Case, running: Sequence[Pod], old: Sequence[Pod]) -> str:
    others = [pod for pod in running if pod not in old]
    bare = [pod.key for pod in others if pod.shape.owner is None]
    workloads = list(dict.fromkeys(str(found) for pod in others if (found := workload_of(pod, case.snapshot.get))))
    higher = [pod.key for pod in running if pod.shape.priority > case.pod.shape.priority]
    budgets = list(dict.fromkeys(name for pod in running for name in _spent_budgets(case, pod)))
    return sentences(
        f"Its workload runs {len(old)} short until this pod is ready" if old else "",
        f"{listing(bare)} {agreeing(len(bare), 'has', 'have')} no controller, and will not come back" if bare else "",
        f"{listing(workloads)} will make a replacement, which needs a place too" if workloads else "",
        f"{listing(higher)} {agreeing(len(higher), 'has', 'have')} a higher priority than this pod" if higher else "",
        f"PodDisruptionBudget {listing(budgets)} allows no disruption now" if budgets else "",
    )
