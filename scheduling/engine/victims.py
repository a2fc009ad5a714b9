"""Finding the victims on every node at once.

All lower-priority pods are taken off, then put back one at a time; those whose return breaks the fit are the
victims. Nodes are independent, so one step puts back a slot's pod on every node and runs each filter once.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from scheduling.engine.arrays import Array, Ints, Mask, Rows
from scheduling.engine.budgets import BudgetTable, budgets_in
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

    lacks_pods = True

    def __init__(self, snapshot: Snapshot, preemption_index: PreemptionIndex, rows: Rows, gone: Mask) -> None:
        super().__init__(snapshot, rows)
        self._preemption_index, self.gone, self._toggled = preemption_index, gone, False
        self.shape_numbers = self.take(preemption_index.shape_numbers) * gone
        self._tracked: dict[Tally, tuple[Ints, Ints] | None] = {}

    def take(self, column: Array) -> Array:
        assert self.rows is not None
        return _at(self.rows, column)

    def pods(self, position: int) -> Collection[Pod]:
        slots = zip(self._preemption_index.pods[self.row(position)], self.gone[:, position], strict=False)
        return [pod for pod, gone in slots if not gone]

    def change(self, tally: Tally) -> Ints | None:
        if tally not in self._tracked:
            per_shape = self._preemption_index.per_shape(tally, tally.amount)
            self._tracked[tally] = None
            if per_shape.any():
                amounts = per_shape.take(self.shape_numbers)
                self._tracked[tally] = (amounts, -(amounts * self.gone if self._toggled else amounts).sum(axis=0))
        tracked = self._tracked[tally]
        return tracked[1] if tracked else None

    def toggle(self, slot: int, nodes: Mask, present: bool) -> None:
        self.gone[slot] ^= nodes
        self._toggled = True
        for amounts, change in filter(None, self._tracked.values()):
            (np.add if present else np.subtract)(change, amounts[slot] * nodes, out=change)


def find_victims(cycle: Cycle, rows: Rows) -> tuple[Candidates, Counter[str]]:
    """Returns the candidates among `rows`, which ascend. If there is none, it also says why the nodes fail even
    without their lower-priority pods."""
    snapshot, preemption_index = cycle.snapshot, cycle.snapshot.preemption_index()
    view = _Evicting(
        snapshot, preemption_index, rows, _at(rows, preemption_index.priorities) < cycle.pod.shape.priority
    )
    with_nominees = WithNominees(view, cycle.nominees) if cycle.nominees else None
    emptied = run_filters(cycle.checks, view, with_nominees)
    hopeless = emptied.failed()
    fits = np.ones(len(rows), np.bool_) if hopeless is None else ~hopeless

    lower, violating = view.gone & fits, _violating(snapshot, preemption_index, rows, view.shape_numbers)
    checks = {name: check for name, check in cycle.checks.items() if check.reads_pods}
    rejected = rejecter(checks, [view, with_nominees] if with_nominees else [view])
    for returning in (lower & violating, lower & ~violating):
        for slot in np.flatnonzero(returning.any(axis=1)).tolist():
            view.toggle(slot, returning[slot], present=True)
            if np.count_nonzero(staying_out := returning[slot] & rejected()):
                view.toggle(slot, staying_out, present=False)

    found = np.flatnonzero(fits & view.gone.any(axis=0))
    reasons: Counter[str] = Counter()
    if not len(found):
        reasons = first_failures(emptied.in_order(), ~fits).reasons
        reasons[NO_VICTIMS] += int(np.count_nonzero(fits))  # only an extender refused these
    victims, violating = _at(found, view.gone), _at(found, view.gone & violating)
    return Candidates(rows.take(found), victims, violating, count_by_node(violating)), reasons


def count_by_node(pods: Mask) -> Ints:
    """Sums a matrix of slots. Bytes add up several times as fast as NumPy's default for booleans."""
    narrow = np.min_scalar_type(len(pods))
    counts: Ints = pods.view(np.uint8).sum(axis=0, dtype=narrow).astype(np.int64)
    return counts


def _at(rows: Rows, by_node: Array) -> Array:
    """Returns the entries of these ascending rows, without a copy if that is all of them."""
    return by_node if len(rows) == by_node.shape[-1] else by_node.take(rows, axis=-1)


def _violating(snapshot: Snapshot, preemption_index: PreemptionIndex, rows: Rows, shape_numbers: Array) -> Mask:
    """Returns the pods that would violate a budget if each node's lower-priority pods were evicted in order."""
    violating = np.zeros(shape_numbers.shape, np.bool_)
    if not (budgets := budgets_in(snapshot)).resources:
        return violating
    places, numbers = _budget_uses(preemption_index, budgets, shape_numbers.ravel())
    slots, positions = np.divmod(places, len(rows))
    counted = np.ones(len(numbers), np.bool_)
    for number, disrupted in budgets.disrupted.items():
        for use in np.flatnonzero(numbers == number):
            counted[use] = preemption_index.pods[rows[positions[use]]][slots[use]].name not in disrupted
    allowed = budgets.allowed.take(numbers)
    violating.ravel()[places[counted & (allowed <= 0)]] = True

    # The budgets with something left are spent in slot order, afresh on each node, where they can run out at all.
    uses = np.flatnonzero(counted & (allowed > 0) & (allowed < len(shape_numbers)))
    groups = positions[uses] * len(budgets.resources) + numbers[uses]
    order = np.argsort(groups * len(shape_numbers) + slots[uses])
    spent_before = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    violating.ravel()[places[uses[order][spent_before >= allowed[uses[order]]]]] = True
    return violating


def _budget_uses(preemption_index: PreemptionIndex, budgets: BudgetTable, shapes: Array) -> tuple[Rows, Ints]:
    """Returns parallel arrays of (index in `shapes`, budget number), for each pod and budget that covers it."""
    places, numbers = [np.zeros(0, np.intp)], [np.zeros(0, np.int64)]
    for layer in range(len(budgets.resources)):  # a pod seldom has more than one

        def nth_budget(shape: Shape, layer: int = layer) -> int:
            covering = budgets.covering(shape)
            return covering[layer] + 1 if layer < len(covering) else 0

        per_shape = preemption_index.per_shape((budgets.identity, layer), nth_budget)
        if not per_shape.any():
            break
        places.append(np.flatnonzero((per_shape != 0).take(shapes)))
        numbers.append(per_shape.take(shapes.take(places[-1])) - 1)
    return np.concatenate(places), np.concatenate(numbers)
