"""PodDisruptionBudgets, as preemption reads them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape

KIND = "PodDisruptionBudget"


class Budget(NamedTuple):
    """Which pods a budget covers. It holds no status, so it stays equal while disruptions are spent."""

    namespace: str
    name: str
    selector: Selector


def budgets_by_namespace(snapshot: Snapshot) -> dict[str, tuple[Budget, ...]]:
    def build() -> dict[str, tuple[Budget, ...]]:
        budgets: dict[str, tuple[Budget, ...]] = {}
        for resource in snapshot.all(KIND):
            selector = Selector.parse(resource.spec.get("selector"))
            if selector and selector.requirements:
                budget = Budget(resource.namespace, resource.name, selector)
                budgets[resource.namespace] = (*budgets.get(resource.namespace, ()), budget)
        return budgets

    return snapshot.memo("budgets", (KIND,), build)


def budgets_covering(snapshot: Snapshot, shape: Shape) -> tuple[Budget, ...]:
    budgets = budgets_by_namespace(snapshot).get(shape.namespace, ()) if shape.labels else ()
    return tuple(budget for budget in budgets if budget.selector.matches(shape.labels))


def status_of(snapshot: Snapshot, budget: Budget) -> tuple[int, Iterable[str]]:
    """Returns the budget's `disruptionsAllowed`, and the names of the pods that it already counts as disrupted."""
    resource = snapshot.get(KIND, budget.name, budget.namespace)
    status = resource.status if resource else {}
    return status.get("disruptionsAllowed", 0), status.get("disruptedPods", ())


def budgets_spent(snapshot: Snapshot, victims: Iterable[Pod]) -> list[Resource]:
    """Returns the affected budgets, with `disruptionsAllowed` lowered as it will be once the victims are gone."""
    spent = Counter(
        budget for pod in victims if not pod.shape.terminating for budget in budgets_covering(snapshot, pod.shape)
    )
    return [
        resource.patched({"status": {"disruptionsAllowed": max(0, allowed - count)}})
        for budget, count in spent.items()
        if (allowed := status_of(snapshot, budget)[0])
        and (resource := snapshot.get(KIND, budget.name, budget.namespace))
    ]
