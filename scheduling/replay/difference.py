"""What differs between two attempts of one pod. It compares what they say, not how they are laid out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.json import encode

from scheduling.engine.attempt import Attempt, Matrix
from scheduling.kube.manifest import Manifest

MOST_NODES = 50
_MOST_CANDIDATES = 10


class _Rejection(NamedTuple):
    plugin: str
    reason: str
    particulars: bytes  # the rest of the fault
    operands: tuple[tuple[str, int], ...]


class _Score(NamedTuple):
    raw: int
    normalized: int
    weight: int


class _Verdict(NamedTuple):
    feasible: bool
    rejections: list[_Rejection]
    not_asked: list[str]
    scores: dict[str, _Score]
    total: int | None

    @property
    def reasons(self) -> tuple[bool, list[tuple[str, str]], list[str]]:
        return self.feasible, [(each.plugin, each.reason) for each in self.rejections], self.not_asked

    @property
    def points(self) -> dict[str, int]:
        return {plugin: score.normalized * score.weight for plugin, score in self.scores.items()}


def compare_attempts(recorded: Attempt, replayed: Attempt) -> Manifest:
    """`differences` is empty exactly when the two say the same. The size of the answer is bounded."""
    old, new = _verdicts(recorded.matrix), _verdicts(replayed.matrix)
    changes = {name: _change(old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())}
    differences = [
        {"field": field, "recorded": shown(ours), "replayed": shown(theirs)}
        for field, read, shown in _FIELDS
        if (ours := read(recorded)) != (theirs := read(replayed))
    ]
    counts = {kind: count for kind in _CHANGES if (count := list(changes.values()).count(kind))}
    if counts:
        differences.append({"field": "nodes", "changes": counts})
    listed = _worth_listing(changes, (recorded, replayed), (old, new)) if differences else []
    return {
        "identical": not differences,
        "differences": differences,
        "recorded": _headline(recorded),
        "replayed": _headline(replayed),
        "plugins": _plugins(old, new) if counts else [],
        "changed_nodes": sum(counts.values()),
        "nodes": [
            {"name": name, "change": changes[name], "recorded": _side(old.get(name)), "replayed": _side(new.get(name))}
            for name in listed
        ],
    }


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
            rows[row].scores[plugin] = _Score(before, after, weight)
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
    """The winners, then the best nodes of each kind of change in turn, so that a common kind hides no rare one."""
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


def _side(verdict: _Verdict | None) -> Manifest | None:
    if verdict is None:
        return None
    return {
        "feasible": verdict.feasible,
        "failures": [{"plugin": each.plugin, "reason": each.reason} for each in verdict.rejections],
        "not_evaluated": verdict.not_asked,
        "scores": {plugin: verdict.scores[plugin]._asdict() | {"weighted": n} for plugin, n in verdict.points.items()},
        "total": verdict.total,
    }


def _plugins(old: dict[str, _Verdict], new: dict[str, _Verdict]) -> list[Manifest]:
    """Each plugin that rejects another number of nodes, has another weight, or scores some node otherwise."""
    sides = _by_plugin(old), _by_plugin(new)
    found = []
    for plugin in sorted(sides[0].keys() | sides[1].keys()):
        ours, theirs = (side.get(plugin, {"rejects": 0, "weight": None}) for side in sides)
        rescored = sum(
            verdict.scores.get(plugin) != new[name].scores.get(plugin)
            for name, verdict in old.items()
            if verdict.total is not None and name in new and new[name].total is not None
        )
        if rescored or ours != theirs:
            found.append({"plugin": plugin, "recorded": ours, "replayed": theirs, "rescored": rescored})
    return found


def _by_plugin(verdicts: dict[str, _Verdict]) -> dict[str, Manifest]:
    scored = next((verdict.scores for verdict in verdicts.values() if verdict.scores), {})
    found: dict[str, Manifest] = {plugin: {"rejects": 0, "weight": score.weight} for plugin, score in scored.items()}
    for verdict in verdicts.values():
        for plugin in {each.plugin for each in verdict.rejections}:
            found.setdefault(plugin, {"rejects": 0, "weight": None})["rejects"] += 1
    return found


def _headline(attempt: Attempt) -> Manifest:
    return {
        "outcome": attempt.outcome,
        "node": attempt.node,
        "message": attempt.message,
        "decided_by": attempt.decided_by,
        "preemption": _preemption(attempt),
        "node_count": len(attempt.matrix.names),
        "feasible_count": int(np.count_nonzero(attempt.matrix.feasible)),
    }


def _preemption(attempt: Attempt) -> Manifest | None:
    chosen = attempt.preemption
    return {"node": chosen.node, "victims": chosen.victims} if chosen else None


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
    ("preemption", _preemption, _same),
    ("candidates", lambda attempt: attempt.preemption.candidates if attempt.preemption else {}, _some_candidates),
    ("not_evaluated", lambda attempt: list(attempt.not_evaluated), _same),
    ("claims", lambda attempt: {f"{obj.kind} {obj.key}": obj.manifest for obj in attempt.changed}, _same),
)
