"""Why that node: one node's scores against another's."""

from bisect import bisect_left

import numpy as np

from scheduling.diagnosis.cause import Cause
from scheduling.engine.attempt import Matrix
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.text.words import counted, listing, sentences


def placement_cause(matrix: Matrix, node: str, decided_by: str | None = None) -> Cause:
    if decided_by == "nomination":
        text = f"{node} was nominated for it, and it fits there, so no other node is scored."
    elif decided_by == "algorithm":
        row = _row(matrix, node)
        fitting = counted(int(np.count_nonzero(matrix.feasible)), "node")
        text = f"The algorithm picked {node}. It fits on {fitting}."
        if row is not None and not matrix.feasible[row]:
            text = f"The algorithm picked {node}, which rejects it: {_reasons(matrix, row)}. It fits on {fitting}."
    else:
        text = _standing(matrix, node)
    return Cause(text, "scheduled", "scheduled", "Fits")


def compare(matrix: Matrix, node: str, other: str | None = None) -> Manifest:
    """Weighted scores. `other` is the runner-up unless named, or the winner when `node` is not one."""
    if other is not None and _row(matrix, other) is None:
        raise InputError(f"This attempt has no node named {other}.")
    here = _position(matrix, node)
    there = _position(matrix, other) if other else _rival(matrix, here)
    chosen_other = other or (None if there is None else matrix.names[matrix.scored[there]])
    plugins, constant = [], []
    for column in matrix.scores:
        if not len(column.normalized) or column.normalized.min() == column.normalized.max():
            constant.append(column.plugin)
            continue
        score, other_score = (
            None if at is None else int(column.normalized[at]) * column.weight for at in (here, there)
        )
        difference = None if score is None or other_score is None else score - other_score
        scores = {"score": score, "other_score": other_score, "difference": difference}
        plugins.append({"plugin": column.plugin, "weight": column.weight, **scores})
    total, other_total = (None if at is None else int(matrix.totals[at]) for at in (here, there))
    return {
        "node": node,
        "other": chosen_other,
        "total": total,
        "other_total": other_total,
        "tied": total is not None and total == other_total,
        "tied_with": 0 if total is None else int(np.count_nonzero(matrix.totals == total)) - 1,
        "text": _against(matrix, node, other) if other else _standing(matrix, node),
        "plugins": sorted(plugins, key=lambda entry: -abs(entry["difference"] or 0)),
        "constant": constant,
    }


def _standing(matrix: Matrix, node: str) -> str:
    here = _position(matrix, node)
    if here is None:
        return sentences(_unscored(matrix, node))
    if len(matrix.scored) == 1:
        if matrix.sampled is not None:
            return f"{node} is the only node that fits among those sampled."
        return f"{node} is the only node" + (f" of {len(matrix.names):,} that fits." if len(matrix.names) > 1 else ".")
    totals, best = matrix.totals, matrix.best
    total = int(totals[here])
    if len(best) > 1 and total == totals[matrix.score_position(best[0])]:
        others = [name for row in best[:4].tolist() if (name := matrix.names[row]) != node]
        return f"{node} ties with {listing(others, 2, len(best) - 1)} at {total}, so the choice among them is random."
    there = _rival(matrix, here)
    assert there is not None
    rival, rival_total = matrix.names[matrix.scored[there]], int(totals[there])
    if rival_total > total:
        place = int(np.count_nonzero(totals > total)) + 1
        standing = f"{node} scores {total} (number {place:,} of {len(totals):,}), behind {rival} with {rival_total}"
    else:
        standing = f"{node} scores {total}, ahead of {rival} with {rival_total}"
    return f"{standing}: {_differences(matrix, here, there)}."


def _against(matrix: Matrix, node: str, other: str) -> str:
    here, there = _position(matrix, node), _position(matrix, other)
    if here is None or there is None:
        return sentences(*(_unscored(matrix, name) for name, at in ((node, here), (other, there)) if at is None))
    total, other_total = int(matrix.totals[here]), int(matrix.totals[there])
    differences = _differences(matrix, here, there) or "every plugin scores them alike"
    if total == other_total:
        return f"{node} and {other} tie at {total}: {differences}."
    side = "ahead of" if total > other_total else "behind"
    return f"{node} scores {total}, {side} {other} with {other_total}: {differences}."


def _differences(matrix: Matrix, here: int, there: int) -> str:
    gaps = [(c.plugin, (c.normalized.item(here) - c.normalized.item(there)) * c.weight) for c in matrix.scores]
    return ", ".join(f"{plugin} {gap:+}" for plugin, gap in sorted(gaps, key=lambda gap: -abs(gap[1])) if gap)


def _unscored(matrix: Matrix, node: str) -> str:
    row = _row(matrix, node)
    if row is None:
        return f"{node} is not among the nodes that were judged"
    if matrix.feasible[row]:
        return f"{node} fits, but was not sampled, so it has no score"
    return f"{node} rejects it: {_reasons(matrix, row)}" if matrix.filters else f"{node} was not judged"


def _reasons(matrix: Matrix, row: int) -> str:
    return "; ".join(dict.fromkeys(failure.fault.reason or failure.fault.detail for failure in matrix.failures(row)))


def _rival(matrix: Matrix, position: int | None) -> int | None:
    """The position of the best node but this one."""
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
