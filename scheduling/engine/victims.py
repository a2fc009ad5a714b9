"""Finding the victims on every node at once.

All lower-priority pods are taken off, then put back one at a time; those whose return breaks the fit are the
victims. Nodes are independent, so one step puts back a slot's pod on every node and runs each filter once.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from scheduling.engine.arrays import Array, Ints, Mask, Rows
from scheduling.engine.budgets import Budget, budgets_by_namespace, budgets_covering, status_of
from scheduling.engine.filtering import first_failures, rejecter, run_filters
from scheduling.engine.plugin import Cycle
from scheduling.engine.preemption_index import PreemptionIndex
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.engine.view import View, WithNominees
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape

NO_VICTIMS = "No preemption victims found for incoming pod"


@dataclass(frozen=True, slots=True)
class Candidates:
    """The nodes where preemption works. Each matrix has a row per slot, and a column for each of `rows`."""

    rows: Rows
    victims: Mask
    violating: Mask  # the victims whose eviction breaks a budget
    violations: Ints


class _Evicting(View):
    """A view of nodes with some of their pods removed."""

    def __init__(self, snapshot: Snapshot, preemption_index: PreemptionIndex, rows: Rows, gone: Mask) -> None:
        super().__init__(snapshot, rows)
        self._preemption_index, self.gone = preemption_index, gone
        self.shape_numbers = preemption_index.shape_numbers.take(rows, axis=1) * gone
        self._tracked: dict[Tally, tuple[Ints, Ints] | None] = {}

    def pods(self, position: int) -> Collection[Pod]:
        slots = zip(self._preemption_index.pods[self.row(position)], self.gone[:, position], strict=False)
        return [pod for pod, gone in slots if not gone]

    def change(self, tally: Tally) -> Ints | None:
        if tally not in self._tracked:
            per_shape = self._preemption_index.per_shape(tally, tally.amount)
            self._tracked[tally] = None
            if per_shape.any():
                amounts = per_shape.take(self.shape_numbers)
                self._tracked[tally] = (amounts, -amounts.sum(axis=0, where=self.gone))
        tracked = self._tracked[tally]
        return tracked[1] if tracked else None

    def toggle(self, slot: int, nodes: Mask, present: bool) -> None:
        self.gone[slot] ^= nodes
        signs = nodes.astype(np.int64) if present else -nodes.astype(np.int64)
        for amounts, change in filter(None, self._tracked.values()):
            change += amounts[slot] * signs


def find_victims(cycle: Cycle, rows: Rows) -> tuple[Candidates, Counter[str]]:
    """Returns the candidates among `rows`, and why the other nodes fail even without lower-priority pods."""
    snapshot, preemption_index = cycle.snapshot, cycle.snapshot.preemption_index()
    view = _Evicting(
        snapshot, preemption_index, rows, preemption_index.priorities.take(rows, axis=1) < cycle.pod.shape.priority
    )
    with_nominees = WithNominees(view, cycle.nominees) if cycle.nominees else None
    emptied = run_filters(cycle.checks, view, with_nominees)
    hopeless = emptied.failed()
    fits = np.ones(len(rows), np.bool_) if hopeless is None else ~hopeless
    reasons = first_failures(emptied.in_order(), ~fits).reasons

    lower, violating = view.gone & fits, _violating(snapshot, preemption_index, rows, view.shape_numbers)
    checks = {name: check for name, check in cycle.checks.items() if check.reads_pods}
    rejected = rejecter(checks, [view, with_nominees] if with_nominees else [view])
    for returning in (lower & violating, lower & ~violating):
        for slot in np.flatnonzero(returning.any(axis=1)).tolist():
            view.toggle(slot, returning[slot], present=True)
            if np.count_nonzero(staying_out := returning[slot] & rejected()):
                view.toggle(slot, staying_out, present=False)

    found = np.flatnonzero(fits & view.gone.any(axis=0))
    reasons[NO_VICTIMS] += int(np.count_nonzero(fits)) - len(found)  # only an extender refused these
    victims, violating = view.gone.take(found, axis=1), (view.gone & violating).take(found, axis=1)
    return Candidates(rows.take(found), victims, violating, violating.sum(axis=0)), reasons


def _violating(snapshot: Snapshot, preemption_index: PreemptionIndex, rows: Rows, shape_numbers: Array) -> Mask:
    """Returns the pods that would violate a budget if each node's lower-priority pods were evicted in order."""
    violating = np.zeros(shape_numbers.shape, np.bool_)
    budgets = [budget for group in budgets_by_namespace(snapshot).values() for budget in group]
    if not budgets:
        return violating
    places, numbers = _budget_uses(snapshot, preemption_index, budgets, shape_numbers.ravel())
    slots, positions = np.divmod(places, len(rows))
    statuses = [status_of(snapshot, budget) for budget in budgets]
    counted = np.ones(len(numbers), np.bool_)
    for number, (_, disrupted) in enumerate(statuses):
        for use in np.flatnonzero(numbers == number) if disrupted else ():
            counted[use] = preemption_index.pods[rows[positions[use]]][slots[use]].name not in disrupted
    allowed = np.array([allowed for allowed, _ in statuses])[numbers]
    violating.ravel()[places[counted & (allowed <= 0)]] = True

    # The budgets with something left are spent in slot order, afresh on each node.
    uses = np.flatnonzero(counted & (allowed > 0))
    groups = positions[uses] * len(budgets) + numbers[uses]
    order = np.argsort(groups * len(shape_numbers) + slots[uses])
    spent_before = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    violating.ravel()[places[uses[order][spent_before >= allowed[uses[order]]]]] = True
    return violating


def _budget_uses(
    snapshot: Snapshot, preemption_index: PreemptionIndex, budgets: list[Budget], shapes: Array
) -> tuple[Rows, Ints]:
    """Returns parallel arrays of (index in `shapes`, budget number), for each pod and budget that covers it."""
    number_of, key = {budget: number for number, budget in enumerate(budgets, 1)}, tuple(budgets)
    places, numbers = [np.zeros(0, np.intp)], [np.zeros(0, np.int64)]
    for layer in range(len(budgets)):  # a pod seldom has more than one

        def nth_budget(shape: Shape, layer: int = layer) -> int:
            covering = budgets_covering(snapshot, shape)
            return number_of[covering[layer]] if layer < len(covering) else 0

        per_shape = preemption_index.per_shape((key, layer), nth_budget)
        if not per_shape.any():
            break
        places.append(np.flatnonzero((per_shape != 0).take(shapes)))
        numbers.append(per_shape.take(shapes.take(places[-1])) - 1)
    return np.concatenate(places), np.concatenate(numbers)
