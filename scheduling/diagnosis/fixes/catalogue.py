"""Which remedies answer which plugin, and how those for one node are combined."""

from collections.abc import Callable, Iterable, Iterator
from types import MappingProxyType

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes import capacity, devices, neighbours, nodes, requests, selectors, spread, volumes
from scheduling.diagnosis.fixes.remedy import Remedy
from scheduling.diagnosis.stages import ROOM_STAGES, stage_of_failure
from scheduling.engine.attempt import Failure

_REMEDIES: MappingProxyType[str, Callable[[Case, int, Failure], Iterable[Remedy]]] = MappingProxyType(
    {
        "NodeUnschedulable": nodes.cordon_remedies,
        "TaintToleration": nodes.taint_remedies,
        "NodeDeclaredFeatures": nodes.feature_remedies,
        "NodeAffinity": selectors.selector_remedies,
        "NodePorts": neighbours.port_remedies,
        "InterPodAffinity": neighbours.affinity_remedies,
        "VolumeRestrictions": neighbours.disk_remedies,
        "NodeVolumeLimits": neighbours.attachment_remedies,
        "VolumeBinding": volumes.volume_remedies,
        "VolumeZone": volumes.volume_remedies,
        "PodTopologySpread": spread.spread_remedies,
        "DynamicResources": devices.device_remedies,
    }
)
_LEAST_FOR_ROOM = 1.5


def next_steps(case: Case, row: int) -> Iterator[tuple[list[Remedy], float]]:
    """Ways forward on a node, each with the least that must still be paid after it.

    Room comes last, since the other remedies may free some, and the shortfall must be exact.
    """
    failures = list(case.matrix.failures(row))
    short = [failure for failure in failures if stage_of_failure(failure) in ROOM_STAGES]
    options: list[list[Remedy]] = []
    claims_seen = set()
    for failure in sorted(failures, key=lambda failure: failure.plugin != "VolumeBinding"):
        claim = failure.fault.data.get("claim") if "Volume" in failure.plugin else None
        if stage_of_failure(failure) in ROOM_STAGES or (claim and claim in claims_seen):
            continue
        claims_seen.add(claim)
        remedies = _REMEDIES[failure.plugin](case, row, failure) if failure.plugin in _REMEDIES else ()
        options.append(sorted(remedies, key=lambda remedy: remedy.cost))
        if not options[-1]:
            return
    if not options:
        for remedy in (*requests.request_remedies(case, short), *capacity.room_remedies(case, row, short)):
            yield [remedy], 0
        return
    cheapest = [remedies[0] for remedies in options]
    variants = [[*cheapest[:at], other, *cheapest[at + 1 :]] for at, rest in enumerate(options) for other in rest[1:]]
    for step in (cheapest, *variants):
        frees_room = any(remedy.deletes for remedy in step)
        yield list({remedy.text: remedy for remedy in step}.values()), _LEAST_FOR_ROOM * bool(short and not frees_room)
