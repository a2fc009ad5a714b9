"""Runs a user's one-node-at-a-time plugin on the engine's columns, and trusts nothing that it returns."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from reprlib import repr as brief
from typing import Any, TypeVar

import numpy as np

from scheduling.engine import plugin as engine
from scheduling.engine.arithmetic import MAX_SCORE
from scheduling.engine.arrays import Rows
from scheduling.engine.errors import SchedulingError
from scheduling.engine.verdict import Fault, Finding, from_faults
from scheduling.engine.view import View
from scheduling.kube.errors import printable
from scheduling.kube.manifest import Manifest
from scheduling.profiles.out_of_tree.api import Index, Plugin, Verdict
from scheduling.profiles.out_of_tree.objects import ByPluginIndex, Cluster, Node, Pod

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class OutOfTree:
    """The factory that wraps one user-written plugin as an engine plugin."""

    name: str
    make: Callable[[Manifest], Plugin]
    points: frozenset[str]
    indexes: Mapping[str, Index]  # those of every plugin in the configuration

    def __call__(self, args: Manifest, handle: engine.Handle) -> engine.Plugin:
        return _Adapter(self, args, handle)


def points_of(plugin: type[Plugin]) -> frozenset[str]:
    filters = ("preFilter", "filter") if plugin.filter is not Plugin.filter else ()
    scores = ("preScore", "score") if plugin.score is not Plugin.score else ()
    return frozenset((*filters, *scores))


class _Adapter(engine.Plugin):
    def __init__(self, source: OutOfTree, args: Manifest, handle: engine.Handle) -> None:
        super().__init__(args, handle)
        self.name, self._accounting = source.name, handle.release.accounting
        self._indexes = {name: ByPluginIndex(index, self._accounting) for name, index in source.indexes.items()}
        # A plugin that cannot be made fails the attempts that need it. Other profiles go on.
        self._plugin: Plugin | str
        try:
            self._plugin = _contained(source.make, deepcopy(args))
        except SchedulingError as error:
            self._plugin = f'initializing plugin "{source.name}": {error}'

    def pre_filter(self, cycle: engine.Cycle) -> engine.Check:
        return _EachNode(self._bound("filter", cycle), self._node)

    def score(self, cycle: engine.Cycle, rows: Rows) -> engine.Scores:
        score, view = self._bound("score", cycle), View(cycle.snapshot, rows)
        raw = np.array([_checked_score(score(self._node(view, position))) for position in range(view.size)], np.int64)
        return engine.Scores(raw, raw)

    def helped_by(self, placed: object) -> Callable[[object], bool]:
        return lambda waiting: True  # nothing is known of what it waits for

    def _bound(self, method: str, cycle: engine.Cycle) -> Callable[[Node], Any]:
        if isinstance(self._plugin, str):
            raise SchedulingError(self._plugin)
        call, pod = getattr(self._plugin, method), Pod(cycle.pod, self._accounting)
        cluster = Cluster(cycle.snapshot, self._indexes, self._accounting)
        return lambda node: _contained(call, pod, node, cluster)

    def _node(self, view: View, position: int) -> Node:
        return Node(view.node(position), partial(view.pods, position), self._accounting)


class _EachNode(engine.Check):
    def __init__(self, check: Callable[[Node], Any], node_at: Callable[[View, int], Node]) -> None:
        self._check, self._node_at = check, node_at
        self._faults: dict[tuple[str, bool], Fault] = {}

    def filter(self, view: View) -> Sequence[Finding]:
        return from_faults(self._fault(self._check(self._node_at(view, position))) for position in range(view.size))

    def _fault(self, verdict: object) -> Fault | None:
        if not (isinstance(verdict, Verdict) and isinstance(verdict.reason, str) and verdict.fits in (True, False)):
            raise SchedulingError(f"it returned {brief(verdict)}, where Verdict(True) or Verdict(False, reason) is due")
        if verdict.fits:
            if verdict.reason:
                raise SchedulingError(f"it answered that the pod fits, yet gave a reason: {printable(verdict.reason)}")
            return None
        if not verdict.reason:
            raise SchedulingError("it answered that the pod does not fit, but gave no reason")
        key = (verdict.reason, not verdict.preemption_may_help)
        if key not in self._faults:
            reason = printable(verdict.reason)
            self._faults[key] = Fault(reason, key[1], detail=reason)
        return self._faults[key]


def _checked_score(score: object) -> int:
    if not isinstance(score, Integral) or not 0 <= int(score) <= MAX_SCORE:
        raise SchedulingError(f"it returned an invalid score {brief(score)}, where an integer in [0, 100] is due")
    return int(score)


def _contained(call: Callable[..., T], *arguments: object) -> T:
    try:
        return call(*arguments)
    except SchedulingError:
        raise
    except (Exception, SystemExit) as error:
        raise SchedulingError(printable(f"{type(error).__name__}: {error}")) from error
