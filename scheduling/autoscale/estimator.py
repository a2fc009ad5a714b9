"""cluster-autoscaler's bin-packing estimator: filters only, largest pods first, a new node when the newest is full."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.engine.demand import demand_of
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Evaluation
from scheduling.engine.locality import filter_without_extenders
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.node import HOSTNAME
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_daemon

SPREAD = "PodTopologySpread"


@dataclass(slots=True)
class Packing:
    nodes: list[str] = field(default_factory=list)  # the new nodes that received pods
    pods: list[Pod] = field(default_factory=list)
    effects: list[KubeObject] = field(default_factory=list)  # the pods on their nodes, and the claims that they took
    # A pod that spreads over hosts, and that the newest node would skew, may go to any node of the cluster.
    spilled: bool = False  # whether such a pod was placed
    stranded: list[str] = field(default_factory=list)  # the keys of those that found none


def equivalence_groups(pods: Iterable[Pod]) -> list[list[Pod]]:
    """Groups the pods that have the same controller and shape. Bare and DaemonSet pods each form their own group."""
    groups: dict[object, list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: pod.key):
        groups.setdefault(pod.shape if pod.shape.owner and not is_daemon(pod) else pod.key, []).append(pod)
    return list(groups.values())


def effects_of_placing(pod: Pod, evaluation: Evaluation, row: int) -> list[KubeObject]:
    reserved = [changed for check in evaluation.cycle.checks.values() for changed in check.reserve(row)]
    return [*reserved, pod.bound_to(evaluation.matrix.names[row])]


def estimate(
    scheduler: Scheduler,
    snapshot: Snapshot,
    template: NodeTemplate,
    names: Iterator[str],
    groups: Sequence[Sequence[Pod]],
    limit: int,
    one_by_one: bool = True,
) -> Packing:
    """Packs the pods onto at most `limit` new nodes, and leaves the snapshot as it was. Unless `one_by_one`, nodes
    are added in batches, which is much faster and gives the same result if no pod's spread counts empty nodes."""

    def size(pods: Sequence[Pod]) -> float:
        requests, offered = demand_of(pods[0].shape, scheduler.release.accounting).requests, template.node.allocatable
        return sum(requests.get(name, 0) / offered[name] for name in ("cpu", "memory") if offered.get(name))

    with snapshot.trial():
        most = min(limit, sum(map(len, groups)) + 1)  # only the newest node can be empty
        packer = _Packer(scheduler, snapshot, template, islice(names, most), one_by_one)
        for pods in sorted(groups, key=size, reverse=True):
            try:
                packer.pack(pods)
            except SchedulingError:
                continue
        return packer.result()


class _Packer:
    def __init__(
        self, scheduler: Scheduler, snapshot: Snapshot, template: NodeTemplate, names: Iterator[str], one_by_one: bool
    ) -> None:
        self._scheduler, self._snapshot, self._template = scheduler, snapshot, template
        self._names, self._one_by_one = names, one_by_one
        self._ready: list[str] = []  # in the snapshot; the first `_opened` of them may take pods
        self._rows = np.zeros(0, np.intp)
        self._opened = self._cursor = 0
        self._at_limit = False
        self._used: set[str] = set()
        self._last: tuple[tuple[str, int], Evaluation] | None = None
        self._packing = Packing()

    def result(self) -> Packing:
        self._packing.nodes = [name for name in self._ready if name in self._used]
        return self._packing

    def pack(self, pods: Sequence[Pod]) -> None:
        placed = 0
        while placed < len(pods) and self._on_any_opened(pods[placed]):
            placed += 1
        while placed < len(pods) and not self._at_limit and self._on_newest(pods[placed], known_full=not placed):
            placed += 1

    def _on_any_opened(self, pod: Pod) -> bool:
        """Places the pod on a node already opened, if one fits. The search resumes after the last node found."""
        if not self._opened:
            return False
        evaluation = self._evaluate(pod)
        fitting = np.flatnonzero(evaluation.matrix.feasible[self._rows[: self._opened]])
        if not len(fitting):
            return False
        position = int(fitting[np.searchsorted(fitting, self._cursor) % len(fitting)])
        self._cursor = position + 1
        return self._place(pod, evaluation, int(self._rows[position]))

    def _on_newest(self, pod: Pod, known_full: bool) -> bool:
        if self._opened and (not known_full or _spreads_over_hosts(pod)):
            evaluation, row = self._evaluate(pod), int(self._rows[self._opened - 1])
            matrix = evaluation.matrix
            if matrix.feasible[row]:
                return self._place(pod, evaluation, row)
            if _spreads_over_hosts(pod) and next(matrix.failures(row)).plugin == SPREAD:
                if matrix.feasible.any():
                    self._packing.spilled = True
                    return self._place(pod, evaluation, int(matrix.feasible.argmax()))
                self._packing.stranded.append(pod.key)
        if self._opened and self._ready[self._opened - 1] not in self._used:
            return False  # it failed on an empty node, so another would not help
        if not self._open():
            return False
        evaluation, row = self._evaluate(pod), int(self._rows[self._opened - 1])
        return bool(evaluation.matrix.feasible[row]) and self._place(pod, evaluation, row)

    def _open(self) -> bool:
        if self._opened == len(self._ready):
            # Each batch rebuilds the node table, which costs about as much as making a fiftieth of its nodes.
            batch = 1 if self._one_by_one else max(8, self._opened, self._snapshot.nodes.size // 50)
            names = list(islice(self._names, batch))
            if not names:
                self._at_limit = True
                return False
            self._snapshot.update([made for name in names for made in self._template.copy(name)])
            self._ready += names
            self._rows = np.array([self._snapshot.nodes.row_of[name] for name in self._ready], np.intp)
        self._opened += 1
        return True

    def _evaluate(self, pod: Pod) -> Evaluation:
        """Filters the pod and caches the result: a pod is tried up to three times, mostly with no change between."""
        question = (pod.key, self._snapshot.version)
        if self._last is None or self._last[0] != question:
            self._last = question, filter_without_extenders(self._scheduler, pod, self._snapshot)
        return self._last[1]

    def _place(self, pod: Pod, evaluation: Evaluation, row: int) -> bool:
        effects = effects_of_placing(pod, evaluation, row)
        self._snapshot.update(effects)
        self._used.add(evaluation.matrix.names[row])
        self._packing.pods.append(pod)
        self._packing.effects += effects
        return True


def _spreads_over_hosts(pod: Pod) -> bool:
    return any(constraint.topology_key == HOSTNAME for constraint in pod.shape.spread_constraints)
