"""Replay results as rows of text, the same on a page and in a terminal."""

from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Any, NamedTuple

from msgspec.json import encode

from scheduling.replay.difference import NodeSide, ReplayResult, ReplaySide
from scheduling.replay.metrics import WindowSide
from scheduling.replay.window import PodSide, WindowResult
from scheduling.text.words import counted, listing

CHANGES = MappingProxyType(
    {
        "now-fits": "Fits now",
        "no-longer-fits": "No longer fits",
        "scores": "Other scores",
        "added": "Only in the replay",
        "removed": "Only in the record",
        "reasons": "Other reasons",
        "raw-scores": "Other raw scores only",
        "details": "Other amounts",
    }
)
_DECISIONS = MappingProxyType(
    {
        "score": "best score",
        "tie": "tied for best",
        "only-node": "the only one that fits",
        "nomination": "nominated",
        "algorithm": "picked without scores",
    }
)
_MINOR_FIELDS = MappingProxyType(
    {
        "candidates": "Preemption candidates",
        "not_evaluated": "Not evaluated",
        "claims": "Claims bound",
        "checksum": "Checksum of the scores",
    }
)


class SideBySide(NamedTuple):
    label: str
    recorded: str
    replayed: str

    @property
    def differs(self) -> bool:
        return self.recorded != self.replayed


class NodeRow(NamedTuple):
    name: str
    change: str
    recorded: str
    replayed: str
    scores: str  # the plugins whose weighted scores differ


def headline(result: ReplayResult) -> str:
    old, new = result.recorded, result.replayed
    if result.identical:
        return f"Identical: the same outcome, and the same verdicts and scores on {counted(old.node_count, 'node')}."
    if result.bound_to not in (None, old.node):
        return f"In the replay the pod {_outcome(new)}. The real scheduler bound it to {result.bound_to}."
    if _outcome(old) != _outcome(new):
        return f"In the replay the pod {_outcome(new)}. As recorded, it {_outcome(old)}."
    nodes = f"on {counted(result.changed_nodes, 'node')}" if result.changed_nodes else "in its details"
    return f"The pod still {_outcome(new)}, but the replay differs {nodes}."


def attempt_rows(result: ReplayResult) -> list[SideBySide]:
    readers: tuple[tuple[str, Callable[[ReplaySide], object]], ...] = (
        ("Scheduler", lambda side: side.scheduler),
        ("Release", lambda side: side.kube_version),
        ("Seed", lambda side: side.seed),
        ("Moment", lambda side: f"{side.at[:19].replace('T', ' ')} UTC, revision {side.revision}"),
        ("Outcome", lambda side: side.outcome),
        ("Node", lambda side: side.node and f"{side.node} ({_DECISIONS[str(side.decided_by)]})"),
        ("Nodes that fit", lambda side: f"{side.feasible_count:,} of {side.node_count:,}"),
        ("Preemption", lambda side: (p := side.preemption) and f"{listing(p.victims, 5)}, on {p.node}"),
        ("Message", lambda side: side.message),
    )
    read = [(label, [reader(result.recorded), reader(result.replayed)]) for label, reader in readers]
    read += [
        (_MINOR_FIELDS[each.field], [_minor_field(each.field, each.recorded), _minor_field(each.field, each.replayed)])
        for each in result.differences
        if each.field in _MINOR_FIELDS
    ]
    return [
        SideBySide(label, *("none" if value is None else str(value) for value in values))
        for label, values in read
        if values != [None, None]
    ]


def node_rows(result: ReplayResult) -> list[NodeRow]:
    return [
        NodeRow(
            node.name,
            CHANGES.get(node.change or "", "Same"),
            _verdict(node.recorded),
            _verdict(node.replayed),
            ", ".join(_score_changes(node.recorded, node.replayed)),
        )
        for node in result.nodes
    ]


def window_rows(result: WindowResult) -> list[SideBySide]:
    readers: tuple[tuple[str, Callable[[WindowSide], str]], ...] = (
        ("Pods placed", lambda side: f"{side.placed:,}"),
        ("Still pending at the end", lambda side: f"{side.pending:,}"),
        ("Time pending, all pods together", lambda side: span(side.seconds_pending.total)),
        ("Time pending, median", lambda side: span(side.seconds_pending.median)),
        ("Time pending, longest", lambda side: span(side.seconds_pending.longest)),
        ("Nodes in use, on average", lambda side: f"{side.nodes_used.mean:,.1f}"),
        ("Nodes in use, at most", lambda side: f"{side.nodes_used.peak:,}"),
        ("Nodes in use at the end", lambda side: f"{side.nodes_used.end:,}"),
        ("Pods preempted", lambda side: f"{side.preempted:,}"),
    )
    return [SideBySide(label, reader(result.recorded), reader(result.replayed)) for label, reader in readers]


def pod_rows(result: WindowResult) -> list[SideBySide]:
    def words(outcome: PodSide) -> str:
        waited = span(outcome.seconds_pending)
        placed = f"{outcome.node} after {waited}" if outcome.node else f"not placed in {waited}"
        if not outcome.node and not outcome.seconds_pending:
            return "preempted" if outcome.preempted else "left as it was"
        return f"{placed}; preempted" if outcome.preempted else placed

    return [SideBySide(pod.pod, words(pod.recorded), words(pod.replayed)) for pod in result.pods]


def span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{round(seconds, 1):g}s"
    return f"{minutes}m {rest}s" if minutes < 60 else f"{minutes // 60:,}h {minutes % 60}m"


def _outcome(side: ReplaySide) -> str:
    if side.node:
        return f"goes to {side.node}"
    if side.preemption:
        return f"preempts on {side.preemption.node}"
    return {"unschedulable": "fits no node", "error": "meets an error"}.get(side.outcome, f"is {side.outcome}")


def _minor_field(field: str, value: Any) -> str | None:
    if field == "candidates":
        named = [f"{node} ({listing(victims, 2)})" for node, victims in value["first"].items()]
        return listing(named, 3, value["count"]) if named else None
    if field == "claims":
        return "; ".join(f"{name}: {encode(claim).decode()[:300]}" for name, claim in value.items()) or None
    return str(value) if field == "checksum" else " ".join(value) or None


def _verdict(side: NodeSide | None) -> str:
    if side is None:
        return "no such node"
    if side.failures:
        text = "; ".join(dict.fromkeys(each.reason or each.plugin for each in side.failures))
    elif not side.feasible:
        text = "not evaluated"
    else:
        text = f"fits, {side.total:,} points" if side.scores else "fits, not scored"
    return f"{text} (not evaluated: {', '.join(side.not_evaluated)})" if side.not_evaluated else text


def _score_changes(old: NodeSide | None, new: NodeSide | None) -> Iterator[str]:
    if old and new and old.scores and new.scores:
        for plugin in sorted(old.scores.keys() | new.scores.keys()):
            was, now = (side.scores[plugin].weighted if plugin in side.scores else "–" for side in (old, new))
            if was != now:
                yield f"{plugin} {was} → {now}"
