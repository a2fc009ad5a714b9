"""What would stop `kubectl drain`: pods that no controller brings back, and disruption budgets."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.whatif.rollouts import scaled


class _Guarded(NamedTuple):
    allowed: int
    pods: list[str]


class Drain:
    """Told of the pods before they leave, and asked for the blockers once their successors have been attempted."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._bare: set[str] = set()
        self._budgets: dict[str, _Guarded] = {}

    def evicting(self, pods: Sequence[Pod]) -> None:
        everyone = cache(lambda: _by_namespace(self._snapshot.pods.values()))
        for namespace, leaving in _by_namespace(pods).items():
            self._bare.update(pod.key for pod in leaving if pod.shape.owner is None)
            for budget in self._snapshot.all("PodDisruptionBudget", namespace):
                selector = Selector.parse(budget.spec.get("selector"))
                if selector and (covered := [pod.key for pod in leaving if selector.matches(pod.labels)]):
                    if budget.key not in self._budgets:
                        allowed = _reported_allowance(budget)
                        if allowed is None:
                            allowed = _allowance(
                                budget, [p for p in everyone()[namespace] if selector.matches(p.labels)]
                            )
                        self._budgets[budget.key] = _Guarded(allowed, [])
                    self._budgets[budget.key].pods.extend(covered)

    def blockers(self, pending: Container[str]) -> list[Manifest]:
        found = [
            _blocker("Pod", key, [key], "has no controller, so the drain needs --force and the pod does not come back")
            for key in sorted(self._bare)
        ]
        budgets_of = Counter(key for guarded in self._budgets.values() for key in guarded.pods)
        for name, (allowed, pods) in sorted(self._budgets.items()):
            # A drain waits for each successor, so a budget stops it only once all its disruptions are stuck.
            stuck = sum(key in pending or key in self._bare for key in pods)
            if not allowed:
                why = "allows no disruption"
            elif stuck >= allowed and len(pods) > allowed:
                why = f"allows {allowed} of the {len(pods)} evictions at a time, and {stuck} would not come back"
            elif any(budgets_of[key] > 1 for key in pods):
                why = "covers a pod that another budget covers too, which the eviction API refuses"
            else:
                continue
            found.append(_blocker("PodDisruptionBudget", name, sorted(pods), why))
        return found


def _by_namespace(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """Without those that are being deleted, which no budget counts."""
    by_namespace = defaultdict(list)
    for pod in pods:
        if not pod.shape.terminating:
            by_namespace[pod.namespace].append(pod)
    return by_namespace


def _reported_allowance(budget: Resource) -> int | None:
    """An exported status that expects no pod and allows nothing is one that no controller has filled in."""
    allowed = budget.status.get("disruptionsAllowed")
    is_filled_in = allowed or budget.status.get("expectedPods") or not budget.uid
    return int(allowed) if allowed is not None and is_filled_in else None


def _allowance(budget: Resource, covered: Sequence[Pod]) -> int:
    """As its controller would work it out."""
    if "maxUnavailable" in budget.spec:
        needed = len(covered) - scaled(budget.spec["maxUnavailable"], len(covered), True)
    else:
        needed = scaled(budget.spec.get("minAvailable", 0), len(covered), True)
    return max(sum(bool(pod.node_name) for pod in covered) - needed, 0)


def _blocker(kind: str, name: str, pods: list[str], why: str) -> Manifest:
    return {"kind": kind, "name": name, "pods": pods, "reason": why}
