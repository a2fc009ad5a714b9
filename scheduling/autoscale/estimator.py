"""cluster-autoscaler's bin-packing estimator: filters only, largest pods first, a new node when the newest is full."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.constraints import SPREAD, VARYING, CrossNodeConstraints, spreads_over_hosts
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Evaluation
from scheduling.engine.locality import filter_without_extenders
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod


@dataclass(slots=True)
class Packing:
    nodes: list[str] = field(default_factory=list)  # the new nodes that received pods
    pods: list[Pod] = field(default_factory=list)
    effects: list[KubeObject] = field(default_factory=list)  # the pods on their nodes, and the claims that they took
    # A pod that spreads over hosts, and that the newest node would skew, may go to any node of the cluster.
    spilled: bool = False  # whether such a pod was placed
    stranded: list[Rows] = field(default_factory=list)  # the positions in the backlog of those that found none


def effects_of_placing(pod: Pod, evaluation: Evaluation, row: int) -> list[KubeObject]:
    reserved = [changed for check in evaluation.cycle.checks.values() for changed in check.reserve(row)]
    return [*reserved, pod.bound_to(evaluation.matrix.names[row])]


def estimate(
    scheduler: Scheduler,
    snapshot: Snapshot,
    template: NodeTemplate,
    names: Iterator[str],
    backlog: Backlog,
    leaders: Mask,
    limit: int,
    one_by_one: bool = True,
) -> Packing:
    """Packs the groups of `leaders` onto at most `limit` new nodes, and leaves the snapshot as it was.

    Unless `one_by_one`, nodes are added in batches, which is faster and gives the same result if no pod's spread
    counts empty nodes. A pod whose constraints are known must pass the node-local filters on the template.
    """
    with snapshot.trial():
        pods = int(np.count_nonzero(backlog.in_groups_of(leaders)))
        names = islice(names, min(limit, pods + 1))  # only the newest node can be empty
        packer = _Packer(scheduler, snapshot, template, names, backlog, one_by_one)
        return packer.pack(backlog.largest_first(leaders, template.node))


class _Packer:
    def __init__(
        self,
        scheduler: Scheduler,
        snapshot: Snapshot,
        template: NodeTemplate,
        names: Iterator[str],
        backlog: Backlog,
        one_by_one: bool,
    ) -> None:
        self._scheduler, self._snapshot, self._template = scheduler, snapshot, template
        self._names, self._backlog, self._one_by_one = names, backlog, one_by_one
        self._stuck = np.zeros(len(backlog.pods), np.bool_)  # the pods that are known to get no node
        self._stuck_peers: dict[int, CrossNodeConstraints | None] = {}  # by the number of their class
        self._ready: list[str] = []  # in the snapshot; the first `_opened` of them may take pods
        self._rows = np.zeros(0, np.intp)
        self._opened = self._cursor = 0
        self._at_limit = False
        self._used: set[str] = set()
        self._question = (-1, -1)
        self._answers: dict[frozenset[str] | None, Evaluation] = {}  # by the filters that ran
        self._packing = Packing()

    def pack(self, leaders: Rows) -> Packing:
        """Packs the groups of these pods in turn."""
        while len(leaders := self._from_next_to_try(leaders)):
            with suppress(SchedulingError):
                self._pack_group(self._backlog.group_of(leaders.item(0)))
            leaders = leaders[1:]
        self._packing.nodes = [name for name in self._ready if name in self._used]
        return self._packing

    def _from_next_to_try(self, leaders: Rows) -> Rows:
        """Drops the stuck pods at the front. Such a pod would still have opened a node, had the newest been in use."""
        if not len(leaders) or not self._stuck[leaders[0]]:
            return leaders
        if not self._at_limit and self._newest_is_used():
            self._open()
        at = int(self._stuck.take(leaders).argmin())
        return leaders[at:] if at else leaders[:0]

    def _pack_group(self, group: Rows) -> None:
        placed = 0
        while placed < len(group) and self._on_any_opened(group.item(placed)):
            placed += 1
        while placed < len(group) and not self._at_limit and self._on_newest(group.item(placed), not placed):
            placed += 1
        if placed < len(group):
            self._note_stuck(group.item(placed))

    def _note_stuck(self, position: int) -> None:
        """Marks the pods that would fail as this one did, on the opened nodes and on a further one."""
        backlog = self._backlog
        if not self._opened or len(backlog.peers.class_of(position)) == 1:
            return
        if not self._at_limit and self._newest_is_used():
            return
        may_spill = not self._at_limit and self._skews_newest(backlog.pods[position], self._evaluate(position))
        evaluation = self._evaluate(position, everywhere=may_spill)
        rows = np.arange(self._snapshot.nodes.size) if may_spill else self._rows[: self._opened]
        if not evaluation.matrix.feasible.take(rows).any():
            stuck = backlog.failing_like(position, evaluation.matrix.filters, rows)
            self._stuck[stuck] = True
            self._stuck_peers[backlog.peers.numbers.item(position)] = backlog.constraints[position]
            if may_spill:
                self._packing.stranded.append(stuck)

    def _unstick(self, placed: Pod) -> None:
        """Forgets the failures that this placement, or the empty node that may follow it, could end."""
        for number, constraints in list(self._stuck_peers.items()):
            if self._one_by_one or constraints is None or constraints.counts(placed.shape):
                self._stuck[self._backlog.peers.members(number)] = False
                del self._stuck_peers[number]

    def _newest_is_used(self) -> bool:
        return self._ready[self._opened - 1] in self._used

    def _on_any_opened(self, position: int) -> bool:
        """Places the pod on a node already opened, if one fits. The search resumes after the last node found."""
        if not self._opened:
            return False
        evaluation = self._evaluate(position)
        fitting = np.flatnonzero(evaluation.matrix.feasible[self._rows[: self._opened]])
        if not len(fitting):
            return False
        found = int(fitting[np.searchsorted(fitting, self._cursor) % len(fitting)])
        self._cursor = found + 1
        return self._place(self._backlog.pods[position], evaluation, int(self._rows[found]))

    def _on_newest(self, position: int, known_full: bool) -> bool:
        pod = self._backlog.pods[position]
        if self._opened and (not known_full or spreads_over_hosts(pod.shape)):
            evaluation, row = self._evaluate(position), int(self._rows[self._opened - 1])
            if evaluation.matrix.feasible[row]:
                return self._place(pod, evaluation, row)
            if self._skews_newest(pod, evaluation):
                evaluation = self._evaluate(position, everywhere=True)
                if (feasible := evaluation.matrix.feasible).any():
                    self._packing.spilled = True
                    return self._place(pod, evaluation, int(feasible.argmax()))
                self._packing.stranded.append(np.array([position]))
        if self._opened and not self._newest_is_used():
            return False  # it failed on an empty node, so another would not help
        if not self._open():
            return False
        evaluation, row = self._evaluate(position), int(self._rows[self._opened - 1])
        return bool(evaluation.matrix.feasible[row]) and self._place(pod, evaluation, row)

    def _skews_newest(self, pod: Pod, evaluation: Evaluation) -> bool:
        """Returns whether the pod spreads over hosts, and spread is the first filter to reject the newest node."""
        if not spreads_over_hosts(pod.shape):
            return False
        first = next(evaluation.matrix.failures(self._rows.item(self._opened - 1)), None)
        return first is not None and first.plugin == SPREAD

    def _open(self) -> bool:
        if self._opened == len(self._ready):
            # Each batch makes a new node table, which costs about as much as copying one in 300 of its nodes.
            batch = 1 if self._one_by_one else max(4, self._opened, self._snapshot.nodes.size // 300)
            names = list(islice(self._names, batch))
            if not names:
                self._at_limit = True
                return False
            self._snapshot.update([made for name in names for made in self._template.copy(name)])
            self._ready += names
            self._rows = np.array([self._snapshot.nodes.row_of[name] for name in self._ready], np.intp)
        self._opened += 1
        return True

    def _evaluate(self, position: int, everywhere: bool = False) -> Evaluation:
        """Filters the pod and caches the result: a pod is tried up to three times, mostly with no change between.

        Unless `everywhere`, an older node may seem to fit though it does not.
        """
        if self._question != (position, self._snapshot.version):
            self._question, self._answers = (position, self._snapshot.version), {}
        only = None
        if self._backlog.constraints[position] and not (everywhere and self._evaluate(position).matrix.feasible.any()):
            only = VARYING
        if only not in self._answers:
            pod = self._backlog.pods[position]
            self._answers[only] = filter_without_extenders(self._scheduler, pod, self._snapshot, only)
        return self._answers[only]

    def _place(self, pod: Pod, evaluation: Evaluation, row: int) -> bool:
        effects = effects_of_placing(pod, evaluation, row)
        self._snapshot.update(effects)
        self._used.add(evaluation.matrix.names[row])
        self._packing.pods.append(pod)
        self._packing.effects += effects
        self._unstick(pod)
        return True
