"""What a worker does for each kind of planning run."""

from pathlib import Path

from django.conf import settings

from scheduling.autoscale.document import plan_json
from scheduling.autoscale.groups_file import read_groups
from scheduling.autoscale.limits import Limits
from scheduling.autoscale.plan import Planner, Settings
from scheduling.engine.simulation import effects_of
from scheduling.intake import read_document
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.remote.grpc_expander import GrpcExpander
from scheduling.services import runs
from scheduling.services.planning.sitting import Sitting, Working, in_slices
from scheduling.services.planning.submitting import GROUPS_SOURCE
from scheduling.whatif.capacity import Count, subject_among
from scheduling.whatif.comparison import Outcomes, Reading
from scheduling.whatif.scenario import WhatIf

# A result is one JSON value. The counts in it stay whole, and a what-if's attempts can all be listed by their run.
MOST_LISTED = 1000
_MOST_REASONS = 20_000


def run_what_if(work: runs.Work) -> runs.Outcome:
    return in_slices(work, _what_if)


def run_capacity(work: runs.Work) -> runs.Outcome:
    return in_slices(work, _capacity)


def run_scale_up(work: runs.Work) -> runs.Outcome:
    return in_slices(work, _scale_up)


def _what_if(sitting: Sitting) -> Working:
    scheduler, snapshot = sitting.scheduler, sitting.snapshot
    before = Reading(snapshot, scheduler.release)
    what_if = WhatIf(scheduler, snapshot, sitting.manifests, sitting.changes, sitting.log.vantage.change)
    outcomes = Outcomes(what_if)
    for attempt in what_if:
        effects, cause = effects_of(attempt, snapshot), sitting.keep(attempt)
        sitting.log.vantage.change(effects.put, effects.remove)
        outcomes.see(attempt, "" if attempt.node else cause)
        sitting.work.report(outcomes.attempts / (outcomes.attempts + what_if.waiting + 1), "Simulating")
        yield
    result = outcomes.to_json(before, Reading(snapshot, scheduler.release), dict(enumerate(sitting.stored_ids())))
    return result | {name: result[name][:MOST_LISTED] for name in result["counts"]}


def _capacity(sitting: Sitting) -> Working:
    """Keeps the attempt of the first copy on each node, and of the one that is refused."""
    snapshot, asked = sitting.snapshot, sitting.parameters
    subject = subject_among(list(snapshot.objects()), sitting.manifests, asked["pod"], asked["workload"])
    what_if = WhatIf(sitting.scheduler, snapshot, subject.others, sitting.changes, sitting.log.vantage.change)
    count, cause = Count(what_if, subject.of, asked["limit"]), ""
    positions: dict[str | None, int] = {}
    for attempt in count.settle():
        effects = effects_of(attempt, snapshot)
        sitting.log.vantage.change(effects.put, effects.remove)
        sitting.pass_over(attempt)
        sitting.work.report(0, "Placing new and displaced pods")
        yield
    for number, attempt in enumerate(count.copies()):
        if attempt.node in positions:
            sitting.pass_over(attempt)
        else:
            positions[attempt.node], cause = len(positions), sitting.keep(attempt)
        sitting.work.report(number / asked["limit"], f"{number:,} fit so far")
        yield
    result, ids = count.to_json(cause), sitting.stored_ids()
    for entry in filter(None, (*result["nodes"], result["next"])):
        entry["attempt"] = ids[positions[entry.get("name")]]
    return result


def _scale_up(sitting: Sitting) -> Working:
    asked = sitting.parameters
    text = asked["node_groups"]
    chosen = Settings(
        asked["expanders"],
        read_groups(read_document(text.encode(), GROUPS_SOURCE), GROUPS_SOURCE) if text.strip() else (),
        Limits(**asked["limits"]),
        {"grpc": _allowed_grpc_expander()} if "grpc" in asked["expanders"] else {},
    )
    planner = Planner(sitting.scheduler, sitting.snapshot, chosen, sitting.manifests)
    work = planner.work()
    try:
        while True:
            stage = next(work)
            sitting.work.report(planner.progress, stage)
            yield
    except StopIteration as end:
        return _within_bounds(plan_json(end.value))


def _allowed_grpc_expander() -> GrpcExpander:
    """The address comes from settings alone, so no request can point the server elsewhere."""
    try:
        certificate = Path(settings.GRPC_EXPANDER_CERT).read_bytes() if settings.GRPC_EXPANDER_CERT else b""
    except OSError as error:
        raise InputError(f"SCHEDVIZ_GRPC_EXPANDER_CERT cannot be read: {error.strerror}") from None
    return GrpcExpander(settings.GRPC_EXPANDER_URL, certificate)


def _within_bounds(plan: Manifest) -> Manifest:
    most = max(_MOST_REASONS // max(len(plan["groups"]), 1), 20)
    if len(plan["not_helped"]) <= most:
        return plan
    note = f"Reasons are kept for the first {most:,} pods that are not helped; `schedviz scale-up` gives them all."
    return plan | {"not_helped": plan["not_helped"][:most], "notes": [*plan["notes"], note]}
