"""cluster-autoscaler's bin-packing estimator: filters only, largest pods first, a new node when the newest is full."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.constraints import SPREAD, VARYING, CrossNodeConstraints, spreads_over_hosts
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.attempt import FilterColumn
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Evaluation
from scheduling.engine.locality import filter_without_extenders
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import any_failed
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


class _Verdicts(NamedTuple):
    """A pod's results on the new nodes, in the order in which those were added."""

    filters: Sequence[FilterColumn]
    feasible: Mask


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
        self._last: tuple[tuple[int, int], _Verdicts] | None = None
        self._on_all: Evaluation | None = None  # of the same pod and version, if it was needed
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
        (filters, feasible), rows = self._evaluate(position), np.arange(self._opened)
        if may_spill := not self._at_limit and self._skews_newest(position):
            matrix = self._everywhere(position).matrix
            filters, feasible, rows = matrix.filters, matrix.feasible, np.arange(len(matrix.names))
        if not feasible.take(rows).any():
            stuck = backlog.failing_like(position, filters, rows)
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
        fitting = self._evaluate(position).feasible[: self._opened].nonzero()[0]
        if not len(fitting):
            return False
        found = int(fitting[np.searchsorted(fitting, self._cursor) % len(fitting)])
        self._cursor = found + 1
        return self._place(position, self._rows.item(found))

    def _on_newest(self, position: int, known_full: bool) -> bool:
        if self._opened and (not known_full or spreads_over_hosts(self._backlog.pods[position].shape)):
            if self._on_newest_as_it_is(position):
                return True
            if self._skews_newest(position):
                if (feasible := self._everywhere(position).matrix.feasible).any():
                    self._packing.spilled = True
                    return self._place(position, int(feasible.argmax()))
                self._packing.stranded.append(np.array([position]))
        if self._opened and not self._newest_is_used():
            return False  # it failed on an empty node, so another would not help
        return self._open() and self._on_newest_as_it_is(position)

    def _on_newest_as_it_is(self, position: int) -> bool:
        newest = self._opened - 1
        return bool(self._evaluate(position).feasible[newest]) and self._place(position, self._rows.item(newest))

    def _skews_newest(self, position: int) -> bool:
        """Returns whether the pod spreads over hosts, and spread is the first filter to reject the newest node."""
        if not spreads_over_hosts(self._backlog.pods[position].shape):
            return False
        filters, newest = self._evaluate(position).filters, self._opened - 1
        rejecting = (column.plugin for column in filters if any(each.failed[newest] for each in column.findings))
        return next(rejecting, None) == SPREAD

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

    def _evaluate(self, position: int) -> _Verdicts:
        """Filters the pod and caches the result: a pod is tried up to three times, mostly with no change between."""
        question = (position, self._snapshot.version)
        if self._last is None or self._last[0] != question:
            scheduler, pod, evaluation = self._scheduler, self._backlog.pods[position], None
            if self._backlog.constraints[position]:
                framework = scheduler.framework_for(pod).with_only(VARYING)
                filters = framework.filter_rows(scheduler.cycle(pod, self._snapshot), self._rows)
            else:
                evaluation = filter_without_extenders(scheduler, pod, self._snapshot)
                failing = (column for column in evaluation.matrix.filters if column.findings)
                filters = [FilterColumn(c.plugin, [each.take(self._rows) for each in c.findings]) for c in failing]
            failed = any_failed(finding for column in filters for finding in column.findings)
            feasible = np.ones(len(self._rows), np.bool_) if failed is None else ~failed
            self._last, self._on_all = (question, _Verdicts(filters, feasible)), evaluation
        return self._last[1]

    def _everywhere(self, position: int) -> Evaluation:
        """Returns the pod's results on all nodes. The filters that do not vary are left out if no node needs them."""
        self._evaluate(position)
        if self._on_all is None:
            pod = self._backlog.pods[position]
            self._on_all = filter_without_extenders(self._scheduler, pod, self._snapshot, VARYING)
            if self._on_all.matrix.feasible.any():
                self._on_all = filter_without_extenders(self._scheduler, pod, self._snapshot)
        return self._on_all

    def _place(self, position: int, row: int) -> bool:
        """Places the pod that was last evaluated. One with known constraints has no claims to reserve."""
        pod, name = self._backlog.pods[position], self._snapshot.nodes.names[row]
        effects = effects_of_placing(pod, self._on_all, row) if self._on_all else [pod.bound_to(name)]
        self._snapshot.update(effects)
        self._used.add(name)
        self._packing.pods.append(pod)
        self._packing.effects += effects
        self._unstick(pod)
        return True
