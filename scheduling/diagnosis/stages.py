"""A matrix as an operator reads it: first which nodes could ever apply, then what stands in the way on those."""

from enum import Enum
from functools import cached_property

import numpy as np

from scheduling.engine.arrays import Array, Mask, Rows
from scheduling.engine.attempt import Failure, Matrix
from scheduling.engine.demand import is_scalar
from scheduling.engine.verdict import Fault, Finding

_CONDITION_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByClusterAutoscaler")
_NEAREST_KEPT = 8


class Stage(Enum):
    """In the funnel's order. `distance` is a rough measure of how much must change to get a node past the stage."""

    PIN = ("selector", "are named by the pod", 1000)
    SELECTOR = ("selector", "match its node selector and affinity", 20)
    VOLUME = ("volume", "can have its volumes", 100)
    OFFER = ("resources", "advertise what it requests", 20)
    TAINT = ("taint", "have no taint that it does not tolerate", 12)
    FEATURES = ("features", "have the features that it needs", 50)
    CORDON = ("cordon", "are healthy and not cordoned", 4)
    RESOURCES = ("resources", "have room for its requests", 1)
    POD_COUNT = ("pod-count", "have a free pod slot", 1.5)
    PORTS = ("ports", "have its host ports free", 3)
    ATTACHMENT = ("volume", "can attach its volumes", 3)
    DEVICES = ("device", "have the devices that it claims", 8)
    SPREAD = ("spread", "keep its spread even", 2.5)
    AFFINITY = ("affinity", "meet the pod affinity rules", 3)
    OTHER = ("other", "pass the other filters", 30)

    __hash__ = object.__hash__  # Enum's own is slow, and these are keys in every diagnosis

    def __init__(self, category: str, label: str, distance: float) -> None:
        self.category, self.label, self.distance = category, label, distance


STAGES = tuple(Stage)
RESOURCE_PLUGINS = ("NodeResourcesFit", "PodFitsResources")
ROOM_STAGES = (Stage.OFFER, Stage.RESOURCES, Stage.POD_COUNT)


def stage_of(plugin: str, fault: Fault) -> Stage:
    match plugin:
        case "NodeName":
            return Stage.PIN
        case "NodeAffinity":
            return Stage.PIN if "only" in fault.data else Stage.SELECTOR
        case "NodeUnschedulable":
            return Stage.CORDON
        case "TaintToleration":
            passing = all(is_condition_taint(taint["key"]) for taint in fault.data["taints"])
            return Stage.CORDON if passing else Stage.TAINT
        case "NodeResourcesFit" | "PodFitsResources" if fault.data["requested"]:
            return Stage.POD_COUNT if fault.data["resource"] == "pods" else Stage.RESOURCES
        case "NodePorts":
            return Stage.PORTS
        case "VolumeBinding" | "VolumeZone":
            return Stage.VOLUME
        case "VolumeRestrictions" | "NodeVolumeLimits":
            return Stage.ATTACHMENT
        case "DynamicResources":
            return Stage.DEVICES
        case "PodTopologySpread":
            return Stage.SPREAD
        case "InterPodAffinity":
            return Stage.AFFINITY
        case "NodeDeclaredFeatures":
            return Stage.FEATURES
    return Stage.OTHER


def stage_of_failure(failure: Failure) -> Stage:
    stage = stage_of(failure.plugin, failure.fault)
    lacking = stage is Stage.RESOURCES and not failure.operands["allocatable"]
    return Stage.OFFER if lacking and is_scalar(failure.fault.data["resource"]) else stage


def shortfall(failure: Failure) -> int:
    """Of a failure in one of the room stages."""
    missing: int = failure.fault.data["requested"] - failure.operands["free"]
    return missing


def is_condition_taint(key: str) -> bool:
    """Whether it reports the node's state, rather than reserving the node for someone."""
    return key.startswith(_CONDITION_TAINTS)


