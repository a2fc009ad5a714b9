"""Thousands of nodes in a few lines: how many each stage leaves, and which are alike."""

from collections.abc import Sequence

import numpy as np

from scheduling.diagnosis.stages import Survey
from scheduling.engine.arrays import Rows
from scheduling.engine.attempt import Matrix
from scheduling.kube.manifest import Manifest

_GROUPS_SHOWN = 12


def funnel(matrix: Matrix, groups: Sequence[str] | None = None) -> Manifest:
    """`alone` counts the nodes that fail that stage and no other. `groups` names each node's pool or zone."""
    survey, total = Survey(matrix), len(matrix.names)
    steps, before = [], total
    for stage, nodes in survey.left.items():
        left = int(np.count_nonzero(nodes))
        alone = int(np.count_nonzero(survey.failing_only(stage)))
        name = stage.name.lower().replace("_", "-")
        steps.append({"stage": name, "label": stage.label, "rejected": before - left, "left": left, "alone": alone})
        before = left
    return {"total": total, "steps": steps, "groups": _by_group(survey, groups) if groups and total else []}


def closest_rows(matrix: Matrix, limit: int = 5) -> list[int]:
    return Survey(matrix).closest(limit)


def ranked_rows(matrix: Matrix) -> Rows:
    """Every row: the best scores first, then feasible nodes that were not scored, then the closest of the rest."""
    rank = Survey(matrix).distance.astype(np.float64)
    rank[matrix.scored] = -1 - (matrix.totals - matrix.totals.min(initial=0))
    return np.argsort(rank, kind="stable")


def like_nodes(matrix: Matrix, groups: Sequence[str] | None = None) -> list[Manifest]:
    """Nodes of one group that are rejected for the same reasons, or that all fit. The most promising come first."""
    if not matrix.names:
        return []
    kinds = _numbered(groups)[1] if groups else np.zeros(len(matrix.names), np.intp)
    if matrix.sampled is not None:
        kinds = kinds * 2 + matrix.sampled
    for finding in (finding for column in matrix.filters for finding in column.findings):
        reasons = _numbered(["", *(f"!{fault.reason}" for fault in finding.faults)])[1]
        kinds = np.unique(kinds * len(reasons) + reasons.take(finding.codes), return_inverse=True)[1]
    ranked = ranked_rows(matrix)
    members: dict[int, list[int]] = {}
    for row, kind in zip(ranked.tolist(), kinds[ranked].tolist(), strict=True):
        members.setdefault(kind, []).append(row)
    return [_alike(matrix, rows, groups[rows[0]] if groups else "") for rows in members.values()]


def _alike(matrix: Matrix, rows: list[int], group: str) -> Manifest:
    failures = list(matrix.failures(rows[0]))
    best, worst = matrix.score_position(rows[0]), matrix.score_position(rows[-1])
    return {
        "rows": rows,
        "count": len(rows),
        "group": group,
        "feasible": bool(matrix.feasible[rows[0]]),
        "sampled": matrix.sampled is None or bool(matrix.sampled[rows[0]]),
        "reasons": list(dict.fromkeys(failure.fault.reason or failure.fault.detail for failure in failures)),
        "plugins": list(dict.fromkeys(failure.plugin for failure in failures)),
        "best_total": None if best is None else int(matrix.totals[best]),
        "worst_total": None if worst is None else int(matrix.totals[worst]),
    }


def _by_group(survey: Survey, groups: Sequence[str]) -> list[Manifest]:
    names, codes = _numbered(groups)
    counts = [np.bincount(codes), *(np.bincount(codes[nodes], minlength=len(names)) for nodes in survey.left.values())]
    table = np.stack(counts, axis=1).tolist()
    order = sorted(range(len(names)), key=lambda code: ([-count for count in reversed(table[code])], names[code]))
    if len(order) > _GROUPS_SHOWN + 1:
        rest, order = order[_GROUPS_SHOWN:], [*order[:_GROUPS_SHOWN], len(names)]
        names.append(f"{len(rest):,} others")
        table.append(np.sum([table[code] for code in rest], axis=0).tolist())
    return [{"name": names[code], "total": table[code][0], "left": table[code][1:]} for code in order]


def _numbered(values: Sequence[str]) -> tuple[list[str], Rows]:
    code_of: dict[str, int] = {}
    codes = np.array([code_of.setdefault(value, len(code_of)) for value in values], np.intp)
    return list(code_of), codes
