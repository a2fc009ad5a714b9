"""NodeResourcesBalancedAllocation: prefers nodes whose resources end up equally full.

The order of the float operations is upstream's, because truncation makes it visible.
"""

from collections.abc import Sequence

import numpy as np

from scheduling.engine.arithmetic import MAX_SCORE
from scheduling.engine.arrays import Floats, Ints, Rows
from scheduling.engine.demand import demand_of
from scheduling.engine.plugin import Cycle, Handle, InTreePlugin, Scores
from scheduling.engine.plugins.resource_scoring import ResourceUsage, resource_weights, usages
from scheduling.kube.manifest import Manifest


class NodeResourcesBalancedAllocation(InTreePlugin):
    points = ("preScore", "score")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        self._weights = resource_weights(args)

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        accounting = self.release.accounting
        requests = demand_of(cycle.pod.shape, accounting).requests
        if self.release.balanced_skips_requestless and not any(name in requests for name, _ in self._weights):
            return None
        used = list(usages(cycle, rows, self._weights, requests, accounting, non_zero=False))
        raw = _balance(used, len(rows), with_pod=True)
        if self.release.balanced_scores_the_change:
            half = MAX_SCORE // 2
            raw = half + ((half + raw - _balance(used, len(rows), with_pod=False)) >> 1)
        return Scores(raw, raw)


def _balance(used: Sequence[ResourceUsage], size: int, with_pod: bool) -> Ints:
    fractions = [usage.used(usage.incoming if with_pod else 0) / usage.allocatable for usage in used]
    if len(used) == 2 and used[0].offered is None and used[1].offered is None:
        deviation = fractions[0] - fractions[1]
        np.abs(deviation, out=deviation)
        deviation *= 0.5
    else:
        deviation = _deviation(used, fractions, size)
    scores: Floats = np.subtract(1, deviation, out=deviation)
    scores *= MAX_SCORE
    return scores.astype(np.int64)


def _deviation(used: Sequence[ResourceUsage], fractions: Sequence[Floats], size: int) -> Floats:
    """Returns each node's standard deviation of the used fractions, over the resources that it has."""
    if len(used) < 2:
        return np.zeros(size)
    offered = np.array([np.ones(size, np.bool_) if usage.offered is None else usage.offered for usage in used])
    values, counts = np.array(fractions) * offered, offered.sum(axis=0)
    divisor = np.maximum(counts, 1)
    mean = sum(values) / divisor
    standard: Floats = np.sqrt(sum((values - mean) ** 2 * offered) / divisor)
    of_two = (values.max(axis=0) - np.where(offered, values, 1.0).min(axis=0)) / 2
    return np.where(counts == 2, of_two, standard)