class Survey:
    """`failed` has the stages that reject some node, in order."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._findings = [
            (finding, [stage_of(column.plugin, fault) for fault in finding.faults])
            for column in matrix.filters
            for finding in column.findings
        ]
        failed: dict[Stage, Mask] = {}
        for finding, stages in self._findings:
            for stage, here in _by_stage(finding, stages):
                failed[stage] = failed[stage] | here if stage in failed else here
        self.failed = {stage: failed[stage] for stage in STAGES if stage in failed and failed[stage].any()}

    @cached_property
    def left(self) -> dict[Stage, Mask]:
        """The nodes that pass each stage and all before it."""
        left, nodes = {}, np.ones(len(self.matrix.names), np.bool_)
        for stage, failed in self.failed.items():
            left[stage] = nodes = nodes & ~failed
        return left

    @cached_property
    def decisive(self) -> Stage | None:
        """The stage that rejects the last nodes."""
        return next((stage for stage, nodes in self.left.items() if not nodes.any()), None)

    def reaching(self, stage: Stage) -> Mask:
        """The nodes that pass everything before one of the stages in `failed`."""
        position = list(self.left).index(stage)
        return list(self.left.values())[position - 1] if position else np.ones(len(self.matrix.names), np.bool_)

    def failing_only(self, stage: Stage) -> Mask:
        failed = self.failed.get(stage)
        return np.zeros(len(self.matrix.names), np.bool_) if failed is None else failed & (self._stages_failed == 1)

    @cached_property
    def distance(self) -> Array:
        distance = np.zeros(len(self.matrix.names), np.float32)
        for finding, stages in self._findings:
            if stages[0] is Stage.RESOURCES:
                distance += _shortage(finding)
            elif len(stages) == 1:
                distance += finding.failed * np.float32(stages[0].distance)
            else:
                steps = (stage.distance + _unmet(fault) for stage, fault in zip(stages, finding.faults, strict=True))
                distance += np.array([0, *steps], np.float32).take(finding.codes)
        return distance

    def closest(self, limit: int, among: Mask | None = None) -> list[int]:
        """Rejected rows, the nearest to fitting first, and equals in name order."""
        if among is None:
            return self._nearest[:limit] if limit <= _NEAREST_KEPT else self._ranked(limit, ~self.matrix.feasible)
        known = [row for row in self._nearest if among[row]][:limit]
        return known if len(known) == limit and not self.matrix.feasible.any() else self._ranked(limit, among)

    @cached_property
    def _nearest(self) -> list[int]:
        return self._ranked(_NEAREST_KEPT, ~self.matrix.feasible)

    def _ranked(self, limit: int, among: Mask) -> list[int]:
        rows: Rows = np.flatnonzero(among)
        distance = self.distance.take(rows)
        if limit == 1 and len(rows):
            return [int(rows[distance.argmin()])]
        if len(rows) > limit:
            furthest = np.partition(distance, limit - 1)[limit - 1]
            nearer = np.flatnonzero(distance < furthest)
            kept = np.concatenate((nearer, np.flatnonzero(distance == furthest)[: limit - len(nearer)]))
            rows, distance = rows[kept], distance[kept]
        return list(rows[np.lexsort((rows, distance))].tolist())

    @cached_property
    def _stages_failed(self) -> Array:
        return sum((failed.view(np.uint8) for failed in self.failed.values()), np.zeros(1, np.uint8))


def _by_stage(finding: Finding, stages: list[Stage]) -> list[tuple[Stage, Mask]]:
    if stages[0] is Stage.RESOURCES and is_scalar(finding.faults[0].data["resource"]):
        lacking = finding.operands["allocatable"] == 0
        return [(Stage.OFFER, finding.failed & lacking), (Stage.RESOURCES, finding.failed & ~lacking)]
    if len(distinct := set(stages)) == 1:
        return [(stages[0], finding.failed)]
    return [(stage, np.array([False, *(s is stage for s in stages)]).take(finding.codes)) for stage in distinct]


def _shortage(finding: Finding) -> Array:
    """Grows with the share of the request that is missing. A node that is too small, or has none, is further."""
    requested = finding.faults[0].data["requested"]
    free, allocatable = finding.operands["free"], finding.operands["allocatable"]
    missing = 2 - free.astype(np.float32) * np.float32(1 / requested)
    if (too_small := allocatable < requested).any():
        missing += too_small * np.float32(2)
        missing[allocatable == 0] += Stage.OFFER.distance
    return missing * finding.failed


def _unmet(fault: Fault) -> int:
    """How many separate things are wrong, for the faults that list them."""
    data = fault.data
    if "nodeSelector" in data:
        return 5 * (len(data["nodeSelector"]) + min(map(len, data["terms"]), default=0))
    return len(data.get("taints", ()))
