"""What differs between two attempts of one pod. It compares what they say, not how they are laid out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, Struct, UnsetType
from msgspec.json import encode

from scheduling.diagnosis.documents import ChosenPreemption
from scheduling.diagnosis.node_entries import Score
from scheduling.engine.attempt import Attempt, Matrix
from scheduling.kube.manifest import Manifest

MOST_NODES = 50
_MOST_CANDIDATES = 10


class Reason(Struct):
    plugin: str
    reason: str


class NodeSide(Struct):
    feasible: bool
    failures: list[Reason]
    not_evaluated: list[str]
    scores: dict[str, Score]
    total: int | None


class NodeDifference(Struct):
    name: str
    change: str | None
    recorded: NodeSide | None
    replayed: NodeSide | None


class PluginSide(Struct):
    rejects: int = 0
    weight: int | None = None


class PluginDifference(Struct):
    """A plugin that rejects another number of nodes, has another weight, or scores some nodes otherwise."""

    plugin: str
    recorded: PluginSide
    replayed: PluginSide
    rescored: int


class Difference(Struct):
    """A field with its two values, or for `nodes`, how many have each kind of change."""

    field: str
    recorded: Any = UNSET
    replayed: Any = UNSET
    changes: dict[str, int] | UnsetType = UNSET


class Differences(Struct):
    identical: bool
    differences: list[Difference]
    plugins: list[PluginDifference]
    changed_nodes: int
    nodes: list[NodeDifference]


class _Rejection(NamedTuple):
    plugin: str
    reason: str
    particulars: bytes  # the rest of the fault
    operands: tuple[tuple[str, int], ...]


class _Verdict(NamedTuple):
    feasible: bool
    rejections: list[_Rejection]
    not_asked: list[str]
    scores: dict[str, Score]
    total: int | None

    @property
    def reasons(self) -> tuple[bool, list[tuple[str, str]], list[str]]:
        return self.feasible, [(each.plugin, each.reason) for each in self.rejections], self.not_asked

    @property
    def points(self) -> dict[str, int]:
        return {plugin: score.weighted for plugin, score in self.scores.items()}


class SchedulerSetup(Struct):
    scheduler: str
    kube_version: str
    seed: int


class ReplaySide(SchedulerSetup):
    engine_version: int
    revision: int
    at: str
    attempt: int | None  # None for a replay that was not stored
    outcome: str
    node: str | None
    message: str | None
    decided_by: str | None
    preemption: ChosenPreemption | None
    node_count: int
    feasible_count: int


class ReplayResult(Differences):
    pod: str
    varied: bool
    recorded: ReplaySide
    replayed: ReplaySide
    notes: list[str]
    bound_to: str | None = None  # by the real scheduler


def compare_attempts(recorded: Attempt, replayed: Attempt) -> Differences:
    """Compares two attempts. `differences` is empty exactly when they say the same, and every list is bounded."""
    old, new = _verdicts(recorded.matrix), _verdicts(replayed.matrix)
    changes = {name: _change(old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())}
    differences = [
        Difference(field, show(ours), show(theirs))
        for field, read, show in _FIELDS
        if (ours := read(recorded)) != (theirs := read(replayed))
    ]
    counts = {kind: count for kind in _CHANGES if (count := list(changes.values()).count(kind))}
    if counts:
        differences.append(Difference("nodes", changes=counts))
    listed = _worth_listing(changes, (recorded, replayed), (old, new)) if differences else []
    nodes = [NodeDifference(name, changes[name], _side(old.get(name)), _side(new.get(name))) for name in listed]
    return Differences(not differences, differences, _plugins(old, new) if counts else [], sum(counts.values()), nodes)


def _verdicts(matrix: Matrix) -> dict[str, _Verdict]:
    totals = dict(zip(matrix.scored.tolist(), matrix.totals.tolist(), strict=True))
    rows = [_Verdict(fits, [], [], {}, totals.get(row)) for row, fits in enumerate(matrix.feasible.tolist())]
    for column in matrix.filters:
        for row in () if column.asked is None else np.flatnonzero(~column.asked).tolist():
            rows[row].not_asked.append(column.plugin)
        for finding in column.findings:
            faults = [(f.reason, encode([f.unresolvable, f.data, f.detail], order="sorted")) for f in finding.faults]
            codes = finding.codes.tolist()
            operands = [(name, values.tolist()) for name, values in sorted(finding.operands.items())]
            for row in np.flatnonzero(finding.codes).tolist():
                own = tuple((name, values[row]) for name, values in operands)
                reason, particulars = faults[codes[row] - 1]
                rows[row].rejections.append(_Rejection(column.plugin, reason, particulars, own))
    for plugin, weight, raw, normalized in matrix.scores:
        for row, before, after in zip(totals, raw.tolist(), normalized.tolist(), strict=True):
            rows[row].scores[plugin] = Score(before, after, weight, after * weight)
    for verdict in rows:
        verdict.rejections.sort()
    return dict(zip(matrix.names, rows, strict=True))


# The weightiest first.
_CHANGES = ("now-fits", "no-longer-fits", "scores", "added", "removed", "reasons", "raw-scores", "details")


def _change(old: _Verdict | None, new: _Verdict | None) -> str | None:
    if old is None or new is None:
        return "removed" if old else "added"
    if old.feasible != new.feasible:
        return "now-fits" if new.feasible else "no-longer-fits"
    if old.reasons != new.reasons:
        return "reasons"
    if old.total != new.total:
        return "scores"
    if old.scores != new.scores:
        return "raw-scores" if old.points == new.points else "scores"
    return "details" if old != new else None


def _worth_listing(
    changes: dict[str, str | None], attempts: tuple[Attempt, Attempt], sides: tuple[dict[str, _Verdict], ...]
) -> list[str]:
    """Returns the winners, then the best nodes of each kind of change in turn, so that no rare kind is hidden."""
    winners = [each.node or (each.preemption.node if each.preemption else "") for each in attempts]

    def best_total(name: str) -> int:
        return max(side[name].total or 0 for side in sides if name in side)

    turns = [
        (turn, place, name)
        for place, kind in enumerate(_CHANGES)
        for turn, name in enumerate(sorted((n for n in changes if changes[n] == kind), key=best_total, reverse=True))
    ]
    chosen = sorted(sorted(turns)[:MOST_NODES], key=lambda each: each[1])
    return list(dict.fromkeys([*filter(None, winners), *(name for _, _, name in chosen)]))[:MOST_NODES]


def _side(verdict: _Verdict | None) -> NodeSide | None:
    if verdict is None:
        return None
    failures = [Reason(each.plugin, each.reason) for each in verdict.rejections]
    return NodeSide(verdict.feasible, failures, verdict.not_asked, verdict.scores, verdict.total)


def _plugins(old: dict[str, _Verdict], new: dict[str, _Verdict]) -> list[PluginDifference]:
    sides, found = (_by_plugin(old), _by_plugin(new)), []
    for plugin in sorted(sides[0].keys() | sides[1].keys()):
        ours, theirs = (side.get(plugin, PluginSide()) for side in sides)
        rescored = sum(
            verdict.scores.get(plugin) != new[name].scores.get(plugin)
            for name, verdict in old.items()
            if verdict.total is not None and name in new and new[name].total is not None
        )
        if rescored or ours != theirs:
            found.append(PluginDifference(plugin, ours, theirs, rescored))
    return found


def _by_plugin(verdicts: dict[str, _Verdict]) -> dict[str, PluginSide]:
    scored = next((verdict.scores for verdict in verdicts.values() if verdict.scores), {})
    found = {plugin: PluginSide(weight=score.weight) for plugin, score in scored.items()}
    for verdict in verdicts.values():
        for plugin in {each.plugin for each in verdict.rejections}:
            found.setdefault(plugin, PluginSide()).rejects += 1
    return found


def _same(value: Any) -> Any:
    return value


def _some_candidates(candidates: dict[str, list[str]]) -> Manifest:
    return {"count": len(candidates), "first": dict(sorted(candidates.items())[:_MOST_CANDIDATES])}


# A field's name, how to read it, and how to show what was read.
_FIELDS: tuple[tuple[str, Callable[[Attempt], Any], Callable[[Any], Any]], ...] = (
    ("outcome", lambda attempt: attempt.outcome, _same),
    ("node", lambda attempt: attempt.node, _same),
    ("decided_by", lambda attempt: attempt.decided_by, _same),
    ("message", lambda attempt: attempt.message or None, _same),
    ("preemption", lambda attempt: ChosenPreemption.of(attempt.preemption), _same),
    ("candidates", lambda attempt: attempt.preemption.candidates if attempt.preemption else {}, _some_candidates),
    ("not_evaluated", lambda attempt: list(attempt.not_evaluated), _same),
    ("claims", lambda attempt: {f"{obj.kind} {obj.key}": obj.manifest for obj in attempt.changed}, _same),
)
