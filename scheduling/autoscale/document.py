"""A plan in the JSON shape that the command line, the API and the pages share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scheduling.autoscale.plan import Plan, PlannedStep
from scheduling.kube.manifest import Manifest
from scheduling.text.words import counted


def plan_json(plan: Plan) -> Manifest:
    sizes = Counter({group.name: group.size for group in plan.groups})
    steps = []
    for planned in plan.steps:
        steps.append(_step(planned, sizes[planned.step.group.name]))
        sizes[planned.step.group.name] += len(planned.nodes)
    costs = [step["cost_per_hour"] for step in steps]
    known = [cost for cost in costs if cost is not None]
    totals = {
        "nodes": sum(step["nodes"] for step in steps),
        "topped_up": sum(max(step["nodes"] - step["estimated"], 0) for step in steps),
        "helped": sum(len(step["pods"]) for step in steps),
        "not_helped": len(plan.not_helped),
        "fit_already": len(plan.fit_already),
        "cost_per_hour": round(sum(known), 6) if known else None,
        "unpriced_nodes": sum(step["nodes"] for step in steps if step["cost_per_hour"] is None),
    }
    return {
        "summary": _summary(totals),
        "totals": totals,
        "expanders": list(plan.expanders),
        "additions": _additions(steps),
        "steps": steps,
        "not_helped": [{"pod": pod, "reasons": dict(reasons)} for pod, reasons in plan.not_helped.items()],
        "fit_already": list(plan.fit_already),
        "groups": [
            {
                "name": group.name,
                "size": group.size,
                "planned_size": sizes[group.name],
                "max_size": group.max_size,
                "price_per_hour": group.price,
                "zones": [template.node.zone for template in group.templates if template.node.zone],
                "daemon_pods": max((len(template.pods) for template in group.templates), default=0),
            }
            for group in plan.groups
        ],
        "notes": list(plan.notes),
    }


def alike_unhelped(entries: Iterable[Manifest]) -> list[Manifest]:
    """Pods with the same reasons together, and under each reason its groups; the most pods first."""
    pods_by_reasons: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for entry in entries:
        pods_by_reasons.setdefault(tuple(entry["reasons"].items()), []).append(entry["pod"])
    alike = []
    for reasons, pods in sorted(pods_by_reasons.items(), key=lambda each: -len(each[1])):
        groups: dict[str, list[str]] = {}
        for group, reason in reasons:
            groups.setdefault(reason, []).append(group)
        alike.append(
            {"pods": pods, "reasons": [{"reason": why, "groups": groups[why]} for why in sorted(groups, key=len)]}
        )
    return alike


def working_of(step: Manifest, expanders: Sequence[str]) -> Manifest:
    """A step's options as a table: the winner, then the others by how far they came. Skipped groups are by reason."""
    compared = [name for name in expanders if any(name in option["figures"] for option in step["options"])]

    best: Manifest = next((option["figures"] for option in step["options"] if not option["dropped_by"]), {})

    def standing(option: Manifest) -> tuple[bool, int, list[float]]:
        figures = option["figures"]
        behind = [abs(figures[name] - best.get(name, 0)) for name in compared if name in figures]
        return bool(option["dropped_by"]), -len(figures), behind

    skipped: dict[str, list[str]] = {}
    for group, reason in step["skipped"].items():
        skipped.setdefault(reason, []).append(group)
    return {
        "compared": compared,
        "options": [
            option | {"cells": [_show_figure(option["figures"].get(name)) for name in compared]}
            for option in sorted(step["options"], key=standing)
        ],
        "skipped": list(skipped.items()),
    }


def show_cost(cost: float | None) -> str:
    if cost is None:
        return "-"
    return f"{cost:,.2f}" if cost >= 1 or round(cost, 2) == cost else f"{cost:.4f}".rstrip("0")


def _show_figure(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:,}" if isinstance(figure, int) else f"{figure:,.4f}"


def _step(planned: PlannedStep, size_before: int) -> Manifest:
    step, group = planned.step, planned.step.group
    options = []
    for option in step.turns[0].offered:
        name = option.group.name
        met = [turn for turn in step.turns if option in turn.offered]
        options.append(
            {
                "group": name,
                "zone": option.node.zone or None,
                "nodes": option.count,
                "pods": len(option.pods),
                "figures": {turn.expander: turn.answer.figures[name] for turn in met if name in turn.answer.figures},
                "dropped_by": None if option in met[-1].answer.kept else met[-1].expander,
            }
        )
    return {
        "group": group.name,
        "zone": step.template.node.zone or None,
        "nodes": len(planned.nodes),
        "estimated": step.estimated,
        "size_before": size_before,
        "size_after": size_before + len(planned.nodes),
        "max_size": group.max_size,
        "cost_per_hour": None if group.price is None else round(group.price * len(planned.nodes), 6),
        "pods": list(planned.pods),
        "options": options,
        "skipped": step.skipped,
    }


def _additions(steps: Sequence[Manifest]) -> list[Manifest]:
    """The steps added up by group and zone, which is how a person carries them out."""
    by_place: dict[tuple[str, str], list[Manifest]] = {}
    for step in steps:
        by_place.setdefault((step["group"], step["zone"]), []).append(step)
    sizes = {step["group"]: step["size_before"] for step in reversed(steps)}
    additions = []
    for (group, _), alike in by_place.items():
        sums = {name: sum(step[name] for step in alike) for name in ("nodes", "estimated")}
        priced = alike[0]["cost_per_hour"] is not None
        additions.append(
            {
                **{name: alike[0][name] for name in ("group", "zone", "max_size")},
                **sums,
                "size_before": sizes[group],
                "size_after": sizes[group] + sums["nodes"],
                "cost_per_hour": round(sum(step["cost_per_hour"] for step in alike), 6) if priced else None,
                "pods": [pod for step in alike for pod in step["pods"]],
            }
        )
        sizes[group] += sums["nodes"]
    return additions


def _summary(totals: Manifest) -> str:
    parts = []
    if totals["nodes"]:
        cost = "" if totals["cost_per_hour"] is None else f", at {show_cost(totals['cost_per_hour'])} an hour"
        if cost and totals["unpriced_nodes"]:
            cost += f" plus {counted(totals['unpriced_nodes'], 'node')} without a price"
        parts.append(f"Add {counted(totals['nodes'], 'node')} to place {counted(totals['helped'], 'pod')}{cost}.")
    if totals["not_helped"]:
        parts.append(f"No new node helps {counted(totals['not_helped'], 'pod')}.")
    if totals["fit_already"]:
        parts.append(f"{counted(totals['fit_already'], 'pod')} can be placed without one.")
    return " ".join(parts if totals["nodes"] or totals["not_helped"] else ["No new node is needed.", *parts])
