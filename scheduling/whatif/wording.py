"""The parts of a what-if's result that the terminal and the pages word alike."""

from collections.abc import Iterable

from scheduling.controllers.rollouts import RolloutState
from scheduling.text.words import capitalised, listing, resource_name, show_amount
from scheduling.whatif.comparison import PodOutcome, Totals

_COUNTS = (
    ("Nodes", "nodes"),
    ("Nodes in service", "nodes_in_service"),
    ("Pods placed", "placed"),
    ("Pods pending", "pending"),
)


def totals_rows(before: Totals, after: Totals) -> list[tuple[str, str, str]]:
    """Returns rows of a label, and its value before and after."""
    counts = [(label, f"{getattr(before, key):,}", f"{getattr(after, key):,}") for label, key in _COUNTS]
    resources = [name for name in before.resources | after.resources if name != "pods"]
    return counts + [(f"{_label(name)} requested", _share(name, before), _share(name, after)) for name in resources]


def rollout_text(rollout: RolloutState) -> str:
    name = f"{rollout.kind} {rollout.workload}"
    settings = f"maxSurge {rollout.max_surge}, maxUnavailable {rollout.max_unavailable}"
    if rollout.complete:
        return f"{name} has room to roll ({settings})."
    progress = f"{rollout.updated:,} of {rollout.replicas:,} updated"
    why = "admission refuses its new pods" if rollout.refused else f"no node for {listing(rollout.waiting, 2)}"
    if rollout.waits_for_volume:
        why = f"an old pod on another node keeps the ReadWriteOnce volume of {listing(rollout.waiting, 2)}"
    return f"{name} gets stuck with {progress} ({settings}): {why}."


def alike(pods: Iterable[PodOutcome]) -> list[list[PodOutcome]]:
    """Groups unplaced pods by workload and cause: the largest first, and those that were already pending last."""
    groups: dict[object, list[PodOutcome]] = {}
    for pod in pods:
        groups.setdefault((pod.workload, pod.origin, pod.outcome, pod.cause), []).append(pod)
    return sorted(groups.values(), key=lambda group: (group[0].origin == "backlog", -len(group)))


def _label(resource: str) -> str:
    return resource if "/" in resource else capitalised(resource_name(resource))


def _share(resource: str, totals: Totals) -> str:
    amounts = totals.resources.get(resource)
    if not amounts or not amounts.allocatable:
        return "none offered"
    requested, allocatable = amounts.requested, amounts.allocatable
    return f"{requested / allocatable:.0%} ({show_amount(resource, requested)} of {show_amount(resource, allocatable)})"
