"""A node's objections in a few words, for use inside a longer sentence."""

from collections.abc import Collection

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.stages import Stage, stage_of_failure
from scheduling.diagnosis.words import amount_of


def objections(case: Case, row: int, but: Collection[Stage] = ()) -> str:
    told = []
    for failure in case.matrix.failures(row):
        stage, data = stage_of_failure(failure), failure.fault.data
        if stage is Stage.RESOURCES and stage not in but:
            told.append(f"{amount_of(data['resource'], data['requested'] - failure.operands['free'])} short")
        elif stage is Stage.SPREAD and stage not in but and failure.operands:
            told.append(f"too many matching pods in its {data['topologyKey']}")
        elif stage not in but:
            told.append(case.detail(failure, row).partition("; ")[0])
    distinct = list(dict.fromkeys(told))
    return "; ".join(distinct[:2]) + (f"; and {len(distinct) - 2} more" if len(distinct) > 2 else "")
