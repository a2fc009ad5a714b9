"""One attempt on a terminal: the cause and the fixes first, then the numbers behind them."""

import math
from collections.abc import Iterator, Sequence

from scheduling.diagnosis.autoscalers.documents import NODE_COMING, AutoscalerOutlook
from scheduling.diagnosis.comparison import NodeComparison
from scheduling.diagnosis.documents import Diagnosis
from scheduling.diagnosis.facts import CloseNode, Fact
from scheduling.diagnosis.fixes.report import Fix
from scheduling.diagnosis.funnel import funnel, like_nodes, ranked_rows
from scheduling.diagnosis.topics.requests import RequestFact
from scheduling.diagnosis.topics.spread import Domain, SpreadFact
from scheduling.engine.attempt import Attempt, Matrix
from scheduling.engine.snapshot import Snapshot
from scheduling.text.references import Text
from scheduling.text.words import agreeing, counted, listing
from schedviz.cli.terminal import Terminal, with_age

_GROUPS_SHOWN, _SCORES_SHOWN, _LONGEST_BAR, _MESSAGE_LINES = 5, 4, 30, 6
_WAITING = ("waiting", NODE_COMING)
_POOLS_SHOWN = 8


def write_details(
    terminal: Terminal, attempt: Attempt, diagnosis: Diagnosis, snapshot: Snapshot, with_yaml: bool
) -> None:
    facts, fixes, matrix = diagnosis.advice.facts, diagnosis.advice.fixes, attempt.matrix
    if facts.gang and facts.gang.reported_at:
        terminal.line(f"{facts.gang.scheduler} reported that at {with_age(facts.gang.reported_at)}.", "dim", indent=2)
    if diagnosis.advice.autoscaler:
        _write_autoscaler(terminal, diagnosis.advice.autoscaler)
    write_next_steps(terminal, diagnosis.advice.next_steps)
    if fixes:
        write_fixes(terminal, fixes, with_yaml)
    elif attempt.outcome == "unschedulable" and not attempt.preemption and diagnosis.cause.category not in _WAITING:
        _heading(terminal, "No fix was found among the changes that schedviz tries.")
    if told := [fact for fact in facts.in_reading_order() if not _is_plain(fact)]:
        _heading(terminal, "Details")
        for fact in told:
            terminal.line(fact.text, indent=4, lead="- ")
            terminal.table(_domain_bars(fact.domains) if isinstance(fact, SpreadFact) else (), indent=8)
    if facts.comparison and len(matrix.scored) > 1:
        sample = "" if matrix.sampled is None else f"; only the {len(matrix.scored):,} that were sampled are scored"
        _heading(
            terminal, f"Weighted scores ({int(matrix.feasible.sum()):,} of {len(matrix.names):,} nodes fit{sample})"
        )
        _write_scores(terminal, matrix, facts.comparison)
    if closest := facts.closest:
        steps = (f"{step.left:,} {step.label}" for step in funnel(matrix).steps if step.rejected)
        _heading(terminal, " -> ".join((counted(len(matrix.names), "node"), *steps)))
        terminal.table(_failure_rows(closest), indent=4)
        _write_other_nodes(
            terminal, matrix, snapshot, {entry.name for entry in closest}, diagnosis.cause.text.names_of("Node")
        )


def write_cause(terminal: Terminal, cause: Text) -> None:
    headline, *details = cause.items()
    terminal.line(headline, indent=2)
    terminal.bullets(details, indent=4)


def write_next_steps(terminal: Terminal, steps: Sequence[Text]) -> None:
    if steps:
        _heading(terminal, "Next steps, which schedviz cannot try")
        terminal.bullets(steps, indent=4)


def write_fixes(terminal: Terminal, fixes: Sequence[Fix], with_yaml: bool = True) -> None:
    _heading(terminal, "Fixes, each tried on a copy of the cluster")
    for number, fix in enumerate(fixes, 1):
        _write_fix(terminal, number, fix, with_yaml)


def write_messages(terminal: Terminal, attempt: Attempt, reported: str | None) -> None:
    if attempt.message and attempt.message == reported:
        _heading(terminal, "The scheduler's message (the real scheduler reported the same)")
        terminal.line(attempt.message, "dim", indent=4)
        return
    for title, message in (("The scheduler's message", attempt.message), ("The real scheduler reported", reported)):
        if message:
            _heading(terminal, title)
            lines = message.rstrip("\n").split("\n")  # the classic scheduler writes one for each node
            for line in lines[:_MESSAGE_LINES]:
                terminal.line(line, "dim", indent=4)
            if len(lines) > _MESSAGE_LINES:
                terminal.line(f"({counted(len(lines) - _MESSAGE_LINES, 'more line')})", "dim", indent=4)


