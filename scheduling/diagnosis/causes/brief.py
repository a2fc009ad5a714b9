"""A node's objections in a few words, for use inside a longer sentence."""

from collections.abc import Collection

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.stages import STAGES, Stage, shortfall, stage_of_failure
from scheduling.engine.attempt import Failure
from scheduling.text.words import amount_of


def objections(case: Case, row: int, but: Collection[Stage] = ()) -> str:
    """In the funnel's order, so that those left untold are the easiest to overcome."""
    staged = [(stage_of_failure(failure), failure) for failure in case.matrix.failures(row)]
    told = [
        _briefly(case, row, stage, failure)
        for stage, failure in sorted(staged, key=lambda pair: STAGES.index(pair[0]))
        if stage not in but
    ]
    distinct = list(dict.fromkeys(told))
    return "; ".join(distinct[:2]) + (f"; and {len(distinct) - 2} more" if len(distinct) > 2 else "")


def _briefly(case: Case, row: int, stage: Stage, failure: Failure) -> str:
    data = failure.fault.data
    if stage is Stage.RESOURCES:
        return f"{amount_of(data['resource'], shortfall(failure))} short"
    if stage is Stage.SPREAD and failure.operands:
        return f"too many matching pods in its {data['topologyKey']}"
    return case.detail(failure, row).partition("; ")[0]
