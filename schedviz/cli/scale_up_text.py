"""`scale-up` on a terminal: the plan, the pods that it cannot help, and then how each step was chosen."""

from collections.abc import Sequence

from scheduling.autoscale.choice import show_cost
from scheduling.autoscale.document import (
    Addition,
    OptionEntry,
    PlanStep,
    ScaleUpResult,
    UnhelpedPod,
    group_not_helped,
    options_table,
)
from scheduling.text.words import counted, listing
from scheduling.whatif.changes import Change
from schedviz.cli.shared import OpenCluster
from schedviz.cli.terminal import Terminal
from schedviz.cli.what_if_text import (
    ROWS_SHOWN,
    write_blocked,
    write_blockers,
    write_casualties,
    write_context,
    write_notes,
    write_rest,
    write_section,
    write_verdict,
)

_STEPS_SHOWN, _OPTIONS_SHOWN, _REASONS_SHOWN = 5, 8, 6


def write_plan(terminal: Terminal, session: OpenCluster, plan: ScaleUpResult) -> None:
    write_context(terminal, session, [Change(**change) for change in plan.changes])
    write_verdict(terminal, plan, plan.is_enough)
    steps = plan.steps
    rows = [
        (_place(step), f"+{step.nodes:,}", _sizes(step), show_cost(step.cost_per_hour), listing(step.pods, 2))
        for step in plan.additions
    ]
    write_section(terminal, "The plan", rows, ("Group", "Nodes", "Size", "An hour", "Pods"))
    if extra := plan.totals.topped_up:
        terminal.line(
            f"That is {counted(extra, 'node')} more than the estimator's tight packing, "
            "since the scheduler spreads the first pods over the room that later ones need.",
            "dim",
            indent=2,
        )
    _write_unhelped(terminal, plan.not_helped)
    write_blockers(terminal, plan.blockers)
    write_casualties(terminal, plan.preempted, plan.lost)
    write_blocked(terminal, plan)
    for number, step in enumerate(steps[:_STEPS_SHOWN], 1):
        _write_step(terminal, number, step, plan.expanders)
    if len(steps) > _STEPS_SHOWN:
        terminal.line("--output json has the working of every step.", "dim", indent=2)
    write_notes(terminal, plan.notes)


def _place(entry: Addition | OptionEntry) -> str:
    group, zone = entry.group, entry.zone
    return f"{group} in {zone}" if zone and zone not in group else group


def _sizes(step: Addition) -> str:
    most = "" if step.max_size is None else f" (max: {step.max_size})"
    return f"{step.size_before}->{step.size_after}{most}"


def _write_unhelped(terminal: Terminal, pods: Sequence[UnhelpedPod]) -> None:
    if alike := group_not_helped(pods):
        terminal.line()
        terminal.line("Not helped by this plan", "bold")
    for names, reasons in alike[:ROWS_SHOWN]:
        terminal.line(listing(names), "bad", indent=2)
        for reason, groups in reasons[:_REASONS_SHOWN]:
            terminal.line(f"{listing(groups)}: {reason}", indent=4)
        if rest := sum(len(groups) for _, groups in reasons[_REASONS_SHOWN:]):
            terminal.line(f"and {counted(rest, 'more group')}", "dim", indent=4)
    write_rest(terminal, len(alike))


def _write_step(terminal: Terminal, number: int, step: PlanStep, expanders: Sequence[str]) -> None:
    working = options_table(step, expanders)
    options = working.options
    rows = [
        (
            *(_place(option), f"{option.nodes:,}", f"{option.pods:,}", *cells),
            f"dropped by {option.dropped_by}" if option.dropped_by else "chosen",
        )
        for option, cells in options[:_OPTIONS_SHOWN]
    ]
    header = ("Option", "Nodes", "Pods", "An hour", *working.compared, "")
    write_section(terminal, f"Step {number}: why {step.group}", rows, header)
    if len(options) > _OPTIONS_SHOWN:
        terminal.line(f"and {counted(len(options) - _OPTIONS_SHOWN, 'more option')}", "dim", indent=2)
    terminal.line(step.why, indent=2)
    for reason, groups in working.skipped:
        terminal.line(f"Skipped {listing(groups)}: {reason}", indent=2)
