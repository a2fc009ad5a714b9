"""Who took the last space: the latest binding before which a pod would still have fitted."""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from scheduling.engine.attempt import Attempt
from scheduling.engine.demand import demand_of
from scheduling.engine.plugins.node_resources_fit import Insufficient
from scheduling.engine.release import Accounting
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Finding, any_failed
from scheduling.kube.pod import Pod

_REMEMBERED = 2000
_FIT = "NodeResourcesFit"


class LastSpaceTaker(NamedTuple):
    pod: Pod
    node: str
    time: float
    resources: list[str]  # those that it left too little of


class RecentBindings:
    def __init__(self) -> None:
        self._bindings: deque[tuple[Pod, str, float]] = deque(maxlen=_REMEMBERED)

    def add(self, pod: Pod, node: str, time: float) -> None:
        self._bindings.appendleft((pod, node, time))

    def taker_of_last_space(
        self, attempt: Attempt, snapshot: Snapshot, accounting: Accounting
    ) -> LastSpaceTaker | None:
        """Undoes the newest bindings until a node that lacks only resources has enough. Returns the last undone."""
        filters = attempt.matrix.filters
        shortages = [finding for column in filters if column.plugin == _FIT for finding in column.findings]
        short = any_failed(shortages)
        if short is None:
            return None
        barred = any_failed(finding for column in filters if column.plugin != _FIT for finding in column.findings)
        rows = np.flatnonzero(short if barred is None else short & ~barred).tolist()
        hopeful = {attempt.matrix.names[row]: row for row in rows}
        lacking: dict[str, Counter[str]] = {}
        for pod, node, time in self._bindings if hopeful else ():
            if node not in hopeful or getattr(snapshot.pods.get(pod.key), "uid", None) != pod.uid:
                continue
            if node not in lacking:
                lacking[node] = _shortfall(shortages, hopeful[node])
            resources = list(lacking[node])
            lacking[node] -= Counter(demand_of(pod.shape, accounting).requests | {"pods": 1})
            if resources and not lacking[node]:
                return LastSpaceTaker(pod, node, time, resources)
        return None


def _shortfall(shortages: list[Finding], row: int) -> Counter[str]:
    lacking: Counter[str] = Counter()
    for finding in shortages:
        if finding.failed[row] and isinstance(fault := finding.faults[0], Insufficient):
            lacking[fault.resource] = fault.requested - int(finding.operands["free"][row])
    return lacking
