"""Why that node: one node's scores against another's."""

from bisect import bisect_left
from functools import partial

import numpy as np
from msgspec import Struct

from scheduling.diagnosis.cause import Cause
from scheduling.engine.attempt import Matrix
from scheduling.kube.errors import InputError
from scheduling.text.references import Piece, Text, quoted
from scheduling.text.words import counted, listing

REJECTED_NOW = "scheduled:rejected-now"  # the key of the cause of a running pod whose node would not take it again


class ComparedPlugin(Struct):
    """The scores are weighted."""

    plugin: str
    weight: int
    score: int | None
    other_score: int | None
    difference: int | None


class NodeComparison(Struct):
    """A total is null for a node that was not scored. `tied_with` counts the other nodes with the same total."""

    node: str
    other: str | None
    total: int | None
    other_total: int | None
    tied: bool
    tied_with: int
    text: Text
    plugins: list[ComparedPlugin]
    constant: list[str]  # the plugins that score every node alike
    constant_score: int | None = None  # what those add to each total; null where an older release stored it

    @property
    def has_scores(self) -> bool:
        return bool(self.plugins or self.constant) and None not in (self.total, self.other_total)

    @property
    def difference(self) -> int:
        return (self.total or 0) - (self.other_total or 0)


def placement_cause(matrix: Matrix, node: str, decided_by: str | None = None) -> Cause:
    cause = partial(Cause.of, ("scheduled",), "Fits")
    if decided_by == "nomination":
        return cause(f"{node} was nominated for it, and it fits there, so no other node is scored")
    if decided_by != "algorithm":
        return cause(_standing(matrix, node))
    row, fitting = _row(matrix, node), counted(int(np.count_nonzero(matrix.feasible)), "node")
    rejects = (
        Text(", which rejects it: ", _reasons(matrix, row)) if row is not None and not matrix.feasible[row] else ""
    )
    return cause(Text(f"The algorithm picked {node}", rejects), f"It fits on {fitting}")


def compare(matrix: Matrix, node: str, other: str | None = None) -> NodeComparison:
    """Compares two nodes' scores. `other` is the runner-up unless named, or the winner when `node` is not one."""
    if other is not None and _row(matrix, other) is None:
        raise InputError(f"This attempt has no node named {other}.")
    here = _position(matrix, node)
    there = _position(matrix, other) if other else _rival(matrix, here)
    plugins, constant, constant_score = [], [], 0
    for column in matrix.scores:
        if not len(column.normalized) or column.normalized.min() == column.normalized.max():
            constant.append(column.plugin)
            constant_score += int(column.normalized[:1].sum()) * column.weight
            continue
        ours, theirs = (None if at is None else int(column.normalized[at]) * column.weight for at in (here, there))
        difference = None if ours is None or theirs is None else ours - theirs
        plugins.append(ComparedPlugin(column.plugin, column.weight, ours, theirs, difference))
    total, other_total = (None if at is None else int(matrix.totals[at]) for at in (here, there))
    return NodeComparison(
        node=node,
        other=other or (None if there is None else matrix.names[matrix.scored[there]]),
        total=total,
        other_total=other_total,
        tied=total is not None and total == other_total,
        tied_with=0 if total is None else int(np.count_nonzero(matrix.totals == total)) - 1,
        text=Text.sentences(_against(matrix, node, other) if other else _standing(matrix, node)),
        plugins=sorted(plugins, key=lambda entry: -abs(entry.difference or 0)),
        constant=constant,
        constant_score=constant_score,
    )


def rivals(matrix: Matrix, node: str) -> list[str]:
    """Returns the other nodes that a placement's cause names: some that it ties with, or else the best other."""
    if (here := _position(matrix, node)) is None or (there := _rival(matrix, here)) is None:
        return []
    return _tied_for_best(matrix, node, here) or [matrix.names[matrix.scored[there]]]


def _tied_for_best(matrix: Matrix, node: str, here: int) -> list[str]:
    """Returns the first two others, if the node shares the best total."""
    totals, best = matrix.totals, matrix.best
    if len(best) < 2 or totals[here] != totals[matrix.score_position(best[0])]:
        return []
    return [name for row in best[:3].tolist() if (name := matrix.names[row]) != node][:2]


def _standing(matrix: Matrix, node: str) -> Piece:
    here = _position(matrix, node)
    if here is None:
        return _unscored(matrix, node)
    if len(matrix.scored) == 1:
        if matrix.sampled is not None:
            return f"{node} is the only node that fits among those sampled"
        return f"{node} is the only node" + (f" of {len(matrix.names):,} that fits" if len(matrix.names) > 1 else "")
    totals, best = matrix.totals, matrix.best
    total = int(totals[here])
    if others := _tied_for_best(matrix, node, here):
        return f"{node} ties with {listing(others, 2, len(best) - 1)} at {total}, so the choice among them is random"
    there = _rival(matrix, here)
    assert there is not None
    rival, rival_total = matrix.names[matrix.scored[there]], int(totals[there])
    if rival_total > total:
        place = int(np.count_nonzero(totals > total)) + 1
        standing = f"{node} scores {total} (number {place:,} of {len(totals):,}), behind {rival} with {rival_total}"
    else:
        standing = f"{node} scores {total}, ahead of {rival} with {rival_total}"
    return f"{standing}: {_differences(matrix, here, there)}"


def _against(matrix: Matrix, node: str, other: str) -> Piece:
    here, there = _position(matrix, node), _position(matrix, other)
    if here is None or there is None:
        return Text.sentences(*(_unscored(matrix, name) for name, at in ((node, here), (other, there)) if at is None))
    total, other_total = int(matrix.totals[here]), int(matrix.totals[there])
    differences = _differences(matrix, here, there) or "every plugin scores them alike"
    if total == other_total:
        return f"{node} and {other} tie at {total}: {differences}"
    side = "ahead of" if total > other_total else "behind"
    return f"{node} scores {total}, {side} {other} with {other_total}: {differences}"


def _differences(matrix: Matrix, here: int, there: int) -> str:
    gaps = [(c.plugin, (c.normalized.item(here) - c.normalized.item(there)) * c.weight) for c in matrix.scores]
    return ", ".join(f"{plugin} {gap:+}" for plugin, gap in sorted(gaps, key=lambda gap: -abs(gap[1])) if gap)


def _unscored(matrix: Matrix, node: str) -> Piece:
    row = _row(matrix, node)
    if row is None:
        return f"{node} is not among the nodes that were evaluated"
    if matrix.feasible[row]:
        return f"{node} fits, but was not sampled, so it has no score"
    return Text(f"{node} rejects it: ", _reasons(matrix, row)) if matrix.filters else f"{node} was not evaluated"


def _reasons(matrix: Matrix, row: int) -> Text:
    return quoted("; ".join(dict.fromkeys(each.fault.reason or each.fault.detail for each in matrix.failures(row))))


def _rival(matrix: Matrix, position: int | None) -> int | None:
    """Returns the position of the best node other than this one."""
    totals = matrix.totals
    if len(totals) <= (position is not None):
        return None
    if position is not None:
        totals = totals.copy()
        totals[position] = np.iinfo(np.int64).min
    return int(totals.argmax())


def _row(matrix: Matrix, node: str) -> int | None:
    row = bisect_left(matrix.names, node)
    return row if matrix.names[row : row + 1] == (node,) else None


def _position(matrix: Matrix, node: str) -> int | None:
    row = _row(matrix, node)
    return None if row is None else matrix.score_position(row)
