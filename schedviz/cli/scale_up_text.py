"""`scale-up` on a terminal: the plan, the pods that it cannot help, and then the working."""

from collections.abc import Sequence

from scheduling.autoscale.document import alike_unhelped, show_cost, show_figure
from scheduling.diagnosis.words import counted, listing
from scheduling.kube.manifest import Manifest
from schedviz.cli.shared import Session
from schedviz.cli.text import Terminal
from schedviz.cli.what_if_text import ROWS_SHOWN, write_context, write_notes, write_rest, write_section

_STEPS_WORKED, _OPTIONS_SHOWN, _REASONS_SHOWN = 5, 8, 6


def write_plan(terminal: Terminal, session: Session, plan: Manifest) -> None:
    write_context(terminal, session)
    terminal.line(plan["summary"], "bad" if plan["not_helped"] else "good")
    steps = plan["steps"]
    rows = [
        (_place(step), f"+{step['nodes']:,}", _sizes(step), _cost(step), listing(step["pods"], 2)) for step in steps
    ]
    write_section(terminal, "The plan", rows, ("Group", "Nodes", "Size", "An hour", "Pods"))
    if extra := plan["totals"]["topped_up"]:
        terminal.line(
            f"That is {counted(extra, 'node')} more than the estimator's tight packing, "
            "since the scheduler spreads the first pods over the room that later ones need.",
            "dim",
            indent=2,
        )
    _write_unhelped(terminal, alike_unhelped(plan["not_helped"]))
    for number, step in enumerate(steps[:_STEPS_WORKED], 1):
        _write_working(terminal, number, step, plan["expanders"])
    if len(steps) > _STEPS_WORKED:
        terminal.line("--output json has the working of every step.", "dim", indent=2)
    write_notes(terminal, plan["notes"])


def _place(entry: Manifest) -> str:
    group, zone = str(entry["group"]), entry["zone"]
    return f"{group} in {zone}" if zone and zone not in group else group


def _sizes(step: Manifest) -> str:
    most = "" if step["max_size"] is None else f" (max: {step['max_size']})"
    return f"{step['size_before']}->{step['size_after']}{most}"


def _cost(step: Manifest) -> str:
    return "-" if step["cost_per_hour"] is None else show_cost(step["cost_per_hour"])


def _write_unhelped(terminal: Terminal, alike: Sequence[Manifest]) -> None:
    if alike:
        terminal.line()
        terminal.line("No new node helps", "bold")
    for entry in alike[:ROWS_SHOWN]:
        terminal.line(listing(entry["pods"]), "bad", indent=2)
        for each in entry["reasons"][:_REASONS_SHOWN]:
            terminal.line(f"{listing(each['groups'])}: {each['reason']}", indent=4)
        if rest := sum(len(each["groups"]) for each in entry["reasons"][_REASONS_SHOWN:]):
            terminal.line(f"and {counted(rest, 'more group')}", "dim", indent=4)
    write_rest(terminal, len(alike))


def _write_working(terminal: Terminal, number: int, step: Manifest, expanders: Sequence[str]) -> None:
    compared = [name for name in expanders if any(name in option["figures"] for option in step["options"])]
    options = sorted(
        step["options"], key=lambda option: (bool(option["dropped_by"]), -len(option["figures"]), -option["pods"])
    )
    rows = [
        (
            _place(option),
            f"{option['nodes']:,}",
            f"{option['pods']:,}",
            *(show_figure(option["figures"].get(name)) for name in compared),
            f"dropped by {option['dropped_by']}" if option["dropped_by"] else "chosen",
        )
        for option in options[:_OPTIONS_SHOWN]
    ]
    write_section(terminal, f"Step {number}: why {step['group']}", rows, ("Option", "Nodes", "Pods", *compared, ""))
    if len(options) > _OPTIONS_SHOWN:
        terminal.line(f"and {counted(len(options) - _OPTIONS_SHOWN, 'more option')}", "dim", indent=2)
    for reason in dict.fromkeys(step["skipped"].values()):
        groups = [name for name, why in step["skipped"].items() if why == reason]
        terminal.line(f"Skipped {listing(groups)}: {reason}", indent=2)
