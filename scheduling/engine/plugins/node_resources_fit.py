"""NodeResourcesFit: whether the requests fit, and how full they leave the node."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import structs

from scheduling.engine.arithmetic import broken_line, percent, round_half_away
from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.demand import demand_of, is_extended
from scheduling.engine.devices.claims import class_backing
from scheduling.engine.plugin import Check, Cycle, Handle, InTreePlugin, Scores, SharedCheck
from scheduling.engine.plugins.resource_scoring import ResourceUsage, resource_weights, usages
from scheduling.engine.release import Release
from scheduling.engine.tally import PodCount, Requested, Tally
from scheduling.engine.verdict import Fault, Finding
from scheduling.engine.view import View
from scheduling.kube.manifest import Manifest, section


class Insufficient(Fault, frozen=True, kw_only=True):
    """The node lacks room. The operands are `free` and `allocatable`."""

    resource: str
    requested: int


class _FitCheck(SharedCheck):
    def __init__(self, requests: Mapping[str, int], device_backed: Sequence[str], release: Release) -> None:
        self._device_backed, self._release = device_backed, release
        self._wanted: list[tuple[str, int, Tally]] = [("pods", 1, PodCount())]
        self._wanted += [(name, amount, Requested(name, release.accounting)) for name, amount in requests.items()]

    def find(self, view: View) -> Sequence[Finding]:
        findings = []
        for resource, amount, tally in self._scarce_in(view) if view.lacks_pods else self._wanted:
            allocatable = view.take(view.snapshot.nodes.allocatable(resource))
            free = allocatable - view.count(tally)
            failed = free < amount
            if resource in self._device_backed:
                failed &= allocatable > 0  # elsewhere DynamicResources provides it
            if not np.count_nonzero(failed):
                continue
            reason = "Too many pods" if resource == "pods" else f"Insufficient {resource}"
            codes, faults = failed.view(np.uint8), [Insufficient(reason, False, resource=resource, requested=amount)]
            if self._release.oversized_is_unresolvable and resource != "pods":
                oversized = failed & (allocatable < amount)
                if np.count_nonzero(oversized):
                    codes, faults = codes + oversized, [*faults, structs.replace(faults[0], unresolvable=True)]
            findings.append(Finding(failed, codes, tuple(faults), {"free": free, "allocatable": allocatable}))
        return findings

    def rejecter(self, view: View) -> Callable[[], Mask | None]:
        if self._device_backed:
            return super().rejecter(view)
        snapshot = view.snapshot
        spare = [
            (tally, view.take(snapshot.nodes.allocatable(resource) - snapshot.tally(tally)), amount)
            for resource, amount, tally in self._scarce_in(view)
        ]

        def rejected() -> Mask | None:
            failed = None
            for tally, free, amount in spare:
                short = (free if (change := view.change(tally)) is None else free - change) < amount
                failed = short if failed is None else failed | short
            return failed

        return rejected

    def _scarce_in(self, view: View) -> list[tuple[str, int, Tally]]:
        """Leaves out the resources of which every node has enough, so that preemption need not follow them."""
        table = view.snapshot.nodes
        return [
            (resource, amount, tally)
            for resource, amount, tally in self._wanted
            if np.count_nonzero(view.take(table.allocatable(resource)) - view.at_most(tally) < amount)
        ]


class NodeResourcesFit(InTreePlugin):
    points = ("preFilter", "filter", "preScore", "score")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        strategy = section(args, "scoringStrategy")
        self._strategy = strategy.get("type", "LeastAllocated")
        self._weights = resource_weights(strategy)
        shape = section(strategy, "requestedToCapacityRatio").get("shape", ())
        self._shape = tuple((point.get("utilization", 0), point.get("score", 0) * 10) for point in shape)
        self._ignored = frozenset(args.get("ignoredResources", ()))
        self._ignored_groups = frozenset(args.get("ignoredResourceGroups", ()))

    def pre_filter(self, cycle: Cycle) -> Check:
        requests = demand_of(cycle.pod.shape, self.release.accounting).requests
        if self._ignored or self._ignored_groups:
            requests = {name: amount for name, amount in requests.items() if not self._ignores(name)}
        backed = [name for name in requests if self.release.extended_devices and class_backing(cycle.snapshot, name)]
        inputs = (*requests.items(), *backed)
        return cycle.snapshot.shared(self, inputs, lambda: _FitCheck(requests, backed, self.release))

    def score(self, cycle: Cycle, rows: Rows) -> Scores:
        accounting = self.release.accounting
        requests = demand_of(cycle.pod.shape, accounting).scored_incoming
        by_ratio = self._strategy == "RequestedToCapacityRatio"
        total = np.zeros(len(rows), np.int64)
        weights: Ints | int = 0
        for usage in usages(cycle, rows, self._weights, requests, accounting, non_zero=True):
            scores = self._score_one(usage)
            weight: Ints | int = usage.weight if usage.offered is None else usage.offered * usage.weight
            if by_ratio:
                weight = (scores > 0) * weight
            total += scores if usage.weight == 1 and weight is usage.weight else scores * weight
            weights = weights + weight
        mean = total.astype(np.float64)
        mean /= np.maximum(weights, 1)
        raw = round_half_away(mean) if by_ratio else mean.astype(np.int64)
        return Scores(raw, raw)

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (resource in self._ignored or resource.split("/")[0] in self._ignored_groups)

    def _score_one(self, usage: ResourceUsage) -> Ints:
        used = usage.used(usage.incoming)
        if self._strategy == "LeastAllocated":
            return percent(np.subtract(usage.allocatable, used, out=used), usage.allocatable, usage.largest)
        utilization = percent(used, usage.allocatable, usage.largest)
        return utilization if self._strategy == "MostAllocated" else broken_line(self._shape, utilization)
