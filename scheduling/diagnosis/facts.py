"""The numbers behind a cause, for pages and the terminal. Every item has a ready `text`."""

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.causes.affinity import affinity_facts
from scheduling.diagnosis.causes.devices import device_facts
from scheduling.diagnosis.causes.preemption import preemption_fact
from scheduling.diagnosis.causes.requests import request_fact
from scheduling.diagnosis.causes.resources import resource_facts
from scheduling.diagnosis.causes.selectors import selector_facts
from scheduling.diagnosis.causes.spread import spread_facts
from scheduling.diagnosis.causes.volumes import volume_facts
from scheduling.diagnosis.details import describe
from scheduling.diagnosis.stages import Stage
from scheduling.engine.attempt import Attempt
from scheduling.kube.manifest import Manifest

_CLOSEST_SHOWN = 5
_TOLD = ("request", "resources", "selectors", "volumes", "devices", "spread", "affinity")


def facts_of(case: Case, attempt: Attempt) -> Manifest:
    """For an attempt that has no node. Empty kinds are left out."""
    if not case.matrix.filters or case.matrix.feasible.any():
        return {}
    supplies, stages = list(resource_facts(case)), case.survey.failed
    named = case.survey.left.get(Stage.PIN)  # the other nodes could never apply
    closest = case.survey.closest(_CLOSEST_SHOWN, named if named is not None and named.any() else None)
    facts = {
        "request": [request_fact(case, supply["resource"]) for supply in supplies],
        "resources": supplies,
        "closest": [_closest(case, row) for row in closest],
        "selectors": selector_facts(case),
        "spread": list(spread_facts(case)),
        "affinity": list(affinity_facts(case)),
        "volumes": list(volume_facts(case)) if Stage.VOLUME in stages or Stage.ATTACHMENT in stages else [],
        "devices": list(device_facts(case)),
        "preemption": preemption_fact(case, attempt) if attempt.outcome == "unschedulable" else None,
    }
    return {kind: found for kind, found in facts.items() if found}


def told_facts(facts: Manifest) -> list[Manifest]:
    """Those that have a sentence, in the order for reading."""
    listed = [fact for kind in _TOLD for fact in facts.get(kind, ())]
    return [*listed, facts["preemption"]] if facts.get("preemption") else listed


def _closest(case: Case, row: int) -> Manifest:
    node, host = case.table.nodes[row], case.host(row)
    failures = [describe(failure, case.pod, host) for failure in case.matrix.failures(row)]
    return {"name": node.name, "pool": node.pool, "zone": node.zone, "failures": failures}
