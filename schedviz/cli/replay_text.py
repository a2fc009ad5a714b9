"""The results of `schedviz replay`, for a terminal."""

from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from scheduling.diagnosis.causes import CATEGORIES
from scheduling.replay import wording
from scheduling.replay.difference import ReplayResult
from scheduling.replay.window import WindowResult
from scheduling.text.words import counted, show_amount
from schedviz.cli.terminal import Terminal

if TYPE_CHECKING:  # these need Django
    from scheduling.services.replaying.moments import Moments, WorkloadChanges
    from scheduling.services.replaying.timeline import TimelineResult
    from scheduling.services.run_kinds.state import StateResult

_MOST_LINES = 15
_LONG_TEXT = 60


def write_attempt(out: Terminal, result: ReplayResult) -> None:
    out.line(f"Attempt {result.recorded.attempt}: {result.pod}", "bold")
    out.line(wording.headline(result), "good" if result.identical else "warn")
    _notes(out, result.notes)
    rows = wording.attempt_rows(result)
    short = [row for row in rows if max(len(row.recorded), len(row.replayed)) < _LONG_TEXT]
    _sides(out, "", short)
    for row in (row for row in rows if row.differs and row not in short):
        out.line()
        out.line(row.label, "bold")
        out.table([("Recorded", row.recorded), ("Replayed", row.replayed)], 2)
    nodes = wording.node_rows(result)[:_MOST_LINES]
    if nodes:
        out.line()
        out.line(f"Nodes ({result.changed_nodes:,} differ)", "bold")
    for node in nodes:
        verdicts = node.recorded if node.recorded == node.replayed else f"{node.recorded} → {node.replayed}"
        out.line(f"{verdicts} ({node.scores})" if node.scores else verdicts, indent=2, lead=f"{node.name}: ")


def write_state(out: Terminal, result: "StateResult") -> None:
    names = "with names replaced" if result.anonymized else "with their real names"
    out.line(f"Wrote {counted(result.objects, 'object')} to {result.filename}, {names}.")
    _notes(out, result.notes)
    out.line("This reproduces the attempt:" if result.reproduces else "This comes closest to the attempt:")
    out.line(result.command, "code", 2)


def write_window(out: Terminal, result: WindowResult) -> None:
    out.line(f"{_time(result.since)} to {_time(result.until)} UTC, under {result.scheduler}", "bold")
    out.line(f"{counted(result.arrivals, 'arrival')} and {counted(result.departures, 'departure')}.")
    _notes(out, result.notes)
    _sides(out, "", wording.window_rows(result))
    if pods := wording.pod_rows(result)[:_MOST_LINES]:
        _sides(out, f"{counted(result.differing_pods, 'pod')} differed", pods)


def write_timeline(out: Terminal, timeline: "TimelineResult") -> None:
    out.line(f"{_time(timeline.since)} to {_time(timeline.until)} UTC", "bold")
    lines = [(mark.at, f"{mark.text}: {mark.detail}") for mark in reversed(timeline.marks)]
    for gap in timeline.gaps:
        lines.append((gap.started, f"No record until {_time(gap.ended or 'now')}: {gap.reason}"))
    for causes, samples in groupby(timeline.backlog, lambda sample: sample.causes):
        parts = [f"{CATEGORIES.get(name, 'Not attempted yet')} {count:,}" for name, count in sorted(causes.items())]
        pending = f"{sum(causes.values()):,} pending"
        lines.append((next(samples).at, f"{pending}: {', '.join(parts)}" if parts else pending))
    out.table(sorted(((_time(at), text) for at, text in lines), key=lambda line: line[0]))
    if not timeline.complete:
        out.line("Older changes are left out. Ask for a shorter span to see them.", "dim")


def write_moments(out: Terminal, result: "Moments") -> None:
    before, after, pods = result.before, result.after, result.pods
    out.line(f"{_time(before.at)} to {_time(after.at)} UTC", "bold")
    rows = [
        (name.capitalize(), f"{getattr(before, name):,}", f"{getattr(after, name):,}")
        for name in ("nodes", "cordoned", "pods", "pending")
    ]
    rows += [(f"  {cause.title}", f"{cause.before:,}", f"{cause.after:,}") for cause in result.backlog[:_MOST_LINES]]
    rows += [(f"Nodes tainted {t.taint}", f"{t.before:,}", f"{t.after:,}") for t in result.taints[:_MOST_LINES]]
    for share in result.capacity:
        was, now = (show_amount(share.resource, side["free"]) for side in (share.before, share.after))
        rows.append((f"Free {share.resource}", was, now))
    out.line()
    out.table([("", "Before", "After"), *rows])
    out.line()
    out.line(
        "Nodes: {added:,} added, {removed:,} removed, {changed:,} changed".format_map(asdict(result.nodes)), "bold"
    )
    out.table([(node.name, str(node)) for node in result.nodes.items[:_MOST_LINES]], 2)
    out.line()
    out.line("Pods: {arrived:,} arrived, {left:,} left, {placed:,} were placed".format_map(asdict(pods)), "bold")
    out.table([(f"{w.namespace}/{w.name or '*'}", _pod_changes(w)) for w in pods.workloads[:_MOST_LINES]], 2)


def _pod_changes(workload: "WorkloadChanges") -> str:
    return ", ".join(f"{n:,} {how}" for how in ("arrived", "left", "placed", "moved") if (n := getattr(workload, how)))


def _sides(out: Terminal, title: str, rows: Iterable[wording.SideBySide]) -> None:
    out.line()
    out.table([(title, "Recorded", "Replayed"), *rows])


def _notes(out: Terminal, notes: list[str]) -> None:
    for note in notes:
        out.line(note, "dim")


def _time(time: object) -> str:
    return str(time)[:19].replace("T", " ")
