"""PodDisruptionBudgets, as preemption reads them."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from scheduling.engine.arrays import Ints
from scheduling.engine.snapshot import ResourceIndex, Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape

KIND = "PodDisruptionBudget"


class BudgetTable:
    """The budgets that select some pods, by number. Their statuses change in place, as disruptions are spent."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self.identity = object()  # a cache key that keeps nothing alive
        self.resources: list[Resource] = []
        self._by_namespace: dict[str, list[tuple[int, Selector]]] = {}
        for resource in resources:
            selector = Selector.parse(resource.spec.get("selector"))
            if selector and selector.requirements:
                self._by_namespace.setdefault(resource.namespace, []).append((len(self.resources), selector))
                self.resources.append(resource)
        self._number_of = {resource.key: number for number, resource in enumerate(self.resources)}
        self.allowed: Ints = np.zeros(len(self.resources), np.int64)
        self.disrupted: dict[int, Collection[str]] = {}  # the names of the pods that a budget counts already
        for resource in self.resources:
            self.take_status(resource)

    def take_status(self, resource: Resource) -> None:
        if (number := self._number_of.get(resource.key)) is not None:
            self.resources[number], self.allowed[number] = resource, resource.status.get("disruptionsAllowed", 0)
            self.disrupted.pop(number, None)
            if names := resource.status.get("disruptedPods"):
                self.disrupted[number] = names

    def covering(self, shape: Shape) -> list[int]:
        budgets = self._by_namespace.get(shape.namespace, ()) if shape.labels else ()
        return [number for number, selector in budgets if selector.matches(shape.labels)]


class _Budgets(ResourceIndex):
    kind = KIND

    def __init__(self) -> None:
        self.table: BudgetTable | None = None

    def change(self, old: Resource | None, new: Resource | None) -> None:
        if self.table and old and new and old.spec.get("selector") == new.spec.get("selector"):
            self.table.take_status(new)
        else:
            self.table = None


def budgets_in(snapshot: Snapshot) -> BudgetTable:
    index = snapshot.index(_Budgets)
    index.table = index.table or BudgetTable(snapshot.all(KIND))
    return index.table


def budgets_spent(snapshot: Snapshot, victims: Iterable[Pod]) -> list[Resource]:
    """Returns the affected budgets, with `disruptionsAllowed` lowered as it will be once the victims are gone."""
    budgets = budgets_in(snapshot)
    spent = Counter(number for pod in victims if not pod.shape.terminating for number in budgets.covering(pod.shape))
    return [
        budgets.resources[number].patched({"status": {"disruptionsAllowed": max(0, allowed - count)}})
        for number, count in spent.items()
        if (allowed := budgets.allowed.item(number))
    ]
