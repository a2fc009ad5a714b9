"""Finding the victims on every node at once.

All lower-priority pods are taken off, then put back one at a time; those whose return breaks the fit are the
victims. Nodes are independent, so step k puts back the k-th pod of every node and runs each filter once.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from scheduling.engine.arrays import Array, Ints, Mask, Rows
from scheduling.engine.budgets import Budget, budgets_by_namespace, budgets_covering, status_of
from scheduling.engine.filtering import first_failures, run_filters
from scheduling.engine.plugin import Cycle
from scheduling.engine.roster import Roster
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.engine.view import View, WithNominees
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape


@dataclass(frozen=True, slots=True)
class Candidates:
    """The matrices have a row for each of `rows`, and the roster's slots as columns."""

    rows: Rows
    victims: Mask
    violating: Mask  # the victims whose eviction breaks a budget
    violations: Ints


class _Evicting(View):
    """Nodes without some of their pods. `slots` gives each node's pods in the order in which they are put back."""

    def __init__(self, snapshot: Snapshot, roster: Roster, rows: Rows, slots: Array, gone: Mask) -> None:
        super().__init__(snapshot, rows)
        self._roster, self._slots = roster, slots
        self.gone = gone
        self._shape_numbers = roster.shape_numbers[rows, slots] * gone
        self._tracked: dict[Tally, tuple[Ints, Ints] | None] = {}

    def pods(self, position: int) -> Collection[Pod]:
        gone = set(self._roster.pods[self.row(position), self._slots[self.gone[:, position], position]])
        return [pod for pod in super().pods(position) if pod not in gone]

    def change(self, tally: Tally) -> Ints | None:
        if tally not in self._tracked:
            per_shape = self._roster.per_shape(tally, tally.amount)
            self._tracked[tally] = None
            if per_shape.any():
                amounts = per_shape.take(self._shape_numbers)
                self._tracked[tally] = (amounts, -(amounts * self.gone).sum(axis=0))
        tracked = self._tracked[tally]
        return tracked[1] if tracked else None

    def toggle(self, step: int, nodes: Mask, present: bool) -> None:
        self.gone[step] ^= nodes
        for amounts, change in filter(None, self._tracked.values()):
            if present:
                change += amounts[step] * nodes
            else:
                change -= amounts[step] * nodes


def find_victims(cycle: Cycle, rows: Rows) -> tuple[Candidates, Counter[str]]:
    """The candidates among nodes that hold lower-priority pods, and why the others still fail without those."""
    snapshot, roster = cycle.snapshot, cycle.snapshot.roster()
    width = int(roster.counts[rows].max())
    lower = roster.priorities[rows, :width] < cycle.pod.shape.priority
    violating = _violating(snapshot, roster, rows, lower)
    slots = np.argsort(~lower * np.int8(2) + ~violating, axis=1, kind="stable")[:, : lower.sum(axis=1).max()]
    gone = np.take_along_axis(lower, slots, axis=1)
    view = _Evicting(snapshot, roster, rows, np.ascontiguousarray(slots.T), np.ascontiguousarray(gone.T))
    with_nominees = WithNominees(view, cycle.nominees) if cycle.nominees else None

    emptied = run_filters(cycle.checks, view, with_nominees)
    hopeless = emptied.failed()
    fits = np.ones(len(rows), np.bool_) if hopeless is None else ~hopeless
    reasons = first_failures(emptied.in_order(), ~fits).reasons
    checks = {name: check for name, check in cycle.checks.items() if check.reads_pods}
    for step in range(len(view.gone) if fits.any() else 0):
        returning = view.gone[step] & fits
        view.toggle(step, returning, present=True)
        if (failed := run_filters(checks, view, with_nominees).failed()) is not None:
            view.toggle(step, returning & failed, present=False)

    victims = np.zeros_like(lower)
    np.put_along_axis(victims, slots, view.gone.T, axis=1)
    found = fits & victims.any(axis=1)
    if needless := int((fits & ~found).sum()):  # only an extender refused these
        reasons["No preemption victims found for incoming pod"] += needless
    violating = (victims & violating)[found]
    return Candidates(rows[found], victims[found], violating, violating.sum(axis=1)), reasons


def _violating(snapshot: Snapshot, roster: Roster, rows: Rows, lower: Mask) -> Mask:
    """The pods that would overdraw a budget if a node's lower-priority pods went in order."""
    violating = np.zeros_like(lower)
    by_namespace = budgets_by_namespace(snapshot)
    if not by_namespace:
        return violating
    budgets: list[Budget] = [budget for group in by_namespace.values() for budget in group]
    positions, slots, numbers = _budget_uses(
        snapshot, roster, budgets, roster.shape_numbers[rows, : lower.shape[1]] * lower
    )
    statuses = [status_of(snapshot, budget) for budget in budgets]
    counted = np.ones(len(numbers), np.bool_)
    for number, (_, disrupted) in enumerate(statuses):
        for use in np.flatnonzero(numbers == number) if disrupted else ():
            counted[use] = roster.pods[rows[positions[use]], slots[use]].name not in disrupted
    groups = (positions * len(budgets) + numbers)[counted]
    order = np.lexsort((slots[counted], groups))
    positions, slots, numbers = (column[counted][order] for column in (positions, slots, numbers))
    spent_before = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    overdrawn = spent_before >= np.array([allowed for allowed, _ in statuses])[numbers]
    violating[positions[overdrawn], slots[overdrawn]] = True
    return violating


def _budget_uses(snapshot: Snapshot, roster: Roster, budgets: list[Budget], shapes: Array) -> tuple[Rows, Rows, Ints]:
    """(position, slot, budget number) for each pod and each budget that covers it."""
    number_of, key = {budget: number for number, budget in enumerate(budgets, 1)}, tuple(budgets)
    uses = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, np.int64))]
    for layer in range(len(budgets)):  # a pod seldom has more than one

        def nth_budget(shape: Shape, layer: int = layer) -> int:
            covering = budgets_covering(snapshot, shape)
            return number_of[covering[layer]] if layer < len(covering) else 0

        per_shape = roster.per_shape((key, layer), nth_budget)
        if not per_shape.any():
            break
        numbers = per_shape.take(shapes)
        positions, slots = numbers.nonzero()
        uses.append((positions, slots, numbers[positions, slots] - 1))
    positions, slots, numbers = (np.concatenate(column) for column in zip(*uses, strict=True))
    return positions, slots, numbers