def _write_autoscaler(terminal: Terminal, outlook: AutoscalerOutlook) -> None:
    _heading(terminal, outlook.heading)
    if outlook.reported:
        age = f" ({with_age(outlook.reported_at)})" if outlook.reported_at else ""
        terminal.line(outlook.reported, "dim", indent=4, lead=f"{outlook.reporter} says{age}: ")
    if all(pool.reason != outlook.summary for pool in outlook.pools[:_POOLS_SHOWN]):
        terminal.line(outlook.summary, indent=4)
    if outlook.differs:
        terminal.line(outlook.differs, "warn", indent=4)
    if outlook.pools and outlook.state != "coming":
        terminal.line("schedviz finds:", indent=4)
        terminal.table([(pool.answer, str(pool.reason)) for pool in outlook.pools[:_POOLS_SHOWN]], indent=6)
        if rest := len(outlook.pools[_POOLS_SHOWN:]):
            terminal.line(f"and {counted(rest, 'more pool')}", "dim", indent=6)


def _is_plain(fact: Fact) -> bool:
    """Returns whether a request comes from one container, as written, and so needs no adding up."""
    return isinstance(fact, RequestFact) and len(fact.parts) == 1 and not fact.parts[0].note


def _heading(terminal: Terminal, text: str) -> None:
    terminal.line()
    terminal.line(text, "bold", indent=2)


def _write_fix(terminal: Terminal, number: int, fix: Fix, with_yaml: bool) -> None:
    terminal.line(fix.summary, indent=4, lead=f"{number}. ")
    where = listing(fix.nodes, total=fix.node_count, joint="or")
    verb = "preempt" if fix.preempts else "fit"
    result = f"may {verb}" if fix.not_evaluated else f"{verb}s"
    helps = f"It helps {fix.helps} {agreeing(fix.helps.of, 'pod', 'pods')}. " if fix.helps else ""
    outcome = f"{helps}Then it {result} on {where}. " if fix.nodes else ""  # an audit's fix places no pod
    terminal.line(f"{outcome}{fix.disruption!s} {fix.backlog}", "dim", indent=7)
    for gap in fix.not_evaluated:
        terminal.line(gap, "warn", indent=7)
    terminal.code(fix.commands, "sh", indent=9)
    if fix.yaml and with_yaml:
        terminal.line("Or in Git:", "dim", indent=7)
        terminal.code(fix.yaml.splitlines(), "yaml", indent=9)


def _domain_bars(domains: list[Domain]) -> Iterator[tuple[str, str, str]]:
    highest = max((domain.count for domain in domains), default=0)
    for domain in domains:
        bar = "#" * math.ceil(domain.count * _LONGEST_BAR / max(highest, _LONGEST_BAR))
        if not domain.usable_nodes:
            note = "no node here can take this pod"
        else:
            note = "" if domain.allowed else "one more is too many"
        yield str(domain.name), f"{domain.count:,} {bar}", note


def _failure_rows(closest: list[CloseNode]) -> Iterator[tuple[str, str, str]]:
    for entry in closest:
        told: dict[str, str] = {}
        for failure in entry.failures:
            told.setdefault(str(failure.detail), failure.data.get("resource", failure.plugin))
        for number, (detail, subject) in enumerate(told.items()):
            yield "" if number else entry.name, subject, detail


def _write_other_nodes(
    terminal: Terminal, matrix: Matrix, snapshot: Snapshot, shown: set[str], named: list[str]
) -> None:
    rows = []
    for group in like_nodes(matrix, [node.pool for node in snapshot.nodes.nodes], named):
        names = [name for row in group.rows if (name := matrix.names[row]) not in shown]
        if names and not group.feasible:
            pool = f" in {group.group}" if group.group else ""
            rows.append((len(names), names[0] if len(names) == 1 else f"{len(names):,} more{pool}", group.reasons))
    table = [(who, "; ".join(reasons)) for _, who, reasons in rows[:_GROUPS_SHOWN]]
    if rest := sum(count for count, _, _ in rows[_GROUPS_SHOWN:]):
        table.append((f"{rest:,} more", "further from fitting"))
    terminal.table(table, indent=4)


def _write_scores(terminal: Terminal, matrix: Matrix, comparison: NodeComparison) -> None:
    rows = ranked_rows(matrix)[: min(_SCORES_SHOWN, len(matrix.scored))].tolist()
    if comparison.total is not None and (own := matrix.names.index(comparison.node)) not in rows:
        rows[-1] = own
    positions = [matrix.score_position(row) for row in rows]
    table = [["Total", *(str(matrix.totals[at]) for at in positions)]]
    for column in matrix.scores:
        if column.plugin not in comparison.constant:
            table.append([column.plugin, *(str(column.normalized[at] * column.weight) for at in positions)])
    if comparison.constant:
        table.append(["The same on every node", *(str(comparison.constant_score) for _ in positions)])
    terminal.table(table, indent=4, header=["", *(matrix.names[row] for row in rows)])
    if comparison.constant:
        terminal.line(f"The same on every node: {', '.join(comparison.constant)}.", "dim", indent=4)
