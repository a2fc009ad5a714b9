"""Thousands of nodes in a few lines: how many each stage leaves, and which are alike."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from scheduling.diagnosis.stages import StageAnalysis
from scheduling.diagnosis.topics import STAGES
from scheduling.engine.arrays import Rows
from scheduling.engine.attempt import Matrix

_GROUPS_SHOWN = 12


class FunnelStep(NamedTuple):
    stage: str
    label: str
    rejected: int
    left: int
    alone: int  # the nodes that fail this stage and no other


class FunnelGroup(NamedTuple):
    name: str
    total: int
    left: list[int]  # after each step


class Funnel(NamedTuple):
    total: int
    steps: list[FunnelStep]
    groups: list[FunnelGroup]


class LikeNodes(NamedTuple):
    rows: list[int]
    group: str
    feasible: bool
    reasons: list[str]


def funnel(matrix: Matrix, groups: Sequence[str] | None = None) -> Funnel:
    """Counts the nodes that each stage leaves. `groups` names each node's pool or zone."""
    analysis, total = StageAnalysis(matrix, STAGES), len(matrix.names)
    steps, before = [], total
    for stage, nodes in analysis.left.items():
        left, alone = int(np.count_nonzero(nodes)), int(np.count_nonzero(analysis.failing_only(stage)))
        steps.append(FunnelStep(stage.name, stage.passing_nodes, before - left, left, alone))
        before = left
    return Funnel(total, steps, _by_group(analysis, groups) if groups and total else [])


def ranked_rows(matrix: Matrix) -> Rows:
    """Returns every row: the best scores, then feasible nodes that were not scored, then the closest of the rest."""
    rank = StageAnalysis(matrix, STAGES).distance.astype(np.float64)
    rank[matrix.scored] = -1 - (matrix.totals - matrix.totals.min(initial=0))
    return np.argsort(rank, kind="stable")


def like_nodes(matrix: Matrix, groups: Sequence[str] | None = None, apart: Collection[str] = ()) -> list[LikeNodes]:
    """Groups the nodes of a pool that fail for the same reasons, or that all fit. The most promising come first.

    Each node in `apart` is a group of its own.
    """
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
        members.setdefault(~row if matrix.names[row] in apart else kind, []).append(row)
    return [_alike(matrix, rows, groups[rows[0]] if groups else "") for rows in members.values()]


def _alike(matrix: Matrix, rows: list[int], group: str) -> LikeNodes:
    reasons = dict.fromkeys(failure.fault.reason or failure.fault.detail for failure in matrix.failures(rows[0]))
    return LikeNodes(rows, group, bool(matrix.feasible[rows[0]]), list(reasons))


def _by_group(analysis: StageAnalysis, groups: Sequence[str]) -> list[FunnelGroup]:
    names, codes = _numbered(groups)
    counts = [
        np.bincount(codes),
        *(np.bincount(codes[nodes], minlength=len(names)) for nodes in analysis.left.values()),
    ]
    table = np.stack(counts, axis=1).tolist()
    order = sorted(range(len(names)), key=lambda code: ([-count for count in reversed(table[code])], names[code]))
    if len(order) > _GROUPS_SHOWN + 1:
        rest, order = order[_GROUPS_SHOWN:], [*order[:_GROUPS_SHOWN], len(names)]
        names.append(f"{len(rest):,} others")
        table.append(np.sum([table[code] for code in rest], axis=0).tolist())
    return [FunnelGroup(names[code], table[code][0], table[code][1:]) for code in order]


def _numbered(values: Sequence[str]) -> tuple[list[str], Rows]:
    code_of: dict[str, int] = {}
    codes = np.array([code_of.setdefault(value, len(code_of)) for value in values], np.intp)
    return list(code_of), codes
